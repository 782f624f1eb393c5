"""CSV files, as spreadsheets save them and safe to open in one."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from custom_nets.errors import InputError
from custom_nets.io.atomic_files import wrap_read_errors, write_text
from custom_nets.io.size_limits import check_text_size

FORMULA_START = ("=", "+", "-", "@", "\t", "\r")
MISSING_VALUES = ("n/a", "#n/a")


class MissingColumnError(InputError):
    """A table lacks its key column."""


def read_table(path: Path, key: str, preserve_column_names: bool = False) -> list[dict[str, str]]:
    """Return the rows below the header, which is the first row that has a column `key`.

    Empty cells and rows are left out. Unless `preserve_column_names`, so are MISSING_VALUES, and column names become
    lower_case.
    """
    with wrap_read_errors(path, "a UTF-8 CSV file (in Excel, save as 'CSV UTF-8')"):
        check_text_size(path)
        text = path.read_text(encoding="utf-8-sig").replace("\N{NO-BREAK SPACE}", " ")
        layouts = [
            list(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)) for delimiter in ",;\t|"
        ]
    headers = [
        (len(row), rows[index:])
        for rows in layouts
        for index, row in enumerate(rows)
        if key in map(normalise_column_name, row)
    ]
    if not headers:
        raise MissingColumnError(f"{path} has no column '{key}'.")
    header, *rows = max(headers, key=lambda entry: entry[0])[1]
    names = [normalise_column_name(cell) for cell in header]
    if repeated := {name for name in names if name and names.count(name) > 1}:
        raise InputError(f"{path} has the column '{min(repeated)}' twice.")
    records = []
    for row in rows:
        cells = [unescape_formula(cell.strip()) for cell in row]
        if any(cells[len(names) :]):
            raise InputError(f"{path}: the row {row} has more cells than the header. Quote cells that contain commas.")
        if any(cells) and list(map(normalise_column_name, row)) != names:
            record = {name: cell for name, cell in zip(names, cells, strict=False) if name and cell}
            if key not in record:
                raise InputError(f"{path}: the row {row} has no {key}.")
            if preserve_column_names:
                records.append({header[names.index(name)]: cell for name, cell in record.items()})
            else:
                missing = {name for name, cell in record.items() if cell.lower() in MISSING_VALUES} - {key}
                records.append({name: cell for name, cell in record.items() if name not in missing})
    return records


def normalise_column_name(cell: str) -> str:
    return re.sub(r"[\s()\[\]-]+", "_", cell.strip().lower().rstrip(")]"))


def escape_formula(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_START) else value


def unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_START) else cell


def flatten_values(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return nested values as the cells of one row. A list gives its length."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        flat |= (
            flatten_values(value, f"{prefix}{name}_")
            if isinstance(value, dict)
            else {prefix + name: len(value) if isinstance(value, list) else value}
        )
    return flat


def write_table(path: Path, rows: Sequence[Mapping[str, Any]], columns: Sequence[str] = ()) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. By default all keys are columns."""
    text = io.StringIO()
    writer = csv.DictWriter(
        text, columns or list(dict.fromkeys(name for row in rows for name in row)), extrasaction="ignore"
    )
    writer.writeheader()
    writer.writerows({name: escape_formula(value) for name, value in row.items()} for row in rows)
    write_text(path, text.getvalue())
