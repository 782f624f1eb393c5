"""DICOM reading that tolerates harmless deviations from the standard, and names the file in each error."""

import io
import logging
import math
import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import pydicom
from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset
from pydicom.filereader import read_dataset, read_preamble
from pydicom.multival import MultiValue

from custom_nets.errors import InputError
from custom_nets.io.atomic_files import wrap_read_errors
from custom_nets.io.size_limits import MAX_VOXELS, check_size, measure_inflated_size

EXTENSIONS = (".dcm", ".dicom", ".ima")
PREAMBLE_BYTES = 128
MAX_DEFLATED_METADATA_BYTES = 32_000_000
FILE_START = rb"DICM|[\x02\x08]\x00.\x00|\x00\x08\x00."  # The prefix, or a tag in either byte order.
BARE_SYNTAXES = {  # By whether the VR is implicit, and whether the bytes are little endian.
    (True, True): pydicom.uid.ImplicitVRLittleEndian,
    (False, True): pydicom.uid.ExplicitVRLittleEndian,
    (False, False): pydicom.uid.ExplicitVRBigEndian,
}
DECIMAL_TAGS = (
    "PixelSpacing ImagePositionPatient ImageOrientationPatient SliceThickness SpacingBetweenSlices SliceLocation "
    "RescaleSlope RescaleIntercept PatientWeight PatientSize"
).split()
IMAGE_CLASSES = {
    "1.2.840.10008.5.1.4.1.1.2": "CT",
    "1.2.840.10008.5.1.4.1.1.2.1": "CT",
    "1.2.840.10008.5.1.4.1.1.2.2": "CT",
    "1.2.840.10008.5.1.4.1.1.20": "NM",
}


def is_dicom(path: Path) -> bool:
    """Test the extension, the DICM prefix with or without a preamble, and a first tag of group 0002 or 0008."""
    if path.suffix.lower() in EXTENSIONS:
        return True
    with path.open("rb") as file:
        start = file.read(PREAMBLE_BYTES + 4)
    return start[PREAMBLE_BYTES:] == b"DICM" or bool(re.match(FILE_START, start, re.DOTALL))


@contextmanager
def wrap_dicom_errors(path: Path) -> Iterator[None]:
    """pydicom parses a tag on first use, so all use of a file belongs in this block.

    Its warnings are about malformed dates and the like, and would quote patient details.
    """
    level = pydicom.config.logger.level
    pydicom.config.logger.setLevel(logging.CRITICAL)
    try:
        with wrap_read_errors(path, "DICOM"), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        pydicom.config.logger.setLevel(level)


def restore_preamble(file: IO[bytes]) -> IO[bytes]:
    """pydicom reads a file without both preamble and DICM prefix, but not one that lacks only the preamble."""
    start = file.read(PREAMBLE_BYTES + 4)
    file.seek(0)
    if start.startswith(b"DICM") and start[PREAMBLE_BYTES:] != b"DICM":
        return io.BytesIO(bytes(PREAMBLE_BYTES) + file.read())
    return file


def check_inflated_size(file: Any, path: Path) -> None:
    """pydicom inflates a deflated data set in memory, however far it exceeds the declared pixel data."""
    read_preamble(file, force=True)
    file_meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if file_meta.get("TransferSyntaxUID") != pydicom.uid.DeflatedExplicitVRLittleEndian:
        return
    offset = file.tell()
    start = zlib.decompressobj(-zlib.MAX_WBITS).decompress(
        file.read(MAX_DEFLATED_METADATA_BYTES), MAX_DEFLATED_METADATA_BYTES
    )
    header = read_dataset(io.BytesIO(start), False, True, stop_when=lambda tag, *_: tag.group > 0x0028)
    shape = [int(header.get(keyword) or 1) for keyword in ("NumberOfFrames", "Rows", "Columns", "SamplesPerPixel")]
    check_size(path, shape)
    pixel_bytes = math.prod(shape) * min(header.get("BitsAllocated") or 8, 64) // 8
    file.seek(offset)
    max_bytes = pixel_bytes + MAX_DEFLATED_METADATA_BYTES
    if measure_inflated_size(file, -zlib.MAX_WBITS, max_bytes) > max_bytes:
        raise InputError(
            f"{path} inflates to over {max_bytes:,} bytes, but declares {pixel_bytes:,} bytes of pixel data. "
            "Export it again."
        )


def read_dicom(path: Path, *, pixels: bool = True) -> Dataset:
    with wrap_dicom_errors(path), path.open("rb") as stored_file:
        file: Any = restore_preamble(stored_file)
        check_inflated_size(file, path)
        file.seek(0)
        dataset = pydicom.dcmread(file, stop_before_pixels=not pixels, force=True)
        if "TransferSyntaxUID" not in dataset.file_meta:
            implicit, little = dataset.original_encoding
            dataset.file_meta.TransferSyntaxUID = BARE_SYNTAXES[bool(implicit), bool(little)]
        for keyword in DECIMAL_TAGS:  # Some programs write a decimal comma.
            raw = dataset.get_item(keyword)
            if isinstance(raw, RawDataElement) and raw.value and b"," in raw.value:
                dataset[keyword] = raw._replace(value=raw.value.replace(b",", b"."))
        return dataset


def decode_frames(dataset: Dataset, path: Path, max_voxels: int = MAX_VOXELS) -> np.ndarray:
    """Stored values as (frames, rows, columns)."""
    with wrap_dicom_errors(path):
        if "PixelData" not in dataset:
            raise InputError(f"{path} has no pixel data; it may be cut short.")
        if dataset.get("SamplesPerPixel", 1) != 1:
            raise InputError(f"{path} is a colour image, such as a screen capture. Use the original acquisition.")
        shape = (int(dataset.get("NumberOfFrames") or 1), dataset.Rows, dataset.Columns)
        check_size(path, shape, max_voxels)
        stored = dataset.pixel_array.reshape(shape)
        # pydicom clears the bits above Bits Stored in uncompressed images only.
        unused_bits = 8 * stored.itemsize - int(dataset.get("BitsStored") or 8 * stored.itemsize)
        return (stored << unused_bits) >> unused_bits if unused_bits > 0 and dataset.BitsAllocated > 1 else stored


def get_tag_values(dataset: Dataset, keyword: str) -> list[Any]:
    """A tag's values or a sequence's items as a list, empty if the tag is absent or blank."""
    value = dataset.get(keyword)
    if value is None or value == "":
        return []
    return list(value) if isinstance(value, MultiValue | list | pydicom.Sequence) else [value]


def get_first_item(dataset: Dataset, keyword: str) -> Dataset:
    return next(iter(get_tag_values(dataset, keyword)), Dataset())


def get_tag_number(dataset: Dataset, keyword: str) -> float | None:
    try:
        number = float(get_tag_values(dataset, keyword)[0])
    except IndexError, ValueError:
        return None
    return number if np.isfinite(number) else None


def get_time_of_day_s(dataset: Dataset, keyword: str) -> float | None:
    """A time of day in seconds, or None if it is absent or malformed."""
    try:
        time = pydicom.valuerep.TM(str(dataset.get(keyword) or "").replace(":", ""))
    except ValueError:
        return None
    return None if time is None else time.hour * 3600 + time.minute * 60 + time.second + time.microsecond / 1e6


def compute_time_difference_s(start_s: float, end_s: float) -> float:
    """The difference of two times of day, across midnight too."""
    return (end_s - start_s + 43200) % 86400 - 43200
