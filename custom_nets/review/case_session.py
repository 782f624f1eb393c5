"""One case that is open for review. The page holds the edit, and sends all of it to be measured or saved."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
from msgspec import structs

from custom_nets.analysis.prompt_regions import Prompt, select_lobe
from custom_nets.analysis.result_types import Flag
from custom_nets.bundle.model import ModelProvider
from custom_nets.cases.case import Case
from custom_nets.cases.from_results import create_case_from_result
from custom_nets.errors import InputError
from custom_nets.io.atomic_publish import create_staging_directory
from custom_nets.io.run_length_encoding import decode_rle, encode_rle
from custom_nets.jobs.case_flags import CASE_FLAGS
from custom_nets.jobs.case_processing import inherit_mask_provenance
from custom_nets.jobs.job_options import Job
from custom_nets.jobs.result_writer import write_case
from custom_nets.jobs.stored_masks import find_other_masks, read_segmentation
from custom_nets.modality_interface import Record, Scan, Segmentation
from custom_nets.results.case_result import Review, Verdict
from custom_nets.results.planning import CaseRequest
from custom_nets.results.store import ResultStore
from custom_nets.results.stored_case import StoredCase
from custom_nets.results.versions import Version, read_versions, save_version
from custom_nets.review.edits import Edit, PromptRequest, apply_edited_overrides, select_reviewer_overrides


class RevisionConflictError(InputError):
    """The case directory has changed since the page loaded it."""


def compute_revision(stored: StoredCase) -> str:
    """Return a hash of all that a save would replace. A rerun that only measures again does not change it."""
    result, settings = stored.result, stored.result.settings
    state = result.input.sha256, settings.analysis, sorted(settings.overrides.items()), settings.mask_sha256
    review = msgspec.to_builtins(result.review, order="sorted")
    return hashlib.sha256(ascii((state, review, stored.mask_sha256)).encode()).hexdigest()


class CaseSession:
    def __init__(self, store: ResultStore, name: str) -> None:
        self.store, self.name = store, name
        with store.lock_case(name):
            stored = store.read_case(name)
            self.case = create_case_from_result(stored)
            self.scan, self.modality = self.case.read(), self.case.modality
            self.analysis = self.case.get_analysis(stored.result.settings.analysis)
            self.review_layout = self.analysis.review_layout
            self.load_result(stored)
        self.layout, self.images = self.review_layout.build_layout(self.scan, self.segmentation)
        self.shape = self.review_layout.to_display_orientation(self.scan, self.segmentation.mask).shape
        self.probabilities: np.ndarray | None = None

    def load_result(self, stored: StoredCase) -> None:
        self.stored, self.revision = stored, compute_revision(stored)
        self.segmentation = read_segmentation(stored, self.scan)
        self.load_versions()
        current = [] if stored.is_mask_changed else [Version(0, stored.result, stored.mask_path)]
        newest_first = [*current, *(version for version in reversed(self.versions) if not version.is_conflict)]
        self.automatic = next((version for version in newest_first if version.result.is_automatic), None)
        self.automatic_mask = None if self.automatic is None else self.read_version_mask(self.automatic)

    def load_versions(self) -> None:
        versions, input_sha256 = read_versions(self.stored.directory), self.stored.result.input.sha256
        self.versions = [version for version in versions if version.result.input.sha256 == input_sha256]

    def compute_scan_id(self) -> str:
        """Return a hash of the input and of how it is read. Masks with the same ID refer to the same voxels."""
        result = self.stored.result
        reading = [result.settings.overrides.get(name) for name in self.review_layout.reading_override_fields]
        return hashlib.sha256(ascii((result.input.sha256, result.settings.analysis, reading)).encode()).hexdigest()

    def read_version_mask(self, version: Version) -> np.ndarray:
        if version.mask_path == self.stored.mask_path:
            return self.segmentation.mask
        return self.modality.masks.read_mask(version.mask_path, self.scan)

    def encode_layers(self, arrays: Mapping[str, np.ndarray]) -> dict[str, list[int]]:
        orient = self.review_layout.to_display_orientation
        return {name: encode_rle(orient(self.scan, array)) for name, array in arrays.items()}

    def describe_case(self) -> dict[str, Any]:
        """Return all that the page needs, except the images."""
        result, automatic = self.stored.result, self.automatic
        return {
            **self.layout,
            **self.get_status(),
            "scan_id": self.compute_scan_id(),
            "shape": self.shape,
            "image_count": len(self.images),
            "layers": self.encode_layers({"mask": self.segmentation.mask, **self.segmentation.regions}),
            "measurements": self.build_measurement_table(result.measurements, result.flags),
            "automatic": automatic and self.review_layout.build_rows(self.scan, automatic.result.measurements),
        }

    def get_status(self) -> dict[str, Any]:
        return {
            "revision": self.revision,
            "state": self.stored.review_status,
            "versions": [{"number": version.number, "title": version.title} for version in self.versions],
            "overrides": self.stored.result.settings.overrides,
        }

    def build_measurement_table(self, record: Record, flags: Iterable[Flag]) -> dict[str, Any]:
        rows = self.review_layout.build_rows(self.scan, record)
        plotted = {key: record.get(key) for key in ("curves", "furosemide_min")}
        return {"rows": rows, "flags": [flag.message for flag in flags], **plotted}

    def encode_images(self, start: int, stop: int) -> bytes:
        """Return the images as little-endian int16."""
        images = self.images[start:stop]
        images = images if images.dtype == np.int16 else np.rint(images).clip(-32768, 32767)
        return np.ascontiguousarray(images, dtype="<i2").tobytes()

    def describe_version(self, number: int | None) -> dict[str, Any]:
        """Return the layers and overrides of a saved version, or the automatic mask if `number` is None."""
        if number is None:
            if self.automatic_mask is None:
                raise InputError("This case has no automatic segmentation. Choose Re-segment, under Acquisition.")
            return {"layers": self.encode_layers({"mask": self.automatic_mask})}
        if (version := next((version for version in self.versions if version.number == number), None)) is None:
            raise InputError(f"There is no version {number}.")
        mask = self.read_version_mask(version)
        layers = self.encode_layers({"mask": mask, **version.result.review.decode_regions(mask.shape)})
        return {"layers": layers, "overrides": version.result.settings.overrides}

    def decode_mask(self, runs: list[int]) -> np.ndarray:
        """Return the mask in display orientation."""
        return decode_rle(np.zeros(self.shape, np.uint8), runs, len(self.modality.classes.names) - 1)

    def segment_prompt(self, request: PromptRequest, get_probabilities: Callable[[], np.ndarray]) -> list[int]:
        """Return the run-length encoded voxels to add or to erase."""
        start, end = np.array([request.start, request.end])
        if (np.maximum(start, end) >= self.shape).any() or request.label >= len(self.modality.classes.names):
            raise InputError("The point lies outside the scan, or its label is unknown.")
        prompt = Prompt(start, end, request.label, np.array(self.layout["spacing_mm"], float))
        mask = self.decode_mask(request.mask)
        if request.is_erasing:
            return encode_rle(select_lobe(mask, prompt))
        return encode_rle(self.review_layout.segment_prompt(self.images, mask, prompt, get_probabilities))

    def decode_edit(self, edit: Edit) -> tuple[Case, Scan, Segmentation]:
        editable_layers = {label["layer"] for label in self.layout["labels"] if not label.get("read_only")}
        if "mask" not in edit.layers or edit.layers.keys() - editable_layers:
            raise InputError(f"This case has the layers {', '.join(sorted(editable_layers))}.")
        arrays = {name: np.zeros_like(self.segmentation.mask) for name in edit.layers}
        for name, array in arrays.items():
            max_value = len(self.modality.classes.names) - 1 if name == "mask" else 1
            decode_rle(self.review_layout.to_display_orientation(self.scan, array), edit.layers[name], max_value)
        mask = arrays.pop("mask")
        if self.automatic_mask is None:
            is_edited = self.segmentation.edited or not np.array_equal(mask, self.segmentation.mask)
        else:
            is_edited = not np.array_equal(mask, self.automatic_mask)
        qc_metadata = self.analysis.read_qc_metadata((self.automatic or self.stored).result.measurements, is_edited)
        stored_overrides, editable_names = self.stored.result.settings.overrides, self.review_layout.override_fields
        case = replace(self.case, overrides=apply_edited_overrides(stored_overrides, edit.overrides, editable_names))
        scan = self.scan if case.overrides == self.case.overrides else self.read_scan(case)
        self.modality.masks.check_mask(mask, scan)
        regions = {name: array > 0 for name, array in arrays.items()}
        return case, scan, Segmentation(mask, qc_metadata, is_edited, regions)

    @lru_cache(maxsize=1)  # noqa: B019
    def read_scan(self, case: Case) -> Scan:
        return case.read()

    def measure_edit(self, edit: Edit) -> dict[str, Any]:
        _, scan, segmentation = self.decode_edit(edit)
        measurements = self.analysis.measure_scan(scan, segmentation, self.stored.result.measurements)
        table = self.build_measurement_table(self.analysis.build_record(scan, measurements), measurements.flags)
        return table | {"regions": self.encode_layers(self.review_layout.get_regions(scan, measurements))}

    def save_edit(self, edit: Edit) -> None:
        """Save `edit`, with a version of the state before and after it.

        Raises:
            RevisionConflictError: `edit.revision` is not the current one. The edit is saved as a version only.
        """
        case, scan, segmentation = self.decode_edit(edit)
        loaded = self.stored.result
        regions = {name: encode_rle(region) for name, region in segmentation.regions.items()}
        is_mask_unchanged = np.array_equal(segmentation.mask, self.segmentation.mask)
        is_unchanged = is_mask_unchanged and regions == loaded.review.regions
        review = Review(
            verdict=edit.verdict or retain_verdict(self.stored.review.verdict, is_unchanged),
            overrides=select_reviewer_overrides(loaded.review.overrides, loaded.settings.overrides, case.overrides),
            regions=regions,
            saved=datetime.now().astimezone().isoformat(timespec="seconds"),
        )
        with self.store.lock_case(self.name):
            stored = self.store.read_case(self.name)
            if not edit.revision == self.revision == compute_revision(stored):
                self.reject_stale_edit(case, segmentation, review)
            save_version(stored.directory, stored.result, stored.mask_path)
            bundles = stored.result.weights.bundles if stored.result.weights else ()
            job = Job(store=self.store, get_model=lambda modality: ModelProvider(bundles, {})(modality))
            request = build_save_request(case, stored)
            write_case(job, request, scan, segmentation, review, stored, keep_mask_file=is_mask_unchanged)
            saved = self.store.read_case(self.name)
            save_version(saved.directory, saved.result, saved.mask_path)
            self.case, self.scan = case, scan
            self.load_result(saved)

    def reject_stale_edit(self, case: Case, segmentation: Segmentation, review: Review) -> None:
        directory = self.stored.directory
        with create_staging_directory(directory) as staging_directory:
            mask_path = staging_directory / self.stored.mask_path.name
            self.modality.masks.write_mask(mask_path, segmentation.mask, self.scan)
            result = structs.replace(
                self.stored.result,
                review=structs.replace(review, verdict=None),
                settings=structs.replace(self.stored.result.settings, overrides=case.overrides.to_dict()),
                flags=(CASE_FLAGS.create_flag("save_conflict"),),
            )
            version = save_version(directory, result, mask_path)
        self.load_versions()
        raise RevisionConflictError(
            "This case has changed in another tab or run since you opened it, so nothing was replaced. "
            f"Your edit is saved as version {version.number}. Open the case again to compare them."
        )


def retain_verdict(verdict: Verdict | None, is_segmentation_unchanged: bool) -> Verdict | None:
    """Return the verdict after a plain save. An acceptance applies only to the segmentation that was accepted."""
    return verdict if verdict == "rejected" or is_segmentation_unchanged else None


def build_save_request(case: Case, stored: StoredCase) -> CaseRequest:
    """Return the request that produced `stored`, with the overrides of `case` and this release's versions."""
    result = stored.result
    request = CaseRequest(
        name=case.name,
        case_id=result.case_id,
        input=result.input,
        settings=structs.replace(result.settings, overrides=case.overrides.to_dict()),
        weights=result.weights,
        algorithm_versions=case.modality.algorithm_versions,
        mask_files=find_other_masks(stored.directory, case.files),
        identifiers=result.identifiers is not None,
    )
    return inherit_mask_provenance(request, result)
