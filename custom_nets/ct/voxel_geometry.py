"""Bounding boxes, connected components and point sets of a volume."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull, distance

Box = tuple[slice, ...]


def find_bounding_box(mask: np.ndarray) -> Box:
    """Return the box of the non-zero voxels, or of the first voxel if there is none."""
    box = [slice(None)] * 3
    for axis in np.argsort(np.abs(mask.strides))[::-1]:  # The first pass then runs in memory order.
        others = tuple(other for other in range(3) if other != axis)
        if not len(indices := np.flatnonzero(mask[*box].any(axis=others))):
            return (slice(0, 1),) * 3
        box[axis] = slice(int(indices[0]), int(indices[-1]) + 1)
    return tuple(box)


def expand_box(box: Box, margins: tuple[int, ...]) -> Box:
    return tuple(
        slice(max(span.start - margin, 0), span.stop + margin) for span, margin in zip(box, margins, strict=True)
    )


def find_connected_components(
    region: np.ndarray, box: Box, corners_touch: bool = True
) -> Iterator[tuple[Box, np.ndarray]]:
    """Yield each component of `region`, a crop at `box`: its box in the full volume, and its mask in that box."""
    labels, _ = ndimage.label(region, np.ones((3, 3, 3)) if corners_touch else None)
    for label, inner in enumerate(ndimage.find_objects(labels), start=1):
        shifted = (
            slice(outer.start + span.start, outer.start + span.stop) for outer, span in zip(box, inner, strict=True)
        )
        yield tuple(shifted), labels[inner] == label


def get_voxel_indices(mask: np.ndarray, box: Box) -> np.ndarray:
    return np.argwhere(mask) + [span.start for span in box]


def extract_surface(mask: np.ndarray) -> np.ndarray:
    return mask & ~ndimage.binary_erosion(mask)


def find_central_voxel(voxels: np.ndarray) -> tuple[int, ...]:
    return tuple(voxels[np.abs(voxels - voxels.mean(axis=0)).sum(axis=1).argmin()].tolist())


def compute_longest_diameter_mm(points_mm: np.ndarray) -> float:
    if len(points_mm) > 100:
        points_mm = points_mm[ConvexHull(points_mm, qhull_options="QJ").vertices]  # QJ copes with a flat tumour.
    return float(distance.pdist(points_mm).max(initial=0))
