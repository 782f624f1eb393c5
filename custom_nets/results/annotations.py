"""The columns that a user adds to a cohort table. They follow their case or lesion by its ID."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from custom_nets.errors import InputError
from custom_nets.io.csv_tables import normalise_column_name, read_table


class TableKeys(Struct, frozen=True):
    """The columns that identify a row."""

    ids: tuple[str, ...]
    labels: tuple[str, ...]
    """For a row without IDs: a failed case, or any row of a format 2 table."""


class Annotation(Struct, frozen=True):
    """A user's cells in one row."""

    key: dict[str, str]
    """The row's non-empty cells in the columns of `TableKeys`."""
    cells: dict[str, str]


def read_annotations(path: Path, keys: TableKeys, generated_columns: Collection[str]) -> list[Annotation]:
    """Return one annotation for each row, or none if the table is missing or unreadable.

    The backup of an unreadable table retains the user's columns.
    """
    try:
        rows = read_table(path, "case", preserve_column_names=True)
    except InputError:
        return []
    annotations = []
    for row in rows:
        columns = {name: normalise_column_name(name) for name in row}
        key = {columns[name]: cell for name, cell in row.items() if columns[name] in (*keys.ids, *keys.labels)}
        annotations.append(Annotation(key, {name: row[name] for name in row if columns[name] not in generated_columns}))
    return annotations


def match_annotations(
    rows: Sequence[Mapping[str, Any]], annotations: Sequence[Annotation], keys: TableKeys
) -> tuple[list[dict[str, str]], list[Annotation]]:
    """Assign each annotation to at most one row.

    Returns:
        The user's cells for each of `rows`, and the annotations whose IDs no row has at present.
    """
    with_ids = {index for index, annotation in enumerate(annotations) if annotation.key.keys() >= set(keys.ids)}
    without_ids = set(range(len(annotations))) - with_ids
    matches: dict[int, int] = {}
    # Copies of one scan have the same IDs, so the case's name is tried first.
    for columns, eligible in (((*keys.ids, "case"), with_ids), (keys.ids, with_ids), (keys.labels, without_ids)):
        indices_by_key = defaultdict(list)
        for index in sorted(eligible.difference(matches.values())):
            indices_by_key[get_row_key(annotations[index].key, columns)].append(index)
        for row_index, row in enumerate(rows):
            if row_index not in matches and (indices := indices_by_key[get_row_key(row, columns)]):
                matches[row_index] = indices.pop(0)
    unmatched = [annotations[index] for index in sorted(with_ids.difference(matches.values()))]
    cells = [annotations[matches[index]].cells if index in matches else {} for index in range(len(rows))]
    return cells, [annotation for annotation in unmatched if annotation.cells]


def get_row_key(row: Mapping[str, Any], columns: Sequence[str]) -> tuple[str, ...]:
    return tuple(str(row.get(column)) for column in columns)
