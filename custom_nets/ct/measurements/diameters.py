"""A lesion's diameters, in patient coordinates and on any grid."""

import numpy as np
from scipy import ndimage

from custom_nets.ct.measurements.kidney_components import Region
from custom_nets.ct.voxel_geometry import compute_longest_diameter_mm, get_voxel_indices

SPUR_RADIUS_MM = 2.0
MIN_CORE_FRACTION = 0.5
LEVELS_PER_SLICE = 2
FULL_CONNECTIVITY = np.ones((3, 3, 3), bool)


def remove_spurs(lesion: Region) -> Region:
    """Remove each protrusion that is thinner than a ball of SPUR_RADIUS_MM, and longer than its radius.

    A lesion that is mostly thinner than the ball is returned as it is.
    """
    spacing_mm = lesion.grid.spacing_mm
    radii = max(SPUR_RADIUS_MM, np.median(spacing_mm)) / spacing_mm + 1e-3
    half_widths = radii.astype(int)
    offsets = np.moveaxis(np.indices((2 * half_widths + 1).tolist()), 0, -1) - half_widths
    ball = np.linalg.norm(offsets / radii, axis=-1) <= 1
    core = ndimage.binary_opening(lesion.inside, ball)
    tips = lesion.inside & ~ndimage.binary_dilation(core, ball, mask=lesion.inside)
    if not tips.any() or core.sum() < MIN_CORE_FRACTION * lesion.inside.sum():
        return lesion
    labels, _ = ndimage.label(lesion.inside & ~core)
    # A pole that only one thick slice shows is narrow in that slice, but no spur.
    tips &= ~ndimage.binary_dilation(core, FULL_CONNECTIVITY)
    return Region(lesion.box, lesion.inside & ~np.isin(labels, np.unique(labels[tips])), lesion.grid)


def compute_axial_diameter_mm(lesion: Region) -> float:
    """Return the longest chord in any of the patient's axial planes, which tilted or oblique slices intersect.

    Each voxel counts as a line segment through its centre, along the slice axis and one slice step long.
    """
    boundary = lesion.inside & ~ndimage.binary_erosion(lesion.inside, FULL_CONNECTIVITY)
    voxels, half_step = get_voxel_indices(boundary, lesion.box), np.eye(3)[lesion.grid.canonical_axes[0]] / 2
    starts_mm, ends_mm = lesion.grid.to_world_mm(voxels - half_step), lesion.grid.to_world_mm(voxels + half_step)
    segments_mm, heights_mm = ends_mm - starts_mm, np.concatenate([starts_mm[:, 2], ends_mm[:, 2]])
    step_mm, diameter_mm = np.abs(segments_mm[:, 2]).min() / LEVELS_PER_SLICE, 0.0
    for level_mm in np.arange(heights_mm.min() + step_mm / 2, heights_mm.max(), step_mm):
        fractions = (level_mm - starts_mm[:, 2]) / segments_mm[:, 2]
        crosses = (fractions >= 0) & (fractions < 1)
        points_mm = starts_mm[crosses, :2] + fractions[crosses, None] * segments_mm[crosses, :2]
        diameter_mm = max(diameter_mm, compute_longest_diameter_mm(points_mm))
    return diameter_mm
