"""The edits that a user of the MONAI zoo makes to `inference.json`, each with its effect on both papers' bundles."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import torch
from monai.bundle import create_workflow
from monai.engines import SupervisedEvaluator
from PIL import Image

from custom_nets import api
from custom_nets.bundle.model import Model
from custom_nets.bundle.paths import SHIPPED_BUNDLES_DIRECTORY, get_weights_path
from custom_nets.errors import InputError
from custom_nets.io.atomic_files import compute_checksum
from custom_nets.modality_registry import get_modality
from custom_nets.nm.simulation.export import save_study
from custom_nets.nm.simulation.study import simulate_study
from tests.builders import make_torso_nifti, read_result, read_scan
from tests.bundle_runner import run_config, set_threshold_weights
from tests.user_code import RECORDED

OUTPUT_RECORDER = {"_target_": "tests.user_code.OutputRecorder"}


@dataclass
class BundleInputs:
    root: Path
    scans: list[str]
    """The cases `first` and `second`, which have the same content."""
    expected_mask: np.ndarray
    """From the Python API."""


@pytest.fixture(scope="module", params=["tamunet_spect", "pst_unet_kits19"])
def inputs(request, tmp_path_factory):
    """For CT, the bundle is a tiny run of the shipped config, because the shipped weights ignore a phantom."""
    directory = tmp_path_factory.mktemp("inputs")
    if request.param == "tamunet_spect":
        root, suffix = SHIPPED_BUNDLES_DIRECTORY / request.param, ".dcm"
        source = save_study(simulate_study(5, name="static", matrix=64, transplant=False), directory / "source")
    else:
        root, suffix = shutil.copytree(request.getfixturevalue("tiny_ct_run"), directory / "bundle"), ".nii"
        set_threshold_weights(root)
        nib.save(make_torso_nifti((8.0, 8.0, 20.0))[0], source := directory / "source.nii")
    scans = []
    for name in ("first", "second"):
        (scan_directory := directory / "scans" / name).mkdir(parents=True)
        scans.append(str(shutil.copy(source, scan_directory / f"{name}{suffix}")))
    expected_mask = api.segment(scans[0], bundle=root).mask
    assert expected_mask.any()
    return BundleInputs(root, scans, expected_mask)


@pytest.fixture
def run_inference(inputs, tmp_path):
    """Runs the config with overrides, and returns the saved masks by case name."""

    def run(overrides):
        RECORDED.clear()
        run_config("inference", inputs.root, "inference", output_dir=tmp_path / "out", **overrides)
        return read_masks(tmp_path / "out")

    return run


def read_masks(output_directory):
    return {
        path.parent.name: np.asarray(Image.open(path) if path.suffix == ".png" else nib.load(path).dataobj)
        for path in output_directory.glob("*/mask.*")
    }


def create_inference_workflow(inputs, output_directory, **overrides):
    config_file = str(inputs.root / "configs/inference.json")
    return create_workflow(
        config_file=config_file, workflow_type="infer", output_dir=str(output_directory), **overrides
    )


@pytest.mark.parametrize("convert", [lambda path: [path], str], ids=["list", "one_path"])
def test_datalist_selects_the_scans(inputs, run_inference, convert):
    np.testing.assert_equal(run_inference({"datalist": convert(inputs.scans[1])}), {"second": inputs.expected_mask})


def test_dataset_data_takes_dictionaries_and_feeds_a_stock_metric(inputs, run_inference, tmp_path):
    run_inference({"datalist": inputs.scans[:1]})
    label = str(next(tmp_path.glob("out/first/mask.*")))
    transform = "$monai.handlers.from_engine(['pred', 'label'])"
    metric = {"_target_": "MeanDice", "num_classes": 4, "include_background": False, "output_transform": transform}
    workflow = create_inference_workflow(inputs, tmp_path / "scored", **{"evaluator#key_val_metric": {"dice": metric}})
    workflow.dataset_data = [{"image": inputs.scans[1], "label": label}]
    workflow.initialize()
    workflow.run()
    assert isinstance(workflow.evaluator, SupervisedEvaluator)
    assert workflow.evaluator.state.metrics["dice"] == 1
    assert read_masks(tmp_path / "scored").keys() == {"second"}


def test_dataloader_yields_preprocessed_scans(inputs, tmp_path):
    workflow = create_inference_workflow(inputs, tmp_path, dataset_dir=str(Path(inputs.scans[0]).parents[1]))
    expected = Model(inputs.root).pipeline.preprocessing({"image": inputs.scans[0]})["image"]
    images = [item["image"] for batch in workflow.parser.get_parsed_content("dataloader") for item in batch]
    np.testing.assert_array_equal(images, [expected, expected])


def test_stock_dataloader_batches_and_loads_in_a_worker(inputs, run_inference):
    loader = {"_target_": "DataLoader", "dataset": "@dataset", "batch_size": 2, "num_workers": 1}
    loader["multiprocessing_context"] = "fork"  # Another start method would import MONAI again.
    masks = run_inference({"datalist": inputs.scans, "dataloader": loader, "handlers": [OUTPUT_RECORDER]})
    assert [len(batch) for batch in RECORDED["output"]] == [2]
    np.testing.assert_equal(masks, dict.fromkeys(("first", "second"), inputs.expected_mask))


def test_handlers_see_each_prediction_even_if_the_result_exists(inputs, run_inference):
    run_inference({"datalist": inputs.scans[:1]})
    run_inference({"datalist": inputs.scans, "handlers": [OUTPUT_RECORDER]})
    predictions = [output["pred"][0] for batch in RECORDED["output"] for output in batch]
    np.testing.assert_array_equal(predictions, [inputs.expected_mask] * 2)


def test_rerun_skips_the_network(inputs, run_inference, monkeypatch, capsys):
    run_inference({"datalist": inputs.scans[:1]})
    monkeypatch.delattr("custom_nets.transforms.Pipeline.segment_preprocessed")
    run_inference({"dataset#data": [{"image": inputs.scans[0]}]})
    assert "already done" in capsys.readouterr().out


def test_checkpoint_loader_replaces_the_weights_and_their_checksum(inputs, run_inference, tmp_path):
    state = torch.load(get_weights_path(inputs.root))
    state["head.weight"].zero_()
    state["head.bias"][0] = state["head.bias"].max() + 1 if inputs.root.name == "tamunet_spect" else -9
    torch.save(state, checkpoint := tmp_path / "background.pt")
    handler = {"_target_": "CheckpointLoader", "load_path": str(checkpoint), "load_dict": {"model": "@network"}}
    assert not run_inference({"datalist": inputs.scans[:1], "handlers": [handler]})["first"].any()
    assert read_result(tmp_path / "out/first")["weights"]["sha256"] == compute_checksum([checkpoint])


@pytest.mark.parametrize(
    "inferer",
    [
        {"_target_": "SimpleInferer"},
        {"_target_": "SlidingWindowInferer", "roi_size": [64, 64]},
        {"_target_": "SliceInferer", "roi_size": [64, 64], "spatial_dim": 0},
    ],
    ids=lambda inferer: inferer["_target_"],
)
def test_stock_inferer_replaces_the_default(inputs, run_inference, monkeypatch, inferer):
    monkeypatch.delattr("custom_nets.transforms.ct.inferer.infer_tta_variant")
    mask = run_inference({"datalist": inputs.scans[:1], "inferer": inferer})["first"]
    assert (mask != inputs.expected_mask).sum() < 0.05 * np.count_nonzero(inputs.expected_mask)


def test_stock_inferer_determines_the_logits(inputs, run_inference):
    inferer = {"_target_": "tests.user_code.ZeroInputInferer"}
    assert not run_inference({"datalist": inputs.scans[:1], "inferer": inferer})["first"].any()


def test_stock_postprocessing_changes_the_saved_mask(inputs, run_inference):
    largest = {"_target_": "KeepLargestConnectedComponentd", "keys": "pred", "independent": False}
    steps = Model(inputs.root).config["postprocessing"]["transforms"]
    mask = run_inference({"datalist": inputs.scans[:1], "postprocessing#transforms": [*steps, largest]})["first"]
    assert 0 < np.count_nonzero(mask) < 0.7 * np.count_nonzero(inputs.expected_mask)


def test_stock_image_saver_writes_the_mask_with_the_scans_geometry(inputs, run_inference, tmp_path):
    saver = {"_target_": "SaveImaged", "keys": "pred", "output_dir": str(tmp_path), "separate_folder": False}
    steps = Model(inputs.root).config["postprocessing"]["transforms"]
    run_inference({"datalist": inputs.scans[:1], "postprocessing#transforms": [*steps, saver]})
    scan = read_scan(inputs.scans[0])
    np.testing.assert_array_equal(
        get_modality(scan).masks.read_mask(tmp_path / "first_trans.nii.gz", scan), inputs.expected_mask
    )


def test_invalid_scan_does_not_stop_the_others(inputs, run_inference, tmp_path):
    (invalid := tmp_path / "invalid.nii").write_bytes(b"invalid")
    with pytest.raises(InputError, match="1 of 2 cases failed"):
        run_inference({"datalist": [str(invalid), inputs.scans[0]]})
    assert read_masks(tmp_path / "out").keys() == {"first"}


def test_shard_selects_a_subset(inputs, run_inference):
    assert run_inference({"datalist": inputs.scans, "shard": "2/2"}).keys() == {"second"}
