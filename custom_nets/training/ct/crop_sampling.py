"""Where a training crop lies in its CT slice."""

import cv2
import numpy as np

OVERSAMPLING = 2  # Crops are resampled this much finer and then averaged, which gives labels soft edges.
SOFT_TISSUE_INTENSITY = (55, 250)  # Fluid to enhancing tissue: gallbladder, spleen, liver, vessels and bowel.
WIDE_ROTATION_PROBABILITY = 0.1
NARROW_FIELD_MM = (200.0, 310.0)


def sample_crop_offsets_mm(
    rng: np.random.Generator, rows: int, columns: int, pixel_mm: float, rotation_deg: float
) -> np.ndarray:
    """Return (2, rows, columns): each pixel's offset from the crop's centre after scaling, rotation and warping."""
    angle = np.radians(rotation_deg) * rng.uniform(-1, 1) * (4 if rng.random() < WIDE_ROTATION_PROBABILITY else 1)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    matrix = (rotation * pixel_mm * np.exp(rng.triangular(-0.4, 0, 0.4) + rng.normal(0, 0.07, 2))).astype(np.float32)
    row, column = (np.arange(length, dtype=np.float32) - (length - 1) / 2 for length in (rows, columns))
    offsets_mm = matrix[:, :1, None] * row[:, None] + matrix[:, 1:, None] * column
    for knot_spacing, max_std_mm in ((20, 3.0), (48, 6.0)):
        knots = rng.normal(0, rng.uniform(0, max_std_mm), (2, rows // knot_spacing + 2, columns // knot_spacing + 2))
        for axis, axis_knots in zip(offsets_mm, knots.astype(np.float32), strict=True):
            axis += cv2.resize(axis_knots, (columns, rows), interpolation=cv2.INTER_CUBIC)
    return offsets_mm


def sample_narrow_field(rng: np.random.Generator, shape: np.ndarray, pixel_mm: np.ndarray) -> tuple[slice, ...]:
    """Return the box of a reconstruction with a small field of view."""
    margins = np.maximum(shape - rng.uniform(*NARROW_FIELD_MM) / pixel_mm, 0).astype(int) // 2
    return tuple(slice(margin, length - margin) for margin, length in zip(margins, shape, strict=True))


def sample_point(planes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a pixel of a mass, of kidney, or of soft tissue that could be taken for either."""
    intensity, kidney, tumour, cyst = planes[::4, ::4].transpose(2, 0, 1)
    is_soft = (intensity > SOFT_TISSUE_INTENSITY[0]) & (intensity < SOFT_TISSUE_INTENSITY[1])
    soft_tissue, choice = cv2.erode(is_soft.view(np.uint8), np.ones((4, 4), np.uint8)), rng.random()
    for region, is_chosen in ((tumour | cyst, choice < 0.6), (kidney, choice < 0.85), (soft_tissue, True)):
        if is_chosen and len(indices := np.flatnonzero(region)):
            return 4.0 * np.array(np.unravel_index(rng.choice(indices), region.shape))
    return np.array(planes.shape[:2]) / 2


def resample_planes(stack: list[np.ndarray], coordinates: np.ndarray) -> np.ndarray:
    """Sample uint8 (rows, columns, channels) slices at (2, R, C) coordinates, to (channels, slices, R, C) in 0-1."""
    size = coordinates.shape[:0:-1]
    row, column = (cv2.resize(axis, None, fx=OVERSAMPLING, fy=OVERSAMPLING) for axis in coordinates)
    crops = [
        cv2.resize(cv2.remap(planes, column, row, cv2.INTER_LINEAR), size, interpolation=cv2.INTER_AREA)
        for planes in stack
    ]
    return np.ascontiguousarray(np.transpose(crops, (3, 0, 1, 2))) * np.float32(1 / 255)
