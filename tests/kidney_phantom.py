"""Two ellipsoid kidneys with a sinus and ellipsoid masses, on any grid."""

from typing import NamedTuple

import nibabel as nib
import numpy as np
from scipy.spatial.transform import Rotation

from custom_nets.ct.io.scan import CTScan
from custom_nets.io.grid import create_grid

LEFT, RIGHT = np.array([-70.0, -30, 0]), np.array([70.0, -30, 0])
RADII, RIGHT_RADII, SINUS_RADII = np.array([30.0, 28, 55]), np.array([26.0, 24, 48]), np.array([10.0, 9, 22])


class Mass(NamedTuple):
    label: int
    offset_mm: tuple
    """From the centre of the left kidney."""
    radii_mm: float | tuple
    hu: int


def compute_ellipsoid_ml(radii_mm):
    return 4 / 3 * np.pi * np.prod(np.broadcast_to(radii_mm, 3)) / 1000


def sample_grid(field_mm, spacing_mm, tilt_deg=0, is_oblique=False, is_uneven=False, seed=0):
    """An oblique grid also has its axes permuted and flipped. Uneven steps lie along the last axis."""
    shape, positions = (np.array(field_mm) / spacing_mm).astype(int), None
    steps_mm = np.diag(np.array(spacing_mm, float))
    steps_mm[:, :2] = Rotation.from_euler("x", tilt_deg, degrees=True).as_matrix() @ steps_mm[:, :2]
    if is_oblique:
        rng = np.random.default_rng(seed)
        order = rng.permutation(3)
        rotation = Rotation.from_rotvec(rng.uniform(-0.2, 0.2, 3)).as_matrix()
        shape, steps_mm = shape[order], rotation @ steps_mm[:, order] * rng.choice([-1, 1], 3)
    if is_uneven:
        relative_steps = np.where(np.arange(shape[2]) < shape[2] / 2, 0.7, 1.3)
        positions = np.cumsum(relative_steps) - relative_steps[0]
    affine = nib.affines.from_matvec(steps_mm, [0, -20, 0] - steps_mm @ shape / 2 + 0.17)
    return create_grid(tuple(shape.tolist()), affine, positions)


def compute_voxel_centres_mm(grid):
    return grid.to_world_mm(np.indices(grid.shape).reshape(3, -1).T).reshape(*grid.shape, 3).astype(np.float32)


def make_kidney_phantom(masses=(), kidney_hu=160, sinus_hu=-80, spacing_mm=(1.5, 1.5, 2.0), **geometry):
    """Return a scan and its mask. `masses` have the fields of `Mass`, and `geometry` goes to `sample_grid`."""
    grid = sample_grid((250, 150, 190), spacing_mm, **geometry)
    points_mm = compute_voxel_centres_mm(grid)
    hu = np.where(np.hypot(points_mm[..., 0], points_mm[..., 1] + 45) < 20, 500, -80).astype(np.int16)
    mask = np.zeros(hu.shape, dtype=np.uint8)
    ellipsoids = [(1, LEFT, RADII, kidney_hu), (1, RIGHT, RIGHT_RADII, kidney_hu - 10)]
    ellipsoids += [(0, centre_mm, SINUS_RADII, sinus_hu) for centre_mm in (LEFT, RIGHT)]
    ellipsoids += [(label, LEFT + offset_mm, *rest) for label, offset_mm, *rest in masses]
    for label, centre_mm, radii_mm, ellipsoid_hu in ellipsoids:
        inside = (((points_mm - np.float32(centre_mm)) / np.float32(radii_mm)) ** 2).sum(axis=-1) < 1
        mask[inside], hu[inside] = label, ellipsoid_hu
    return CTScan(hu=hu, grid=grid), mask
