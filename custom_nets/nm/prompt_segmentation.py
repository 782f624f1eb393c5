"""A kidney in a planar image from one click or drag: an isocontour above the local background."""

import numpy as np
from scipy import ndimage

from custom_nets.analysis.prompt_regions import Prompt, compute_distances_mm, fit_star_region

SMOOTHING_MM, SEED_RADIUS_MM, MAX_RAY_MM = 4.0, 20.0, 85.0
BACKGROUND_PERCENTILE = 35
THRESHOLD_FRACTION = 0.4


def segment_planar_prompt(image: np.ndarray, mask: np.ndarray, prompt: Prompt) -> np.ndarray:
    """Return the pixels of the kidney under `prompt`. `image` and `mask` are (1, rows, columns)."""
    smooth = ndimage.gaussian_filter(image.astype(np.float32), SMOOTHING_MM / prompt.spacing_mm, mode="nearest")
    distances_mm = compute_distances_mm(image.shape, prompt.centre, prompt.spacing_mm)
    peak = np.percentile(smooth[distances_mm <= SEED_RADIUS_MM], 80)
    background = np.percentile(smooth[distances_mm <= MAX_RAY_MM], BACKGROUND_PERCENTILE)
    if peak <= background:
        return np.zeros(image.shape, bool)
    fraction = (smooth - background) / (peak - background)
    evidence = (5 * (fraction - THRESHOLD_FRACTION)).clip(-2, 1)
    evidence[(mask > 0) & (mask != prompt.label)] = -2
    max_radius_mm = prompt.radius_mm + SMOOTHING_MM if prompt.radius_mm else MAX_RAY_MM
    return fit_star_region(evidence, prompt.centre, prompt.spacing_mm, max_radius_mm, None)
