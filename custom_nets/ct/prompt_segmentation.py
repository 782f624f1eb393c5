"""A lesion or a part of a kidney from one click or drag, by the network's probabilities and the attenuation."""

import numpy as np
from scipy import ndimage

from custom_nets.analysis.prompt_regions import Prompt, compute_distances_mm, fit_star_region, select_component

KIDNEY = 1
SEARCH_RADIUS_MM, MAX_RAY_MM = 120.0, 60.0
SEED_RADIUS_MM = 6.0
MIN_SEED_LEVEL = 5
"""Of 255. Below it the network's output carries no shape, and the image decides."""
CORE_FRACTION, MARGIN_FRACTION = 0.8, 0.25
"""Of the probability under the pointer."""
MARGIN_TOLERANCE_HU = 40.0
SMOOTHING_MM = 1.5
TOLERANCE_HU = 45.0
MAX_FAT_HU = -20.0


def segment_ct_prompt(hu: np.ndarray, mask: np.ndarray, levels: list[np.ndarray], prompt: Prompt) -> np.ndarray:
    """Return the voxels of the structure under `prompt`.

    Args:
        hu: The image, (slices, rows, columns).
        mask: The current labels, on the same grid.
        levels: The network's probabilities from 0 to 255: the kidney with its masses, then each kind of mass.
        prompt: The click or drag, and the label to add.
    """
    region = np.zeros(hu.shape, bool)
    box, centre = prompt.get_box(SEARCH_RADIUS_MM)
    if prompt.label == KIDNEY:
        level = np.where(mask[box] == 0, levels[0][box], 0)
    else:
        level = np.maximum.reduce([channel[box] for channel in levels[1:]])
    region[box] = threshold_probability(level, hu[box], centre, prompt)
    if not region[tuple(prompt.centre)]:
        box, centre = prompt.get_box(max_radius_mm := 1.5 * prompt.radius_mm + 2 if prompt.radius_mm else MAX_RAY_MM)
        evidence = compute_evidence(hu[box], levels[0][box], centre, prompt)
        region[box] = fit_star_region(evidence, centre, prompt.spacing_mm, max_radius_mm, prompt.radius_mm)
        region[box] &= (evidence > -2) | (hu[box] > MAX_FAT_HU)
    return region


def smooth_attenuation(hu: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    return ndimage.gaussian_filter(hu.clip(-100, 400).astype(np.float32), SMOOTHING_MM / spacing_mm, truncate=2)


def threshold_probability(level: np.ndarray, hu: np.ndarray, centre: np.ndarray, prompt: Prompt) -> np.ndarray:
    """Return the network's component at `centre`, or nothing if it contradicts the diameter of `prompt`.

    The core is as probable as `centre`. Of the uncertain margin, only voxels with the core's attenuation are added.
    """
    seed_level = int(level[tuple(centre)])
    if seed_level < MIN_SEED_LEVEL:
        return np.zeros(level.shape, bool)
    above = select_component(level >= MARGIN_FRACTION * seed_level, centre)
    (box,) = ndimage.find_objects(above.view(np.uint8))
    core, smooth = (
        above[box] & (level[box] >= CORE_FRACTION * seed_level),
        smooth_attenuation(hu[box], prompt.spacing_mm),
    )
    is_similar = np.abs(smooth - np.median(smooth[core])) < MARGIN_TOLERANCE_HU
    above[box] &= ndimage.binary_fill_holes(core | (above[box] & is_similar), axes=(1, 2))
    if prompt.label == KIDNEY:  # A low threshold also selects a thin shell around what is already segmented.
        above = ndimage.binary_opening(above, np.ones((1, 3, 3)))
    component = select_component(above, centre)
    if prompt.radius_mm and component.any():
        offsets_mm = (np.argwhere(component) - centre) * prompt.spacing_mm
        along_mm = offsets_mm @ ((prompt.end - prompt.start) * prompt.spacing_mm) / (2 * prompt.radius_mm)
        if not 0.8 < np.ptp(along_mm) / (2 * prompt.radius_mm) < 1.4:
            component[:] = False
    return component


def compute_evidence(hu: np.ndarray, kidney_level: np.ndarray, centre: np.ndarray, prompt: Prompt) -> np.ndarray:
    """Return 1 where the attenuation matches that around `centre`, down to -1 elsewhere, and -3 in fat or air."""
    smooth = smooth_attenuation(hu, prompt.spacing_mm)
    seed_radius_mm = 0.6 * prompt.radius_mm if prompt.radius_mm else SEED_RADIUS_MM
    seed_hu = smooth[compute_distances_mm(hu.shape, centre, prompt.spacing_mm) <= seed_radius_mm]
    reference_hu = np.median(seed_hu)
    evidence = 1 - np.minimum(((smooth - reference_hu) / TOLERANCE_HU) ** 2, 2)
    if prompt.label != KIDNEY and kidney_level[tuple(centre)] > 127:  # The network took the lesion for kidney.
        evidence[kidney_level < MIN_SEED_LEVEL] = -1
    if reference_hu > MAX_FAT_HU:  # Else the lesion itself is fatty, as an angiomyolipoma is.
        evidence[smooth < min(MAX_FAT_HU, reference_hu - TOLERANCE_HU)] = -3
    return evidence
