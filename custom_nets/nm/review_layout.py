"""A planar study in the review page, as the camera saw it."""

from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np

from custom_nets.analysis.prompt_regions import Prompt
from custom_nets.analysis.result_types import SIDES
from custom_nets.io.raster_images import PALETTE
from custom_nets.modality_interface import Record, ReviewLayout, Segmentation
from custom_nets.nm.io.study import PlanarStudy
from custom_nets.nm.key_frames import select_key_frames
from custom_nets.nm.prompt_segmentation import segment_planar_prompt
from custom_nets.nm.renogram import Renogram, measure_renogram
from custom_nets.nm.renogram.rois import get_pixel_size_mm
from custom_nets.nm.report.planar_figures import (
    CORTEX_COLOUR,
    DynamicFigures,
    compute_white_level,
    get_edge_sides,
    orient_for_display,
)
from custom_nets.nm.report.planar_table import DYNAMIC, STATIC
from custom_nets.report.overlays import BACKGROUND_COLOUR, HEART_COLOUR

WINDOWS_PERCENT = {"Kidneys": (0, 100), "Low uptake": (0, 50), "High uptake": (0, 200)}
"""Of the kidneys' maximum in each pane."""
COLOUR_MAPS = {"Hot iron": cv2.COLORMAP_HOT, "Spectrum": cv2.COLORMAP_TURBO, "Viridis": cv2.COLORMAP_VIRIDIS}
MAX_STORED_VALUE = np.iinfo(np.int16).max
SYSTEM_COLOURS = {"left": (150, 215, 255), "right": (255, 205, 140)}
EARLY_REGIONS = ("left_background", "right_background", "heart", "counted", "references", "missing_kidney_bed")
LATE_REGIONS = ("left_system", "right_system", "cortex", "late_background")
READ_ONLY_LAYERS = {
    "counted": ("Kidney ROIs with margin", (200, 200, 200)),
    "references": ("Background reference ROIs", (170, 120, 255)),
    "missing_kidney_bed": ("Bed of the missing kidney", (255, 120, 200)),
    "cortex": ("Cortex", CORTEX_COLOUR),
    "late_background": ("Drainage background", BACKGROUND_COLOUR),
}


class PlanarReviewLayout(ReviewLayout[PlanarStudy, Any]):
    override_fields = {
        "furosemide_min": "Furosemide, min",
        "uptake_window": "Uptake window, s",
        "tracer": "Tracer",
        "background": "Background ROI",
        "age_years": "Age, years",
        "weight_kg": "Weight, kg",
        "height_cm": "Height, cm",
        "left_depth_cm": "Left depth, cm",
        "right_depth_cm": "Right depth, cm",
        "syringe_cps": "Syringe, cps",
        "residual_cps": "Residual, cps",
        "pixel_mm": "Pixel size, mm",
        "confirmed": "Anatomy and laterality confirmed",
    }
    reading_override_fields = {
        "view": "View",
        "mirrored": "Mirrored",
        "transplant": "Transplant",
        "frame_durations": "Frame durations, s",
    }

    def __init__(self, is_renogram: bool) -> None:
        self.is_renogram = is_renogram

    def to_display_orientation(self, scan: PlanarStudy, array: np.ndarray) -> np.ndarray:
        return orient_for_display(scan.view, scan.to_canonical(array))[None]

    def build_layout(self, scan: PlanarStudy, segmentation: Segmentation) -> tuple[dict[str, Any], np.ndarray]:
        measured = measure_renogram(scan, segmentation.mask) if self.is_renogram else None
        mask, panes, images = scan.to_canonical(segmentation.mask), [], list[np.ndarray]()

        def add_pane(title: str, frames: dict[str, np.ndarray], regions: Sequence[str], unit: str = "counts") -> None:
            """The images are sent as int16: a pixel's value in `unit` is its stored value times `scale`."""
            stack = np.stack(list(frames.values()))
            scale = max(float(stack.max()), 1e-9) / MAX_STORED_VALUE
            pane = {"title": title, "axis": 0, "edges": "".join(get_edge_sides(scan.view)), "regions": regions}
            pane |= {"unit": unit if scan.is_counts else "grey levels", "scale": scale}
            pane |= {"window_scale": compute_white_level(stack, mask) / scale / 100}
            panes.append(pane | {"first_image": len(images), "frames": list(frames)})
            images.extend(orient_for_display(scan.view, image) for image in stack / scale)

        is_dynamic = measured is not None and measured.time_zero_s is not None
        add_pane(
            "Uptake" if is_dynamic else scan.view.title(),
            {"": scan.to_canonical(select_key_frames(scan, 1)[0])},
            EARLY_REGIONS,
        )
        if measured and is_dynamic:
            series = DynamicFigures(scan, segmentation.mask, measured)
            late = series.compute_rates({"image": series.last_minutes_s})
            late |= {} if measured.post_void_image is None else {"image, post-void": measured.post_void_image}
            for title, frames, regions in (
                ("Late", late, LATE_REGIONS),
                ("Cine", series.compute_cine_rates(), LATE_REGIONS[:2]),
            ):
                if frames:
                    add_pane(title, frames, regions, "counts/s")
        elif measured and measured.registered_frames is not None and len(measured.registered_frames) == 2:
            add_pane("Opposite view, registered", {"": measured.registered_frames[1]}, EARLY_REGIONS)
        row_mm, column_mm = get_pixel_size_mm(mask, scan.pixel_mm) if mask.any() or scan.pixel_mm else (3.0, 3.0)
        header_values = scan.metadata.to_dict() | {"view": scan.view}
        if scan.pixel_mm:
            header_values["pixel_mm"] = " × ".join(dict.fromkeys(f"{size_mm:.3g}" for size_mm in scan.pixel_mm))
        if measured and measured.furosemide_min is not None:
            header_values["furosemide_min"] = round(measured.furosemide_min, 1)
        return {
            "panes": panes,
            "labels": build_layer_labels(measured is not None, is_dynamic),
            "windows": WINDOWS_PERCENT,
            "colour_maps": build_colour_maps(),
            "columns": ["Left", "Right"],
            "spacing_mm": [1, row_mm, column_mm],
            "pixel_size_mm": scan.pixel_mm and [1, *scan.pixel_mm],
            "brush_diameter_mm": 12,
            "header_values": header_values,
            "zoom_to_kidneys": all((mask == label).any() for label in SIDES.values()),  # Else one may be missed.
        }, np.stack(images)

    def build_rows(self, scan: PlanarStudy, result: Record) -> list[dict[str, Any]]:
        measures: Sequence = [("kidney_pixels", "Pixels", 0)]
        if "kidney_pixels" not in result:
            measures = STATIC if result.get("time_zero_s") is None else DYNAMIC
        rows = [
            {"title": title, "values": [value[side] for side in SIDES], "digits": digits, "reason": value.get("reason")}
            for name, title, digits in measures
            if (value := result.get(name))
        ]
        return rows[:1] + [row | {"minor": True} for row in rows[1:]]

    def get_regions(self, scan: PlanarStudy, measured: Renogram) -> dict[str, np.ndarray]:
        if not self.is_renogram:
            return {}
        early, late = measured.rois, measured.drainage_rois
        rois = {f"{side}_background": [region.background] for side, region in early.items()}
        rois |= {f"{side}_system": [region.mask] for side, region in late.items()}
        rois |= {
            "counted": [region.counting_mask for region in early.values()],
            "cortex": list(measured.cortices.values()),
        }
        rois |= {"late_background": [region.background for region in late.values()]}
        rois |= {
            name: [roi]
            for name in ("heart", "references", "missing_kidney_bed")
            if (roi := getattr(measured, name)) is not None
        }
        return {name: scan.to_canonical(np.any(masks, axis=0)) for name, masks in rois.items() if masks}

    def segment_prompt(
        self, images: np.ndarray, mask: np.ndarray, prompt: Prompt, get_probabilities: Callable[[], np.ndarray]
    ) -> np.ndarray:
        return segment_planar_prompt(images[:1], mask, prompt)


def build_colour_maps() -> dict[str, list]:
    """Return 256 RGB colours for each map."""
    ramp = np.arange(256, dtype=np.uint8)
    tables = {title: cv2.applyColorMap(ramp, code).reshape(256, 3)[:, ::-1] for title, code in COLOUR_MAPS.items()}
    inverse_grey = np.repeat(ramp[::-1, None], 3, axis=1)
    return {title: table.tolist() for title, table in {"Inverse grey": inverse_grey, **tables}.items()}


def build_layer_labels(is_measured: bool, is_dynamic: bool) -> list[dict[str, Any]]:
    """Return the editable labels, and then the read-only ones."""
    labels = [(f"{side.title()} kidney", "mask", value, PALETTE[value]) for side, value in SIDES.items()]
    if is_dynamic:
        labels += [(f"{side.title()} with pelvis", f"{side}_system", 1, SYSTEM_COLOURS[side]) for side in SIDES]
    if is_measured:
        labels += [(f"{side.title()} background", f"{side}_background", 1, BACKGROUND_COLOUR) for side in SIDES]
    labels += [("Heart", "heart", 1, HEART_COLOUR)] * is_dynamic
    read_only = list(READ_ONLY_LAYERS.items())[: len(READ_ONLY_LAYERS) if is_dynamic else is_measured]
    labels += [(title, layer, 1, colour) for layer, (title, colour) in read_only]
    return [
        {"title": title, "layer": layer, "value": value, "colour": colour, "read_only": layer in READ_ONLY_LAYERS}
        for title, layer, value, colour in labels
    ]
