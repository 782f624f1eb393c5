"""Triangle meshes of a mask's labels, for the page's 3D view."""

from typing import Any

import numpy as np
from scipy import ndimage

MAX_CELLS_PER_AXIS = 150


def build_surfaces(mask: np.ndarray, spacing_mm: np.ndarray) -> list[dict[str, Any]]:
    """Return a mesh for each label of `mask`, which is in display orientation. Vertices are in LPS millimetres."""
    from skimage.measure import marching_cubes

    surfaces = []
    for label, box in enumerate(ndimage.find_objects(mask), start=1):
        if box is None:
            continue
        inside = mask[box] == label
        steps = np.ceil(np.array(inside.shape) / MAX_CELLS_PER_AXIS).astype(int) if label == 1 else np.ones(3, int)
        cells = np.pad(inside[:: steps[0], :: steps[1], :: steps[2]], 2).astype(np.float32)
        if not cells.any():
            continue
        # The maximum retains structures of a few voxels, which smoothing alone would remove.
        vertices, faces, *_ = marching_cubes(np.maximum(ndimage.gaussian_filter(cells, 0.8), 0.51 * cells), 0.5)
        inferior, posterior, left = (((vertices - 2) * steps + [span.start for span in box]) * spacing_mm).T.round(1)
        coordinates = {"x": left.tolist(), "y": posterior.tolist(), "z": (-inferior).tolist()}
        surfaces.append({"label": label, **coordinates, **dict(zip("ijk", faces.T.tolist(), strict=True))})
    return surfaces
