"""Migration from format 2 to format 3: the zoo's keys in `inference.json`, and the key `label_map`.

It follows `migrate_format_2`, and like that step is frozen and idempotent.
"""

from typing import Any

DEFAULT_DATA = "$[entry if isinstance(entry, dict) else {'image': entry} for entry in @datalist]"
ADDED_KEYS = {
    "datalist": "$@case_finder.find_cases(@dataset_dir)",
    "dataloader": {
        "_target_": "DataLoader",
        "dataset": "@dataset",
        "batch_size": 1,
        "num_workers": "$@workers or 0",
        "collate_fn": "$list",
    },
    "handlers": [],
}
ENGINE_ARGUMENTS = {
    "_target_": "custom_nets.bundle.CohortEvaluator",
    "val_data_loader": "@dataloader",
    "val_handlers": "@handlers",
} | {key: f"@{key}" for key in ("device", "network", "inferer", "postprocessing", "case_finder")}
CASE_FINDER_ARGUMENTS = ("cases", "output_dir", "modality", "view", "orientation", "frame_durations")
LABEL_MAP_USERS = {"patients": "custom_nets.training.PatientSplit", "run": "custom_nets.bundle.run_evaluation"}


def has_target(component: Any, target: str) -> bool:
    return isinstance(component, dict) and component.get("_target_") == target


def add_zoo_inference_keys(config: dict[str, Any]) -> dict[str, Any]:
    if not has_target(config.get("evaluator"), "custom_nets.bundle.infer.Segmenter"):
        return config
    dataset = {"transform": "@preprocessing"} | config.get("dataset", {})
    if has_target(dataset.get("data"), "custom_nets.bundle.infer.input_cases"):
        dataset["data"] = DEFAULT_DATA
    arguments = {key: value for key, value in config["evaluator"].items() if key not in ("cases", "workers")}
    finder = {"_target_": "custom_nets.bundle.CaseFinder"} | {key: f"@{key}" for key in CASE_FINDER_ARGUMENTS}
    evaluator = ENGINE_ARGUMENTS | arguments | {"_target_": ENGINE_ARGUMENTS["_target_"]}
    added = {key: value for key, value in ADDED_KEYS.items() if key not in config}
    return config | added | {"case_finder": finder, "dataset": dataset, "evaluator": evaluator}


def add_label_map_key(config: dict[str, Any]) -> dict[str, Any]:
    for key, target in LABEL_MAP_USERS.items():
        if has_target(config.get(key), target):
            config = {"label_map": None} | config | {key: {"label_map": "@label_map"} | config[key]}
    return config
