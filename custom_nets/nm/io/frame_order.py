"""Detecting frames that are stored in reverse order, in files that have no frame times."""

import numpy as np

from custom_nets.analysis.image_ops import resize_image

MIN_FRAME_COUNT = 10
EDGE_FRAME_COUNT = 5
MIN_CHANGE, MIN_CHANGE_RATIO = 0.12, 2.5


def compute_change(frames: np.ndarray) -> float:
    """Return the largest relative difference between the first of `frames` and another, on an 8×8 grid."""
    coarse = np.stack([resize_image(frame, (8, 8)) for frame in frames]) + 1e-9
    return float((np.abs(coarse - coarse[0]).sum(axis=(1, 2)) / (coarse + coarse[0]).sum(axis=(1, 2))).max())


def is_reversed(frames: np.ndarray) -> bool:
    """The first frames of a renogram are empty, short or in the first pass. The last frames are nearly constant."""
    if len(frames) < MIN_FRAME_COUNT:
        return False
    first, last = frames[:EDGE_FRAME_COUNT], frames[::-1][:EDGE_FRAME_COUNT]
    if first.sum() < 0.01 * frames.sum() * EDGE_FRAME_COUNT / len(frames):
        return False
    if last.sum() < 0.01 * first.sum():  # Frames before the injection, unless the acquisition was stopped early.
        return compute_change(first) < MIN_CHANGE
    return compute_change(last) > max(MIN_CHANGE, MIN_CHANGE_RATIO * compute_change(first))


def is_head_up(frames: np.ndarray) -> bool:
    """The centre of the counts moves towards the feet, from the heart to the kidneys and bladder."""
    row_counts = frames.sum(axis=2, dtype=float)
    cumulative_fraction = np.cumsum(row_counts.sum(axis=1)) / row_counts.sum()
    early_count = int(np.searchsorted(cumulative_fraction, 0.02)) + 1
    early, late = (
        np.average(np.arange(frames.shape[1]), weights=counts.sum(axis=0) + 1e-9)
        for counts in (row_counts[:early_count], row_counts[early_count:])
    )
    return bool(late >= early)
