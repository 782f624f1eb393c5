"""`CaseResult`, the typed content of a `result.json`, from which every other output is written."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct, field

from custom_nets.analysis.result_types import Flag
from custom_nets.io.atomic_files import read_versioned_json, to_json_value, wrap_read_errors, write_json
from custom_nets.io.run_length_encoding import decode_rle
from custom_nets.results.migrations import RESULT_FORMAT, migrate_result

RESULT_NAME = "result.json"
SEGMENT_ANALYSIS = "segment"
"""The analysis that every modality has. The others extend it."""

type OverrideValues = dict[str, str | bool | float]
type Verdict = Literal["accepted", "rejected"]
type ReviewStatus = Literal["unchecked", "corrected", "accepted", "rejected"]


class ScanInput(Struct, frozen=True, omit_defaults=True):
    files: Annotated[tuple[str, ...], Meta(min_length=1)]
    """Absolute paths."""
    sha256: str
    part: str = ""
    """Distinguishes the scans in a file that holds several."""

    @property
    def paths(self) -> tuple[Path, ...]:
        return tuple(map(Path, self.files))


class Weights(Struct, frozen=True, kw_only=True):
    """The model that produced the automatic mask."""

    name: str
    sha256: str
    config_sha256: str
    trained_on: str
    seen_in_training: bool | None = False
    """None if the patient has the name of a public training patient, but the scan's data source is undeclared."""
    bundles: tuple[str, ...] = ()
    """The values of `--bundle`. Empty for the shipped weights."""
    device: str | None = None
    precision: str | None = None


class Settings(Struct, frozen=True, kw_only=True):
    analysis: str
    """A key of the modality's `analyses`."""
    overrides: OverrideValues = field(name="stated")
    """The effective metadata overrides: from flags, `--cases`, earlier runs and the review page."""
    mask_sha256: str | None = None
    """The checksum of the `--mask` file."""
    exports: tuple[str, ...] = ()
    """The names of the optional outputs, such as `dicom`, in sorted order."""


class Review(Struct, frozen=True, kw_only=True):
    """What was saved in the review page."""

    verdict: Verdict | None = None
    """Applies only to the mask with the result's checksum."""
    overrides: OverrideValues = field(name="facts", default_factory=dict)
    """They take precedence over the overrides of a command."""
    regions: dict[str, list[int]] = {}
    """User-defined ROIs, run-length encoded on the scan's grid."""
    saved: str | None = None
    """An ISO 8601 timestamp."""

    def decode_regions(self, shape: tuple[int, ...]) -> dict[str, np.ndarray]:
        return {name: decode_rle(np.zeros(shape, bool), runs) for name, runs in self.regions.items()}


class MaskRecord(Struct, frozen=True, kw_only=True):
    file: Annotated[str, Meta(pattern=r"^mask\.(png|nii\.gz)\Z")]
    sha256: str
    edited: bool
    resampled: bool = False
    """Whether the user's mask was on another grid than the scan."""
    others: tuple[str, ...] = ()
    """Mask files in the case directory that were not measured."""


class CaseResult(Struct, frozen=True, kw_only=True):
    release: str = field(name="kidneyseg")
    algorithm_versions: dict[str, int]
    """By stage. Results of format 1 and 2 have none."""
    case: str
    """The name of the case directory at the time of writing. It is only a label."""
    case_id: str
    modality: Annotated[str, Meta(pattern=r"^(ct|nm)\Z")]
    measurements: dict[str, Any]
    """The JSON form of the modality's measurements. In `result.json`, its keys are at the top level."""
    flags: tuple[Flag, ...]
    input: ScanInput
    weights: Weights | None
    """None if the user supplied the mask."""
    settings: Settings
    review: Review = Review()
    mask: MaskRecord
    files: dict[str, str] = {}
    """The checksums of the generated files other than the mask and `result.json`, by relative path."""
    identifiers: dict[str, str] | None = None

    @property
    def is_manual(self) -> bool:
        """Whether a user supplied or edited the mask."""
        return self.mask.edited or self.weights is None

    @property
    def is_automatic(self) -> bool:
        """Whether neither the mask nor any ROI is user-defined."""
        return not (self.is_manual or self.review.regions)

    @property
    def review_status(self) -> ReviewStatus:
        return self.review.verdict or ("unchecked" if self.is_automatic else "corrected")

    @property
    def is_rejected(self) -> bool:
        return self.review_status == "rejected"

    def list_outdated_stages(self, current_versions: Mapping[str, int]) -> set[str]:
        """Return the stages whose version differs. A mask that a user made or judged is never outdated."""
        stages = {stage for stage, number in current_versions.items() if self.algorithm_versions.get(stage) != number}
        return stages if self.review_status == "unchecked" else stages - {"segmentation"}


RESULT_KEYS = frozenset(entry.encode_name for entry in msgspec.structs.fields(CaseResult))
DERIVED_KEYS = frozenset({"format_version", "review_status"})


def create_case_id(scan_input: ScanInput) -> str:
    """The leading letter keeps a spreadsheet from reading the ID as a number."""
    return f"c{scan_input.sha256[:15]}" + (f"-{scan_input.part}" if scan_input.part else "")


def encode_result(result: CaseResult) -> dict[str, Any]:
    document: dict[str, Any] = {"format_version": RESULT_FORMAT}
    for key, value in msgspec.to_builtins(result).items():
        if key == "measurements":
            document |= {"review_status": result.review_status} | value
        elif key == "flags":
            document[key] = to_json_value(value)
        elif key != "identifiers" or value is not None:
            document[key] = value
    return document


def decode_result(document: Mapping[str, Any]) -> CaseResult:
    """Validate a document of the current format."""
    measurements = {key: value for key, value in document.items() if key not in RESULT_KEYS | DERIVED_KEYS}
    return msgspec.convert({**document, "measurements": measurements}, CaseResult)


def read_result(path: Path) -> CaseResult:
    """Read a `result.json` of any released format. An older one is migrated in memory."""
    document = read_versioned_json(path, RESULT_FORMAT)
    with wrap_read_errors(path, "a result"):
        return decode_result(migrate_result(document, path.parent))


def write_result(path: Path, result: CaseResult) -> None:
    write_json(path, encode_result(result))
