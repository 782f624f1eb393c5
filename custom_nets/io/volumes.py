"""Single-file volumes: NIfTI, NRRD and MHA. The geometry of each is returned as a NIfTI header."""

from pathlib import Path

import nibabel as nib
import numpy as np

from custom_nets.errors import InputError
from custom_nets.io import itk_formats, nifti
from custom_nets.io.size_limits import MAX_VOXELS


def is_volume(path: Path) -> bool:
    return nifti.is_nifti(path) or path.suffix.lower() in itk_formats.SUFFIXES


def read_volume(path: Path, max_voxels: int = MAX_VOXELS) -> tuple[np.ndarray, nib.Nifti1Header]:
    """Return a 3D array of integers or float32, and its header."""
    if nifti.is_nifti(path):
        return nifti.read_nifti(path, max_voxels)
    volume = itk_formats.read_itk_volume(path, max_voxels)
    return get_scalar_values(volume, path), volume.header


def get_scalar_values(volume: itk_formats.ItkVolume, path: Path) -> np.ndarray:
    if len(volume.layers) > 1:
        raise InputError(f"{path} contains several volumes or layers. Save one, as a scalar volume or label map.")
    values = volume.layers[0]
    if values.dtype.kind not in "iu":
        values = values.astype(np.float32, copy=False)
        if not np.isfinite(values).all():
            raise InputError(f"{path} contains values that are not numbers (NaN or infinity).")
    return values
