"""A department's method, from a TOML file."""

import tomllib
from pathlib import Path
from typing import Any

from custom_nets.errors import InputError
from custom_nets.io.atomic_files import wrap_read_errors
from custom_nets.nm.io.overrides import PlanarOverrides

METHOD_FIELDS = ("background", "uptake_window")


def read_site_defaults(path: Path) -> dict[str, Any]:
    """Return validated overrides. Patient data and header fields are rejected, as no default is right for them."""
    with wrap_read_errors(path, "a TOML file of site defaults"):
        values = tomllib.loads(path.read_text("utf-8-sig"))
    if unknown_keys := sorted(values.keys() - METHOD_FIELDS):
        raise InputError(f"{path} sets {', '.join(unknown_keys)}. It may set only {' and '.join(METHOD_FIELDS)}.")
    return PlanarOverrides.parse(values).to_dict()
