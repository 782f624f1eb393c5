"""What shared code may ask of a modality, by role. Shared code never tests which modality it has."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

import nibabel as nib
import numpy as np
from pydicom.dataset import Dataset

from custom_nets.analysis.prompt_regions import Prompt
from custom_nets.errors import InputError
from custom_nets.io.dicom_header_summary import DicomFile
from custom_nets.io.directory_walk import SkippedFiles
from custom_nets.io.label_map import LabelMap
from custom_nets.io.masks import Classes
from custom_nets.io.metadata_overrides import MetadataOverrides
from custom_nets.results.annotations import TableKeys
from custom_nets.results.case_result import CaseResult

Record = dict[str, Any]
"""Measurements in their JSON form, as in `CaseResult.measurements`."""


class Scan(Protocol):
    modality: ClassVar[str]


@dataclass(frozen=True)
class Segmentation:
    mask: np.ndarray
    """On the scan's grid."""
    qc_metadata: Any = None
    """Modality-specific output of the segmentation stage that the mask cannot hold."""
    edited: bool = False
    """Whether a user has edited the mask."""
    regions: Mapping[str, np.ndarray] = field(default_factory=dict)
    """User-defined ROIs, by the layer names of the `ReviewLayout`."""
    probabilities: Callable[[], np.ndarray] | None = None
    """Computes the network's probabilities on the scan's grid, before postprocessing."""
    is_resampled: bool = False
    """Whether the mask comes from a file on another grid."""


class ScanReader[ScanT: Scan, OverridesT: MetadataOverrides](ABC):
    @abstractmethod
    def extend_dicom_summary(self, file: DicomFile, header: Dataset) -> DicomFile:
        """Return `file` with the attributes that `group_studies` needs."""

    @abstractmethod
    def group_studies(self, directories: Sequence[list[DicomFile]], skipped: SkippedFiles) -> list[list[DicomFile]]:
        """Return the files of each scan of this modality, given the DICOM files of each directory."""

    @abstractmethod
    def read_scan(self, files: tuple[Path, ...], overrides: OverridesT, is_dicom: bool) -> ScanT: ...

    @abstractmethod
    def create_scan_from_volume(
        self, values: np.ndarray, header: nib.Nifti1Header, name: Path, overrides: OverridesT
    ) -> ScanT:
        """Return the scan that a volume file with `values` and `header` would give. Errors refer to it as `name`."""


class MaskFormat[ScanT: Scan](ABC):
    """Converts between masks on a scan's grid and their files."""

    @abstractmethod
    def read_mask(self, path: Path, scan: ScanT, label_map: LabelMap | None = None, /) -> np.ndarray: ...

    def read_segmentation(self, path: Path, scan: ScanT) -> Segmentation:
        """Return the result of `read_mask`, with `is_resampled`."""
        return Segmentation(self.read_mask(path, scan))

    def check_mask(self, mask: np.ndarray, scan: ScanT) -> None:  # noqa: B027
        """Raise `InputError` for a mask from the review page that `read_mask` would reject."""

    @abstractmethod
    def get_mask_name(self, scan: ScanT) -> str: ...

    @abstractmethod
    def write_mask(self, path: Path, mask: np.ndarray, scan: ScanT) -> None: ...

    @abstractmethod
    def write_probabilities(self, directory: Path, probabilities: np.ndarray, scan: ScanT) -> None:
        """Write a file with the stem `probabilities`."""

    def to_file_axes(self, mask: np.ndarray, scan: ScanT) -> np.ndarray:
        """Return a view of `mask` with the axes of its file."""
        return mask

    @abstractmethod
    def convert_mask_for_viewer(self, scan: ScanT, mask: np.ndarray, path: Path) -> tuple[np.ndarray, np.ndarray]:
        """Return the mask as a volume that overlays the file `path`, and its affine."""


class Scorer[ScanT: Scan](ABC):
    """Compares predicted masks with labels."""

    @abstractmethod
    def score_case(self, scan: ScanT, label: np.ndarray, prediction: np.ndarray, surfaces: bool) -> Any:
        """Return one case's counts for `summarise_scores`. `surfaces` enables the surface metrics."""

    @abstractmethod
    def score_files(
        self, label_path: Path, prediction_path: Path, label_classes: Classes, prediction_classes: Classes, /
    ) -> Any: ...

    @abstractmethod
    def summarise_scores(self, cases: Sequence[tuple[str, str, Any]], /) -> tuple[dict, list[dict]]:
        """Return the summary and the table's rows, given each case's name, patient and counts."""

    @abstractmethod
    def format_score_lines(self, summary: dict, /) -> list[str]: ...

    @abstractmethod
    def get_score_fractions(self, row: Mapping[str, str], /) -> dict[str, tuple[float, float]]:
        """Return what `row` adds to the numerator and the denominator of each metric."""

    @abstractmethod
    def extract_example_planes(self, scan: ScanT, label: np.ndarray, prediction: np.ndarray) -> np.ndarray:
        """Return the image (0 to 255), label and prediction in canonical orientation, as (3, rows, columns)."""


class ReviewLayout[ScanT: Scan, MeasurementsT](ABC):
    """What the review page shows of a case. Its arrays are (slices, rows, columns), in display orientation."""

    override_fields: Mapping[str, str]
    """The titles of the overrides that a reviewer may edit, by field name."""
    reading_override_fields: Mapping[str, str]
    """The titles of the overrides that change how the scan is read, and so require a new segmentation."""

    @abstractmethod
    def to_display_orientation(self, scan: ScanT, array: np.ndarray) -> np.ndarray:
        """Return a view of `array`, which is on the scan's grid."""

    @abstractmethod
    def build_layout(self, scan: ScanT, segmentation: Segmentation) -> tuple[dict[str, Any], np.ndarray]:
        """Return the page's layout, and the images of its panes."""

    @abstractmethod
    def build_rows(self, scan: ScanT, record: Record, /) -> list[dict[str, Any]]:
        """Return the measurement table. A row has `title`, `values` and `digits`, and may have `reason`, `voxel`."""

    def get_regions(self, scan: ScanT, measurements: MeasurementsT, /) -> dict[str, np.ndarray]:
        """Return the ROIs that the measurements use besides the mask, on the scan's grid."""
        return {}

    @abstractmethod
    def segment_prompt(
        self, images: np.ndarray, mask: np.ndarray, prompt: Prompt, get_probabilities: Callable[[], np.ndarray], /
    ) -> np.ndarray:
        """Return the voxels under a click or drag. `get_probabilities` runs the network, and has channels first."""

    def check_reading_overrides(self, names: Collection[str], read_scan: Callable[[], ScanT], /) -> None:  # noqa: B027
        """Raise `InputError` if the reader would ignore one of the overrides `names` for this scan."""


@dataclass(frozen=True)
class CaseOutput[ScanT: Scan, MeasurementsT]:
    """What every writer receives. `measurements.flags` equals `result.flags`."""

    directory: Path
    scan: ScanT
    mask: np.ndarray
    measurements: MeasurementsT
    result: CaseResult


type Exporter = Callable[[CaseOutput], Record | None]
"""Writes an optional output. It may return entries to add to `result.json`."""


class Analysis[ScanT: Scan, MeasurementsT](ABC):
    """What one command measures and reports. `MeasurementsT` is a dataclass with the field `flags`."""

    measurement_type: type[MeasurementsT]
    """Its fields determine the columns of `results.csv`."""
    review_layout: ReviewLayout[ScanT, MeasurementsT]

    @abstractmethod
    def measure_scan(self, scan: ScanT, segmentation: Segmentation, previous: Record | None = None) -> MeasurementsT:
        """`previous` holds the last measurements of the same scan, from which stable IDs are carried over."""

    @abstractmethod
    def build_record(self, scan: ScanT, measurements: MeasurementsT) -> Record:
        """Return the measurements without their flags, and a description of the scan under `study`."""

    def read_qc_metadata(self, record: Record, edited: bool, /) -> Any:
        """Return the `Segmentation.qc_metadata` that `record` stores."""
        return None

    @abstractmethod
    def format_summary_line(self, record: Record) -> str: ...

    @abstractmethod
    def write_report_files(self, output: CaseOutput[ScanT, MeasurementsT]) -> None:
        """Write `report.html`, and any other file that every case gets."""

    def get_exporters(self, path: Path, is_dicom: bool) -> Mapping[str, Exporter]:
        """Return the optional outputs that are available for the input `path`, by name."""
        return {}


@dataclass(frozen=True)
class CohortTable:
    """A table beside `results.csv`, with any number of rows for a case."""

    columns: Sequence[str]
    keys: TableKeys
    build_rows: Callable[[Iterable[CaseResult]], list[dict[str, Any]]]


class NetworkFormat(NamedTuple):
    """A network's input and output, for a bundle's metadata."""

    spatial_shape: list[Any]
    output_count: int
    class_names: tuple[str, ...]
    logit_description: str


@dataclass(frozen=True, kw_only=True, eq=False)
class Modality[ScanT: Scan]:
    name: str
    task: str
    classes: Classes
    default_bundle: str
    algorithm_versions: Mapping[str, int]
    """By stage: reading, segmentation, measurement and report. Increment one when that stage's output changes."""
    reader: ScanReader[ScanT, Any]
    masks: MaskFormat[ScanT]
    scorer: Scorer[ScanT]
    analyses: Mapping[str, Analysis[ScanT, Any]]
    """By the name of the command."""
    summary_columns: Mapping[str, str]
    """The titles of the main columns of `results.csv`, by name."""
    column_keys: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The keys of each measurement that is a dictionary with other keys than left and right."""
    cohort_tables: Mapping[str, CohortTable] = field(default_factory=dict)
    """By file name."""
    get_network_format: Callable[[Mapping[str, Any]], NetworkFormat]
    """Takes a training config."""
    simulate_scan: Callable[[int], tuple[ScanT, np.ndarray]] | None = None
    """Takes a seed, and returns a scan with its ground-truth mask."""

    def get_analysis(self, name: str, path: Path) -> Analysis[ScanT, Any]:
        """Raise `InputError` about the input `path` if this modality has no analysis `name`."""
        if name not in self.analyses:
            raise InputError(f"{path} is {self.name.upper()}, which has no {name}. Use `kidneyseg segment` for it.")
        return self.analyses[name]
