"""A scintigraphy study's values as table rows and sentences, for every report format."""

from dataclasses import dataclass

from custom_nets.nm.io.study import PlanarStudy
from custom_nets.nm.renogram import Renogram

SPLIT = ("split_function_percent", "Split function, %", 1)
VIEWS = (
    ("posterior_split_percent", "Split in the posterior view, %", 1),
    ("anterior_split_percent", "Split in the anterior view, %", 1),
)
STATIC = (SPLIT, *VIEWS, ("length_mm", "Length, mm", 0), ("upper_half_percent", "Upper half, % of its kidney", 0))
DYNAMIC = (
    SPLIT,
    *VIEWS,
    ("geometric_split_percent", "Split function by geometric mean, %", 1),
    ("patlak_split_percent", "Split function by Rutland-Patlak, %", 1),
    ("patlak_r_squared", "R² of that fit", 2),
    ("time_to_peak_min", "Time to peak, min", 1),
    ("half_time_min", "Half-time from the peak, min", 1),
    ("ratio_20min_to_peak", "20 min over peak", 2),
    ("ratio_end_to_peak", "Last minute over peak", 2),
    ("cortical_time_to_peak_min", "Cortex: time to peak, min", 1),
    ("cortical_ratio_20min_to_peak", "Cortex: 20 min over peak", 2),
    ("cortical_ratio_end_to_peak", "Cortex: last minute over peak", 2),
    ("nora_20min", "NORA at 20 min", 2),
    ("nora_end", "NORA in the last minute", 2),
    ("output_efficiency_20min_percent", "Output efficiency at 20 min, %", 0),
    ("output_efficiency_30min_percent", "Output efficiency at 30 min, %", 0),
    ("output_efficiency_end_percent", "Output efficiency at the end, %", 0),
    ("diuretic_half_time_min", "Half-time after furosemide, min", 1),
    ("diuretic_washout_10min_percent", "Washout 10 min after furosemide, %", 0),
    ("diuretic_washout_end_percent", "Washout from furosemide to the end, %", 0),
    ("post_void_nora", "NORA after voiding", 2),
    ("post_void_residual_percent", "Residual after voiding, %", 0),
    ("gfr_ml_min", "Gates GFR, ml/min", 0),
)
COUNTS = (
    ("roi_area_pixels", "Kidney ROI, pixels", 0),
    ("background_area_pixels", "Background ROI, pixels", 0),
    ("gross_counts", "Gross counts", 0),
    ("background_counts", "Background counts, scaled to the kidney", 0),
    ("residual_background_counts", "Residual background counts, by the fit", 0),
    ("net_counts", "Net counts", 0),
    ("opposite_gross_counts", "Opposite view: gross counts", 0),
    ("opposite_background_counts", "Opposite view: background counts", 0),
    ("opposite_net_counts", "Opposite view: net counts", 0),
    ("second_minute_cps", "Drainage curve at 1–2 min, cps", 1),
    ("peak_cps", "Drainage curve at its peak, cps", 1),
    ("minute_20_cps", "Drainage curve at 19–20 min, cps", 1),
    ("last_minute_cps", "Drainage curve in the last minute, cps", 1),
)
SIGNATURE_LINE = "Checked by: ______________________    Date: ______________"


@dataclass(frozen=True)
class TableRow:
    key: str
    title: str
    left: float | None
    right: float | None
    note: str
    """The reason for a missing value, or the method of the split."""
    digits: int

    @property
    def has_value(self) -> bool:
        return self.left is not None or self.right is not None


def build_row(renogram: Renogram, key: str, title: str, digits: int) -> TableRow:
    values = getattr(renogram, key)
    note = values.reason or ""
    if key == SPLIT[0] and not note:
        method = renogram.split_function_method.capitalize()
        note = f"{method}. Standard error {renogram.split_uncertainty_points:.1f} points."
    return TableRow(key, title, values.left, values.right, note, digits)


def build_table_rows(renogram: Renogram) -> list[TableRow]:
    return [build_row(renogram, *measure) for measure in (STATIC if renogram.time_zero_s is None else DYNAMIC)]


def build_count_rows(renogram: Renogram) -> list[TableRow]:
    rows = (build_row(renogram, *measure) for measure in COUNTS)
    return [row for row in rows if row.left or row.right]


def partition_rows(rows: list[TableRow]) -> tuple[list[TableRow], dict[str, list[str]]]:
    """Return the split and the rows with a value, and the titles of the others by their reason."""
    missing: dict[str, list[str]] = {}
    for row in rows[1:]:
        if not row.has_value:
            missing.setdefault(row.note, []).append(row.title)
    return rows[:1] + [row for row in rows[1:] if row.has_value], missing


def describe_acquisition(study: PlanarStudy, renogram: Renogram | None, identifiers: dict[str, str] | None) -> str:
    frame_count, row_count, column_count = study.frames.shape
    items = [
        f"{key.replace('_', ' ').replace(' id', ' ID')} {value}" for key, value in (identifiers or {}).items() if value
    ]
    items += [f"{study.view} view", study.metadata.tracer.upper() if study.metadata.tracer else "tracer unknown"]
    items.append(f"{study.activity_mbq:.0f} MBq" if study.activity_mbq else "activity unknown")
    if study.energy_window_kev:
        items.append("energy window {:.0f}–{:.0f} keV".format(*study.energy_window_kev))
    pixel_size = f" at {study.pixel_mm[0]:.1f} mm" if study.pixel_mm else ""
    items.append(f"{frame_count} frame{'s' * (frame_count > 1)} of {row_count}×{column_count}{pixel_size}")
    if renogram:
        items.append(f"background: {study.metadata.background_method}")
    if renogram and renogram.time_zero_s is not None:
        furosemide_min = renogram.furosemide_min
        items += [
            f"time zero {renogram.time_zero_s:.0f} s after the acquisition start",
            "uptake window {:.0f}–{:.0f} s".format(*study.metadata.uptake_window_s),
            "no furosemide time" if furosemide_min is None else f"furosemide at {furosemide_min:.1f} min",
            f"end at {renogram.end_min:.1f} min",
        ]
    text = "; ".join(items)
    return f"{text[0].upper()}{text[1:]}."


def describe_split_and_gfr(renogram: Renogram) -> list[str]:
    """Return the values that have no left and right column, as sentences."""
    sentences, uncertain, gfr = [], renogram.uncertain_split_percent, renogram.gfr_ml_min
    if uncertain.left is not None:
        sentences.append(
            f"The uncertain split is {uncertain.left:.0f}% on the left, with a 95% interval of "
            f"{uncertain.left_low:.0f} to {uncertain.left_high:.0f}%."
        )
    if renogram.left_percent_by_background:
        values = ", ".join(
            f"{method} {percent:.1f}%" for method, percent in renogram.left_percent_by_background.items()
        )
        sentences.append(f"Left kidney in the measured view, by background ROI and without a fit: {values}.")
    if gfr.total is not None and gfr.depth_cm:
        indexed = f", or {gfr.total_per_1_73_m2:.0f} ml/min/1.73 m²" if gfr.total_per_1_73_m2 else ""
        depths = ", ".join(f"{side} {depth_cm:.1f} cm" for side, depth_cm in gfr.depth_cm.items())
        sentences.append(
            f"Total GFR is {gfr.total:.0f} ml/min{indexed}, from an uptake of {gfr.uptake_percent:.2f}%. "
            f"Kidney depth: {depths}."
        )
    return sentences
