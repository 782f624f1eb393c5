"""Joining the values in an output directory to those of a department's reference software."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from custom_nets.cases.identifiers import read_identifiers
from custom_nets.cases.splits import get_subset
from custom_nets.errors import InputError
from custom_nets.io.csv_tables import MissingColumnError, read_table
from custom_nets.io.metadata_overrides import parse_number
from custom_nets.jobs.cohort_rows import build_result_row, is_stale
from custom_nets.jobs.result_columns import NUMBER_COLUMNS
from custom_nets.report.agreement import Measure
from custom_nets.results.store import ResultStore
from custom_nets.results.stored_case import StoredCase

KEY_COLUMNS = ("case", "accession_number", "accession")
ALIASES = {name: f"split_function_percent_{side}" for side in ("left", "right") for name in (side, f"{side}_percent")}


def read_reference(path: Path) -> tuple[str, list[dict[str, str]]]:
    """Return the name of the key column, and the rows."""
    for key_column in KEY_COLUMNS:
        try:
            return key_column, read_table(path, key_column)
        except MissingColumnError:
            continue
    raise InputError(f"{path} needs a column 'case' or 'accession_number'.")


def parse_reference_number(text: str, cell_description: str) -> float:
    if math.isnan(number := parse_number(cell_description, text.removesuffix("%").strip(), may_exceed_1000=False)):
        raise InputError(
            f"{cell_description} is '{text}', but must be a plain number. Leave the cell empty if there is none."
        )
    return number


def group_cases_by_key(cases: dict[str, StoredCase], key_column: str) -> dict[str, list[str]]:
    names_by_key: dict[str, list[str]] = {}
    for name, stored in cases.items():
        key = name
        if key_column != "case":
            key = (stored.result.identifiers or read_identifiers(stored.result.input.paths[0]))["accession_number"]
        names_by_key.setdefault(key, []).append(name)
    return names_by_key


def join_measures(directory: Path, reference_path: Path, on_warning: Callable[[str], None]) -> list[Measure]:
    """Pair each numeric column of the reference with the results. `on_warning` receives what is left out."""
    store = ResultStore(directory)
    if not (cases := {name: store.read_case(name) for name in store.list_case_names()}):
        raise InputError(f"{directory} holds no results. Give the --output directory of `renogram` or `segment`.")
    rejected_names = {name for name, stored in cases.items() if stored.result.is_rejected}
    if stale_names := [name for name, stored in cases.items() if is_stale(stored)]:
        on_warning(f"Measured by another release, or before an edit of the mask: {', '.join(stale_names)}.")
    key_column, rows = read_reference(reference_path)
    names_by_key, measures = group_cases_by_key(cases, key_column), dict[str, Measure]()
    known_keys, matched_keys, unmatched_keys, unknown_columns = {key: key for key in names_by_key}, set(), [], set()
    for row in rows:
        row_key = row.pop(key_column)
        if (key := get_subset(row_key, known_keys)) is None:
            unmatched_keys.append(row_key)
            continue
        names = [name for name in names_by_key[key] if name not in rejected_names]
        if key in matched_keys or len(names) > 1:
            raise InputError(f"{reference_path}: '{row_key}' stands for several rows or cases. Give each case one row.")
        matched_keys.add(key)
        for name in names:
            result_row = build_result_row(cases[name])
            for column, text in row.items():
                if (title := ALIASES.get(column, column)) not in NUMBER_COLUMNS:
                    unknown_columns.add(column)
                    continue
                reference_value = parse_reference_number(text, f"{reference_path}: {column} of {row_key}")
                value = np.nan if result_row.get(title) is None else result_row[title]
                measures.setdefault(title, Measure(title)).pairs[name] = (value, reference_value)
    omissions = {
        "Rejected results, which are left out": rejected_names,
        "Rows that match no result, such as those of failed cases": unmatched_keys,
        "Results without a row": {name for key in known_keys.keys() - matched_keys for name in names_by_key[key]}
        - rejected_names,
        "Columns that are not numbers of results.csv": unknown_columns - set(KEY_COLUMNS),
    }
    for description, entries in omissions.items():
        if entries:
            on_warning(f"{description}: {', '.join(sorted(entries))}.")
    if not measures:
        raise InputError(
            f"{reference_path} shares no value with {directory}. Name its columns as in results.csv, such as "
            "split_function_percent_left."
        )
    return list(measures.values())
