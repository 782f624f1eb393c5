"""A config's `initialize` step: migrate it, validate its settings, and restore those of a resumed run."""

import atexit
import copy
import gc
import json
import logging
import os
import sys
from pathlib import Path
from types import TracebackType
from typing import Any

import torch
from monai.bundle import ConfigParser

from custom_nets.bundle.config_references import GROUPS, MONAI_KEYS, find_dependencies, flatten_keys
from custom_nets.bundle.config_validation import check_keys_have_effect, coerce_value
from custom_nets.bundle.migrations.apply import CONFIG_KINDS, migrate_config, read_config
from custom_nets.bundle.paths import get_weights_path
from custom_nets.bundle.workflow_context import Invocation, get_current_call
from custom_nets.errors import InputError
from custom_nets.io.training_run_status import read_run_status
from custom_nets.malloc_tuning import retain_freed_memory
from custom_nets.nets.weights import load_weights
from custom_nets.training import distributed

# Keys that MONAI and its experiment tracking read or add.
MONAI_KEYS |= {"save_execute_config", "execute_config", "is_not_rank0", "trainer", "validator", "evaluator"}
CHANGEABLE_ON_RESUME = {"resume", "epochs", "patience", "device", "workers", "output_dir", "cache_dir", "bundle_root"}
ADDED_HANDLERS = ("MLFlowHandler", "CheckpointLoader")
SAMPLES_PER_LISTED_SCAN = 32
DATA_EXPRESSIONS = {
    "train": "$@patients.get_data_list('train')",
    "validate": "$@patients.get_rank_data_list('validation')",
}
PATH_KEYS = ("dataset_dir", "unlabelled_dir", "cases", "split", "cache_dir")
DIRECTORY_KEYS = ("weights", "resume", "output_dir", "bundle_root")


def parse_config(config: dict[str, Any]) -> dict[str, Any]:
    """MONAI rewrites references as it parses, so only parsed configs compare equal."""
    parser = ConfigParser(config)
    parser.parse()
    return parser.get()


def initialize_config(kind: str) -> None:
    """`kind` is the name of the bundle's own config file: train, inference or evaluate."""
    call = get_current_call()
    workflow, directory = call.workflow, call.workflow.config_root_path
    if getattr(sys.modules["__main__"], "__package__", None) == "monai.bundle":
        sys.excepthook = print_root_cause
        retain_freed_memory()
        gc.freeze()  # Otherwise each collection traverses all objects that MONAI imported.
        atexit.register(gc.unfreeze)  # Otherwise Triton, which training imports, reports leaks.
    stored_configs = {
        name: parse_config(read_config(directory, name))
        for name in CONFIG_KINDS
        if (directory / f"{name}.json").is_file()
    }
    config = workflow.parser.get()
    is_first_call = config.pop("invocation", None) is None
    config.update({key: escape_path(config[key]) for key in (*PATH_KEYS, *DIRECTORY_KEYS) if key in config})
    config = migrate_config(config, kind, directory) | {"invocation": None}
    defaults = stored_configs.get(kind, config)
    config |= {key: coerce_value(key, value, defaults[key]) for key, value in config.items() if key in defaults}
    config["bundle_root"] = config.get("bundle_root") or str(directory.resolve().parent)
    if is_first_call:
        check_keys_have_effect(config, defaults, list(stored_configs.values()), workflow.run_id)
    if isinstance(path := config.get("datalist"), str) and not path.startswith(("$", "@")):
        config["datalist"] = [path]
    if kind == "train":
        config = apply_listed_scans(remove_replaced_schedulers(config))
        if is_first_call and config["resume"] is not None:
            config = build_resumed_config(config, defaults, call.explicit_keys)
    workflow.parser.set(config | {"invocation": Invocation(config, directory)})
    workflow.parser.parse(reset=True)
    if kind == "train":
        if not call.is_run:
            check_bundle_weights(config, defaults)
        distributed.join_process_group(workflow.parser.get_parsed_content("device"))
        logging.getLogger("custom_nets").setLevel(logging.WARNING if distributed.get_rank() else logging.INFO)
        torch.manual_seed(config["seed"])


def check_bundle_weights(config: dict[str, Any], defaults: dict[str, Any]) -> None:
    """`monai.bundle.load` builds the training network, and would silently drop mismatched weights."""
    path, flat, flat_defaults = (
        get_weights_path(Path(config["bundle_root"])),
        flatten_keys(config),
        flatten_keys(defaults),
    )
    if path.exists() and all(flat[key] == flat_defaults.get(key) for key in find_dependencies({"network_def"}, flat)):
        with torch.device("meta"):
            network = ConfigParser(copy.deepcopy(config)).get_parsed_content("network_def")
        load_weights(network, path)


def remove_replaced_schedulers(config: dict[str, Any]) -> dict[str, Any]:
    """An added `LrScheduleHandler` replaces the bundle's, which would overwrite its learning rate at every step."""
    handlers = config["train"]["handlers"]
    replaced = [handler for handler in handlers if get_target_name(handler, config) == "LrScheduleHandler"][:-1]
    retained = [handler for handler in handlers if not any(handler is entry for entry in replaced)]
    return config | {"train": config["train"] | {"handlers": retained}}


def get_target_name(handler: Any, config: dict[str, Any]) -> str:
    """Return the class name of `handler`, which is a component or a reference to one."""
    if isinstance(handler, str):
        handler = flatten_keys(config).get(handler.lstrip("$@"))
    return str(handler.get("_target_", "")).rpartition(".")[2] if isinstance(handler, dict) else ""


def apply_listed_scans(config: dict[str, Any]) -> dict[str, Any]:
    """A list in `train::dataset::data` replaces `dataset_dir`. With a CheckpointLoader, the bundle is fine-tuned."""
    if not isinstance(listed := config["train"]["dataset"]["data"], list):
        return config
    config, validation_data = copy.deepcopy(config), config["validate"]["dataset"]["data"]
    config["patients"] |= {
        "listed_train": listed,
        "listed_validation": validation_data if isinstance(validation_data, list) else [],
    }
    for group, data in DATA_EXPRESSIONS.items():
        config[group]["dataset"]["data"] = data
    if "CheckpointLoader" not in [get_target_name(handler, config) for handler in config["train"]["handlers"]]:
        return config
    return config | {
        "weights": config["bundle_root"],
        "output_dir": str(Path(config["bundle_root"]) / "runs"),
        "frozen_epochs": 0,
        "workers": 0,  # A server with threads must not fork.
        "samples_per_epoch": min(config["samples_per_epoch"], SAMPLES_PER_LISTED_SCAN * len(listed)),
        "update_bundle": True,
    }


def build_stored_config(config: dict[str, Any]) -> dict[str, Any]:
    """Return the config to save in a run directory: with absolute paths, without MONAI's per-call additions."""
    stored = resolve_paths({key: value for key, value in config.items() if key not in MONAI_KEYS - {"imports"}})
    for group in GROUPS:
        stored[group]["handlers"] = [
            entry for entry in stored[group]["handlers"] if get_target_name(entry, {}) not in ADDED_HANDLERS
        ]
    return stored | {"resume": None, "bundle_root": None, "update_bundle": False}


def escape_path(value: Any) -> Any:
    """Make an existing path that starts with $ or @ absolute, so that MONAI does not evaluate or resolve it."""
    if isinstance(value, list | tuple):
        return [escape_path(entry) for entry in value]
    is_literal_path = isinstance(value, str) and value.startswith(("$", "@")) and os.access(value, os.F_OK)
    return str(Path(value).resolve()) if is_literal_path else value


def resolve_paths(config: dict[str, Any]) -> dict[str, Any]:
    def resolve_path(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [resolve_path(entry) for entry in value]
        return value if value is None or str(value).startswith(("$", "@")) else str(Path(str(value)).resolve())

    paths = [*PATH_KEYS, *(["weights"] if Path(str(config.get("weights"))).is_dir() else [])]
    return json.loads(
        json.dumps(config | {key: resolve_path(config[key]) for key in paths if key in config}, default=str)
    )


def build_resumed_config(
    config: dict[str, Any], defaults: dict[str, Any], explicit_keys: set[str] | None
) -> dict[str, Any]:
    run = Path(str(config["resume"]))
    read_run_status(run)
    stored, requested = read_config(run / "configs", "train"), build_stored_config(config)
    changed = {key for key, value in build_stored_config(defaults).items() if requested.get(key) != value} | (
        (explicit_keys or set()) & defaults.keys()
    )
    if explicit_keys is None and "epochs" not in changed and config["epochs"] != stored["epochs"]:
        raise InputError(f"The value of epochs for {run} is ambiguous. Resume it with {run}/configs/train.json.")
    if stored["modality"] != config["modality"]:
        raise InputError(f"{run} is a run of another bundle. Resume it with --config_file {run}/configs/train.json.")
    for key in sorted(changed - CHANGEABLE_ON_RESUME - {"dataset_dir"}):
        if requested[key] != stored.get(key):
            raise InputError(
                f"{run} was trained with {key} {stored.get(key)}, not {requested[key]}. A resumed run keeps its "
                f"settings; to change them, start a new run with --weights {run}."
            )
    return stored | {key: config[key] for key in changed | {"resume", "bundle_root"}}


def print_root_cause(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    """Print an input error without the exceptions in which MONAI wraps it."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, InputError | OSError | KeyboardInterrupt):
        cause = cause.__cause__
    if cause is None:
        sys.__excepthook__(kind, error, traceback)
    else:
        print("Stopped." if isinstance(cause, KeyboardInterrupt) else f"Error: {cause}", file=sys.stderr)
