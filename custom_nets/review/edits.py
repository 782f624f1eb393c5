"""The bodies of the review page's requests."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from custom_nets.errors import InputError
from custom_nets.modality_registry import CaseOverrides
from custom_nets.results.case_result import OverrideValues, Verdict


class Edit(Struct, frozen=True, kw_only=True):
    """The page's whole unsaved state."""

    layers: dict[str, list[int]] = {}
    """The mask and the user-defined ROIs, run-length encoded in display orientation."""
    overrides: OverrideValues = field(name="facts", default_factory=dict)
    """The form fields that differ from the stored overrides. An empty string removes an override."""
    revision: str | None = None
    """The revision of the case that the page loaded."""
    verdict: Verdict | None = None


type VoxelIndex = tuple[Annotated[int, Meta(ge=0)], Annotated[int, Meta(ge=0)], Annotated[int, Meta(ge=0)]]


class MaskRequest(Struct, frozen=True):
    mask: list[int]
    """Run-length encoded in display orientation."""


class PromptRequest(MaskRequest, frozen=True):
    """A click or a drag of the one-click tool."""

    start: VoxelIndex
    end: VoxelIndex
    label: Annotated[int, Meta(ge=1)]
    is_erasing: bool = False


def parse_body[T](body: Any, body_type: type[T]) -> T:
    try:
        return msgspec.convert(body, body_type)
    except msgspec.ValidationError as error:
        raise InputError(f"The request is not valid: {error}") from error


def apply_edited_overrides(
    overrides: Mapping[str, Any], edited: Mapping[str, Any], editable_names: Collection[str]
) -> CaseOverrides:
    if unknown_names := edited.keys() - set(editable_names):
        raise InputError(f"'{min(unknown_names)}' cannot be edited here.")
    return CaseOverrides.parse(
        {**overrides, **{name: None if value == "" else value for name, value in edited.items()}}
    )


def select_reviewer_overrides(
    previous_names: Collection[str], before: Mapping[str, Any], after: CaseOverrides
) -> OverrideValues:
    """Return the values of `after` that a reviewer set: in this edit, or earlier if named in `previous_names`."""
    return {
        name: value for name, value in after.to_dict().items() if name in previous_names or before.get(name) != value
    }
