"""Validation of settings that are mistyped or would have no effect."""

import difflib
from collections.abc import Sequence
from typing import Any

from custom_nets.bundle.config_references import find_unused_keys, flatten_keys
from custom_nets.errors import InputError
from custom_nets.io.metadata_overrides import BOOLEAN_STRINGS

NULL_VALUES = (None, "null", "None")
MIN_VALUES = dict.fromkeys(
    ("epochs", "batch_size", "samples_per_epoch", "accumulate", "patience", "val_interval", "self_train_interval"), 1
)
COMPUTED_KEY_DEFAULTS = {
    "pretrained": True,
    "lr_each_epoch": True,
    "frozen_epochs": 0,
    "self_train_from_epoch": 1,
    "self_train_interval": 1,
}
"""A value of the expected type for each key whose default may be an expression."""


def check_keys_have_effect(
    config: dict[str, Any], defaults: dict[str, Any], siblings: Sequence[dict[str, Any]], run_id: str
) -> None:
    """Raise InputError for an unreferenced key, unless `defaults` or one of `siblings` has the same value."""
    flat, default_keys = flatten_keys(config), flatten_keys(defaults)
    for key in sorted(find_unused_keys(config, run_id)):
        if any(
            key in reference and reference[key] == flat[key]
            for reference in (default_keys, *map(flatten_keys, siblings))
        ):
            continue
        if key in default_keys:
            raise InputError(f"'{key}' would have no effect, as nothing in this config refers to it. Leave it out.")
        closest_key = difflib.get_close_matches(key, default_keys, n=1, cutoff=0)[0]
        closest_key = next((name for name in default_keys if name.endswith(f"::{key}")), closest_key)
        raise InputError(f"There is no setting '{key}'. Did you mean '{closest_key}'?")


def coerce_value(key: str, value: Any, default: Any) -> Any:
    """Convert `value` to the type of `default`. The command line passes `false` as a string, which is truthy."""
    if isinstance(value, str) and value.startswith(("$", "@")):
        return value
    default = COMPUTED_KEY_DEFAULTS.get(key, default)
    if isinstance(default, bool):
        if str(value).lower() not in BOOLEAN_STRINGS:
            raise InputError(f"--{key} is '{value}', but must be true or false.")
        return BOOLEAN_STRINGS[str(value).lower()]
    if isinstance(default, int | float) or (key in ("fold", "workers") and value not in NULL_VALUES):
        allowed_types = (int, float) if isinstance(default, float) else (int,)
        if type(value) not in allowed_types or value < MIN_VALUES.get(key, 0):
            qualifier = "" if float in allowed_types else "whole "
            raise InputError(
                f"--{key} is '{value}', but must be a {qualifier}number of at least {MIN_VALUES.get(key, 0)}."
            )
    elif default is None and value is True:
        raise InputError(f"--{key} needs a value.")
    return None if value in NULL_VALUES else value
