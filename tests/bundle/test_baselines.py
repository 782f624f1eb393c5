import copy

import nibabel as nib
import numpy as np
import pytest
import torch
from monai.bundle import ConfigParser

from custom_nets.bundle.config_references import find_dependencies, flatten_keys
from custom_nets.bundle.model import Model
from custom_nets.bundle.paths import SHIPPED_BUNDLES_DIRECTORY
from custom_nets.io.atomic_files import read_json
from custom_nets.nets import Threshold
from custom_nets.nets.pst_unet import BACKGROUND_LOGIT
from custom_nets.training.trainer import Trainer
from tests.builders import read_scan, write_kits_dataset
from tests.bundle_runner import TINY, TINY_PST, TINY_TAMUNET, train_bundle

TINY_PLANAR = TINY | {"simulated_patients": 5, "image_size": 32}
TINY_SLICES = {key: value for key, value in TINY_PST.items() if "#" not in key}
TINY_VOLUMES = TINY | {"pixel_mm": 5.0, "slice_step_mm": 20.0, "patch_size": [8, 32, 32]}
METHODS = [
    ("tamunet_spect", name, TINY_TAMUNET)
    for name in ("no_attention", "dense_decoder", "dense_no_attention", "all_separable")
]
METHODS += [("pst_unet_kits19", name, TINY_PST) for name in ("relu", "no_fusion", "relu_no_fusion")]
METHODS += [("baselines", name, TINY_PLANAR) for name in ("threshold", "unet", "attention_unet")]
METHODS += [("baselines", name, TINY_VOLUMES) for name in ("unet3d", "residual_unet3d", "preact_unet3d")]
METHODS += [("baselines", "unet_ct", TINY_SLICES), ("baselines", "ds_transunet", TINY_PST)]


def compute_threshold_logits(image, logits, is_ct):
    """Return logits of the shape of `logits`, with kidney where `image` is above a threshold."""
    if not is_ct:
        return Threshold()(image).view_as(logits)
    threshold_logits = torch.full_like(logits, -10)
    threshold_logits[:, :1] = 100 * (image - 0.45)
    return threshold_logits


@pytest.mark.parametrize(("bundle", "overlay", "settings"), METHODS, ids=[method[1] for method in METHODS])
def test_every_overlay_trains_is_scored_and_segments(
    tmp_path, monkeypatch, study_file, healthy, bundle, overlay, settings
):
    is_ct = "pixel_mm" in settings
    data = {"dataset_dir": write_kits_dataset(tmp_path / "kits", 3)} if is_ct else {}
    initial_states, fit = [], Trainer.run
    monkeypatch.setattr(
        Trainer, "run", lambda self: (initial_states.append(copy.deepcopy(self.network.state_dict())), fit(self))
    )
    run = train_bundle(bundle, tmp_path / "runs", overlay, **settings, **data, frozen_epochs=0)
    assert overlay in run.name
    assert read_json(run / "scores.json")["patients"] == 1

    model = Model(run)
    network = model.pipeline.network
    weights = {name: tensor for name, tensor in network.named_parameters() if not name.endswith("bias")}
    assert sum(not torch.equal(initial_states[0][name], tensor) for name, tensor in weights.items()) > len(weights) / 2

    # Two training steps leave every mask empty, so the logits are replaced by a threshold on the network's input.
    network.register_forward_hook(lambda _, inputs, logits: compute_threshold_logits(inputs[0], logits, is_ct))
    scan = read_scan(tmp_path / "kits/case_09000/imaging.nii.gz" if is_ct else study_file)
    expected = np.asarray(nib.load(tmp_path / "kits/case_09000/segmentation.nii.gz").dataobj) if is_ct else healthy.mask
    actual = model.predict_mask(scan)
    assert 2 * ((actual > 0) & (expected > 0)).sum() / ((actual > 0).sum() + (expected > 0).sum()) > 0.6


@pytest.mark.parametrize("name", ["unet_ct", "ds_transunet", "unet3d", "residual_unet3d", "preact_unet3d"])
def test_each_papers_size_takes_its_own_input(name):
    parser = ConfigParser()
    parser.read_config(
        [SHIPPED_BUNDLES_DIRECTORY / f"baselines/configs/{file}.json" for file in ("train", name, f"{name}_paper")]
    )
    size = parser["patch_size"] if "3d" in name else parser["crop_sizes"][0]
    with torch.device("meta"):
        assert parser.get_parsed_content("network_def").eval()(torch.empty(1, 1, *size)).shape == (
            1,
            2 if "3d" in name else 3,
            *size,
        )


@pytest.mark.parametrize(
    ("bundle", "overlay"),
    [("tamunet_spect", "unet"), ("pst_unet_kits19", "unet_ct"), ("pst_unet_kits19", "ds_transunet")],
)
def test_baselines_get_the_same_data_steps_and_loss_as_the_papers_networks(bundle, overlay):
    paper_config = flatten_keys(read_json(SHIPPED_BUNDLES_DIRECTORY / bundle / "configs/train.json"))
    baseline_config = flatten_keys(
        ConfigParser.load_config_files(
            [SHIPPED_BUNDLES_DIRECTORY / f"baselines/configs/{name}.json" for name in ("train", overlay)]
        )
    )
    names = find_dependencies(
        {"train::dataloader", "validate::preprocessing", "validate::inferer", "loss"}, paper_config
    )
    names = names - {"patients", "batch_size"} | {"validate::postprocessing", "train::batch_transforms"}
    if overlay != "unet":  # Self-training and the confidence thresholds are PST-UNet's own.
        baseline_config["train::batch_transforms"] = baseline_config["slice_augmentation"]
        del paper_config["validate::inferer"]["seed_logit"]
        del paper_config["train::dataset"]["unlabelled_cases"], paper_config["train::dataset"]["unlabelled_fraction"]
        names -= {"unlabelled_dir", "min_kidney_logit", "validate::postprocessing"}
    assert {name: baseline_config[name] for name in names} == {name: paper_config[name] for name in names}


@pytest.mark.parametrize("name", ["unet_ct", "unet3d"])
def test_ct_baselines_start_as_background_unless_given_weights(tmp_path, name):
    def read_output_bias(run):
        weights = torch.load(run / "models/model.pt")
        return [tensor for key, tensor in weights.items() if key.endswith("bias") and len(tensor) in (2, 3)][-1][:2]

    settings = (TINY_VOLUMES if "3d" in name else TINY_SLICES) | {
        "dataset_dir": write_kits_dataset(tmp_path / "kits", 3),
        "learning_rate": 1e-9,
    }
    run = train_bundle("baselines", tmp_path / "runs", name, **settings)
    assert read_output_bias(run).tolist() == pytest.approx([BACKGROUND_LOGIT] * 2)
    weights = torch.load(run / "models/model.pt")
    torch.save(
        {key: value + 1 if key.endswith("bias") else value for key, value in weights.items()}, run / "models/model.pt"
    )
    tuned = train_bundle("baselines", tmp_path / "runs", name, **settings, weights=run)
    assert read_output_bias(tuned).tolist() == pytest.approx([BACKGROUND_LOGIT + 1] * 2)
