"""A CT volume on its own grid, and reading one from a volume file or an 8-bit slice."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import nibabel as nib
import numpy as np

from custom_nets.errors import InputError
from custom_nets.io import nifti, raster_images
from custom_nets.io.grid import Grid, create_grid
from custom_nets.io.metadata_overrides import MetadataOverrides
from custom_nets.io.volumes import read_volume

WINDOW_HU = (-79.0, 304.0)
"""What black and white mean in an 8-bit slice, and the range that the networks see."""
DEFAULT_FIELD_MM = 400.0
"""The height assumed for a slice of unknown pixel size."""


@dataclass(frozen=True, kw_only=True)
class CTScan:
    modality: ClassVar[str] = "ct"
    hu: np.ndarray
    grid: Grid
    is_raster_image: bool = False
    sources: tuple[Path, ...] = ()
    """The DICOM files: one for each slice of the last axis, or the multi-frame files."""
    source_frames: tuple[tuple[int, int], ...] = ()
    """For multi-frame files: each slice's index in `sources`, and its frame index in that file."""
    confirmed: bool = False
    """Whether the user has confirmed the orientation in the header."""


def check_hounsfield(hu: np.ndarray, path: Path) -> None:
    """Any CT of a body contains fat or air below zero and tissue above it."""
    low, high = float(hu.min()), float(hu.max())
    sample = hu[::4, ::4] if hu.size > 1_000_000 else hu
    air_count, shifted_count = (
        np.count_nonzero((sample > centre - 200) & (sample < centre + 200)) for centre in (-900, 1020)
    )
    has_offset = shifted_count > 0.1 * np.count_nonzero(sample > -200) and air_count < 0.05 * shifted_count
    if low > -30 or high < 30 or has_offset or (sample > 1000).mean() > 0.25:
        offset = ", and soft tissue lies near 1000, as if an offset was added" if has_offset else ""
        raise InputError(
            f"{path} is not a CT in Hounsfield units: its values run from {low:g} to {high:g}{offset}. "
            "Use the scan as it came from the scanner; for scintigraphy, pass --modality nm."
        )


def read_ct_volume(path: Path, overrides: MetadataOverrides) -> CTScan:
    hu, header = read_volume(path)
    if nifti.is_nifti(path):
        nifti.check_spacing_is_specified(header, path)
    if (time_point_count := math.prod(header.get_data_shape()[3:])) > 1:
        raise InputError(
            f"{path} has {time_point_count} time points of one slice, as in bolus tracking. "
            "Use a CT volume, or for scintigraphy pass --modality nm."
        )
    return create_ct_scan(hu, header, path, overrides)


def create_ct_scan(hu: np.ndarray, header: nib.Nifti1Header, path: Path, overrides: MetadataOverrides) -> CTScan:
    check_hounsfield(hu, path)
    affine = nifti.get_affine_mm(header, path, overrides.orientation)
    nifti.check_sform_spacing(header, hu.shape, path)
    if not nifti.has_orientation(header):
        affine = build_affine_from_axis_codes(overrides.orientation, nib.affines.voxel_sizes(affine), path)
    grid = Grid(shape=hu.shape, affine=affine, header=header)
    check_field_of_view(grid, path)
    return CTScan(hu=hu, grid=grid)


def check_field_of_view(grid: Grid, path: Path) -> None:
    field_mm = (np.array(grid.shape) * grid.spacing_mm)[grid.canonical_axes[1:]]
    if field_mm.min() < 20 or field_mm.max() > 1500:
        raise InputError(f"{path} has {grid}, so an axial slice would not be the size of a body. Check its spacing.")


def build_affine_from_axis_codes(codes: str | None, spacing_mm: np.ndarray, path: Path) -> np.ndarray:
    if codes is None:
        raise InputError(
            f"{path} has no orientation in its header, or contradictory ones, so left and right are unknown. "
            "Specify the direction in which each index increases, such as --orientation LPS."
        )
    directions = {"R": (0, 1), "L": (0, -1), "A": (1, 1), "P": (1, -1), "S": (2, 1), "I": (2, -1)}
    axes = [directions.get(code, (3, 0)) for code in codes.upper()]
    if sorted(axis for axis, _ in axes) != [0, 1, 2]:
        raise InputError(f"The orientation '{codes}' must have one letter each of L/R, A/P and S/I, such as LPS.")
    affine = np.diag([0.0, 0.0, 0.0, 1.0])
    for column, (axis, sign) in enumerate(axes):
        affine[axis, column] = sign * spacing_mm[column]
    return affine


def read_ct_raster_image(path: Path, overrides: MetadataOverrides) -> CTScan:
    """An axial slice as radiologists view it, windowed to `WINDOW_HU`."""
    intensity = raster_images.read_greyscale_image(path)
    if intensity.dtype != np.uint8:
        raise InputError(f"{path} has 16 bits, so its window is unknown. Use DICOM, NIfTI or an 8-bit slice.")
    hu = (intensity.T[..., None] * np.float32((WINDOW_HU[1] - WINDOW_HU[0]) / 255)) + np.float32(WINDOW_HU[0])
    pixel_mm = overrides.pixel_mm or DEFAULT_FIELD_MM / len(intensity)
    grid = create_grid(hu.shape, np.diag([-pixel_mm, -pixel_mm, 1, 1]))
    check_field_of_view(grid, path)
    return CTScan(hu=hu, grid=grid, is_raster_image=True)
