"""Turning a training config with `samples` and `schedule` into one with the zoo's keys."""

import copy
import json
import re
from pathlib import Path
from typing import Any

TRANSFORMS_PREFIX = "custom_nets.transforms."
FIRST_CT_AUGMENTATION = [
    {
        "_target_": "OneOf",
        "transforms": [
            {"_target_": f"{TRANSFORMS_PREFIX}Rand{name}d"}
            for name in ("Enhancement", "LatePhase", "Unenhanced", "FadeContrast")
        ],
        "weights": [0.62, 0.16, 0.12, 0.1],
    },
    {"_target_": f"{TRANSFORMS_PREFIX}RandScannerd"},
]
INTENSITY_RANGE = {"a_min": 0.0, "a_max": 1.0, "b_min": -79.0, "b_max": 304.0}
TO_HU = {"_target_": "ScaleIntensityRanged", "keys": "image"} | INTENSITY_RANGE
TO_NORMALISED = TO_HU | dict(zip(("b_min", "b_max", "a_min", "a_max"), INTENSITY_RANGE.values(), strict=True))
REPLACED_RECIPE_KEYS = (
    "steps",
    "recipe",
    "planar_steps",
    "slice_steps",
    "volume_steps",
    "planar_recipe",
    "slice_recipe",
    "volume_recipe",
)
REPLACED_PIPELINE_KEYS = (
    "preprocessing",
    "inferer",
    "postprocessing",
    "augmentation",
    "slice_augmentation",
    "samples",
    "schedule",
)
DATA_EXPRESSIONS = {"train": "$@patients.listed('train')", "validate": "$@patients.listed_for_rank('validation')"}
TENSORBOARD_HANDLER = {"_target_": "TensorBoardStatsHandler", "summary_writer": "@run_folder", "iteration_log": False}


def resolve_reference(node: Any, old: dict[str, Any]) -> Any:
    """What a reference such as `@a::b` or `$@a['b']` leads to."""
    while isinstance(node, str) and re.fullmatch(r"\$?@[\w:#\[\]']+", node):
        keys, node = re.findall(r"\w+", node), old
        for key in keys:
            node = resolve_reference(node, old)[key]
    return node


def convert_to_zoo_keys(old: dict[str, Any]) -> dict[str, Any]:
    old = copy.deepcopy(old)
    new = {key: value for key, value in old.items() if key not in (*REPLACED_RECIPE_KEYS, *REPLACED_PIPELINE_KEYS)}
    deterministic, on_input = split_transforms(resolve_reference(old["preprocessing"], old)["transforms"])
    dataset, random = convert_dataset_and_augmentation(resolve_reference(old["samples"], old), old)
    loss, schedule, trainer = resolve_reference(old["loss"], old), old["schedule"], old["train"]["trainer"]
    head_weights = loss.pop("head_weights", [0.6, 0.2, 0.2])
    if isinstance(groups := old["optimizer"]["params"], dict):
        groups["lr"] = "@optimizer::lr"
    listed = {
        f"listed_{part}": data
        for part, group in (("train", "train"), ("validation", "validate"))
        if (data := old[group]["dataset"]["data"])
    }
    new |= {
        "network": {
            "_target_": "custom_nets.accelerate.precision.on_device",
            "network": "@network_def",
            "device": "@device",
        },
        "loss": loss,
        "head_weights": head_weights,
        "optimizer": old["optimizer"] | {"lr": schedule["rate"]},
        "lr_scheduler": convert_lr_scheduler(schedule),
        "lr_each_epoch": "$not isinstance(@lr_scheduler, monai.optimizers.WarmupCosineSchedule)",
        "patients": {key: value for key, value in old["patients"].items() if not key.startswith("listed_")}
        | listed
        | {"unchecked": "@unchecked"},
        "val_interval": 1,
        "unchecked": trains_on_results(old["dataset_dir"]),
        "invocation": None,
        "pipeline": old["pipeline"]
        | {"network": "@network"}
        | {key: f"@validate::{key}" for key in REPLACED_PIPELINE_KEYS[:3]},
        "run": {key: value for key, value in old["run"].items() if key != "samples"} | {"invocation": "@invocation"},
    }
    new["train"] = {
        "deterministic_transforms": deterministic,
        "random_transforms": random,
        "batch_transforms": [],
        "preprocessing": {
            "_target_": "Compose",
            "transforms": "$@train::deterministic_transforms + @train::random_transforms",
        },
        "dataset": dataset
        | {
            "data": DATA_EXPRESSIONS["train"],
            "transform": "@train::preprocessing",
            "deterministic_transforms": "@train::deterministic_transforms",
            "samples_per_epoch": "@samples_per_epoch",
            "seed": "@seed",
        },
        "dataloader": {
            "_target_": "DataLoader",
            "dataset": "@train::dataset",
            "batch_size": "@batch_size",
            "drop_last": "$len(@train::dataset) > @batch_size",
            "num_workers": {"_target_": "custom_nets.training.samples.worker_count", "workers": "@workers"},
            "multiprocessing_context": {
                "_target_": "custom_nets.training.samples.start_method",
                "workers": "@train::dataloader::num_workers",
            },
            "pin_memory": "$torch.device(@device).type == 'cuda'",
        },
        "inferer": old["train"]["inferer"],
        "loss": {"_target_": "DeepSupervisionLoss", "loss": "@loss", "weights": "@head_weights"},
        "handlers": convert_train_handlers(old),
        "trainer": {key: value for key, value in trainer.items() if key not in ("data_loader", "loss")}
        | {
            "train_data_loader": "@train::dataloader",
            "loss_function": "@train::loss",
            "batch_transforms": "@train::batch_transforms",
            "validate_start": "$@weights is not None",
            "train_handlers": "@train::handlers",
        },
    }
    new["validate"] = build_validate_section(
        on_input, *(resolve_reference(old[key], old) for key in ("inferer", "postprocessing"))
    )
    return new


def trains_on_results(dataset_dir: Any) -> bool:
    """Such a run took every mask, and must resume with the same."""
    directories = dataset_dir if isinstance(dataset_dir, list) else [dataset_dir]
    return any(directory and any(Path(str(directory)).glob("*/result.json")) for directory in directories)


def split_transforms(steps: list[Any]) -> tuple[list[Any], list[Any]]:
    """Those that training shares, and those that only make the network's input of a whole scan."""
    for index, step in enumerate(steps):
        if step["_target_"] == f"{TRANSFORMS_PREFIX}AxialSlicesd":
            resampling = {key: step.pop(key) for key in ("pixel_mm", "side_multiple")}
            return steps[: index + 1], [
                {"_target_": f"{TRANSFORMS_PREFIX}NetworkSlicesd"} | resampling,
                *steps[index + 1 :],
            ]
    return steps, []


def convert_dataset_and_augmentation(samples: dict[str, Any], old: dict[str, Any]) -> tuple[dict[str, Any], list[Any]]:
    """CT transforms got the image in HU, and the sampler did the flips."""
    samples = dict(samples)
    augmentation = resolve_reference(samples.pop("augmentation", {"transforms": FIRST_CT_AUGMENTATION}), old)[
        "transforms"
    ]
    if samples.pop("preprocessing", None):
        return samples, augmentation
    del samples["slice_step_mm"]
    axes = [-1, -2] if samples.pop("flip_upside_down", False) else [-1]
    random: list[Any] = [
        {"_target_": "RandFlipd", "keys": ["image", "label", "places"], "prob": 0.5, "spatial_axis": axis}
        for axis in axes
    ]
    for step in augmentation:
        is_ours = all(
            name.startswith((TRANSFORMS_PREFIX, "OneOf"))
            for name in re.findall(r'"_target_": "(.*?)"', json.dumps(step))
        )
        random += [step] if is_ours else [TO_HU, step, TO_NORMALISED]
    return samples | {"_target_": "custom_nets.training.ct_samples.CTSamples"}, random


def convert_lr_scheduler(schedule: dict[str, Any]) -> dict[str, Any]:
    """The cosine ends at a hundredth of the rate or, as in PST-UNet's paper, at a tenth."""
    return {
        "_target_": "WarmupCosineSchedule",
        "optimizer": "@optimizer",
        "t_total": "$@train::trainer::max_epochs * len(@train::dataloader)",
        "warmup_steps": f"$round({schedule.get('warmup_share', 0.03)} * @lr_scheduler::t_total)",
        "warmup_multiplier": 0.1,
        "cycles": 0.398 if str(schedule["final_rate"]).endswith("/ 10") else 0.468,
    }


def convert_train_handlers(old: dict[str, Any]) -> list[Any]:
    handlers = [
        {
            "_target_": "LrScheduleHandler",
            "lr_scheduler": "@lr_scheduler",
            "epoch_level": "@lr_each_epoch",
            "print_lr": False,
        }
    ]
    for handler in [*resolve_reference(old.get("recipe", {}), old).get("handlers", ()), *old["train"]["handlers"]]:
        if handler["_target_"].endswith("handlers.Validate"):
            handler = {
                "_target_": "ValidationHandler",
                "_disabled_": "$not len(@validate::dataset)",
                "validator": "@validate::evaluator",
                "interval": "@val_interval",
            }
        handlers.append(handler | {"samples": "@train::dataset"} if "samples" in handler else handler)
    return [*handlers, TENSORBOARD_HANDLER]


def build_validate_section(on_input: list[Any], inferer: Any, postprocessing: Any) -> dict[str, Any]:
    return {
        "input_transforms": on_input,
        "preprocessing": {
            "_target_": "Compose",
            "transforms": "$@train::deterministic_transforms + @validate::input_transforms",
        },
        "dataset": {
            "_target_": "Dataset",
            "data": DATA_EXPRESSIONS["validate"],
            "transform": "@validate::preprocessing",
        },
        "dataloader": {
            "_target_": "DataLoader",
            "dataset": "@validate::dataset",
            "batch_size": None,
            "collate_fn": "$dict",
        },
        "inferer": inferer,
        "postprocessing": postprocessing,
        "on_one_scan": {
            "_target_": "custom_nets.training.scoring.OnOneScand",
            "postprocessing": "@validate::postprocessing",
        },
        "key_metric": {"val_dice": {"_target_": "custom_nets.training.scoring.KeyScore", "modality": "@modality"}},
        "handlers": [TENSORBOARD_HANDLER],
        "evaluator": {
            "_target_": "SupervisedEvaluator",
            "device": "@device",
            "val_data_loader": "@validate::dataloader",
            "network": "@network",
            "prepare_batch": {"_target_": "custom_nets.training.scoring.one_scan", "_mode_": "callable"},
            "inferer": "@validate::inferer",
            "postprocessing": "$@validate::on_one_scan",
            "decollate": False,
            "key_val_metric": "@validate::key_metric",
            "val_handlers": "@validate::handlers",
        },
    }
