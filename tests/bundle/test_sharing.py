"""What a packed bundle declares: its requirements, its metadata and its model card."""

import shutil
from pathlib import Path
from unittest import mock

import monai.bundle
import pytest
from huggingface_hub import ModelCard
from packaging.requirements import Requirement

from custom_nets.bundle.model_card import format_front_matter
from custom_nets.bundle.pack import pack_bundle, read_requirements
from custom_nets.bundle.paths import PACKAGE_DIRECTORY, SHIPPED_BUNDLES_DIRECTORY
from custom_nets.cases.data_sources import UNDECLARED_SOURCE
from custom_nets.cases.provenance import Provenance
from custom_nets.io.atomic_files import read_json, write_json


@pytest.mark.parametrize("name", ["pst_unet_kits19", "baselines"])
def test_uploaded_model_card_declares_the_licence_of_the_weights(tmp_path, name):
    root = pack_bundle(name, tmp_path, archive=False)
    with mock.patch("huggingface_hub.HfApi") as hub:
        monai.bundle.push_to_hf_hub("user/bundle", name, str(tmp_path))
    uploaded_directory = Path(hub().upload_folder.call_args.kwargs["folder_path"])
    card = ModelCard.load(uploaded_directory / "README.md")
    assert card.data.license == read_json(root / "configs/metadata.json")["licence"].lower()


def test_model_card_of_undeclared_data_links_to_the_licence_file():
    card = ModelCard(format_front_matter(Provenance((UNDECLARED_SOURCE,))))
    assert (card.data.license, card.data.license_link) == ("other", "LICENSE")


def test_packed_requirements_have_the_projects_bounds():
    requirements = {entry.name: entry.specifier for entry in map(Requirement, read_requirements())}
    lines = (PACKAGE_DIRECTORY.parent / "requirements.txt").read_text().splitlines()
    (expected,) = (Requirement(line).specifier for line in lines if line.startswith("torch>"))
    assert requirements["torch"] == expected


def test_verify_metadata_runs_with_a_local_schema(tmp_path):
    meta_file, schema_file = SHIPPED_BUNDLES_DIRECTORY / "tamunet_spect/configs/metadata.json", tmp_path / "schema.json"
    assert "jsonschema" in read_requirements()
    write_json(schema_file, {"required": ["network_data_format", "absent_key"]})
    with pytest.raises(ValueError, match="absent_key"):
        monai.bundle.verify_metadata(str(meta_file), str(schema_file))


def test_pack_migrates_overlays(tmp_path):
    root = shutil.copytree(SHIPPED_BUNDLES_DIRECTORY / "baselines", tmp_path / "baselines")
    metadata = read_json(root / "configs/metadata.json")
    write_json(root / "configs/metadata.json", metadata | {"format_version": 2, "public_training_cases": []})
    write_json(root / "configs/overlay.json", {"side_multiple": 8})
    packed = pack_bundle(root, tmp_path / "packed", archive=False)
    assert read_json(packed / "configs/overlay.json") == {"size_multiple": 8}
