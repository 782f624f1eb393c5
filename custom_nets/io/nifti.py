"""NIfTI files."""

from pathlib import Path
from typing import IO

import nibabel as nib
import numpy as np
from isal import igzip
from nibabel.arrayproxy import ArrayProxy

from custom_nets.errors import InputError
from custom_nets.io.atomic_files import wrap_read_errors, write_atomically
from custom_nets.io.size_limits import MAX_HEADER_BYTES, MAX_VOXELS, check_size

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}
VOXELS_PER_READ = 1 << 24  # Reading in chunks avoids a second copy, and fails early on a truncated file.
SPACING_TOLERANCE = 0.01


def is_nifti(path: Path) -> bool:
    return path.name.lower().endswith((".nii", ".nii.gz"))


def open_nifti(path: Path) -> IO[bytes]:
    """ISA-L's gzip is several times as fast as zlib."""
    return igzip.open(path) if path.name.lower().endswith(".gz") else path.open("rb")


def read_nifti(path: Path, max_voxels: int = MAX_VOXELS) -> tuple[np.ndarray, nib.Nifti1Header]:
    """Return a 3D array and the header. Unscaled integers keep their type, and other values become float32."""
    with wrap_read_errors(path, "NIfTI"), open_nifti(path) as file:
        header = read_header(file, path)
        check_size(path, header.get_data_shape(), max_voxels)
        shape = get_volume_shape(header.get_data_shape(), path)
        stored = ArrayProxy(file, header, mmap=False).reshape(shape)
        is_integer = (stored.slope, stored.inter) == (1, 0) and stored.dtype.kind in "iu"
        data = np.empty(shape, stored.dtype.newbyteorder("=") if is_integer else np.float32, order="F")
        step = max(1, VOXELS_PER_READ // (shape[0] * shape[1]))
        for chunk in (slice(start, start + step) for start in range(0, shape[2], step)):
            with np.errstate(all="ignore"):
                np.copyto(data[..., chunk], stored[..., chunk])
            if not is_integer and not np.isfinite(data[..., chunk]).all():
                raise InputError(f"{path} contains values that are not numbers (NaN or infinity).")
        file.read(1)  # gzip checks its checksum only at the end.
        return data, header


def get_volume_shape(declared_shape: tuple[int, ...], path: Path) -> tuple[int, ...]:
    """Return three axis lengths. In a planar series, the time axis takes the position of the slice axis."""
    shape = (*declared_shape, 1, 1)[:3]
    if len(declared_shape) == 4 and shape[2] == 1:
        shape = (*shape[:2], declared_shape[3])
    if np.prod(shape) != np.prod(declared_shape):
        raise InputError(f"{path} has the shape {declared_shape}. Save each volume as a separate file.")
    return shape


def read_header(file: IO[bytes], path: Path) -> nib.Nifti1Header:
    """Skip the extensions, for which nibabel would allocate as much memory as they declare."""
    start = file.read(nib.Nifti2Header.sizeof_hdr)
    nifti_class = nib.Nifti2Header if nib.Nifti2Header.may_contain_header(start) else nib.Nifti1Header
    if not nifti_class.may_contain_header(start):
        raise ValueError("it has no NIfTI header")
    header = nifti_class(start[: nifti_class.sizeof_hdr])
    if (offset := header.get_data_offset()) > MAX_HEADER_BYTES:
        raise InputError(f"{path} declares a header of {offset:,} bytes. The limit is {MAX_HEADER_BYTES:,}.")
    header.set_data_offset(max(offset, nifti_class.single_vox_offset))
    return header


def has_orientation(header: nib.Nifti1Header) -> bool:
    return bool(header["qform_code"] or header["sform_code"])


def check_spacing_is_specified(header: nib.Nifti1Header, path: Path) -> None:
    """nibabel turns a spacing of 0 into 1 mm, which would give wrong volumes."""
    with open_nifti(path) as file:
        stored = type(header)(file.read(header.sizeof_hdr), check=False)
    if not header["sform_code"] and not all(stored.get_zooms()[:3]):
        raise InputError(f"{path} has a voxel spacing of 0, so its size is unknown. Convert it from DICOM again.")


def check_sform_spacing(header: nib.Nifti1Header, shape: tuple[int, ...], path: Path) -> None:
    """Raise InputError if the sform and pixdim give different voxel sizes, as either may be the wrong one."""
    pixdim, steps = np.abs(header["pixdim"][1:4]), header.get_sform()[:3, :3]
    if not header["sform_code"] or (not header["qform_code"] and np.isin(pixdim, (0, 1)).all()):
        return  # A writer that sets only the sform leaves pixdim at its default.
    # With a gantry tilt, pixdim is either the length of a step or the distance between the planes.
    lengths, distances = np.linalg.norm(steps, axis=0), 1 / np.linalg.norm(np.linalg.inv(steps), axis=1)
    is_consistent = np.isclose([lengths, distances], pixdim, rtol=SPACING_TOLERANCE).any(axis=0)
    if not (is_consistent | (np.array(shape) == 1)).all():
        sizes = ["x".join(f"{size:.4g}" for size in spacing) for spacing in (lengths, pixdim)]
        raise InputError(
            f"{path} has two voxel sizes: {sizes[0]} by its sform and {sizes[1]} by pixdim and its qform. "
            "Correct the header, or convert it from DICOM again."
        )


def get_affine_mm(header: nib.Nifti1Header, path: Path, orientation: str | None = None) -> np.ndarray:
    """Return the affine to RAS millimetres. If qform and sform differ in their axis codes, `orientation` selects."""
    with wrap_read_errors(path, "NIfTI"):
        affine = header.get_best_affine().copy()
        if header["qform_code"] and header["sform_code"] and not np.allclose(qform := header.get_qform(), affine):
            forms = {"".join(map(str, nib.aff2axcodes(form))): form for form in (qform, affine)}
            if len(forms) > 1 and str(orientation).upper() not in forms:
                raise InputError(
                    f"{path} has two orientations: {' by its qform and '.join(forms)} by its sform. "
                    "Specify the correct one with --orientation, or convert it from DICOM again."
                )
            affine = forms.get(str(orientation).upper(), affine).copy()
        affine[:3] *= MM_PER_UNIT.get(header.get_xyzt_units()[0], 1.0)
    if not np.isfinite(affine).all() or abs(np.linalg.det(affine)) < 1e-9 or np.isnan(nib.io_orientation(affine)).any():
        raise InputError(f"{path} has an affine that describes no volume: {affine[:3].round(3).tolist()}.")
    return affine


def create_header(affine: np.ndarray) -> nib.Nifti1Header:
    """The sform keeps the shear of a gantry tilt. The qform is the nearest orthogonal grid, which ITK needs."""
    header = nib.Nifti1Header()
    header.set_data_shape((1, 1, 1))
    header.set_sform(affine, code="scanner")
    header.set_qform(affine, code="scanner")
    header.set_xyzt_units("mm")
    return header


def write_nifti_mask(path: Path, mask: np.ndarray, template: nib.Nifti1Header, scale: float = 1.0) -> None:
    """Only the geometry of `template` is copied: its text fields may name the patient."""
    header = type(template)()
    header.set_data_shape(mask.shape)
    header.set_data_dtype(np.uint8)
    for field in template:
        if field.startswith(("qform", "sform", "quatern", "qoffset", "srow", "pixdim", "xyzt")):
            header[field] = template[field]
    nifti_class = nib.Nifti2Image if isinstance(template, nib.Nifti2Header) else nib.Nifti1Image
    image = nifti_class(mask.astype(np.uint8, copy=False), None, header)
    image.header.set_slope_inter(scale, 0)
    with write_atomically(path) as partial, partial.open("wb") as file:
        is_compressed = path.name.lower().endswith(".gz")
        with igzip.IGzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) if is_compressed else file as stream:
            image.to_stream(stream)
