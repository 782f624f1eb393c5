"""ROIs from the late frames: the collecting system, and the cortex without it. Orientation is canonical."""

import numpy as np
from scipy import ndimage

from custom_nets.analysis.image_ops import select_seeded_components
from custom_nets.analysis.result_types import SIDES
from custom_nets.nm.renogram.rois import estimate_body_scale

SMOOTHING_MM = 4.0
FILLED_FRACTION = 0.25  # Of the kidney's greatest gain.
BLADDER_FRACTION = 0.1
# At adult size.
URETER_MM = 9.0
PELVIS_PEAK_MM, PELVIS_SEARCH_RADIUS_MM = 30.0, 55.0
BELOW_KIDNEY_MM = 8.0
MAX_DUPLEX_LENGTH_MM = 175.0
MAX_UPPER_MOIETY_FRACTION = 0.95  # Of the other kidney's length.
CORTEX_MM = 14.0
MAX_CORTEX_RETENTION = 1.5  # Late over early counts, relative to the rim's 30th percentile.


def smooth_image(image: np.ndarray, pixel_mm: tuple[float, float]) -> np.ndarray:
    return ndimage.gaussian_filter(image, SMOOTHING_MM / np.array(pixel_mm))


def find_bladder(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Threshold around the maximum below the kidneys, at the lowest level that does not overlap `mask`."""
    below = np.arange(len(mask))[:, None] > np.nonzero(mask)[0].max()
    peak = image == np.where(below, image, -np.inf).max()
    is_full = peak.any() and image[peak][0] > 5 * np.median(np.abs(image[image != 0]))
    for fraction in np.arange(BLADDER_FRACTION, 1, 0.15) if is_full else ():
        if not (
            (region := select_seeded_components(image > fraction * image[peak][0], peak & below)) & (mask > 0)
        ).any():
            return region
    return np.zeros_like(peak)


def add_lower_moieties(mask: np.ndarray, late_image: np.ndarray, pixel_mm: tuple[float, float]) -> np.ndarray:
    """Extend a short kidney by a late accumulation directly below it that is wider than a ureter."""
    boxes = ndimage.find_objects(mask)
    if len(boxes) < len(SIDES) or None in boxes:
        return mask
    image, scale, result = smooth_image(late_image, pixel_mm), estimate_body_scale(mask, pixel_mm), mask.copy()
    lengths = [rows.stop - rows.start for rows, _ in boxes]
    noise = np.ptp(np.percentile(image[(mask == 0) & (image != 0)], [50, 75])) if image[mask == 0].any() else np.inf
    for label, (rows, columns) in enumerate(boxes, start=1):
        last_row = rows.start + round(MAX_DUPLEX_LENGTH_MM * scale / pixel_mm[0])
        zone = np.zeros(mask.shape, bool)
        zone[rows.stop : last_row, columns] = True
        if lengths[label - 1] > MAX_UPPER_MOIETY_FRACTION * max(lengths) or not zone.any():
            continue
        peak, baseline = image[zone].max(), np.percentile(image[zone], 10)
        is_filled = (image > (peak + baseline) / 2) & (mask == 0)
        moiety = select_seeded_components(is_filled, zone & (image == peak))
        is_wide = ndimage.distance_transform_edt(moiety, pixel_mm).max() > 1.6 * URETER_MM * scale
        # The bladder and a dilated ureter extend beyond the zone.
        if (
            peak > 0
            and peak - baseline > 6 * noise
            and is_wide
            and zone[moiety].mean() > 0.85
            and not moiety[last_row:].any()
        ):
            result[(ndimage.distance_transform_edt(~moiety, pixel_mm) <= URETER_MM * scale) & (result == 0)] = label
    return result


def add_collecting_systems(
    mask: np.ndarray, late_images: list[np.ndarray], pixel_mm: tuple[float, float]
) -> np.ndarray:
    """Extend each kidney by the adjacent late accumulation, excluding ureter and bladder."""
    scale, drainage_mask = estimate_body_scale(mask, pixel_mm), mask.copy()
    distances_mm = {
        label: ndimage.distance_transform_edt(mask != label, pixel_mm) for label in SIDES.values() if label in mask
    }
    nearest_mm, rows = np.min(list(distances_mm.values()), axis=0), np.arange(len(mask))[:, None]
    for image in (smooth_image(image, pixel_mm) for image in late_images):
        surrounding = image[(nearest_mm > 15 * scale) & (nearest_mm < PELVIS_SEARCH_RADIUS_MM * scale)]
        noise = np.ptp(np.percentile(surrounding, [50, 75])) if surrounding.size else 0
        outside_bladder = ~find_bladder(image, mask)
        peaks = image == ndimage.maximum_filter(image, 2 * np.rint(10 * scale / np.array(pixel_mm)).astype(int) + 1)
        for label, distance_mm in distances_mm.items():
            lowest_row = np.nonzero(mask == label)[0].max()
            zone = (
                outside_bladder
                & (distance_mm == nearest_mm)
                & (rows <= lowest_row + BELOW_KIDNEY_MM * scale / pixel_mm[0])
            )
            seeds = peaks & zone & (distance_mm < PELVIS_PEAK_MM * scale) & (rows < lowest_row)
            peak = image[seeds | (mask == label)].max()
            threshold = max(FILLED_FRACTION * peak, 3 * noise)
            filled = zone & (image > threshold) & (distance_mm < PELVIS_SEARCH_RADIUS_MM * scale)
            core = ndimage.distance_transform_edt(filled, pixel_mm) > URETER_MM * scale
            if (core := select_seeded_components(core, seeds | (mask == label))).any():
                dilated_core = ndimage.distance_transform_edt(~core, pixel_mm) <= URETER_MM * scale
                drainage_mask[
                    select_seeded_components((dilated_core & filled) | (mask == label), mask == label)
                    & (drainage_mask == 0)
                ] = label
    return drainage_mask


def find_cortex(
    kidney_mask: np.ndarray, early: np.ndarray, late: np.ndarray, pixel_mm: tuple[float, float]
) -> np.ndarray:
    """Return the outer CORTEX_MM of `kidney_mask`, without pixels whose retention exceeds MAX_CORTEX_RETENTION."""
    depth_mm = ndimage.distance_transform_edt(kidney_mask, pixel_mm)
    rim = kidney_mask & (depth_mm <= max(CORTEX_MM * estimate_body_scale(kidney_mask, pixel_mm), max(pixel_mm)))
    retention = smooth_image(late, pixel_mm) / np.maximum(smooth_image(early, pixel_mm), 1e-9)
    return rim & (retention <= MAX_CORTEX_RETENTION * np.percentile(retention[rim], 30))
