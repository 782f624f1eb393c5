"""The Python API. It gives the same results as the command line and writes no files.

Example:
    >>> from custom_nets.api import renogram, segment
    >>> segment("scan.nii.gz").measurements.volume_ml.left_kidney
    >>> renogram("study.dcm").measurements.split_function_percent.left
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from custom_nets.bundle.model import Model, create_model
from custom_nets.bundle.paths import find_bundle, get_weights_path
from custom_nets.cases.case import DEFAULT_MODALITY, Case
from custom_nets.cases.discovery import find_cases
from custom_nets.ct.measurements.measure import CTMeasurements
from custom_nets.errors import InputError
from custom_nets.io import in_memory
from custom_nets.modality_interface import Analysis, Modality, Scan, Segmentation
from custom_nets.modality_registry import MODALITIES, CaseOverrides, get_modality
from custom_nets.nm.analyses import MaskMeasurements
from custom_nets.nm.renogram import Renogram

__all__ = ["CTMeasurements", "InputError", "MaskMeasurements", "Renogram", "Result", "renogram", "segment"]
Location = str | PathLike[str]
Bundles = Location | Sequence[Location] | None


@dataclass(frozen=True)
class Result[Measurements]:
    """The mask and the measurements of one scan.

    Attributes:
        scan: The `CTScan` or `PlanarStudy` that was read.
        mask: The class of each voxel, with the axes of the mask file: a volume's own, or (rows, columns) for a
            planar study or an 8-bit slice.
        measurements: A frozen dataclass with the keys of `result.json`.
    """

    scan: Any
    mask: np.ndarray
    measurements: Measurements
    segmentation: Segmentation = field(repr=False)

    def probabilities(self) -> np.ndarray:
        """Return the network's probabilities, from 0 to 1, with the axes of the file that `--probabilities` writes.

        Raises:
            InputError: The mask was supplied with `mask=`.
        """
        if self.segmentation.probabilities is None:
            raise InputError("This mask is not from a network, so it has no probabilities.")
        values = self.segmentation.probabilities()
        return values / np.float32(255) if values.dtype == np.uint8 else values

    def save_mask(self, path: Location) -> None:
        """Write the mask as the command line does.

        Args:
            path: A `.nii` or `.nii.gz` file for a CT volume, and a `.png` file otherwise.

        Raises:
            InputError: `path` has another suffix.
        """
        masks = get_modality(self.scan).masks
        expected_suffix = masks.get_mask_name(self.scan).removeprefix("mask").removesuffix(".gz")
        if not str(path).removesuffix(".gz").endswith(expected_suffix):
            raise InputError(f"path must have the suffix {expected_suffix!r} for this scan, got {str(path)!r}.")
        masks.write_mask(Path(path), self.segmentation.mask, self.scan)


def segment(
    path: Location | Any,
    *,
    affine: np.ndarray | None = None,
    bundle: Bundles = None,
    mask: Location | None = None,
    exact: bool = False,
    **overrides: Any,
) -> Result[CTMeasurements | MaskMeasurements]:
    """Segment one scan of either modality, and measure it if it is a CT.

    Args:
        path: A file, a DICOM directory, a nibabel image, a MetaTensor, or an array with `affine`.
        affine: The 4x4 matrix from an array's indices to RAS millimetres.
        bundle: A training run or a shipped bundle's name, or several for an ensemble. The default is the shipped
            bundle of the scan's modality.
        mask: A mask file to measure in place of the network's mask.
        exact: Whether to compute in float32, without the optimisations.
        **overrides: Metadata that the header lacks, named as the columns of `--cases`: `modality`, `view`,
            `orientation` and others.

    Returns:
        The mask, with `CTMeasurements` for a CT, or each kidney's pixel count for a planar study.

    Raises:
        InputError: The scan, the mask, the bundle or an override cannot be used.
    """
    return segment_and_measure(*load_scan(path, affine, overrides, "segment"), bundle, mask, exact)


def renogram(
    path: Location | Any,
    *,
    affine: np.ndarray | None = None,
    bundle: Bundles = None,
    mask: Location | None = None,
    exact: bool = False,
    **overrides: Any,
) -> Result[Renogram]:
    """Segment one planar study, and measure its split function, drainage and GFR.

    Args:
        path: A file, a DICOM directory, a nibabel image, a MetaTensor, or an array with `affine`.
        affine: The 4x4 matrix from an array's indices to RAS millimetres.
        bundle: A training run or a shipped bundle's name, or several for an ensemble.
        mask: A mask file to measure in place of the network's mask.
        exact: Whether to compute in float32, without the optimisations.
        **overrides: Metadata that the header lacks, named as the columns of `--cases`: `view`, `tracer`,
            `furosemide_min` and others.

    Returns:
        The mask, with a `Renogram`.

    Raises:
        InputError: The study, the mask, the bundle or an override cannot be used.
    """
    return segment_and_measure(
        *load_scan(path, affine, {"modality": "nm"} | overrides, "renogram"), bundle, mask, exact
    )


def load_scan(
    source: Any, affine: np.ndarray | None, override_values: dict[str, Any], analysis_name: str
) -> tuple[Scan, Analysis]:
    overrides = CaseOverrides.parse(override_values)
    if not isinstance(source, str | PathLike):
        modality, name = MODALITIES[overrides.modality or DEFAULT_MODALITY], in_memory.DISPLAY_NAME
        analysis = modality.get_analysis(analysis_name, name)
        values, header = in_memory.convert_in_memory_volume(source, affine)
        return modality.reader.create_scan_from_volume(values, header, name, overrides), analysis
    if affine is not None:
        raise InputError(f"{source} has its own geometry. Pass affine= with an array alone.")
    case = find_single_case(Path(source), overrides)
    analysis = case.get_analysis(analysis_name)
    return case.read(), analysis


def segment_and_measure(scan: Scan, analysis: Analysis, bundle: Bundles, mask: Location | None, exact: bool) -> Result:
    modality = get_modality(scan)
    if mask:
        segmentation = Segmentation(modality.masks.read_mask(Path(mask), scan))
    else:
        segmentation = get_model(modality, bundle, exact).segment_scan(scan)
    file_mask = modality.masks.to_file_axes(segmentation.mask, scan)
    return Result(scan, file_mask, analysis.measure_scan(scan, segmentation), segmentation)


def find_single_case(path: Path, overrides: CaseOverrides) -> Case:
    case, *others = find_cases([path], overrides)
    if others:
        raise InputError(f"{path} holds {1 + len(others)} cases, such as {case.name} and {others[0].name}. Give one.")
    return case


def get_model(modality: Modality, bundle: Bundles, exact: bool) -> Model:
    names = [bundle] if isinstance(bundle, str | PathLike) else bundle or [modality.default_bundle]
    roots = tuple(find_bundle(Path(name)).resolve() for name in names)
    weights_mtimes_ns = tuple(get_weights_path(root).stat().st_mtime_ns for root in roots)
    return load_cached_model(roots, exact, weights_mtimes_ns).require_modality(modality)


@lru_cache(maxsize=4)
def load_cached_model(roots: tuple[Path, ...], exact: bool, weights_mtimes_ns: tuple[int, ...]) -> Model:
    """`weights_mtimes_ns` invalidates the cache entry when the weights change."""
    return create_model(roots, {"exact": exact})
