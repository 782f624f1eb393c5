"""Metadata that the user specifies because a header lacks it or is wrong. A modality may add fields in a subclass."""

import math
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cache
from typing import Annotated, Any, ClassVar, Literal, Self

import msgspec
from msgspec import Meta, inspect

from custom_nets.errors import InputError

BOOLEAN_STRINGS = dict.fromkeys(("true", "yes", "y", "1"), True) | dict.fromkeys(("false", "no", "n", "0"), False)


@dataclass(frozen=True, kw_only=True)
class MetadataOverrides:
    """Each field is also a column of a `--cases` file. A number outside its range is taken to be in another unit."""

    column_aliases: ClassVar[Mapping[str, str]] = {}
    """Other names that a `--cases` file may use, each with its field."""

    modality: Literal["nm", "ct"] | None = None
    orientation: str | None = None
    pixel_mm: Annotated[float, Meta(ge=0.1, le=20)] | None = None
    patient: str | None = None
    pass_number: Annotated[float, Meta(ge=1, le=10_000, multiple_of=1)] | None = None
    """Selects one of the scans in a multi-frame file. Without it, each of them becomes a case."""
    confirmed: bool | None = None
    """Skips the anatomy and laterality checks, because the user has made them."""

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate `values`, which may be text as in a CSV cell. None means that a field is not specified."""
        return cls(**{name: parse_value(cls, name, str(value)) for name, value in values.items() if value is not None})

    @classmethod
    def is_valid_value(cls, name: str, value: Any) -> bool:
        try:
            msgspec.convert({name: value}, cls)
        except msgspec.ValidationError:
            return False
        return True

    @classmethod
    def get_choices(cls, name: str) -> tuple[str, ...] | None:
        """Return the values of the field `name` as text, or None if it is a number or free text."""
        overrides_type: type = cls
        match get_field_types(overrides_type)[name]:
            case inspect.LiteralType(values=values):
                return tuple(map(str, values))
            case inspect.BoolType():
                return "true", "false"
        return None

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that are specified."""
        return {name: value for name, value in asdict(self).items() if value is not None}

    def merge_over(self, defaults: MetadataOverrides) -> Self:
        """Return these overrides, with each unspecified field taken from `defaults`."""
        return replace(self, **defaults.to_dict() | self.to_dict())


@cache
def get_field_types(overrides_type: type) -> dict[str, inspect.Type]:
    """Return the type of each field, without its `| None`."""
    description: Any = inspect.type_info(overrides_type)
    return {
        field.name: next(option for option in field.type.types if not isinstance(option, inspect.NoneType))
        for field in description.fields
    }


def parse_value(overrides_type: Any, name: str, text: str) -> Any:
    field_types, text = get_field_types(overrides_type), text.strip()
    match field_types.get(name):
        case None:
            raise InputError(f"'{name}' is not known. Choose from: {', '.join(field_types)}.")
        case inspect.LiteralType(values=values):
            return parse_choice(name, text, {str(value): value for value in values})
        case inspect.BoolType():
            return parse_choice(name, text, BOOLEAN_STRINGS)
        case inspect.FloatType(ge=minimum, le=maximum):
            text = re.sub(rf"(?i)\s*{name.rpartition('_')[2]}$", "", text)  # The unit in the field's name.
            number = parse_number(name, text, may_exceed_1000=(maximum or math.inf) > 1000)
            if not overrides_type.is_valid_value(name, number):
                raise InputError(f"{name} is '{text}', but must be a plain number from {minimum:g} to {maximum:g}.")
            return number
    return text


def parse_choice(name: str, text: str, choices: Mapping[str, Any]) -> Any:
    if text.lower() not in choices:
        raise InputError(f"{name} is '{text}', but must be one of: {', '.join(choices)}.")
    return choices[text.lower()]


def parse_number(name: str, text: str, may_exceed_1000: bool) -> float:
    """Accept a decimal point or comma. Return NaN if `text` is not a number."""
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    if may_exceed_1000 and re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text):
        raise InputError(f"{name} is '{text}', which could be read in two ways. Remove the thousands separator.")
    return float(text.replace(",", ".")) if re.fullmatch(r"[+-]?\d*[.,]?\d+([eE][+-]?\d+)?", text) else math.nan
