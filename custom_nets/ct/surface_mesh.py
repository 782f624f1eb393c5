"""A named structure in a CT mask, and its surface as an STL file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from custom_nets.io.atomic_files import write_atomically
from custom_nets.io.grid import Grid

RAS_TO_LPS = np.array([-1.0, -1.0, 1.0])
SMOOTHING_ITERATIONS = 10


@dataclass(frozen=True)
class Structure:
    name: str
    label: int
    components: list[tuple[tuple[slice, ...], np.ndarray]]
    """Each is a box in the scan, and the voxels there."""


def write_surface(path: Path, structure: Structure, grid: Grid) -> None:
    """Closed, with outward normals, in DICOM's patient coordinates: millimetres to the left, the back and the head."""
    import trimesh
    from skimage.measure import marching_cubes

    surfaces = []
    for box, inside in structure.components:
        # At exactly a half, voxels that touch by an edge alone would leave the surface open.
        vertices, faces, *_ = marching_cubes(np.pad(inside, 1).astype(np.float32), 0.499)
        points_mm = grid.to_world_mm(vertices - 1 + [span.start for span in box]) * RAS_TO_LPS
        surface = trimesh.Trimesh(points_mm, faces, process=False)
        trimesh.smoothing.filter_taubin(surface, nu=0.53, iterations=SMOOTHING_ITERATIONS)  # It does not shrink.
        if surface.volume < 0:
            surface.invert()
        surfaces.append(surface)
    with write_atomically(path) as partial:
        trimesh.util.concatenate(surfaces).export(partial)
