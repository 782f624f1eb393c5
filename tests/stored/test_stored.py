"""Everything that earlier releases stored can still be opened."""

from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import torch
from monai.bundle import ConfigParser
from PIL import Image

from custom_nets import api
from custom_nets.bundle.model import Model
from custom_nets.cases.datasets import find_labelled_cases
from custom_nets.ct.modality import CT
from custom_nets.io.atomic_files import read_json, write_json
from custom_nets.io.csv_tables import read_table
from custom_nets.io.raster_images import write_palette_mask
from custom_nets.modality_registry import CaseOverrides
from tests.builders import make_torso_nifti, read_result, read_scan
from tests.bundle_runner import TINY_PST, run_config, set_threshold_weights, train_bundle


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.zip")), ids=lambda path: path.stem)
def stored(request, unpack_sample):
    return unpack_sample(request.param)


def test_results_are_recomputed_listed_and_can_train(stored, kidneyseg):
    command = ("segment", "ct.nii.gz", "-o", "results", "--bundle", "ct_run")
    assert kidneyseg(*command)[0] == 0
    assert read_result(stored / "results/ct")["algorithm_versions"] == CT.algorithm_versions
    assert "already done" in kidneyseg(*command)[1]
    rows = {row["case"]: row for row in read_table(stored / "results/results.csv", "case")}
    assert float(rows["study"]["split_function_percent_left"]) == pytest.approx(50, abs=5)
    cases = find_labelled_cases([stored / "results"], CaseOverrides(), unchecked=True)
    assert [case.read_label(case.read()).ndim for case in cases] == [3, 2]


def test_an_edit_of_a_stored_mask_is_measured_whatever_weights_ship_now(stored, kidneyseg):
    directory = stored / "results/study"
    result, mask = read_result(directory), np.array(Image.open(directory / "mask.png"))
    result["weights"]["sha256"] = "0" * 64
    write_json(directory / "result.json", result)
    write_palette_mask(directory / "mask.png", mask * (mask == 1))
    assert kidneyseg("renogram", "study", "-o", "results")[0] == 0
    expected = api.renogram("study", mask=directory / "mask.png").measurements.split_function_percent.left
    assert read_result(directory)["split_function_percent"]["left"] == pytest.approx(expected, abs=1e-3)
    assert abs(expected - result["split_function_percent"]["left"]) > 1
    assert read_result(directory)["weights"].items() >= result["weights"].items()


@pytest.mark.parametrize(("name", "scan"), [("nm_run", "study"), ("ct_run", "ct.nii.gz")])
def test_a_run_segments_compares_packs_and_resumes(stored, kidneyseg, name, scan):
    assert kidneyseg("segment", scan, "-o", "new", "--bundle", name)[0] == 0
    assert kidneyseg("compare", name, "-o", "comparison")[0] == 0
    assert kidneyseg("pack", name, "-o", "new")[0] == 0
    run_config("training", stored / name, "train", resume=name, epochs=2)
    assert len(read_table(stored / name / "curves.csv", "epoch")) == 2


def test_a_ct_result_measures_as_it_did(stored, kidneyseg):
    directory = stored / "results/ct"
    before, label = read_result(directory), make_torso_nifti((8.0, 8.0, 20.0))[1]
    nib.save(label, directory / "mask.nii.gz")
    assert kidneyseg("segment", "ct.nii.gz", "-o", "results", "--bundle", "ct_run")[0] == 0
    after, left = read_result(directory), np.asarray(label.dataobj)[:20]
    assert before.keys() - {"code_sha256"} <= after.keys()
    assert after["volume_ml"]["left_kidney"] == pytest.approx(1.28 * (left == 1).sum())
    assert after["tumours"][0]["volume_ml"] == pytest.approx(1.28 * (left == 2).sum())


def test_a_ct_run_initialises_the_current_network(stored):
    run = train_bundle("pst_unet_kits19", stored / "new", dataset_dir="kits", weights="ct_run", **TINY_PST)
    start, tuned = (torch.load(root / "models/model.pt")["head.weight"] for root in (stored / "ct_run", run))
    assert len(tuned) == 3
    assert torch.allclose(tuned[:2], start[:2], atol=0.01)


def test_a_packed_bundle_gives_the_probabilities_of_its_run(stored):
    packed, from_run = (api.segment("study", bundle=name).probabilities() for name in ("packed/nm_run", "nm_run"))
    assert from_run[1].std() > 1e-4
    assert np.array_equal(packed, from_run)


@pytest.mark.parametrize(("name", "scan"), [("nm_run", "study"), ("ct_run", "ct.nii.gz"), ("packed/nm_run", "study")])
def test_an_upgrade_keeps_a_backup_and_the_output_and_loads_in_monai(stored, kidneyseg, name, scan):
    root = stored / name
    if name == "ct_run":
        set_threshold_weights(root)
    configs = {path.name: path.read_bytes() for path in (root / "configs").iterdir()}
    before = Model(root).segment_scan(read_scan(scan)).probabilities()
    if "packed" not in name:
        run_config("inference", root, "inference", dataset_dir=scan, output_dir="old")
    assert kidneyseg("upgrade", root)[0] == 0
    assert "up to date" in kidneyseg("upgrade", root)[1]
    backup_directory = root / "before_upgrade" if (root / "before_upgrade").exists() else root
    assert configs == {path.name: path.read_bytes() for path in (backup_directory / "configs").iterdir()}
    assert before.std() > 0
    assert np.array_equal(Model(root).segment_scan(read_scan(scan)).probabilities(), before)
    parser = ConfigParser(read_json(root / "configs/inference.json") | {"bundle_root": str(root), "code_on_path": None})
    weights = parser.get_parsed_content("network_def").state_dict()["head.weight"]
    assert torch.equal(weights, torch.load(root / "models/model.pt")["head.weight"])
    assert parser.get_parsed_content("preprocessing")({"image": scan})["image"].ndim == 3


def test_an_old_run_resumes_from_the_shipped_config_and_keeps_its_own(stored):
    run_config("training", "tamunet_spect", "train", resume="nm_run", epochs=2)
    assert read_json(stored / "nm_run/run.json")["epochs"] == 2
    assert read_json(stored / "nm_run/configs/train.json")["image_size"] == 32


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("nm_run/run.json", "compare nm_run"),
        ("nm_run/scores.json", "compare nm_run"),
        ("packed/nm_run/configs/metadata.json", "segment study --bundle packed/nm_run"),
        ("results/study/result.json", "renogram study"),
    ],
)
def test_a_newer_format_is_a_clear_error(stored, kidneyseg, file, command):
    write_json(stored / file, read_json(stored / file) | {"format_version": 99})
    exit_code, console_text = kidneyseg(*command.split(), "-o", "results")
    assert exit_code == 1
    assert "Upgrade kidneyseg" in console_text
