"""From the logits of single slices to those of whole kidneys and masses."""

import numpy as np

from custom_nets.ct.segmentation.components import ConfidenceThresholds, RejectedComponent
from custom_nets.ct.segmentation.kidney_filtering import filter_kidney_components, trim_low_confidence_boundaries
from custom_nets.ct.segmentation.lesion_classification import classify_masses
from custom_nets.ct.segmentation.resampling import BACKGROUND_LOGIT, SliceLayout

MAX_SMOOTHED_STEP_MM = 3.5


def postprocess_logits(
    logits: np.ndarray, hu: np.ndarray, layout: SliceLayout, thresholds: ConfidenceThresholds
) -> tuple[np.ndarray, list[RejectedComponent]]:
    """`logits` is (regions, slices, rows, columns), and `hu` holds the slices that they came from."""
    result = smooth_across_slices(logits, layout)
    if layout.is_volume:
        trim_low_confidence_boundaries(result, layout, thresholds.kidney)
    rejected_kidneys = filter_kidney_components(result, hu, layout, thresholds.kidney)
    return result, classify_masses(result, hu, layout, thresholds) + rejected_kidneys


def smooth_across_slices(logits: np.ndarray, layout: SliceLayout) -> np.ndarray:
    """Return the median of three neighbouring slices where they are thin, and otherwise a copy."""
    result = logits.copy()
    for index in range(1, logits.shape[1] - 1) if layout.steps_mm.max() <= MAX_SMOOTHED_STEP_MM else ():
        below, centre, above = logits[:, index - 1 : index + 2].swapaxes(0, 1)
        if max(below[0].max(), centre[0].max(), above[0].max()) > BACKGROUND_LOGIT:
            np.clip(centre, np.minimum(below, above), np.maximum(below, above), out=result[:, index])
    return result
