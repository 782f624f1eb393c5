"""NRRD and MHA files, through SimpleITK, which is imported on first use.

ITK reads the voxels and the geometry. The text header is scanned only for what ITK ignores or does not report:
units, missing spacing or orientation, and detached data files.
"""

import math
import re
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from custom_nets.errors import InputError
from custom_nets.io import nifti
from custom_nets.io.atomic_files import wrap_read_errors, write_atomically
from custom_nets.io.size_limits import check_size, measure_inflated_size

SUFFIXES = (".nrrd", ".mha")
MAX_TEXT_HEADER_BYTES = 1 << 20
MM_PER_UNIT = {"mm": 1.0, "millimeter": 1.0, "millimeters": 1.0, "cm": 10.0, "m": 1000.0, "um": 1e-3, "microns": 1e-3}
TIME_UNITS = {"s", "sec", "ms", "min"}
ANATOMICAL_SPACE = r"(left|right)-(anterior|posterior)-superior|lps|ras|las"
MHA_AXIS_DIRECTIONS = dict(zip("RAILPS", np.vstack([np.eye(3), -np.eye(3)]), strict=True))
"""In LPS. MetaImage names the side at which an axis starts."""


@dataclass(frozen=True)
class ItkVolume:
    layers: np.ndarray
    """(layers, columns, rows, slices or time points). A layer is a component of a vector image."""
    header: nib.Nifti1Header
    metadata: Mapping[str, str]


@dataclass(frozen=True, kw_only=True)
class TextHeader:
    fields: dict[str, str]
    """Names are lower case."""
    data_offset: int

    def get_field(self, *names: str) -> str:
        return next((self.fields[name] for name in names if name in self.fields), "")


def read_text_header(path: Path) -> TextHeader:
    is_nrrd, offset = path.suffix.lower() == ".nrrd", 0
    fields: dict[str, str] = {}
    with path.open("rb") as file:
        lines = file.read(MAX_TEXT_HEADER_BYTES).splitlines(keepends=True)
    for line in lines:
        offset += len(line)
        if field := re.fullmatch(r"([^:=]+?)\s*[:=]\s*(.*)", line.decode("utf-8", "replace").strip()):
            fields[field[1].lower()] = field[2]
        if fields.keys() & {"data file", "datafile"} or fields.get("elementdatafile", "LOCAL").upper() != "LOCAL":
            raise InputError(f"{path} stores its voxels in another file. Save it as a single file.")
        if not line.strip(b"\r\n") if is_nrrd else "elementdatafile" in fields:
            return TextHeader(fields=fields, data_offset=offset)
    raise ValueError("the end of its header was not found")


def get_mm_per_unit(text_header: TextHeader, path: Path) -> float:
    field = text_header.get_field("space units", "spaceunits", "units", "distanceunits")
    units = set(re.findall(r'[^\s"?]+', field.lower())) - TIME_UNITS
    if len(units) > 1 or not units <= MM_PER_UNIT.keys():
        raise InputError(f"{path} has the space units {field}. Save it with one unit on all axes: mm, cm, m or um.")
    return MM_PER_UNIT[units.pop()] if units else 1.0


def has_orientation(text_header: TextHeader, direction: np.ndarray) -> bool:
    """False if the header names no anatomical space, or if AnatomicalOrientation contradicts `direction`."""
    if "elementdatafile" not in text_header.fields:
        return bool(re.match(ANATOMICAL_SPACE, text_header.get_field("space").lower()))
    codes = text_header.get_field("anatomicalorientation").upper()
    # Some writers put the default, RAI, beside any matrix.
    if re.fullmatch("[RAILPS]{3}", codes) and codes != "RAI":
        cosines = [MHA_AXIS_DIRECTIONS[code] @ axis for code, axis in zip(codes, direction.T, strict=True)]
        if min(cosines) < 0.25:
            return False
    return bool(text_header.get_field("transformmatrix", "orientation", "rotation"))


@contextmanager
def provide_utf8_path(path: Path) -> Iterator[str]:
    """SimpleITK aborts the process on a file name that is not UTF-8, so such a file is reached through a link."""
    if not re.search("[\udc80-\udcff]", str(path)):
        yield str(path)
        return
    with tempfile.TemporaryDirectory() as directory:
        (link := Path(directory, f"image{path.suffix}")).symlink_to(path.absolute())
        yield str(link)


def check_compressed_data(path: Path, text_header: TextHeader, expected_bytes: int) -> None:
    """ITK ignores the checksum of a compressed MHA file, and returns wrong voxels for a damaged one."""
    with path.open("rb") as file:
        file.seek(text_header.data_offset)
        if measure_inflated_size(file, zlib.MAX_WBITS | 32, expected_bytes) != expected_bytes:
            raise ValueError(f"its data does not have the {expected_bytes:,} bytes that the header declares")


def check_spacing_is_specified(text_header: TextHeader, spatial_axis_count: int, path: Path) -> None:
    """ITK replaces a spacing that is absent, NaN or zero by 1 mm."""
    field = text_header.get_field("space directions", "spacedirections", "spacings", "elementspacing", "elementsize")
    if sum(bool(re.search("[1-9]", step)) for step in re.findall(r"\([^)]*\)|\S+", field)) < spatial_axis_count:
        raise InputError(f"{path} has no voxel spacing, so its size is unknown. Convert it from DICOM again.")


def read_itk_image(path: Path, text_header: TextHeader, max_voxels: int) -> Any:
    import SimpleITK as sitk

    with provide_utf8_path(path) as name:
        reader = sitk.ImageFileReader()
        reader.SetImageIO("NrrdImageIO" if path.suffix.lower() == ".nrrd" else "MetaImageIO")
        reader.SetFileName(name)
        try:
            reader.ReadImageInformation()
            shape, layer_count = reader.GetSize(), reader.GetNumberOfComponents()
            check_size(path, shape if layer_count == 1 else (*shape, layer_count), max_voxels)
            if text_header.get_field("compresseddata").startswith(("T", "t", "1")):
                value_bytes = sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
                check_compressed_data(path, text_header, math.prod(shape) * layer_count * value_bytes)
            return reader.Execute()
        except RuntimeError as error:  # ITK's last line has the cause, and the others its own source files.
            raise ValueError(str(error).strip().splitlines()[-1]) from error


def read_itk_volume(path: Path, max_voxels: int) -> ItkVolume:
    import SimpleITK as sitk

    with wrap_read_errors(path, path.suffix[1:].upper()):
        text_header = read_text_header(path)
        image = read_itk_image(path, text_header, max_voxels)
        shape = image.GetSize()
        direction = np.eye(max(len(shape), 3))
        direction[: len(shape), : len(shape)] = np.reshape(image.GetDirection(), (len(shape), -1))
        mm_per_unit = get_mm_per_unit(text_header, path)
        steps_mm = direction[:3, :3] * (*image.GetSpacing(), 1)[:3] * mm_per_unit
        origin_mm = np.array((*image.GetOrigin(), 0)[:3]) * mm_per_unit
        header = nifti.create_header(nifti.LPS_TO_RAS @ nib.affines.from_matvec(steps_mm, origin_mm))
        if not has_orientation(text_header, direction[:3, :3]):
            header["qform_code"] = header["sform_code"] = 0
        if len(shape) == 3 and text_header.get_field("kinds").endswith("time"):
            shape = (*shape[:2], 1, shape[2])
        check_spacing_is_specified(text_header, 2 if shape[2:3] in ((), (1,)) else 3, path)
        header["dim"][: len(shape) + 1] = (len(shape), *shape)
        layers = sitk.GetArrayFromImage(image).reshape(*nifti.get_volume_shape(shape, path)[::-1], -1).T
        return ItkVolume(layers, header, {key: image.GetMetaData(key) for key in image.GetMetaDataKeys()})


def write_nrrd(path: Path, values: np.ndarray, affine: np.ndarray, metadata: Mapping[str, str]) -> None:
    """Write a compressed file. `affine` maps the indices of `values` to RAS millimetres, and may have shear."""
    import SimpleITK as sitk

    affine_lps, spacing_mm = nifti.LPS_TO_RAS @ affine, nib.affines.voxel_sizes(affine)
    image = sitk.GetImageFromArray(values.T)
    image.SetSpacing(spacing_mm.tolist())
    image.SetDirection((affine_lps[:3, :3] / spacing_mm).ravel().tolist())
    image.SetOrigin(affine_lps[:3, 3].tolist())
    for key, value in metadata.items():
        image.SetMetaData(key, value)
    with write_atomically(path) as partial, provide_utf8_path(partial) as name:
        sitk.WriteImage(image, name, useCompression=True, compressionLevel=1)
