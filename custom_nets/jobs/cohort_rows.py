"""The rows of `results.csv`: one for each case in an output directory."""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from custom_nets.errors import InputError
from custom_nets.io.atomic_files import wrap_read_errors
from custom_nets.io.csv_tables import flatten_values
from custom_nets.jobs.case_flags import CASE_FLAGS
from custom_nets.jobs.result_columns import MEASUREMENT_COLUMNS, SUMMARY_COLUMNS
from custom_nets.modality_registry import MODALITIES, get_result_analysis
from custom_nets.results.case_result import RESULT_NAME, CaseResult
from custom_nets.results.store import ResultStore
from custom_nets.results.stored_case import StoredCase

Row = dict[str, Any]


@dataclass(frozen=True)
class Cohort:
    rows: list[Row]
    """Failed cases come first, and then flagged ones."""
    results: dict[str, CaseResult]
    """By directory name, which is also each result's `case`. They lack their curves."""

    @property
    def summary_columns(self) -> dict[str, str]:
        """The titles of the summary columns that some row has."""
        return {name: title for name, title in SUMMARY_COLUMNS.items() if any(name in row for row in self.rows)}


def is_stale(stored: StoredCase) -> bool:
    """Whether a rerun would measure the case again because of its release or its mask."""
    return stored.is_mask_changed or is_outdated(stored.result)


def is_outdated(result: CaseResult) -> bool:
    return bool(result.list_outdated_stages(MODALITIES[result.modality].algorithm_versions))


def build_result_row(stored: StoredCase) -> Row:
    result = stored.result
    conditions = {"outdated": is_outdated(result), "mask_changed": stored.is_mask_changed}
    flags = [CASE_FLAGS.create_flag(code) for code, applies in conditions.items() if applies] + list(result.flags)
    values = {name: value for name, value in flatten_values(result.measurements).items() if name in MEASUREMENT_COLUMNS}
    return {
        **values,
        "case": stored.directory.name,
        "case_id": result.case_id,
        "error": "",
        "flags": " ".join(flag.message for flag in flags),
        "flag_codes": " ".join(dict.fromkeys(flag.code for flag in flags)),
        "mask_edited": result.mask.edited,
        "modality": result.modality,
        "review": stored.review_status,
        **(result.identifiers or {}),
    }


@lru_cache(maxsize=20_000)
def read_cached_row(directory: Path, file_states: tuple) -> tuple[Row, CaseResult]:
    """`file_states` invalidates the cache entry when a file in `directory` changes."""
    stored = StoredCase.from_directory(directory)
    measurements = {name: value for name, value in stored.result.measurements.items() if name != "curves"}
    result = replace(stored.result, case=directory.name, measurements=measurements)
    with wrap_read_errors(directory / RESULT_NAME, "a result"):  # A damaged result must not fail the whole index.
        row = build_result_row(stored)
        msgspec.convert([row.get(name) for name in SUMMARY_COLUMNS], list[float | None])
        get_result_analysis(result).format_summary_line(measurements)
        for table in MODALITIES[result.modality].cohort_tables.values():
            table.build_rows([result])
    return row, result


def read_cohort(store: ResultStore) -> Cohort:
    """A case with both a result and a failure has the result's values and the failure's error."""
    rows: dict[str, Row] = {}
    results, errors = {}, defaultdict(list)
    for failure in store.read_failures().values():
        errors[failure.name].append(failure.error)
        if failure.verdict:
            rows[failure.name] = {"case": failure.name, "flags": "", "review": failure.verdict}
    for name in store.list_case_names():
        directory = store.directory / name
        stats = [path.stat() for path in (directory / RESULT_NAME, *directory.glob("mask.*")) if path.exists()]
        try:
            file_states = tuple((stat.st_ino, stat.st_mtime_ns, stat.st_size) for stat in stats)
            rows[name], results[name] = read_cached_row(directory, file_states)
        except InputError as error:
            errors[name].append(str(error))
    for name, messages in errors.items():
        rows[name] = rows.get(name, {"case": name, "flags": ""}) | {"error": " ".join(dict.fromkeys(messages))}
    return Cohort(sorted(rows.values(), key=lambda row: (not row["error"], not row["flags"], row["case"])), results)
