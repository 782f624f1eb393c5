"""Where the kidneys are: a low kidney, and the expected bed of one that was not found. Orientation is canonical."""

import numpy as np
from scipy import ndimage, signal

from custom_nets.analysis.result_types import SIDES
from custom_nets.nm.renogram.renal_study_check import SegmentedImage
from custom_nets.nm.renogram.rois import find_body_mask

MAX_OFFSET_LENGTHS = 0.6  # Between the centroids, along the body.
# In lengths of the kidney that was found.
MIDLINE_OFFSET_RANGE = (0.45, 0.75)
SEARCH_ROWS, SEARCH_COLUMNS = (-0.15, 0.35), (-0.12, 0.12)
SURROUND_WIDTH = 0.1


def find_low_kidney(segmented: SegmentedImage) -> tuple[str, float] | None:
    """Return the side of a kidney more than MAX_OFFSET_LENGTHS below the other, and that offset."""
    if len(segmented.rois) < len(SIDES) or segmented.study.metadata.transplant:
        return None
    left_mm, right_mm = (points[:, 0].mean() for points in segmented.points_mm)
    offset_lengths = abs(left_mm - right_mm) / max(*segmented.lengths_mm, 1)
    return ("left" if left_mm > right_mm else "right", offset_lengths) if offset_lengths > MAX_OFFSET_LENGTHS else None


def find_missing_kidney_bed(segmented: SegmentedImage, side: str) -> np.ndarray:
    """Mirror the other kidney about the trunk's midline, and shift it to the highest uptake above its surroundings."""
    kidney, pixel_mm = segmented.mask > 0, np.array(segmented.pixel_mm)
    length_pixels = max(segmented.lengths_mm[0], 1) / pixel_mm
    rows, columns = np.nonzero(kidney)
    body = find_body_mask(segmented.image, segmented.mask, segmented.pixel_mm) | kidney
    direction = 1 if side == "right" else -1
    midline = np.nonzero(body[rows.min() : rows.max() + 1])[1].mean()
    offset = np.clip(direction * (midline - columns.mean()), *np.multiply(MIDLINE_OFFSET_RANGE, length_pixels[1]))
    mirrored = ndimage.shift(
        kidney[:, ::-1], (0, round(2 * (columns.mean() + direction * offset)) - len(kidney.T) + 1), order=0
    )
    if not mirrored.any():
        return mirrored
    surround = ~mirrored & (
        ndimage.distance_transform_edt(~mirrored, 1 / length_pixels) <= SURROUND_WIDTH + 1 / length_pixels.min()
    )
    template = mirrored / mirrored.sum() - surround / max(surround.sum(), 1)
    scores = signal.correlate(np.where(kidney, 0, segmented.uptake), template, method="fft")
    shifts = np.moveaxis(np.indices(scores.shape), 0, -1) - np.array(kidney.shape) + 1
    low, high = np.transpose([SEARCH_ROWS, SEARCH_COLUMNS]) * length_pixels
    is_allowed = ((shifts >= low) & (shifts <= high)).all(axis=-1)
    bed = ndimage.shift(mirrored, shifts[is_allowed][scores[is_allowed].argmax()], order=0)
    return bed & ~ndimage.binary_dilation(kidney)
