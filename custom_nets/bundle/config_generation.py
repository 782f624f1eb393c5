"""Generating `inference.json` and `evaluate.json` from a training config."""

import json
import re
from typing import Any

from custom_nets.bundle.config_references import REFERENCE, find_dependencies, flatten_keys, get_referenced_key

NETWORK_LOADER_TARGET = "custom_nets.bundle.load_network"
CODE_KEY = "code_on_path"
"""In a packed bundle, the step that makes its `custom_nets` importable."""


def extract_pipeline_keys(train: dict[str, Any]) -> dict[str, Any]:
    """Return `pipeline` and its dependencies, with the keys of `train` and `validate` at the top level."""
    flat = flatten_keys(train)
    dependencies = find_dependencies({"modality", "network", "pipeline"}, flat)
    names = {key: key.rpartition("::")[2] for key in dependencies}
    names |= {
        key: key.replace("::", "_") + "_given"
        for key in dependencies
        if key != (validation_key := f"validate::{names[key]}") and validation_key in dependencies
    }

    def rename_reference(reference: re.Match) -> str:
        key = get_referenced_key(reference)
        return "@" + names.get(key, key) + reference[0][1:].replace("#", "::").removeprefix(key)

    return json.loads(
        REFERENCE.sub(rename_reference, json.dumps({names[key]: flat[key] for key in flat if key in dependencies}))
    )


def build_common_config(train: dict[str, Any], kind: str) -> dict[str, Any]:
    runtime_settings: dict[str, Any] = {
        "bundle_root": None,
        "dataset_dir": None,
        "output_dir": "results",
        "cases": None,
        "view": None,
    }
    device = "$'cuda' if torch.cuda.is_available() else 'cpu'"
    # The view and device of the training run do not apply to other scans and machines.
    config: dict[str, Any] = (
        runtime_settings | extract_pipeline_keys(train) | runtime_settings | {"device": device, "invocation": None}
    )
    import_keys = {key: train[key] for key in ("imports", CODE_KEY) if key in train}
    requires_code = {"_requires_": f"@{CODE_KEY}"} if CODE_KEY in train else {}
    arguments = dict(config["network_def"])
    network = {
        "_target_": NETWORK_LOADER_TARGET,
        "architecture": arguments.pop("_target_"),
        "bundle_root": "@bundle_root",
    }
    initialize = [{"_target_": "custom_nets.bundle.initialize_config", "kind": kind} | requires_code]
    return import_keys | config | {"network_def": network | arguments | requires_code, "initialize": initialize}


def build_component(target: str, *keys: str) -> dict[str, Any]:
    return {"_target_": f"custom_nets.bundle.{target}"} | {key: f"@{key}" for key in keys}


def build_inference_config(train: dict[str, Any]) -> dict[str, Any]:
    override_keys = ("modality", "view", "orientation", "frame_durations")
    job_keys = ("invocation", "case_finder", "output_dir", "overwrite", "probabilities", "shard")
    return build_common_config(train, "inference") | {
        "orientation": None,
        "frame_durations": None,
        "overwrite": False,
        "probabilities": False,
        "shard": None,
        "workers": None,
        "case_finder": build_component("CaseFinder", "cases", "output_dir", *override_keys),
        "datalist": "$@case_finder.find_cases(@dataset_dir)",
        "dataset": {
            "_target_": "Dataset",
            "data": "$[entry if isinstance(entry, dict) else {'image': entry} for entry in @datalist]",
            "transform": "@preprocessing",
        },
        "dataloader": {
            "_target_": "DataLoader",
            "dataset": "@dataset",
            "batch_size": 1,
            "num_workers": "$@workers or 0",
            "collate_fn": "$list",
        },
        "handlers": [],
        "evaluator": build_component("CohortEvaluator", "device", "network", "inferer", "postprocessing", *job_keys)
        | {"val_data_loader": "@dataloader", "val_handlers": "@handlers"},
        "run": "$@evaluator.run()",
        "inference": "@run",
    }


def build_evaluate_config(train: dict[str, Any]) -> dict[str, Any]:
    return build_common_config(train, "evaluate") | {
        "split": None,
        "fold": None,
        "unchecked": False,
        "label_map": None,
        "simulated_patients": 500,
        "run": build_component(
            "run_evaluation",
            "invocation",
            "modality",
            "dataset_dir",
            "output_dir",
            "cases",
            "view",
            "split",
            "fold",
            "unchecked",
            "label_map",
            "simulated_patients",
        ),
        "evaluating": "@run",
    }
