"""The columns of `results.csv`, which are the same for every cohort."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any, get_args, get_origin, get_type_hints

from custom_nets.analysis.result_types import SIDES
from custom_nets.modality_registry import MODALITIES

LEADING_COLUMNS = ("case", "error", "flags", "mask_edited")
TRAILING_COLUMNS = ("review", "flag_codes", "case_id")
SUMMARY_COLUMNS = {name: title for modality in MODALITIES.values() for name, title in modality.summary_columns.items()}


def iterate_leaf_columns(
    name: str, value_type: Any, column_keys: Mapping[str, Sequence[str]]
) -> Iterator[tuple[str, bool]]:
    """Yield each column that a value of `value_type` fills, with whether it is numeric."""
    alternatives = [value_type, *get_args(value_type)]
    if is_dataclass(value_type):
        hints = get_type_hints(value_type)
        for field in fields(value_type):
            if field.repr and field.name not in ("flags", "voxel"):
                yield from iterate_leaf_columns(f"{name}_{field.name}".lstrip("_"), hints[field.name], column_keys)
    elif dict_type := next((alternative for alternative in alternatives if get_origin(alternative) is dict), None):
        for key in column_keys.get(name, SIDES):
            yield from iterate_leaf_columns(f"{name}_{key}", get_args(dict_type)[1], column_keys)
    else:
        yield name, str not in alternatives


MEASUREMENT_COLUMNS = dict(
    column
    for modality in MODALITIES.values()
    for analysis in modality.analyses.values()
    for column in iterate_leaf_columns("", analysis.measurement_type, modality.column_keys)
)
NUMBER_COLUMNS = {name for name, is_number in MEASUREMENT_COLUMNS.items() if is_number}
COLUMNS = list(dict.fromkeys([*LEADING_COLUMNS, *SUMMARY_COLUMNS, "modality", *MEASUREMENT_COLUMNS, *TRAILING_COLUMNS]))
