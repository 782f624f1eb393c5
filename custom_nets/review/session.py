"""An output directory under review: its worklist, and the cases that are open."""

import shlex
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import structs

from custom_nets.bundle.model import ModelProvider
from custom_nets.bundle.paths import SHIPPED_BUNDLES_DIRECTORY
from custom_nets.cases.case import Case
from custom_nets.cases.from_results import create_case_from_result
from custom_nets.errors import InputError
from custom_nets.jobs.case_processing import process_case
from custom_nets.jobs.cohort_index import check_index_is_generated, migrate_index, write_index
from custom_nets.jobs.cohort_rows import read_cohort
from custom_nets.jobs.job_options import Job
from custom_nets.modality_registry import MODALITIES, CaseOverrides
from custom_nets.results.case_result import CaseResult
from custom_nets.results.store import Failure, ResultStore
from custom_nets.review.case_session import CaseSession, RevisionConflictError, compute_revision
from custom_nets.review.edits import Edit, apply_edited_overrides, select_reviewer_overrides

MAX_OPEN_CASES = 3
READING_OVERRIDE_FIELDS = {"modality": "Modality"} | {
    name: title
    for modality in MODALITIES.values()
    for analysis in modality.analyses.values()
    for name, title in analysis.review_layout.reading_override_fields.items()
}
"""The form of a failed case, whose modality may be unknown."""


class UnknownCaseError(LookupError):
    pass


class ReviewSession:
    def __init__(self, output_directory: Path, before_loading: Callable[[], Any] | None = None) -> None:
        """`before_loading` is called before a network is loaded."""
        self.store, self.before_loading = ResultStore(output_directory.resolve()), before_loading
        if not (self.store.list_case_names() or self.store.read_failures()):
            raise InputError(
                f"{output_directory} holds no results. Give the --output directory of `segment` or `renogram`."
            )
        check_index_is_generated(self.store)
        if self.store.finish_interrupted_cases():
            write_index(self.store)
        self.open_cases: dict[str, CaseSession] = {}
        self.case_locks: dict[str, threading.RLock] = defaultdict(threading.RLock)
        self.report_lock = threading.Lock()  # Matplotlib is not thread-safe.
        self.inference_lock = threading.Lock()
        self.model_providers: dict[tuple[str, ...], ModelProvider] = {}

    def get_worklist(self) -> dict[str, Any]:
        cohort = read_cohort(self.store)
        columns = cohort.summary_columns
        return {
            "directory": self.store.directory.name,
            "columns": list(columns.values()),
            "cases": [
                {"name": row["case"], "state": row.get("review", "failed"), "flags": row["error"] or row["flags"]}
                | {"values": [row.get(name) for name in columns]}
                for row in cohort.rows
            ],
            "commands": self.build_training_commands(cohort.results.values()),
        }

    def build_training_commands(self, results: Iterable[CaseResult]) -> list[str]:
        """Return the command that fine-tunes each bundle behind `results` on this directory."""
        bundles = {
            (get_result_bundles(result) or [MODALITIES[result.modality].default_bundle])[0] for result in results
        }
        commands = []
        for bundle in sorted(bundles):
            root = (SHIPPED_BUNDLES_DIRECTORY / bundle).resolve()
            words = ["python", "-m", "monai.bundle", "run", "training", "--config_file", root / "configs/train.json"]
            words += ["--weights", root, "--dataset_dir", self.store.directory]
            commands.append(shlex.join(map(str, [*words, "--epochs", 5, "--samples_per_epoch", 200])))
        return commands

    def get_case_directory(self, name: str) -> Path:
        """Raise `UnknownCaseError` unless `name` is a direct subdirectory with a result."""
        if name not in {path.name for path in self.store.directory.iterdir()} or not self.store.has_result(name):
            raise UnknownCaseError(name)
        return self.store.directory / name

    @contextmanager
    def open_case(self, name: str, reload_if_changed: bool = False) -> Iterator[CaseSession]:
        """Yield the session of a case under its lock. The `MAX_OPEN_CASES` most recent ones stay in memory."""
        self.get_case_directory(name)
        with self.case_locks[name]:
            case = self.open_cases.pop(name, None)
            if case is None or (reload_if_changed and case.revision != compute_revision(self.store.read_case(name))):
                case = CaseSession(self.store, name)
            self.open_cases[name] = case
            for oldest_name in list(self.open_cases)[:-MAX_OPEN_CASES]:
                self.open_cases.pop(oldest_name, None)
            yield case

    def describe_case(self, name: str) -> dict[str, Any]:
        if failure := self.get_failure(name):
            return {
                "error": failure.error,
                "state": failure.verdict or "failed",
                "overrides": failure.overrides,
                "reading_fields": build_override_fields(READING_OVERRIDE_FIELDS),
            }
        with self.open_case(name, reload_if_changed=True) as case:
            return case.describe_case() | {
                "override_fields": build_override_fields(case.review_layout.override_fields),
                "reading_fields": build_override_fields(case.review_layout.reading_override_fields),
            }

    def get_failure(self, name: str) -> Failure | None:
        """Return None if the case has a result, which can be reviewed even after a failed rerun."""
        failure = next((failure for failure in self.store.read_failures().values() if failure.name == name), None)
        return None if failure and self.store.has_result(name) else failure

    def require_failure(self, name: str) -> Failure:
        if (failure := self.get_failure(name)) is None:
            raise UnknownCaseError(name)
        return failure

    def reject_failure(self, name: str) -> None:
        migrate_index(self.store)
        self.store.save_failure(structs.replace(self.require_failure(name), verdict="rejected"))
        write_index(self.store)

    def get_probabilities(self, case: CaseSession) -> np.ndarray:
        """Return the network's probabilities, channels first and in display orientation. The first call infers them."""
        if case.probabilities is not None:
            return case.probabilities
        with self.inference_lock:
            if case.probabilities is None:
                get_model = self.get_model_provider(get_result_bundles(case.stored.result))
                if (compute_probabilities := get_model(case.modality).segment_scan(case.scan).probabilities) is None:
                    raise InputError("This bundle's postprocessing gives no probabilities.")
                oriented = case.review_layout.to_display_orientation(case.scan, compute_probabilities())
                case.probabilities = np.moveaxis(oriented, -1, 0)
            return case.probabilities

    def get_model_provider(self, bundles: tuple[str, ...]) -> ModelProvider:
        if bundles not in self.model_providers:
            self.model_providers[bundles] = ModelProvider(bundles, {}, self.before_loading)
        return self.model_providers[bundles]

    def preload_first_case(self) -> None:
        """Read the case that the page opens first, while the browser starts. An error recurs when it is opened."""
        undecided = (row for row in self.get_worklist()["cases"] if row["state"] not in ("accepted", "rejected"))
        if row := next(undecided, None):
            with suppress(InputError, OSError):
                self.describe_case(row["name"])

    def save_case(self, name: str, edit: Edit) -> dict[str, Any]:
        with self.open_case(name) as case, self.report_lock:
            migrate_index(self.store)
            case.save_edit(edit)
            self.store.remove_failures(set(case.stored.result.input.files))
            write_index(self.store)
            return case.get_status()

    def resegment_case(self, name: str, edit: Edit) -> None:
        """Segment a case again with `edit.overrides`. Its previous state is saved as a version."""
        if (failure := self.get_failure(name)) is None:
            self.get_case_directory(name)
        migrate_index(self.store)
        with self.case_locks[name], self.inference_lock, self.report_lock, self.store.lock_case(name):
            if failure:
                case, reviewer_names = create_case_from_failure(failure), []
                job = self.create_job(failure.bundles, failure.analysis, failure.exports, failure.identifiers)
            else:
                stored = self.store.read_case(name)
                if edit.revision != compute_revision(stored):
                    raise RevisionConflictError("This case has changed in another tab or run. Open it again.")
                result, settings = stored.result, stored.result.settings
                case, reviewer_names = create_case_from_result(stored), list(result.review.overrides)
                has_identifiers = result.identifiers is not None
                job = self.create_job(get_result_bundles(result), settings.analysis, settings.exports, has_identifiers)
                job = replace(job, overwrite=True, reset_overrides=True)
            before = case.overrides.to_dict()
            overrides = apply_edited_overrides(before, edit.overrides, READING_OVERRIDE_FIELDS)
            reviewer_overrides = select_reviewer_overrides(reviewer_names, before, overrides)
            case = replace(case, overrides=overrides)
            edited_names = [field for field, value in edit.overrides.items() if value != ""]
            case.get_analysis(job.analysis).review_layout.check_reading_overrides(edited_names, case.read)
            process_case(case, job, reviewer_overrides)
            self.store.remove_failures(set(case.resolved_files))
            self.open_cases.pop(name, None)
        write_index(self.store)

    def create_job(self, bundles: tuple[str, ...], analysis: str, exports: tuple[str, ...], identifiers: bool) -> Job:
        return Job(
            store=self.store,
            get_model=self.get_model_provider(bundles),
            bundles=bundles,
            analysis=analysis,
            exports=exports,
            identifiers=identifiers,
        )


def create_case_from_failure(failure: Failure) -> Case:
    files, overrides = tuple(map(Path, failure.files)), CaseOverrides.parse(failure.overrides)
    return Case(
        name=failure.name, files=files, overrides=overrides, header_modality=failure.header_modality, part=failure.part
    )


def get_result_bundles(result: CaseResult) -> tuple[str, ...]:
    return result.weights.bundles if result.weights else ()


def build_override_fields(titles: Mapping[str, str]) -> list[dict[str, Any]]:
    return [
        {"name": name, "title": title, "choices": CaseOverrides.get_choices(name)} for name, title in titles.items()
    ]
