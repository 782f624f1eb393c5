import json
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from monai.bundle import create_workflow
from PIL import Image

from custom_nets import api
from custom_nets.bundle.config_generation import build_evaluate_config, build_inference_config
from custom_nets.bundle.model import Model
from custom_nets.bundle.paths import SHIPPED_BUNDLES_DIRECTORY, get_weights_path
from custom_nets.io.atomic_files import read_json
from custom_nets.nm.simulation.study import simulate_study
from tests.builders import read_result
from tests.bundle_runner import run_config


@pytest.mark.parametrize("root", sorted(SHIPPED_BUNDLES_DIRECTORY.iterdir()), ids=lambda root: root.name)
def test_generated_configs_match_the_training_config(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train = read_json(root / "configs/train.json")
    assert read_json(root / "configs/inference.json") == build_inference_config(train)
    assert read_json(root / "configs/evaluate.json") == build_evaluate_config(train)
    assert Model(root).pipeline
    assert get_weights_path(root).stat().st_size <= 48e6
    for name, kind in (("train", "train"), ("inference", "infer")):
        workflow = create_workflow(config_file=str(root / f"configs/{name}.json"), workflow_type=kind)
        assert workflow.check_properties() == []
        assert not list(tmp_path.iterdir())


def test_command_line_config_and_python_give_one_mask(tmp_path, study_file, kidneyseg):
    assert kidneyseg("renogram", study_file, "-o", tmp_path / "cli")[0] == 0
    run_config(
        "inference",
        "tamunet_spect",
        "inference",
        dataset_dir=study_file,
        output_dir=tmp_path / "config",
        amp="true",
        key_frames=3,
        device="cpu",
    )
    result = api.renogram(study_file)
    assert set(np.unique(result.mask)) == {0, 1, 2}
    for route in ("cli", "config"):
        assert np.array_equal(Image.open(tmp_path / route / "study/mask.png"), result.mask)
    assert read_result(tmp_path / "cli/study")["split_function_percent"]["left"] == pytest.approx(
        result.measurements.split_function_percent.left, abs=1e-3
    )


def test_shipped_weights_segment_simulated_patients(tmp_path):
    run_config("evaluating", "tamunet_spect", "evaluate", simulated_patients=12, output_dir=tmp_path)
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert scores["data"] == "simulated"
    assert scores["dice"]["value"] > 0.9


@pytest.mark.parametrize("matrix", [64, 100, 256])
def test_any_matrix_and_either_view_keep_the_patients_sides(matrix):
    simulated, model = simulate_study(2_000_009, name="static", matrix=matrix, transplant=False), Model("tamunet_spect")
    mask = model.predict_mask(simulated.study)
    assert ((mask == simulated.mask) & (mask > 0)).sum() > 0.8 * (simulated.mask > 0).sum()
    anterior_study = replace(
        simulated.study, frames=simulated.study.frames[..., ::-1], left_on_left=not simulated.study.left_on_left
    )
    assert np.array_equal(model.predict_mask(anterior_study)[:, ::-1], mask)


def test_real_ct_in_ras_axis_order_is_segmented(real_data, tmp_path, kidneyseg):
    case = real_data / "kits-volume/case_00001"
    nib.save(nib.as_closest_canonical(nib.load(case / "imaging.nii.gz")), tmp_path / "case_00001.nii")
    assert kidneyseg("segment", tmp_path / "case_00001.nii", "-o", tmp_path / "out")[0] == 0
    assert kidneyseg("evaluate", tmp_path / "out", case, "-o", tmp_path)[0] == 0
    assert read_json(tmp_path / "scores.json")["volumes"]["dice_kidney"]["value"] > 0.95


def test_shipped_weights_find_a_small_real_tumour(real_data):
    directory = real_data / "kits-phases/case_00000"
    actual = api.segment(directory / "arterial.nii.gz").mask == 2
    expected = np.asarray(nib.load(directory / "arterial_mask.nii.gz").dataobj) == 2
    assert 2 * (actual & expected).sum() / (actual.sum() + expected.sum()) > 0.75
