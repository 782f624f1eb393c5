"""The result of a renogram."""

from dataclasses import dataclass, field

import numpy as np

from custom_nets.analysis.result_types import Flag, SideValues
from custom_nets.nm.renogram.curves import Curve
from custom_nets.nm.renogram.gfr import GFR
from custom_nets.nm.renogram.motion_correction import Shift
from custom_nets.nm.renogram.rois import KidneyROI
from custom_nets.nm.renogram.split_function import UncertainSplit

STATIC = SideValues(reason="A static study has no curves.")
ONLY_DYNAMIC = SideValues(reason="A static study's split function is the geometric mean already, if it has two views.")
ONLY_STATIC = SideValues(reason="It is measured in static studies.")

ONE_VIEW = SideValues(reason="It needs two kidneys in two views.")
NOT_COUNTED = SideValues(reason="It was not counted.")


@dataclass(frozen=True, kw_only=True)
class Renogram:
    """The measurements, then their ROIs and curves in the orientation of `PlanarStudy.to_canonical`."""

    split_function_percent: SideValues
    split_function_method: str
    split_uncertainty_points: float | None
    """The standard error from noise, background and ROI delineation. It covers neither depth nor a wrong mask."""
    uncertain_split_percent: UncertainSplit = field(default_factory=UncertainSplit)
    missing_kidney_upper_limit_percent: float | None = None
    """For a kidney that was not found: the upper end of the 95% interval, from the counts in its expected bed."""
    posterior_split_percent: SideValues = ONE_VIEW
    anterior_split_percent: SideValues = ONE_VIEW
    left_percent_by_background: dict[str, float] = field(default_factory=dict)
    """The split of the measured view by each background method, without the blood pool fit."""
    geometric_split_percent: SideValues = ONLY_DYNAMIC
    patlak_split_percent: SideValues = STATIC
    patlak_r_squared: SideValues = STATIC
    time_to_peak_min: SideValues = STATIC
    half_time_min: SideValues = STATIC
    ratio_20min_to_peak: SideValues = STATIC
    nora_20min: SideValues = STATIC
    output_efficiency_20min_percent: SideValues = STATIC
    output_efficiency_30min_percent: SideValues = STATIC
    diuretic_half_time_min: SideValues = STATIC
    diuretic_washout_10min_percent: SideValues = STATIC
    cortical_time_to_peak_min: SideValues = STATIC
    cortical_ratio_20min_to_peak: SideValues = STATIC
    ratio_end_to_peak: SideValues = STATIC
    nora_end: SideValues = STATIC
    output_efficiency_end_percent: SideValues = STATIC
    diuretic_washout_end_percent: SideValues = STATIC
    cortical_ratio_end_to_peak: SideValues = STATIC
    post_void_nora: SideValues = STATIC
    post_void_residual_percent: SideValues = STATIC
    length_mm: SideValues = ONLY_STATIC
    upper_half_percent: SideValues = ONLY_STATIC
    """Of each kidney's own counts."""
    gfr_ml_min: GFR = field(default_factory=lambda: GFR(reason=STATIC.reason))
    roi_area_pixels: SideValues = NOT_COUNTED
    background_area_pixels: SideValues = NOT_COUNTED
    gross_counts: SideValues = NOT_COUNTED
    background_counts: SideValues = NOT_COUNTED
    """Scaled to the area of the kidney ROI."""
    residual_background_counts: SideValues = NOT_COUNTED
    """From the blood pool fit of a dynamic study."""
    net_counts: SideValues = NOT_COUNTED
    opposite_gross_counts: SideValues = NOT_COUNTED
    opposite_background_counts: SideValues = NOT_COUNTED
    opposite_net_counts: SideValues = NOT_COUNTED
    second_minute_cps: SideValues = STATIC
    """This and the next three are values of the drainage curve."""
    peak_cps: SideValues = STATIC
    minute_20_cps: SideValues = STATIC
    last_minute_cps: SideValues = STATIC
    end_min: float | None = None
    """The end of the last frame, after time zero."""
    time_zero_s: float | None = None
    """The tracer's arrival, after the camera's start."""
    furosemide_min: float | None = None
    """After time zero."""
    shifts: tuple[Shift, ...] = ()
    flags: tuple[Flag, ...]

    rois: dict[str, KidneyROI] = field(repr=False)
    drainage_rois: dict[str, KidneyROI] = field(default_factory=dict, repr=False)
    """With the collecting systems."""
    cortices: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    registered_frames: np.ndarray | None = field(default=None, repr=False)
    """Motion-corrected. For a static study, each view registered to the mask."""
    post_void_image: np.ndarray | None = field(default=None, repr=False)
    missing_kidney_bed: np.ndarray | None = field(default=None, repr=False)
    injection_site: np.ndarray | None = field(default=None, repr=False)
    heart: np.ndarray | None = field(default=None, repr=False)
    references: np.ndarray | None = field(default=None, repr=False)
    """The blood pools and the tissue against which the background is fitted."""
    curves: dict[str, Curve] = field(default_factory=dict, repr=False)
    """Net count rates of 'left', 'right', 'left_cortex', 'right_cortex' and 'heart'."""
