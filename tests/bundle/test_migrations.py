"""The config migration from format 2 to format 3. `tests/stored` covers whole runs."""

import shutil
from pathlib import Path
from pydoc import locate

import pytest

from custom_nets.bundle.config_generation import build_evaluate_config, build_inference_config
from custom_nets.bundle.migrations.apply import apply_steps, read_config, upgrade_bundle
from custom_nets.bundle.migrations.format_2 import PREFIX, TARGETS, migrate_format_2
from custom_nets.bundle.monai_label_training import update_bundle
from custom_nets.bundle.paths import SHIPPED_BUNDLES_DIRECTORY
from custom_nets.io.atomic_files import read_json, write_json

MIGRATIONS = [
    (
        {"flip": {"_target_": "RandFlipd", "keys": ["image", "places"]}, "method": "places"},
        {"flip": {"_target_": "RandFlipd", "keys": ["image", "loss_mask"]}, "method": "places"},
    ),
    (
        {"inferer": {"_target_": "custom_nets.transforms.CTSliceInferer", "scout_scale": "@scout_scale"}},
        {
            "inferer": {
                "_target_": "custom_nets.transforms.CTSliceInferer",
                "coarse_scale": "@coarse_scale",
                "seed_logit": 2,
            }
        },
    ),
    ({"side_multiple": 64, "size": "$2 * @side_multiple"}, {"size_multiple": 64, "size": "$2 * @size_multiple"}),
    ({"network_def#fine_width": 8}, {"network_def#fine_embed_dim": 8}),
    ({"+network_def": {"decoder_widths": [8]}}, {"+network_def": {"decoder_channels": [8]}}),
    ({"weight": "@loss::each_weight"}, {"weight": "@loss::per_image_weight"}),
    ({"validate": {"on_one_scan": None}}, {"validate": {"batch_postprocessing": None}}),
    (
        {"steps": [{"_target_": "custom_nets.transforms.ResizeToSquared", "side": 64}]},
        {"steps": [{"_target_": "custom_nets.transforms.ResizeToSquared", "size": 64}]},
    ),
]


@pytest.mark.parametrize(("config", "expected"), MIGRATIONS)
def test_migrate_format_2_renames_keys_arguments_and_references(config, expected):
    assert migrate_format_2(config) == expected


@pytest.mark.parametrize("config", [expected for _, expected in MIGRATIONS])
def test_migrate_format_2_is_idempotent(config):
    assert migrate_format_2(config) == config


def test_migrate_format_2_preserves_arguments_of_user_targets_and_paths():
    config = {"network_def": {"_target_": "user.Network", "decoder_widths": [8]}, "dataset_dir": "a@side_multiple"}
    assert migrate_format_2(config) == config


def test_every_migrated_target_is_importable():
    assert [name for name in TARGETS.values() if locate(PREFIX + name) is None] == []


def test_upgrade_bundle_migrates_overlays_and_preserves_the_previous_backup(tmp_path):
    directory = shutil.copytree(SHIPPED_BUNDLES_DIRECTORY / "tamunet_spect/configs", tmp_path / "configs")
    write_json(
        directory / "metadata.json",
        read_json(directory / "metadata.json") | {"format_version": 2, "public_training_cases": []},
    )
    write_json(directory / "overlay.json", {"network_def::decoder_widths": [8]})
    write_json(tmp_path / "before_upgrade/configs/overlay.json", {"epochs": 1})

    backup_directory = upgrade_bundle(tmp_path)

    assert read_json(directory / "overlay.json") == {"network_def::decoder_channels": [8]}
    assert read_json(backup_directory / "configs/overlay.json") == {"network_def::decoder_widths": [8]}
    assert read_json(tmp_path / "before_upgrade/configs/overlay.json") == {"epochs": 1}


@pytest.fixture
def format_2_directory(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/format_2_zoo_keys.zip", tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", ["nm_run", "ct_run"])
@pytest.mark.parametrize(
    ("kind", "build"), [("inference", build_inference_config), ("evaluate", build_evaluate_config)]
)
def test_migrated_config_equals_the_one_generated_from_its_training_config(format_2_directory, name, kind, build):
    directory = format_2_directory / name / "configs"
    assert read_config(directory, kind) == build(read_config(directory, "train"))


@pytest.mark.parametrize("kind", ["train", "inference", "evaluate"])
def test_all_steps_from_format_2_are_idempotent(format_2_directory, kind):
    config = read_config(format_2_directory / "ct_run/configs", kind)
    assert apply_steps(config, 2) == config


def test_update_bundle_migrates_the_configs_before_it_declares_the_current_format(format_2_directory):
    root = format_2_directory / "packed/nm_run"
    expected = read_config(root / "configs", "inference")
    update_bundle(root, format_2_directory / "nm_run")
    assert read_json(root / "configs/inference.json") == expected
