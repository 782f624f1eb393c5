"""Filling the slices between two segmented ones."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage


def interpolate_slices(
    first: np.ndarray, last: np.ndarray, count: int, pixel_mm: Sequence[float]
) -> Iterator[np.ndarray]:
    """Yield `count` masks whose contour and centroid move evenly from `first` to `last` (Raya and Udupa, 1990)."""
    (box,) = ndimage.find_objects(ndimage.binary_dilation(first | last, iterations=2).view(np.uint8))
    ends = [first[box], last[box]]
    distances = [
        ndimage.distance_transform_edt(end, pixel_mm) - ndimage.distance_transform_edt(~end, pixel_mm) for end in ends
    ]
    offset = np.subtract(*map(ndimage.center_of_mass, ends[::-1]))
    for fraction in np.arange(1, count + 1) / (count + 1):
        shifted = [
            ndimage.shift(distance, offset * weight, order=1, mode="nearest")
            for distance, weight in zip(distances, (fraction, fraction - 1), strict=True)
        ]
        mask = np.zeros_like(first)
        mask[box] = (1 - fraction) * shifted[0] + fraction * shifted[1] > 0
        yield mask
