"""Migrating a bundle's configs to the current format, in memory or on disk."""

import itertools
import shutil
from pathlib import Path
from typing import Any

from custom_nets.bundle.config_generation import build_evaluate_config, build_inference_config
from custom_nets.bundle.config_references import ENTRY_KEYS
from custom_nets.bundle.migrations.format_1 import convert_to_zoo_keys
from custom_nets.bundle.migrations.format_2 import migrate_format_2
from custom_nets.bundle.migrations.format_2_zoo_inference import add_label_map_key, add_zoo_inference_keys
from custom_nets.bundle.paths import BUNDLE_FORMAT, PACKAGE_DIRECTORY, copy_code, read_metadata
from custom_nets.io.atomic_files import read_json, read_versioned_json, write_json
from custom_nets.io.atomic_publish import create_staging_directory

CONFIG_KINDS = ("train", "inference", "evaluate")
CONFIG_BUILDERS = {"inference": build_inference_config, "evaluate": build_evaluate_config}
MIGRATION_STEPS = {2: (migrate_format_2, add_zoo_inference_keys, add_label_map_key)}
"""By the format that the steps read."""


def has_pre_zoo_keys(config: dict[str, Any]) -> bool:
    """Format 1 and early format 2 have these keys, so the step `format_1` is selected by content."""
    return "samples" in config or "weights_check" in config


def read_format_version(directory: Path) -> int:
    """Return the format of the configs in `directory`. Without metadata it is taken to be the oldest."""
    path = directory / "metadata.json"
    return read_versioned_json(path, BUNDLE_FORMAT)["format_version"] if path.is_file() else 1


def apply_steps(config: dict[str, Any], format_version: int) -> dict[str, Any]:
    for source_version, steps in MIGRATION_STEPS.items():
        for migrate in steps if format_version <= source_version else ():
            config = migrate(config)
    return config


def migrate_config(config: dict[str, Any], kind: str, directory: Path) -> dict[str, Any]:
    """Return `config`, which is based on `directory/<kind>.json`, in the current format."""
    if not has_pre_zoo_keys(config):
        return apply_steps(config, read_format_version(directory))
    if kind == "train":
        return apply_steps(convert_to_zoo_keys(config), 2)
    return regenerate_config(config, kind, read_json(directory / "train.json"))


def regenerate_config(config: dict[str, Any], kind: str, train: dict[str, Any]) -> dict[str, Any]:
    """Generate a pre-zoo `inference.json` or `evaluate.json` from `train`, retaining the changes made in `config`."""
    shared = {key: value for key, value in config.items() if key in train and key not in ENTRY_KEYS}
    shared["network_def"] = {key: value for key, value in shared["network_def"].items() if key != "_requires_"}
    generated = CONFIG_BUILDERS[kind](apply_steps(convert_to_zoo_keys(train | shared), 2))
    generated_keys = {*ENTRY_KEYS, *train, "weights_check", "dataset", "evaluator"}
    generated_keys -= {"dataset_dir", "output_dir", "cases", "view"}
    generated_keys -= {"bundle_root", "device", "split", "simulated_patients"}
    return generated | apply_steps({key: value for key, value in config.items() if key not in generated_keys}, 2)


def read_config(directory: Path, kind: str) -> dict[str, Any]:
    return migrate_config(read_json(directory / f"{kind}.json"), kind, directory)


def upgrade_bundle(root: Path) -> Path | None:
    """Rewrite old configs and overlays, and a packed bundle's code. Return the backup directory, or None if current.

    `train.json` is written after the configs that are generated from it, and the metadata last. An interrupted upgrade
    therefore leaves a bundle that still opens.
    """
    directory, metadata = root / "configs", read_metadata(root)
    if metadata["format_version"] == BUNDLE_FORMAT:
        return None
    backup_directory = back_up_bundle(root)
    if (root / PACKAGE_DIRECTORY.name).is_dir():
        copy_code(root)
    for path in sorted(directory.glob("*.json")):
        if path.stem not in (*CONFIG_KINDS, "metadata"):
            write_json(path, apply_steps(read_json(path), metadata["format_version"]))
    for kind in reversed(CONFIG_KINDS):
        write_json(directory / f"{kind}.json", read_config(directory, kind))
    write_json(directory / "metadata.json", metadata | {"format_version": BUNDLE_FORMAT})
    return backup_directory


def back_up_bundle(root: Path) -> Path:
    """Copy the configs and code to `before_upgrade` or, if an earlier upgrade used that, to `before_upgrade_N`."""
    candidates = (root / f"before_upgrade{f'_{number}' if number > 1 else ''}" for number in itertools.count(1))
    backup_directory = next(path for path in candidates if not path.exists())
    with create_staging_directory(root) as stage:
        for name in ("configs", PACKAGE_DIRECTORY.name):
            if (root / name).is_dir():
                shutil.copytree(root / name, stage / "backup" / name)
        (stage / "backup").replace(backup_directory)
    return backup_directory


def read_training_config(run: Path) -> dict[str, Any]:
    return read_config(run / "configs", "train")
