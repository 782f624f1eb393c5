"""Checking a planar study's laterality against its counts, in canonical orientation."""

import numpy as np

from custom_nets.nm.io.study import PlanarStudy
from custom_nets.nm.key_frames import select_key_frames
from custom_nets.nm.renogram.curves import compute_net_counts
from custom_nets.nm.renogram.rois import KidneyROI

MAX_ANTERIOR_RATIO = 1.4  # Native kidneys are posterior. In children the two views are about equal.
MAX_BEYOND_MIDLINE = 0.6  # In square roots of the mask's area, which is a little over a kidney's width.


def has_higher_anterior_counts(study: PlanarStudy, rois: dict[str, KidneyROI]) -> bool:
    """Return whether every kidney exceeds MAX_ANTERIOR_RATIO, which suggests swapped views."""
    opposite = study.opposite
    if opposite is None or opposite.frames.shape != study.frames.shape or study.metadata.transplant:
        return False
    anterior, posterior = (
        view.to_canonical(select_key_frames(view, 1)) / (1 if view.durations_s is None else view.durations_s.sum())
        for view in sorted((study, opposite), key=lambda view: view.view)
    )
    return all(
        compute_net_counts(anterior, roi)[0][0] > MAX_ANTERIOR_RATIO * max(compute_net_counts(posterior, roi)[0][0], 0)
        for roi in rois.values()
    )


def find_mislabelled_solitary_kidney(image: np.ndarray, rois: dict[str, KidneyROI]) -> str | None:
    """Return the label's side if a solitary kidney lies on the opposite side of the trunk's midline."""
    if len(rois) != 1:
        return None
    ((side, roi),) = rois.items()
    rows, columns = np.nonzero(roi.mask)
    profile = image[rows.min() : rows.max() + 1].sum(axis=0)
    background_level = image[roi.background].mean() * (np.ptp(rows) + 1) if roi.background.any() else 0
    if background_level <= 0:
        return None
    midline = np.average(np.arange(len(profile)), weights=np.minimum(profile, 0.3 * background_level))
    offset_pixels = (columns.mean() - midline) * (1 if side == "left" else -1)
    return side if offset_pixels > MAX_BEYOND_MIDLINE * len(rows) ** 0.5 else None
