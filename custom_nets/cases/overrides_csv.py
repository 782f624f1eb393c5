"""The `--cases` file, which has a row of metadata overrides for each case."""

import difflib
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path, PurePath, PureWindowsPath

from custom_nets.errors import InputError
from custom_nets.io.csv_tables import read_table
from custom_nets.modality_registry import CaseOverrides


def read_overrides_csv(path: Path, on_warning: Callable[[str], None]) -> dict[str, CaseOverrides]:
    """Return the overrides by the `case` column. An unknown column is an error if it resembles a known one."""
    field_names = [field.name for field in fields(CaseOverrides)]
    overrides_by_row: dict[str, CaseOverrides] = {}
    unknown_columns: set[str] = set()
    for row in read_table(path, "case"):
        case = row.pop("case")
        row = {CaseOverrides.column_aliases.get(name, name): value for name, value in row.items()}
        for name in row.keys() - field_names - unknown_columns:
            if similar_names := difflib.get_close_matches(name, field_names, n=1, cutoff=0.75):
                raise InputError(f"{path}: the column '{name}' is not known. Did you mean '{similar_names[0]}'?")
            unknown_columns.add(name)
        try:
            overrides = CaseOverrides.parse({name: value for name, value in row.items() if name in field_names})
        except InputError as error:
            raise InputError(f"{path}, case {case}: {error}") from error
        if overrides_by_row.setdefault(case, overrides) != overrides:
            raise InputError(f"{path} lists the case {case} twice, with different values.")
    if unknown_columns:
        on_warning(f"{path}: these columns are not known, and were not used: {', '.join(sorted(unknown_columns))}.")
    return overrides_by_row


def normalise_name(name: str) -> str:
    """Return a key that is independent of letter case and Unicode normal form."""
    return unicodedata.normalize("NFC", name).casefold()


def has_path_suffix(path: Path, suffix: PurePath) -> bool:
    """Whether the last components of `path` are those of `suffix`, as compared by `normalise_name`."""
    parts = [normalise_name(part) for part in suffix.parts[bool(suffix.anchor) :]]
    return any(
        list(map(normalise_name, form.parts[len(form.parts) - len(parts) :])) == parts
        for form in (path.absolute(), path.resolve())
    )


def find_cases_by_path(text: str, files_by_case: Mapping[str, Sequence[Path]]) -> set[str]:
    """Return the cases with a file or directory whose path ends in `text`, which may use either separator."""
    suffix = PureWindowsPath(text)
    key = normalise_name(suffix.name)
    return {
        name
        for name, files in files_by_case.items()
        for path in (*files, files[0].parent)
        if key and normalise_name(path.name) == key and has_path_suffix(path, suffix)
    }


def match_overrides_to_cases(
    path: Path, files_by_case: Mapping[str, Sequence[Path]], on_warning: Callable[[str], None]
) -> dict[str, CaseOverrides]:
    """Return the overrides by case name. A row names a case, or gives the name or path of one of its files.

    A row that matches no case is an error if some case has no row, and else a warning.
    """
    cases_by_key = defaultdict(set)
    for name, files in files_by_case.items():
        for file in files:
            cases_by_key[normalise_name(file.name)].add(name)
    cases_by_key.update({normalise_name(name): {name} for name in files_by_case})
    overrides_by_case: dict[str, CaseOverrides] = {}
    unmatched_rows = []
    for row, overrides in read_overrides_csv(path, on_warning).items():
        is_path = "/" in row or "\\" in row
        match sorted(find_cases_by_path(row, files_by_case) if is_path else cases_by_key[normalise_name(row)]):
            case []:
                unmatched_rows.append(row)
            case [name]:
                if overrides_by_case.setdefault(name, overrides) != overrides:
                    raise InputError(f"{path} lists the case {name} twice, with different values.")
            case names:
                raise InputError(f"{path} lists '{row}', which several cases have. Name the case, such as {names[0]}.")
    if unmatched_rows and (unlisted := [name for name in files_by_case if name not in overrides_by_case]):
        raise InputError(
            f"{path} lists '{unmatched_rows[0]}', which is not among the inputs, and has no row for '{unlisted[0]}'. "
            "Correct the name, or remove the row."
        )
    if unmatched_rows:
        on_warning(f"{path}: these rows match no case, and were not used: {', '.join(unmatched_rows)}.")
    return overrides_by_case
