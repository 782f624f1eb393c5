"""Where a scan comes from, as its data set declares it in `data_source.json`. A name is never evidence."""

from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from custom_nets.cases.case import Case
from custom_nets.errors import InputError
from custom_nets.io.atomic_files import read_json

DECLARATION_NAME = "data_source.json"
SIMULATION_DECLARATION_NAME = "truth.json"
"""`kidneyseg simulate` writes it beside each scan."""
UNSTATED_LICENCE = "Unstated"


class DataSource(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: Annotated[str, Meta(min_length=1)]
    licence: Annotated[str, Meta(min_length=1)] = UNSTATED_LICENCE
    """An SPDX identifier."""
    credit: str = ""
    public: bool = False
    """Whether a packed bundle may contain its name, credit and patient IDs."""
    patients: tuple[str, ...] = ()
    """In a bundle's metadata: those of a public source on which the weights were trained or validated."""


SIMULATED_SOURCE = DataSource(name="simulated", licence="Apache-2.0", public=True)
UNDECLARED_SOURCE = DataSource(name="private data")


def is_simulated(path: Path) -> bool:
    """Whether a directory, a scan or a mask comes from `kidneyseg simulate`."""
    if path.is_dir():
        return any(path.glob(f"**/{SIMULATION_DECLARATION_NAME}"))
    return path.with_name(SIMULATION_DECLARATION_NAME).exists()


def find_data_source(case: Case) -> DataSource:
    """Return the nearest declaration in the directory of the scan, or in a parent of it."""
    if not case.files or is_simulated(case.files[0]):
        return SIMULATED_SOURCE
    for directory in case.files[0].resolve().parents:
        if (path := directory / DECLARATION_NAME).is_file():
            try:
                return msgspec.convert(read_json(path), DataSource)
            except msgspec.ValidationError as error:
                raise InputError(
                    f"{path} must have a name, and may have licence, credit and public: {error}"
                ) from error
    return UNDECLARED_SOURCE
