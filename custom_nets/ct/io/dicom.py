"""A CT series from DICOM files, with its geometry taken from the slices' positions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom.dataset import Dataset
from scipy import ndimage

from custom_nets.ct.io.frame_header import FrameHeader, list_frame_headers
from custom_nets.ct.io.scan import CTScan, check_field_of_view, check_hounsfield
from custom_nets.ct.io.series import select_pass_frames
from custom_nets.errors import InputError
from custom_nets.io.dicom import decode_frames, get_tag_number, get_tag_values, read_dicom, wrap_dicom_errors
from custom_nets.io.grid import Grid, create_grid
from custom_nets.io.nifti import LPS_TO_RAS
from custom_nets.io.size_limits import check_size

SAME_POSITION_MM = 0.02
EVEN_STEP_TOLERANCE = 0.02  # As a fraction of the mean step.
STRAIGHT_TOLERANCE_MM = 0.5
GAP_RATIO = 1.7  # A step this much longer than those on both sides is a missing slice.
AIR_HU = -1024
NON_ATTENUATION_IMAGE_TYPES = (
    r"\b(MAT_(SPECIFIC|FRACTIONAL|VALUE_BASED|MODIFIED)|EFF_ATOMIC_NUM|ELECTRON_DENSITY|M(IN)?IP|M(AX|IN)_IP)\b"
)
MAP_NAMES = r"IODINE ?(MAP|\(|DENS|NO WATER)|\bZ ?EFF|EFF\w* Z\b|ELECTRON DENS|\bM(IN)?IP\b"


@dataclass(frozen=True, kw_only=True)
class Slice:
    path: Path
    frame: int
    stored: np.ndarray
    position_mm: np.ndarray
    axes_mm: np.ndarray
    """The step to the next column, then to the next row."""
    thickness_mm: float
    slope: float
    intercept: float
    unit: str
    padding: tuple[int, ...]
    """The stored values at the ends of the range that marks pixels beyond the scanner's field."""
    instance: float | None

    def compute_hu(self) -> np.ndarray:
        hu = np.clip(np.rint(self.stored * np.float32(self.slope) + np.float32(self.intercept)), -32768, 32767)
        if self.padding and max(self.padding) * self.slope + self.intercept > -1000:
            # Tissue may have the same value, but does not reach the edge.
            padded = (self.stored >= min(self.padding)) & (self.stored <= max(self.padding))
            hu[~ndimage.binary_fill_holes(~padded)] = AIR_HU
        return hu


def read_slices(path: Path) -> list[Slice]:
    """Return the slice of a classic file, or the frames of an enhanced one."""
    dataset = read_dicom(path)
    frames = decode_frames(dataset, path)
    with wrap_dicom_errors(path):
        headers = list_frame_headers(dataset)
        if len(headers) != len(frames):
            raise InputError(f"{path} has {len(frames)} frames, but the positions of {len(headers)}.")
        return [read_slice(path, index, frames[index], header) for index, header in enumerate(headers)]


def read_slice(path: Path, frame: int, stored: np.ndarray, header: FrameHeader) -> Slice:
    dataset, (position, cosines) = header.dataset, header.get_plane()
    measures, rescale = map(header.get_group, ("PixelMeasuresSequence", "PixelValueTransformationSequence"))
    spacing = np.array(get_tag_values(measures, "PixelSpacing"), dtype=float)
    is_complete = (len(position), len(cosines), len(spacing)) == (3, 6, 2)
    if not is_complete or not np.isfinite([*position, *cosines, *spacing]).all() or spacing.min() <= 0:
        raise InputError(f"{path} lacks its position, orientation or pixel spacing; it may be cut short.")
    if abs(np.linalg.norm(np.cross(cosines[:3], cosines[3:])) - 1) > 0.01:
        raise InputError(f"{path} has the orientation {cosines.tolist()}, which describes no plane.")
    return Slice(
        path=path,
        frame=frame,
        stored=stored,
        position_mm=position,
        axes_mm=cosines.reshape(2, 3) * spacing[::-1, None],
        thickness_mm=abs(get_tag_number(measures, "SliceThickness") or 1.0),
        slope=get_tag_number(rescale, "RescaleSlope") or 1.0,
        intercept=get_tag_number(rescale, "RescaleIntercept") or 0.0,
        unit=get_rescale_unit(dataset, rescale),
        padding=tuple(  # Writers mix up the signed and the unsigned form.
            int(np.array(int(value)).astype(stored.dtype))
            for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit")
            if (value := get_tag_number(dataset, keyword)) is not None
        ),
        instance=get_tag_number(dataset, "InstanceNumber") if len(header.per_frame) == 0 else None,
    )


def get_rescale_unit(dataset: Dataset, rescale: Dataset) -> str:
    """Return 'HU', or the name of another quantity. Some scanners mark HU as unspecified, 'US', in classic files."""
    unit, image_type = str(rescale.get("RescaleType") or "HU").upper(), " ".join(get_tag_values(dataset, "ImageType"))
    description = str(dataset.get("SeriesDescription")).upper() if image_type.startswith("DERIVED") else ""
    if match := re.search(NON_ATTENUATION_IMAGE_TYPES, image_type) or re.search(MAP_NAMES, description):
        return match[0]
    return "HU" if re.match(r"HU(?!\W?_?MOD)|HOUNSFIELD", unit) or (unit == "US" and rescale is dataset) else unit


def sort_slices(slices: list[Slice]) -> list[Slice]:
    """Sort by position, and drop duplicates."""
    first = slices[0]
    for other in slices:
        if other.stored.shape != first.stored.shape or not np.allclose(other.axes_mm, first.axes_mm, atol=2e-3):
            raise InputError(f"{first.path} and {other.path} are in one series but differ in size or direction.")
    normal = compute_unit_normal(first)
    unique: list[Slice] = []
    for current in sorted(slices, key=lambda entry: float(entry.position_mm @ normal)):
        if not unique or (current.position_mm - unique[-1].position_mm) @ normal > SAME_POSITION_MM:
            unique.append(current)
        elif not np.array_equal(current.compute_hu(), unique[-1].compute_hu()):
            raise InputError(
                f"{unique[-1].path} and {current.path} show different images at one position, as in a series of "
                "several contrast phases. Put each phase in a separate directory."
            )
    return unique


def compute_unit_normal(plane: Slice) -> np.ndarray:
    normal = np.cross(*plane.axes_mm)
    return normal / np.linalg.norm(normal)


def build_series_grid(slices: list[Slice]) -> Grid:
    """The grid of sorted slices, as (columns, rows, slices)."""
    first = slices[0]
    offsets_mm = np.array([entry.position_mm for entry in slices]) - first.position_mm
    step_mm, positions = compute_unit_normal(first) * first.thickness_mm, None
    if len(slices) > 1:
        check_no_gap(slices, np.diff(offsets_mm @ compute_unit_normal(first)))
        step_mm = offsets_mm[-1] / (len(slices) - 1)
        positions = offsets_mm @ step_mm / (step_mm @ step_mm)
        if np.abs(offsets_mm - positions[:, None] * step_mm).max() > STRAIGHT_TOLERANCE_MM:
            raise InputError(f"The slices beside {first.path} do not lie along one line, so they form no volume.")
        if np.abs(positions - np.arange(len(slices))).max() < EVEN_STEP_TOLERANCE:
            positions = None
    affine = np.eye(4)
    affine[:3] = np.column_stack([*first.axes_mm, step_mm, first.position_mm])
    return create_grid((*first.stored.shape[::-1], len(slices)), LPS_TO_RAS @ affine, positions)


def check_no_gap(slices: list[Slice], steps_mm: np.ndarray) -> None:
    """A sustained change of step is a protocol, unless the instance numbers or the thickness show lost slices."""
    typical_mm = np.quantile(steps_mm, 0.25, method="lower")
    instance_steps = np.abs(np.diff([entry.instance or 0 for entry in slices]))
    matches_numbering = np.allclose(instance_steps, steps_mm / typical_mm, atol=0.1)
    for index, step_mm in enumerate(steps_mm):
        is_similar = np.abs(np.log(steps_mm / step_mm)) < np.log(GAP_RATIO)
        is_sustained = any(is_similar[start : start + 3].sum() == 3 for start in range(max(index - 2, 0), index + 1))
        thickness_mm = max(entry.thickness_mm for entry in slices[index : index + 2])
        is_uncovered = typical_mm <= 1.05 * thickness_mm < step_mm / GAP_RATIO
        is_outlier = not is_sustained and step_mm > GAP_RATIO * np.quantile(steps_mm, 0.5, method="lower")
        if is_outlier or (step_mm > GAP_RATIO * typical_mm and (matches_numbering or is_uncovered)):
            raise InputError(
                f"Slices are missing between {slices[index].path} and {slices[index + 1].path}: the gap is "
                f"{step_mm:.3g} mm where the usual step is {typical_mm:.3g} mm. "
                "Export the complete series."
            )


def read_ct_dicom(paths: Sequence[Path], pass_number: int | None = None) -> CTScan:
    """`pass_number` counts from 1, and selects among the passes that share multi-frame files."""
    slices = read_slices(paths[0])
    check_size(paths[0], (len(paths) * len(slices), *slices[0].stored.shape))
    slices += [entry for path in paths[1:] for entry in read_slices(path)]
    is_multi_frame = len(slices) > len(paths)
    if is_multi_frame:
        selected = select_pass_frames(paths, pass_number)
        slices = [entry for entry in slices if (entry.path, entry.frame) in selected]
    slices = sort_slices(slices)
    grid = build_series_grid(slices)
    check_field_of_view(grid, paths[0])
    hu = np.empty(grid.shape, dtype=np.int16, order="F")
    for index, entry in enumerate(slices):
        hu[:, :, index] = entry.compute_hu().T
    if units := {entry.unit for entry in slices} - {"HU"}:
        raise InputError(
            f"{paths[0]} is not in Hounsfield units: it is marked '{min(units)}', and its values run from "
            f"{hu.min()} to {hu.max()}."
        )
    check_hounsfield(hu, paths[0])
    sources = tuple(dict.fromkeys(entry.path for entry in slices))
    frames = tuple((sources.index(entry.path), entry.frame) for entry in slices) if is_multi_frame else ()
    return CTScan(hu=hu, grid=grid, sources=sources, source_frames=frames)
