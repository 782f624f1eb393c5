"""The dependency graph of a config's keys."""

import json
import re
from collections.abc import Mapping
from typing import Any

GROUPS = ("train", "validate")
REFERENCE = re.compile(r"@(\w+)(?:(?:::|#)(\w+))?")
# Keys that MONAI and its experiment tracking read or add.
MONAI_KEYS = {"_meta_", "imports", "finalize", "bundle_root", "tracking_uri", "experiment_name", "run_name"}
MONAI_KEYS |= {"save_execute_config", "execute_config", "is_not_rank0"}
ENTRY_KEYS = {"initialize", "run", "training", "inference", "evaluating"}


def flatten_keys(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the top-level keys, with the members of GROUPS flattened to IDs such as `train::dataset`."""
    flat = {key: value for key, value in config.items() if key not in GROUPS}
    return flat | {f"{group}::{key}": value for group in GROUPS for key, value in config.get(group, {}).items()}


def get_referenced_key(reference: re.Match) -> str:
    return f"{reference[1]}::{reference[2]}" if reference[1] in GROUPS and reference[2] else reference[1]


def find_dependencies(keys: set[str], flat: Mapping[str, Any]) -> set[str]:
    """Return `keys` and the keys that they reference, transitively."""
    dependencies, pending = set(), keys & flat.keys()
    while pending:
        dependencies |= pending
        text = json.dumps([flat[key] for key in pending], default=lambda value: None)
        referenced = set(map(get_referenced_key, REFERENCE.finditer(text)))
        pending = {key for key in flat if key in referenced or key.partition("::")[0] in referenced} - dependencies
    return dependencies


def find_unused_keys(config: Mapping[str, Any], run_id: str = "run") -> set[str]:
    flat = flatten_keys(config)
    return flat.keys() - find_dependencies(ENTRY_KEYS | {"finalize", "pipeline", run_id}, flat) - MONAI_KEYS
