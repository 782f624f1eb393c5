"""Planar masks, checked against the grid and the sides of their study."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np

from custom_nets.errors import InputError
from custom_nets.io import nifti
from custom_nets.io.grid import Grid
from custom_nets.io.label_map import LabelMap
from custom_nets.io.masks import Classes, check_shape, read_classes
from custom_nets.nm.io.study import PlanarStudy

CLASSES = Classes(
    ("background", "left kidney", "right kidney"),
    (r"(.*\b)?(left|l|lk|lt)(\b.*)?|leftkidney|1", r"(.*\b)?(right|r|rk|rt)(\b.*)?|rightkidney|2"),
)


def read_2d_mask(
    path: Path, orientation: str | None = None, classes: Classes = CLASSES
) -> tuple[np.ndarray, Grid | None]:
    """Return the (rows, columns) mask, and the grid if a volume file specifies one."""
    mask, grid = read_classes(path, classes, orientation)
    if grid is None:
        return mask, None
    if mask.shape[1] == 1 < mask.shape[2]:  # A coronal plane, in the order of a volume's axes.
        mask, grid = mask.transpose(0, 2, 1), replace(grid, affine=grid.affine[:, [0, 2, 1, 3]])
    if nib.aff2axcodes(grid.affine)[0] in "SI":
        mask, grid = mask.transpose(1, 0, 2), replace(grid, affine=grid.affine[:, [1, 0, 2, 3]])
    return select_labelled_frame(mask, path).T, grid if nifti.has_orientation(grid.header) else None


def select_labelled_frame(classes: np.ndarray, path: Path) -> np.ndarray:
    """Accept a mask on one frame, repeated on many, or repeated and then corrected on one."""
    frames = [frame for frame in np.moveaxis(classes, 2, 0) if frame.any()] or [classes[..., 0]]
    repeats = Counter(frame.tobytes() for frame in frames)
    rarest = min(frames, key=lambda frame: repeats[frame.tobytes()])
    if len(repeats) == 1 or (
        len(repeats) == 2 and repeats[rarest.tobytes()] == 1 and len(frames) == classes.shape[2] > 2
    ):
        return rarest
    sides = [{frame.tobytes() for frame in np.moveaxis(classes == label, 2, 0) if frame.any()} for label in (1, 2)]
    if max(map(len, sides)) == 1 and not ((classes == 1).any(axis=2) & (classes == 2).any(axis=2)).any():
        return classes.max(axis=2)  # Each kidney on a separate frame.
    raise InputError(f"{path} has {len(repeats)} different masks on its frames. Segment or correct one frame only.")


def flip_to_affine(mask: np.ndarray, affine: np.ndarray, target_affine: np.ndarray) -> np.ndarray:
    """Flip `mask` to the directions of `target_affine`. An identity matrix or another plane's affine is ignored."""
    source_axes, target_axes = (nib.io_orientation(matrix)[:2] for matrix in (affine, target_affine))
    if (source_axes[:, 0] != target_axes[:, 0]).any() or any(
        np.array_equal(matrix, np.eye(4)) for matrix in (affine, target_affine)
    ):
        return mask
    column_sign, row_sign = (source_axes[:, 1] * target_axes[:, 1]).astype(int)
    return mask[::row_sign, ::column_sign]


def align_mask_to_study(mask: np.ndarray, grid: Grid | None, study: PlanarStudy, path: Path) -> np.ndarray:
    if grid and nib.aff2axcodes(grid.affine)[1] in "SI":
        column_sign, row_sign = (1 if study.left_on_left else -1), (-1 if study.head_up else 1)
        coronal = np.array([[column_sign, 0, 0, 0], [0, 0, 1, 0], [0, row_sign, 0, 0], [0, 0, 0, 1]])
        mask = flip_to_affine(mask, grid.affine, coronal)
    elif grid and study.affine is not None:
        mask = flip_to_affine(mask, grid.affine, study.affine)
    left, right = (np.nonzero(study.to_canonical(mask) == label)[1] for label in (1, 2))
    if len(left) and len(right) and np.median(left) > right.max() and not study.metadata.confirmed:
        raise InputError(
            f"{path} has the left kidney's label (1) on the patient's right, and the right one's (2) on the left, in "
            f"this {study.view} view. Swap the labels, or check the view."
        )
    return mask


def read_planar_mask(path: Path, study: PlanarStudy, label_map: LabelMap | None = None) -> np.ndarray:
    mask, grid = read_2d_mask(path, study.metadata.orientation, replace(CLASSES, label_map=label_map))
    check_shape(mask, study.frames.shape[1:], path)
    return align_mask_to_study(mask, grid, study, path)
