"""The geometry of a volume in patient coordinates."""

from dataclasses import dataclass
from functools import cached_property

import nibabel as nib
import numpy as np
from nibabel import orientations

from custom_nets.io import nifti

CANONICAL_ORIENTATION = orientations.axcodes2ornt("SPL")
MIN_RESAMPLED_STEP = 0.125  # In mean steps.


@dataclass(frozen=True, kw_only=True)
class Grid:
    """The shape of a volume, and the position of each voxel."""

    shape: tuple[int, ...]
    affine: np.ndarray
    """Voxel indices to RAS millimetres. For an uneven series it has the mean step."""
    header: nib.Nifti1Header
    positions: np.ndarray | None = None
    """For an uneven series, each slice's position along the last axis, in mean steps."""

    @cached_property
    def orientation(self) -> np.ndarray:
        return orientations.io_orientation(self.affine)

    def to_canonical(self, array: np.ndarray) -> np.ndarray:
        """A view as (slices, rows, columns): foot to head, front to back, the patient's right to left."""
        return orientations.apply_orientation(
            array, orientations.ornt_transform(self.orientation, CANONICAL_ORIENTATION)
        )

    def to_native(self, array: np.ndarray) -> np.ndarray:
        """The inverse of `to_canonical`."""
        return orientations.apply_orientation(
            array, orientations.ornt_transform(CANONICAL_ORIENTATION, self.orientation)
        )

    @cached_property
    def canonical_axes(self) -> np.ndarray:
        """The native axis of each canonical axis."""
        return np.argsort(orientations.ornt_transform(self.orientation, CANONICAL_ORIENTATION)[:, 0])

    def to_canonical_index(self, voxel: tuple[int, ...]) -> tuple[int, ...]:
        flipped = orientations.ornt_transform(self.orientation, CANONICAL_ORIENTATION)[:, 1] < 0
        return tuple(np.where(flipped, np.array(self.shape) - 1 - voxel, voxel)[self.canonical_axes].tolist())

    def to_native_index(self, canonical_index: np.ndarray) -> tuple[int, ...]:
        """The inverse of `to_canonical_index`, which flips each axis or leaves it."""
        permuted = tuple(canonical_index[np.argsort(self.canonical_axes)])
        return tuple(np.array(self.to_canonical_index(permuted))[np.argsort(self.canonical_axes)].tolist())

    @property
    def spacing_mm(self) -> np.ndarray:
        return nib.affines.voxel_sizes(self.affine)

    @property
    def canonical_spacing_mm(self) -> np.ndarray:
        return self.spacing_mm[self.canonical_axes]

    @property
    def slice_positions_mm(self) -> np.ndarray:
        """Ascending positions of the canonical slices."""
        axis = self.canonical_axes[0]
        steps = self.positions if axis == 2 and self.positions is not None else np.arange(self.shape[axis])
        positions = steps * self.spacing_mm[axis]
        return positions if self.orientation[axis, 1] > 0 else positions[-1] - positions[::-1]

    @property
    def voxel_ml(self) -> np.ndarray:
        """The volume of a voxel in each slice of the last native axis."""
        steps = np.ones(self.shape[2]) if self.positions is None else np.gradient(self.positions)
        return steps * abs(np.linalg.det(self.affine)) / 1000

    def to_world_mm(self, indices: np.ndarray) -> np.ndarray:
        """(N, 3) voxel indices to their true RAS positions."""
        indices = np.array(indices, dtype=float)
        if self.positions is not None:
            # Extrapolated by one slice, for points on the outer face of the first or last one.
            padded = np.pad(self.positions, 1, mode="reflect", reflect_type="odd")
            indices[:, 2] = np.interp(indices[:, 2], np.arange(-1, self.shape[2] + 1), padded)
        return nib.affines.apply_affine(self.affine, indices)

    def resample_evenly(self, array: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return `array` and its affine at a uniform slice step, the shortest one. Slices are repeated as needed."""
        if self.positions is None:
            return array, self.affine
        step = max(np.diff(self.positions).min(), MIN_RESAMPLED_STEP)
        positions = np.arange(0, self.positions[-1] + step / 2, step)
        nearest = np.searchsorted((self.positions[1:] + self.positions[:-1]) / 2, positions)
        return array[..., nearest], self.affine @ np.diag([1, 1, step, 1])

    def __str__(self) -> str:
        size = "x".join(map(str, self.shape))
        spacing = "x".join(f"{mm:.4g}" for mm in self.spacing_mm)
        origin = self.affine[:3, 3].round(1).tolist()
        return f"{size} voxels of {spacing} mm, {''.join(nib.aff2axcodes(self.affine))}, origin {origin}"


def create_grid(shape: tuple[int, ...], affine: np.ndarray, positions: np.ndarray | None = None) -> Grid:
    return Grid(shape=shape, affine=affine, header=nifti.create_header(affine), positions=positions)
