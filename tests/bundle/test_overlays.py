"""The edits that a user of the MONAI zoo makes, each with its effect."""

import pytest
import torch
from monai.bundle import ConfigParser, create_workflow
from monai.engines import SupervisedEvaluator, SupervisedTrainer
from monai.losses import DiceLoss
from monai.networks.nets import UNet

from custom_nets import api
from custom_nets.bundle.config_references import find_unused_keys
from custom_nets.bundle.migrations.apply import CONFIG_KINDS
from custom_nets.bundle.model import Model
from custom_nets.bundle.paths import SHIPPED_BUNDLES_DIRECTORY
from custom_nets.errors import InputError
from custom_nets.io.atomic_files import read_json, write_json
from tests.builders import write_kits_dataset
from tests.bundle_runner import TINY, TINY_PST, TINY_TAMUNET, run_config, train_bundle
from tests.user_code import RECORDED

TINY_UNET = TINY | {"simulated_patients": 5, "image_size": 32}
RECORDING_HANDLER = {"_target_": "tests.user_code.RecordingHandler"}
STEP_SCHEDULER = {
    "_target_": "torch.optim.lr_scheduler.StepLR",
    "optimizer": "@optimizer",
    "step_size": 1,
    "gamma": 0.5,
}


@pytest.fixture(scope="module")
def kits(tmp_path_factory):
    return write_kits_dataset(tmp_path_factory.mktemp("overlays") / "kits", 3)


@pytest.fixture(params=["tamunet_spect", "pst_unet_kits19", "baselines"])
def bundle(request):
    return request.param


@pytest.fixture
def train_with(bundle, tmp_path, kits):
    tiny = {"tamunet_spect": TINY_TAMUNET, "pst_unet_kits19": TINY_PST | {"dataset_dir": kits}, "baselines": TINY_UNET}

    def run(overlay, **settings):
        RECORDED.clear()
        write_json(
            tmp_path / "overlay.json",
            overlay | {"+train::handlers": [*overlay.get("+train::handlers", []), RECORDING_HANDLER]},
        )
        settings |= {key: value for key, value in tiny[bundle].items() if key not in settings}
        if "network_def" in overlay:
            settings = {key: value for key, value in settings.items() if "#" not in key and key != "pretrained"}
        return train_bundle(bundle, tmp_path / "runs", tmp_path / "overlay", **settings)

    return run


def collect_recorded_values(key):
    return torch.cat([sample[key].flatten() for output in RECORDED["output"] for sample in output])


def test_a_users_and_a_stock_transform_reach_the_network(train_with):
    shift = {"_target_": "RandShiftIntensityd", "keys": "image", "offsets": [0.5, 0.5], "prob": 1.0}
    train_with(
        {
            "+train::random_transforms": [{"_target_": "tests.user_code.ConstantImaged"}, shift],
            "train::batch_transforms": [],
        }
    )
    assert collect_recorded_values("image").min() == pytest.approx(0.75) == collect_recorded_values("image").max()


def test_a_data_sets_own_transform_and_a_batch_transform_reach_the_network(train_with):
    double_intensity = {"_target_": "ScaleIntensityd", "keys": "image", "minv": None, "maxv": None, "factor": 1.0}
    train_with(
        {
            "train::dataset::transform": {"_target_": "tests.user_code.ConstantImaged"},
            "train::batch_transforms": [double_intensity],
        }
    )
    assert collect_recorded_values("image").min() == pytest.approx(0.5) == collect_recorded_values("image").max()


def test_learning_rate_and_scheduler_overrides_apply(train_with):
    train_with({"optimizer::lr": 0.004, "lr_scheduler": STEP_SCHEDULER}, epochs=2)
    assert RECORDED["lr"] == pytest.approx([0.004, 0.004, 0.002, 0.002])


def test_added_schedule_handler_replaces_the_default_and_resumes(train_with):
    handler = {"_target_": "LrScheduleHandler", "lr_scheduler": STEP_SCHEDULER, "epoch_level": False}
    run = train_with({"optimizer::lr": 0.004, "user_handler": handler, "+train::handlers": ["@user_handler"]})
    run_config("training", run, "train", resume=run, epochs=2)
    assert RECORDED["lr"] == pytest.approx([0.004, 0.002, 0.001, 0.0005])


def test_stock_loss_is_used(train_with, bundle):
    settings = {"sigmoid": True} if bundle == "pst_unet_kits19" else {"softmax": True}
    only_main_head = {"head_weights": [1, 0, 0]} if bundle == "pst_unet_kits19" else {}
    train_with({"loss": {"_target_": "DiceLoss", **settings}} | only_main_head)
    pred, label = (torch.stack([sample[key] for sample in RECORDED["output"][0]]).float() for key in ("pred", "label"))
    expected = DiceLoss(**settings)(pred.masked_fill(label < 0, -14), label.clamp(min=0))
    assert RECORDED["output"][0][0]["loss"].item() == pytest.approx(expected.item(), abs=1e-4)


def test_stock_handlers_and_metrics_in_validation(train_with):
    saver = {"_target_": "CheckpointSaver", "save_dir": "$@run_folder.path", "save_dict": {"model": "@network"}}
    dice = {
        "_target_": "MeanDice",
        "num_classes": 4,
        "output_transform": "$monai.handlers.from_engine(['pred', 'label'])",
    }
    run = train_with(
        {
            "+validate::handlers": [saver | {"save_key_metric": True}],
            "validate::evaluator::additional_metrics": {"stock": dice},
        }
    )
    (saved,), (trainer,) = run.glob("model_key_metric=*.pt"), RECORDED["trainer"]
    assert f"{trainer.history[0]['validation_score']:.4f}" in saved.name
    assert isinstance(trainer, SupervisedTrainer)
    assert type(trainer.validator) is SupervisedEvaluator
    assert 0.1 < trainer.validator.state.metrics["stock"] < 1


def test_stock_network_trains_and_segments(train_with, bundle, kits, study_file):
    network = {
        "_target_": "UNet",
        "spatial_dims": 2,
        "in_channels": 1,
        "out_channels": 3,
        "channels": [4, 8],
        "strides": [2],
    }
    run = train_with({"network_def": network})
    scan = kits / "case_09000" if bundle == "pst_unet_kits19" else study_file
    assert isinstance(Model(run).pipeline.network, UNet)
    assert api.segment(scan, bundle=run).probabilities().std() > 0


def test_deterministic_transform_applies_to_training_and_inference(train_with, bundle, kits, study_file):
    clip_to_zero = {"_target_": "ThresholdIntensityd", "keys": ["image"], "threshold": 0, "above": False}
    run = train_with(
        {
            "+train::deterministic_transforms": [clip_to_zero],
            "train::random_transforms": [],
            "train::batch_transforms": [],
        }
    )
    scan = kits / "case_09000" if bundle == "pst_unet_kits19" else study_file
    image = Model(run).pipeline.preprocessing({"image": scan})["image"]
    assert max(collect_recorded_values("image").max(), image.max()) < 0.21  # 0 HU
    with pytest.raises(InputError, match="moves pixels"):
        train_with({"+train::deterministic_transforms": [{"_target_": "Flipd", "keys": ["image"]}]})


@pytest.mark.parametrize("bundle", ["tamunet_spect"])
def test_run_without_handlers_saves_final_weights(train_with):
    assert read_json(train_with({"train::handlers": []}) / "run.json")["best_epoch"] == 1


def test_every_key_of_a_shipped_config_is_used(bundle):
    directory = SHIPPED_BUNDLES_DIRECTORY / bundle / "configs"
    overlays = [path for path in directory.glob("*.json") if path.stem not in (*CONFIG_KINDS, "metadata")]
    bases = {path: [directory / path.name.replace("_paper", "")] * ("_paper" in path.name) for path in overlays}
    unused = {
        path: find_unused_keys(ConfigParser.load_config_files([directory / "train.json", *bases[path], path]))
        for path in overlays
    }
    assert not [key for path in overlays for key in read_json(path) if key in unused[path]]
    assert not set.intersection(*unused.values())  # The baselines' keys for CT wait for an overlay.
    assert not find_unused_keys(read_json(directory / "inference.json")) | find_unused_keys(
        read_json(directory / "evaluate.json")
    )
    assert find_unused_keys(read_json(directory / "inference.json") | {"spare": 1}) == {"spare"}


def test_an_inference_workflows_network_has_the_bundles_weights(bundle):
    workflow = create_workflow(
        config_file=str(SHIPPED_BUNDLES_DIRECTORY / bundle / "configs/inference.json"), workflow_type="infer"
    )
    stored = torch.load(SHIPPED_BUNDLES_DIRECTORY / bundle / "models/model.pt")
    assert all(torch.equal(tensor, stored[key].to(tensor)) for key, tensor in workflow.network_def.state_dict().items())


def test_uninitialized_config_is_rejected(tmp_path):
    parser = ConfigParser(
        read_json(SHIPPED_BUNDLES_DIRECTORY / "baselines/configs/train.json")
        | TINY_UNET
        | {"output_dir": str(tmp_path)}
    )
    for key, message in (("run", "has not run"), ("initialize::0", "only inside a MONAI workflow")):
        with pytest.raises(RuntimeError) as raised:
            parser.get_parsed_content(key)
        assert message in str(raised.value.__cause__)
