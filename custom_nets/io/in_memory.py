"""Volumes that are passed as Python objects."""

from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.spatialimages import SpatialImage

from custom_nets.errors import InputError
from custom_nets.io import nifti
from custom_nets.io.size_limits import check_size

DISPLAY_NAME = Path("The image")
"""Stands for the file name in messages."""


def convert_in_memory_volume(image: Any, affine: np.ndarray | None) -> tuple[np.ndarray, nib.Nifti1Header]:
    """Return the values and header of a nibabel image, a MetaTensor, or an array with its affine to RAS millimetres."""
    header = image.header if isinstance(image, nib.Nifti1Pair) and affine is None else None
    if affine is None and (affine := getattr(image, "affine", None)) is None:
        raise InputError("An array has no geometry. Pass affine=, from indices to RAS millimetres.")
    if hasattr(image, "meta"):
        if np.array_equal(affine, np.eye(4)) and "original_affine" not in image.meta:
            raise InputError("This MetaTensor has MONAI's default affine, so its sides and size are unknown.")
        if image.meta.get("space", "RAS") != "RAS":
            raise InputError("This MetaTensor's affine is not to RAS. Load it with affine_lps_to_ras=True.")
    values = np.asanyarray(image.dataobj if isinstance(image, SpatialImage) else getattr(image, "array", image))
    values = values[..., None] if values.ndim == 2 else values
    if values.ndim == 4 and 1 in (values.shape[0], values.shape[3]):
        values = values[..., 0] if values.shape[3] == 1 and not hasattr(image, "meta") else values[0]
    if values.ndim != 3 or np.shape(affine) != (4, 4) or values.dtype.kind not in "iuf":
        raise InputError(f"Expected one numeric volume and a 4x4 affine, got {values.shape} and {np.shape(affine)}.")
    check_size(DISPLAY_NAME, values.shape)
    if not (np.isfinite(values).all() and np.isfinite(np.asarray(affine)).all() and np.linalg.det(affine)):
        raise InputError(
            f"{DISPLAY_NAME} or its affine contains values that are not numbers, or the affine describes no volume."
        )
    values = values.astype(np.float32, copy=False) if values.dtype.kind == "f" else values
    return values, nifti.create_header(np.asarray(affine, dtype=float)) if header is None else header
