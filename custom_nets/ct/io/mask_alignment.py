"""Transferring a mask from the grid of its file to the grid of its scan."""

from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel import orientations
from scipy import ndimage

from custom_nets.ct.voxel_geometry import find_bounding_box
from custom_nets.errors import InputError
from custom_nets.io import nifti
from custom_nets.io.grid import Grid

INDEX_TOLERANCE = 0.1
MIN_COVERED_FRACTION = 0.5  # Of the mask's foreground. With less inside the scan, they are not in one space.
UNIT_CUBE_CORNERS = np.array(list(np.ndindex(2, 2, 2)))


def list_unsheared_affines(grid: Grid) -> list[np.ndarray]:
    """Return the affines that ITK gives to the voxels of `grid`, as it has no shear.

    From NIfTI it takes the qform. From DICOM it stacks the slices along their normal.
    """
    step_mm, normal = grid.affine[:3, 2], np.cross(*grid.affine[:3, :2].T)
    normal *= np.sign(normal @ step_mm) / np.linalg.norm(normal)
    affines = [grid.affine.copy(), grid.affine.copy()]
    affines[0][:3, 2], affines[1][:3, 2] = normal * np.linalg.norm(step_mm), normal * (normal @ step_mm)
    return [grid.header.get_qform(), *affines] if grid.header["qform_code"] else affines


def find_index_transform(source: Grid, target: Grid) -> np.ndarray | None:
    """Return the integer affine from `source` indices to `target` indices, if `source` is part of `target`.

    A grid that extends beyond `target`, as a tilt-corrected volume does, gives None.
    """
    if source.shape == target.shape and not any(nifti.has_orientation(grid.header) for grid in (source, target)):
        return np.eye(4)
    corners = UNIT_CUBE_CORNERS * (np.array(source.shape) - 1)
    for affine in (target.affine, *list_unsheared_affines(target)):
        transform = np.linalg.inv(affine) @ source.affine
        rounded = np.rint(transform)
        exact_corners, rounded_corners = (nib.affines.apply_affine(matrix, corners) for matrix in (transform, rounded))
        is_permutation = np.array_equal(rounded[:3, :3] @ rounded[:3, :3].T, np.eye(3))
        is_within = ((rounded_corners >= 0) & (rounded_corners < target.shape)).all()
        if is_permutation and is_within and np.abs(exact_corners - rounded_corners).max() <= INDEX_TOLERANCE:
            return rounded
    return None


def needs_resampling(source: Grid, target: Grid) -> bool:
    return find_index_transform(source, target) is None


def sample_mask(mask: np.ndarray, transform: np.ndarray, shape: tuple[int, ...], positions: np.ndarray) -> np.ndarray:
    """Sample `mask` by nearest neighbour. `transform` maps its indices to (column, row, position) of the output."""
    output, box = np.zeros(shape, np.uint8, order="F"), find_bounding_box(mask)
    transform = transform @ nib.affines.from_matvec(np.eye(3), [span.start for span in box])
    foreground, inverse = mask[box], np.linalg.inv(transform)
    corners = nib.affines.apply_affine(transform, UNIT_CUBE_CORNERS * foreground.shape - 0.5)
    lower, upper = corners.min(axis=0), corners.max(axis=0)
    start, stop = (np.clip(np.ceil(bound[:2]), 0, shape[:2]).astype(int) for bound in (lower, upper))
    for index in np.flatnonzero((positions >= lower[2]) & (positions <= upper[2]) & (stop > start).all()):
        offset = nib.affines.apply_affine(inverse, [*start, positions[index]])
        output[start[0] : stop[0], start[1] : stop[1], index : index + 1] = ndimage.affine_transform(
            foreground, inverse[:3, :3], offset, (*(stop - start), 1), order=0, mode="grid-constant"
        )
    return output


def check_same_space(source: Grid, target: Grid, path: Path) -> None:
    """Raise InputError if a header seems to have lost its geometry, as when an array is saved with default values."""
    has_equal_shape = sorted(source.shape) == sorted(target.shape)
    has_equal_spacing = np.allclose(np.sort(source.spacing_mm), np.sort(target.spacing_mm), rtol=0.01)
    has_lost_origin = source.affine[:3, 3].any() != target.affine[:3, 3].any()
    if not all(nifti.has_orientation(grid.header) for grid in (source, target)) or (
        has_equal_shape and (has_lost_origin or not has_equal_spacing)
    ):
        raise InputError(
            f"{path} lies on another grid than its image: {source}, against {target}. "
            "One header seems to have lost its geometry. Save the mask with the geometry of the image."
        )
    nifti.check_sform_spacing(source.header, source.shape, path)


def align_mask(mask: np.ndarray, source: Grid, target: Grid, path: Path) -> np.ndarray:
    """Return `mask`, which lies on `source`, on `target`: reoriented, padded, or else resampled."""
    transform, positions = find_index_transform(source, target), np.arange(target.shape[2])
    if transform is None:
        check_same_space(source, target, path)
        transform = np.linalg.inv(target.affine) @ source.affine
        positions = positions if target.positions is None else target.positions
    else:
        orientation = orientations.io_orientation(transform)
        reoriented = orientations.apply_orientation(mask, orientation)
        residual = transform @ orientations.inv_ornt_aff(orientation, source.shape)
        if reoriented.shape == target.shape and not residual[:3, 3].any():
            return reoriented
        if not nifti.has_orientation(source.header):
            check_same_space(source, target, path)
    aligned = sample_mask(mask, transform, target.shape, positions)
    slice_steps = np.gradient(positions) if len(positions) > 1 else np.ones(1)
    covered_voxels = np.count_nonzero(aligned, axis=(0, 1)) @ slice_steps / abs(np.linalg.det(transform))
    if covered_voxels < MIN_COVERED_FRACTION * np.count_nonzero(mask):
        raise InputError(
            f"{path} lies on another grid than its image, and mostly outside it: {source}, against {target}. "
            "Check that it belongs to this scan."
        )
    return aligned
