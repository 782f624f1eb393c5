"""Migration of a config or overlay from format 2 to format 3: renamed targets, arguments, keys and methods.

The step is idempotent, because an interrupted upgrade applies it again. It imports no other module of the package.
"""

import copy
import re
from typing import Any

PREFIX = "custom_nets."
TARGETS = {
    "accelerate.precision.on_device": "nets.move_to_device",
    "bundle.infer.evaluate": "bundle.run_evaluation",
    "bundle.settings.initialize": "bundle.initialize_config",
    "bundle.train.train": "bundle.run_training",
    "bundle.trained.trained": "bundle.load_network",
    "training.ct_samples.CTSamples": "training.CTCropDataset",
    "training.handlers.FreezeEncoder": "training.EncoderFreezeHandler",
    "training.handlers.SaveProgress": "training.CheckpointHandler",
    "training.handlers.ShowProgress": "training.ProgressHandler",
    "training.handlers.StartAsBackground": "training.BackgroundBiasInitializer",
    "training.handlers.StopEarly": "training.EarlyStoppingHandler",
    "training.losses.StructureLoss": "training.StructureLoss",
    "training.mining.MineFalseMarks": "training.HardNegativeMiner",
    "training.optimisation.parameter_groups": "training.build_parameter_groups",
    "training.patients.Patients": "training.PatientSplit",
    "training.planar_samples.PlanarSamples": "training.PlanarDataset",
    "training.run_folder.RunFolder": "training.RunDirectory",
    "training.samples.start_method": "training.get_start_method",
    "training.samples.worker_count": "training.get_worker_count",
    "training.scoring.KeyScore": "training.KeyMetric",
    "training.scoring.OnOneScand": "training.PostprocessBatchd",
    "training.scoring.one_scan": "training.prepare_validation_batch",
    "training.trainer.Trainer": "training.Trainer",
    "transforms.DoubtFluidInKidneyd": "transforms.IgnoreUnlabelledClassesd",
    "transforms.ForViewerd": "transforms.MonaiLabelOutputd",
}
"""Format 2 target to format 3 target, both without `PREFIX`."""

ARGUMENTS = {
    "bundle.run_training": {"run_folder": "run_directory"},
    "nets.PSTUNet": {
        "fine_width": "fine_embed_dim",
        "coarse_width": "coarse_embed_dim",
        "fused_widths": "fused_channels",
        "full_resolution_width": "full_resolution_channels",
    },
    "nets.TAMUNet": {"encoder_widths": "encoder_channels", "decoder_widths": "decoder_channels"},
    "training.CTCropDataset": {
        "shares": "slice_probabilities",
        "scout_share": "coarse_probability",
        "scout_scale": "coarse_scale",
    },
    "training.HardNegativeMiner": {"samples": "dataset"},
    "transforms.CTSliceInferer": {"scout_scale": "coarse_scale", "least_crop_mm": "min_crop_mm"},
    "training.CheckpointHandler": {"run_folder": "run_directory"},
    "training.PatientSplit": {"validation_share": "validation_fraction"},
    "training.StructureLoss": {"each_weight": "per_image_weight"},
    "training.build_parameter_groups": {"encoder_rate_factor": "encoder_lr_factor"},
    "transforms.CTMaskd": {
        "sure_tumour_logit": "min_tumour_logit",
        "sure_in_lone_slice": "min_single_slice_tumour_logit",
    },
    "transforms.Denoised": {"sigma_share": "sigma_fraction"},
    "transforms.NetworkSlicesd": {"side_multiple": "size_multiple"},
    "transforms.ResizeToSquared": {"side": "size"},
}
"""Renamed arguments, by format 3 target."""

ADDED_ARGUMENTS: dict[str, dict[str, Any]] = {
    "training.PatientSplit": {
        "history": {"_target_": f"{PREFIX}bundle.read_training_history", "weights": "@weights", "resume": "@resume"}
    },
    "transforms.CTMaskd": {
        "min_kidney_logit": 2.0,
        "min_tumour_logit": 3.0,
        "min_single_slice_tumour_logit": 3.0,
        "min_cyst_logit": 0.5,
    },
    "transforms.CTSliceInferer": {"seed_logit": 2.0},
}
"""New arguments, by format 3 target. The thresholds are those that format 2 had in its code."""

KEYS = {
    "": {"side_multiple": "size_multiple", "encoder_rate_factor": "encoder_lr_factor"}
    | ARGUMENTS["transforms.CTSliceInferer"],
    "train::dataset": ARGUMENTS["training.CTCropDataset"],
    "validate::inferer": ARGUMENTS["transforms.CTSliceInferer"],
    "validate": {"on_one_scan": "batch_postprocessing"},
    "network_def": ARGUMENTS["nets.PSTUNet"] | ARGUMENTS["nets.TAMUNet"],
    "loss": ARGUMENTS["training.StructureLoss"],
    "optimizer::params": ARGUMENTS["training.build_parameter_groups"],
    "patients": ARGUMENTS["training.PatientSplit"],
}
"""Renamed keys, by the ID of their parent. They also apply to references and to an overlay's keys, such as `a::b`."""

EXPRESSIONS = {
    "@patients.listed(": "@patients.get_data_list(",
    "@patients.listed_for_rank(": "@patients.get_rank_data_list(",
}
"""Replacements in `$` expressions."""

CONFIG_ID = r"\w+(?:(?:::|#)\w+)*"


def migrate_format_2(config: dict[str, Any]) -> dict[str, Any]:
    """Return `config` in format 3. `config` is not modified."""
    return migrate_node(config, "")


def migrate_node(node: Any, node_id: str) -> Any:
    if isinstance(node, list):
        return [migrate_node(item, join_id(node_id, str(index))) for index, item in enumerate(node)]
    if node == "places" and "keys" in node_id.split("::"):
        return "loss_mask"
    if isinstance(node, str) and node.startswith(("$", "@")):
        for old_text, new_text in EXPRESSIONS.items():
            node = node.replace(old_text, new_text)
        return rename_ids(rf"(?<=@){CONFIG_ID}", node, "")
    if not isinstance(node, dict):
        return node
    children = {key: migrate_node(value, join_id(node_id, str(key))) for key, value in node.items()}
    if "_target_" not in node:
        return {
            rename_ids(CONFIG_ID, key, node_id) if isinstance(key, str) else key: value
            for key, value in children.items()
        }
    children["_target_"] = target = rename_target(node["_target_"])
    if target == f"{PREFIX}bundle.load_network":  # It passes its arguments on to `architecture`.
        target = node["architecture"]
    arguments = ARGUMENTS.get(str(target).removeprefix(PREFIX), {})
    added = ADDED_ARGUMENTS.get(str(target).removeprefix(PREFIX), {})
    renamed = {arguments.get(key, key): value for key, value in children.items()}
    return renamed | {key: copy.deepcopy(value) for key, value in added.items() if key not in renamed}


def rename_target(target: Any) -> Any:
    new_name = TARGETS.get(str(target).removeprefix(PREFIX))
    return PREFIX + new_name if new_name else target


def rename_ids(pattern: str, text: str, parent_id: str) -> str:
    """Apply `KEYS` to each match of `pattern` in `text`. A match is a config ID relative to `parent_id`."""

    def rename_id(match: re.Match) -> str:
        tokens, current_id = re.split("(::|#)", match[0]), parent_id
        for index, key in list(enumerate(tokens))[::2]:
            tokens[index], current_id = KEYS.get(current_id, {}).get(key, key), join_id(current_id, key)
        return "".join(tokens)

    return re.sub(pattern, rename_id, text)


def join_id(parent_id: str, key: str) -> str:
    key = key.removeprefix("+").replace("#", "::")
    return f"{parent_id}::{key}" if parent_id else key
