"""Finding the injected arm, and any deposit in it, in a dynamic study."""

import numpy as np
from scipy import ndimage

from custom_nets.analysis.image_ops import resize_image, select_seeded_components
from custom_nets.nm.frame_timing import compute_overlap_fractions, detect_bolus_arrival

GRID_SIZE = 32
# Distances from the midline, in half-widths of the trunk.
MIN_SEED_OFFSET, MIN_SITE_OFFSET = 0.75, 0.45
# Count rates, relative to the 97th percentile of the second minute.
MIN_LEADING_LEVEL, MIN_LATER_LEVEL, MIN_SITE_LEVEL = 1.0, 2.5, 0.25


def find_injection_site(frames: np.ndarray, starts_s: np.ndarray, durations_s: np.ndarray) -> np.ndarray:
    """Return lateral pixels whose count rate is high before the bolus reaches the trunk, or far above any organ's."""
    counts = np.stack([resize_image(frame.astype(np.float32), (GRID_SIZE, GRID_SIZE)) for frame in frames])
    # The lower 80% of each frame's pixels give an arrival time that a hot spot cannot move.
    trimmed = np.sort(counts.reshape(len(counts), -1), axis=1)[:, None, : int(0.8 * GRID_SIZE**2)]
    times_s = starts_s - detect_bolus_arrival(trimmed, starts_s, durations_s).time_s

    def compute_rate(window_s: tuple[float, float]) -> np.ndarray:
        fractions = compute_overlap_fractions(times_s, durations_s, window_s)
        return np.tensordot(fractions, counts, 1) / max(fractions @ durations_s, 1e-9)

    second_minute = compute_rate((60, 120))
    reference_cps, column_profile = np.percentile(second_minute, 97), np.median(second_minute, axis=0)
    if min(reference_cps, column_profile.sum()) <= 0:
        return np.zeros(frames.shape[1:], bool)
    offsets = np.abs(np.arange(GRID_SIZE) - np.average(np.arange(GRID_SIZE), weights=column_profile))
    offsets /= max(2 * np.average(offsets**2, weights=column_profile) ** 0.5, 1)
    leading, later = compute_rate((-25, -3)) / reference_cps, compute_rate((-3, 15)) / reference_cps
    seeds = ((leading > MIN_LEADING_LEVEL) & (leading > second_minute / reference_cps / 2)) | (later > MIN_LATER_LEVEL)
    level = np.maximum(leading, later - MIN_LATER_LEVEL / 2)
    site = select_seeded_components(
        (level > MIN_SITE_LEVEL) & (offsets > MIN_SITE_OFFSET), seeds & (offsets > MIN_SEED_OFFSET)
    )
    site = ndimage.binary_dilation(site, np.ones((3, 3)))
    return resize_image(site.astype(np.float32), frames.shape[1:]) > 0.5
