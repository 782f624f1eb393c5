"""The tables and the page that list all results of an output directory."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from custom_nets.cases.identifiers import IDENTIFYING_TAGS
from custom_nets.errors import InputError
from custom_nets.io.atomic_files import read_json, wrap_read_errors, write_json
from custom_nets.io.atomic_publish import compute_checksums, create_staging_directory, publish_files
from custom_nets.io.csv_tables import write_table
from custom_nets.jobs.cohort_rows import Cohort, Row, read_cohort
from custom_nets.jobs.result_columns import COLUMNS
from custom_nets.modality_registry import MODALITIES
from custom_nets.report.html_rendering import is_generated_page, write_page
from custom_nets.results.annotations import Annotation, TableKeys, match_annotations, read_annotations
from custom_nets.results.store import ResultStore

RESULTS_NAME, PAGE_NAME = "results.csv", "index.html"
WARNINGS_NAME = ".notes.json"
CHECKSUMS_NAME = ".written.json"
"""The checksums of the files as last generated. A file with another checksum has the user's changes."""
ANNOTATIONS_NAME = ".annotations.json"
"""The user's cells for cases and lesions that have no row at present, by table."""
COHORT_TABLES = {name: table for modality in MODALITIES.values() for name, table in modality.cohort_tables.items()}
TABLE_KEYS = {RESULTS_NAME: TableKeys(ids=("case_id",), labels=("case",))} | {
    name: table.keys for name, table in COHORT_TABLES.items()
}
INDEX_FILES = (*TABLE_KEYS, PAGE_NAME)


def check_index_is_generated(store: ResultStore) -> None:
    """Raise `InputError` if writing the index would replace another program's file."""
    for name in INDEX_FILES:
        path, is_generated = store.directory / name, is_generated_page if name == PAGE_NAME else is_generated_table
        if path.exists() and not (path.is_file() and is_generated(path)):
            raise InputError(f"{path} was not written by kidneyseg. Rename it, or choose another --output.")


def is_generated_table(path: Path) -> bool:
    prefix = path.read_bytes()[:2000].lower()
    return b"case" in prefix and (b"flags" in prefix or b"kind" in prefix)


def migrate_index(store: ResultStore) -> list[Path]:
    """Add the ID columns to tables that lack them, while their rows still correspond to the stored results."""
    paths = [path for name in TABLE_KEYS if (path := store.directory / name).exists()]
    return write_index(store) if any(b"case_id" not in path.read_bytes() for path in paths) else []


def write_index(store: ResultStore, warnings: Sequence[str] | None = None) -> list[Path]:
    """Write the tables and `index.html`, and return the backups of those that the user had changed.

    If `warnings` is None, the page repeats those of the last run.
    """
    directory = store.directory
    with store.lock_index():
        if warnings is None:
            warnings = read_state_file(directory / WARNINGS_NAME, list[str]) or []
        write_state_file(directory / WARNINGS_NAME, warnings)
        cohort = read_cohort(store)
        with create_staging_directory(directory) as staging_directory:
            write_tables(staging_directory, directory, cohort)
            values = {"rows": cohort.rows, "columns": cohort.summary_columns, "notes": warnings}
            write_page(staging_directory / PAGE_NAME, "index.html", **values)
            checksums = compute_checksums(staging_directory)
            previous_checksums = read_state_file(directory / CHECKSUMS_NAME, dict[str, str]) or {}
            backups = publish_files(staging_directory, directory, previous_checksums)
        write_json(directory / CHECKSUMS_NAME, checksums)
    return backups


def build_tables(cohort: Cohort) -> dict[str, tuple[list[Row], Sequence[str]]]:
    """Return the rows and the columns of each table that applies to `cohort`."""
    has_identifiers = any(result.identifiers is not None for result in cohort.results.values())
    tables: dict[str, tuple[list[Row], Sequence[str]]] = {
        RESULTS_NAME: (cohort.rows, [*COLUMNS, *IDENTIFYING_TAGS] if has_identifiers else COLUMNS)
    }
    for modality in MODALITIES.values():
        if results := [result for result in cohort.results.values() if result.modality == modality.name]:
            tables |= {
                name: (table.build_rows(results), table.columns) for name, table in modality.cohort_tables.items()
            }
    return tables


def write_tables(staging_directory: Path, directory: Path, cohort: Cohort) -> None:
    """Stage the tables, with the columns that the user added to those in `directory`."""
    detached = read_state_file(directory / ANNOTATIONS_NAME, dict[str, list[Annotation]]) or {}
    for name, (rows, columns) in build_tables(cohort).items():
        annotations = read_annotations(directory / name, TABLE_KEYS[name], {*columns, *IDENTIFYING_TAGS})
        current_keys = {frozenset(annotation.key.items()) for annotation in annotations}
        annotations += [entry for entry in detached.pop(name, ()) if frozenset(entry.key.items()) not in current_keys]
        user_cells, unmatched = match_annotations(rows, annotations, TABLE_KEYS[name])
        detached |= {name: unmatched} if unmatched else {}
        user_columns = dict.fromkeys(column for annotation in annotations for column in annotation.cells)
        annotated_rows = [row | cells for row, cells in zip(rows, user_cells, strict=True)]
        write_table(staging_directory / name, annotated_rows, [*columns, *user_columns])
    if detached:  # It is published with the tables, so that no annotation is in neither.
        write_json(staging_directory / ANNOTATIONS_NAME, msgspec.to_builtins(detached))


def read_state_file(path: Path, content_type: Any) -> Any:
    """Return None if `path` does not exist."""
    with wrap_read_errors(path, "JSON"):
        return msgspec.convert(read_json(path), content_type) if path.exists() else None


def write_state_file(path: Path, content: Sequence[str]) -> None:
    if content:
        write_json(path, content)
    else:
        path.unlink(missing_ok=True)
