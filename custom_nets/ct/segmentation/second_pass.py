"""Deciding whether a scan needs dense inference after the coarse-to-fine search."""

import numpy as np

from custom_nets.ct.segmentation.coarse_to_fine import CoarsePass
from custom_nets.ct.segmentation.components import Component, find_components
from custom_nets.ct.segmentation.resampling import SliceLayout

# Both are stricter than the limits of the flags `views_disagree` and `odd_shape`, so the second pass precedes those.
MIN_VIEW_DICE = 0.88
MAX_END_FRACTION = 0.55  # Of the largest section. A pole tapers.
MIN_CHECKED_ML = 20.0
MARGIN_MM = 60.0  # About half of a kidney's length.


def select_dense_slices(kidney_logits: np.ndarray, coarse_pass: CoarsePass, layout: SliceLayout) -> np.ndarray:
    """Return the indices of all slices near the kidneys if the passes disagree or a kidney ends abruptly, else none."""
    components = [item for item in find_components(kidney_logits, layout) if item.volume_ml >= MIN_CHECKED_ML]
    view_dice = coarse_pass.compute_dice(kidney_logits)
    if view_dice is None or (view_dice >= MIN_VIEW_DICE and not any(map(has_abrupt_end, components))):
        return np.array([], dtype=int)
    kidney_positions_mm = layout.positions_mm[(kidney_logits > 0).any(axis=(1, 2))]
    return np.flatnonzero(np.abs(layout.positions_mm[:, None] - kidney_positions_mm).min(axis=1) <= MARGIN_MM)


def has_abrupt_end(component: Component) -> bool:
    """An end at the edge of the scan does not count."""
    span, areas_mm2 = component.box[0], component.areas_mm2
    is_inside_scan = [span.start > 0, span.stop < len(component.layout.positions_mm)]
    return bool((areas_mm2[[0, -1]] * is_inside_scan > MAX_END_FRACTION * areas_mm2.max()).any())
