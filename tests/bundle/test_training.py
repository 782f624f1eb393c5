import json

import nibabel as nib
import numpy as np
import pytest
import torch

from custom_nets import api
from custom_nets.errors import InputError
from custom_nets.io.csv_tables import read_table
from custom_nets.training.run_directory import RunDirectory
from custom_nets.training.validation import KeyMetric
from tests.builders import write_kits_dataset
from tests.bundle_runner import TINY_PST, TINY_TAMUNET, run_config, set_threshold_weights, train_bundle


def load_network_state(run):
    return torch.load(run / "resume.pt")["network"]


def are_states_equal(first, second, prefix=""):
    keys = [key for key in first if key.startswith(prefix)]
    assert keys, f"No key starts with {prefix!r}."
    return all(torch.equal(first[key], second[key]) for key in keys)


def mock_validation_scores(monkeypatch, scores):
    remaining = iter(scores)
    monkeypatch.setattr(
        KeyMetric, "compute_metric", lambda self, engine, name: engine.state.metrics.update({name: next(remaining)})
    )


def add_checkpoint_hook(monkeypatch, action):
    save = RunDirectory.save_progress
    monkeypatch.setattr(
        RunDirectory,
        "save_progress",
        lambda self, trainer: (save(self, trainer), action(self.path, trainer.state.epoch)),
    )


def test_encoder_weights_change_only_after_unfreezing(tmp_path, monkeypatch):
    states = []
    add_checkpoint_hook(monkeypatch, lambda run, epoch: states.append(load_network_state(run)))
    train_bundle(
        "tamunet_spect", tmp_path, **TINY_TAMUNET | {"epochs": 3, "frozen_epochs": 2, "separable_encoder": "true"}
    )
    assert are_states_equal(states[0], states[1], "encoder")
    assert not are_states_equal(states[0], states[1], "decoder")
    assert not are_states_equal(states[1], states[2], "encoder.0.1.1.weight")


def test_early_stopping_waits_for_the_unfreeze_and_stays_stopped(tmp_path, monkeypatch):
    mock_validation_scores(monkeypatch, [0.9, 0.5, 0.5, 0.5, 0.5])
    run = train_bundle("tamunet_spect", tmp_path, **TINY_TAMUNET | {"epochs": 9, "frozen_epochs": 3, "patience": 2})
    run_config("training", "tamunet_spect", "train", resume=run)
    status = json.loads((run / "run.json").read_text())
    assert (status["epochs"], status["best_epoch"]) == (5, 1)
    assert not are_states_equal(torch.load(run / "models/model.pt"), load_network_state(run))


@pytest.mark.parametrize("bundle", ["tamunet_spect", "pst_unet_kits19"])
def test_resumed_run_equals_uninterrupted_run(tmp_path, monkeypatch, bundle):
    settings = (
        TINY_TAMUNET
        if bundle == "tamunet_spect"
        else TINY_PST | {"dataset_dir": write_kits_dataset(tmp_path / "kits", 3)}
    )
    settings = settings | {"epochs": 3, "frozen_epochs": 1}
    uninterrupted = train_bundle(bundle, tmp_path / "unbroken", **settings)

    def interrupt(run, epoch):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        add_checkpoint_hook(patch, interrupt)
        train_bundle(bundle, tmp_path / "broken", **settings)
    (interrupted,) = (path.parent for path in (tmp_path / "broken").glob("*/run.json"))
    with pytest.raises(InputError, match="trained with batch_size 4, not 2"):
        run_config("training", bundle, "train", resume=interrupted, batch_size=2)
    run_config("training", bundle, "train", resume=interrupted, workers=1)
    assert are_states_equal(load_network_state(uninterrupted), load_network_state(interrupted))
    assert (uninterrupted / "scores.json").read_text() == (interrupted / "scores.json").read_text()
    run_config("training", interrupted, "train", resume=interrupted, epochs=4)
    assert len(read_table(interrupted / "curves.csv", "epoch")) == 4


def test_fine_tuning_retains_initial_weights_if_validation_does_not_improve(tmp_path, monkeypatch, kidneyseg):
    initial_run = train_bundle("tamunet_spect", tmp_path / "runs", **TINY_TAMUNET)
    kidneyseg("simulate", "-o", tmp_path / "scans", "-n", 3, "--protocol", "static", "--matrix", 64)
    assert kidneyseg("segment", tmp_path / "scans", "-o", tmp_path / "out")[0] == 0
    mock_validation_scores(monkeypatch, [0.8, 0.7])
    tuned = train_bundle(
        initial_run, tmp_path / "runs", weights=initial_run, dataset_dir=tmp_path / "out", unchecked="true"
    )
    assert "before fine-tuning" in (tuned / "docs/README.md").read_text()
    assert are_states_equal(*(torch.load(run / "models/model.pt") for run in (initial_run, tuned)))
    assert not are_states_equal(load_network_state(initial_run), load_network_state(tuned))


def test_divergence_stops_and_keeps_the_last_good_weights(tmp_path, monkeypatch):
    initial_run = train_bundle("tamunet_spect", tmp_path / "start", **TINY_TAMUNET)
    with pytest.raises(InputError, match="diverged"):
        train_bundle(initial_run, tmp_path / "runs", weights=initial_run, learning_rate=1e30, frozen_epochs=0)
    (weights_path,) = (tmp_path / "runs").glob("*/models/model.pt")
    assert are_states_equal(torch.load(weights_path), torch.load(initial_run / "models/model.pt"))


def test_ct_run_records_its_training_patients_and_segments(tmp_path, capsys):
    data = write_kits_dataset(tmp_path / "kits", 3)
    (data / "data_source.json").write_text('{"name": "KiTS", "licence": "CC-BY-NC-SA-4.0", "public": true}')
    run = train_bundle(
        "pst_unet_kits19", tmp_path / "runs", **TINY_PST, dataset_dir=data, validation_share=0, accumulate=2
    )
    assert len(json.loads((run / "configs/metadata.json").read_text())["data_sources"][0]["patients"]) == 2
    assert "CC BY-NC-SA" in (run / "LICENSE").read_text()
    run_config("evaluating", run, "evaluate", dataset_dir=data, output_dir=tmp_path / "scores")
    assert "trained on 2 of these patients" in capsys.readouterr().out
    set_threshold_weights(run)
    run_config("inference", run, "inference", dataset_dir=data / "case_09000", output_dir=tmp_path / "out")
    mask = api.segment(data / "case_09000", bundle=run).mask
    assert 0 < mask.mean() < 0.2
    assert np.array_equal(nib.load(tmp_path / "out/case_09000/mask.nii.gz").dataobj, mask)


def test_the_papers_recipes_run_at_a_tiny_size(tmp_path):
    nm = train_bundle("tamunet_spect", tmp_path / "nm", "paper", **TINY_TAMUNET, amp="false")
    assert json.loads((nm / "configs/train.json").read_text())["amp"] is False
    ct = train_bundle(
        "pst_unet_kits19",
        tmp_path / "ct",
        "paper",
        **TINY_PST | {"crop_sizes": [[128, 128]], "samples_per_epoch": 4},
        dataset_dir=write_kits_dataset(tmp_path / "kits", 3),
    )
    assert "momentum_buffer" in torch.load(ct / "resume.pt")["optimizer"]["state"][0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epocs": 9}, "Did you mean 'epochs'"),
        ({"augmentation": []}, "no setting 'augmentation'"),
        ({"preprocessing": []}, "Did you mean 'train::preprocessing'"),
        ({"train#random_transform": []}, "Did you mean 'train::random_transforms'"),
        ({"learning_rate": 0.1, "optimizer#lr": 0.1}, "'learning_rate' would have no effect"),
        ({"train#dataloader#num_workers": 1, "train#dataloader#persistent_workers": True}, "'workers' would"),
        ({"amp": "maybe"}, "true or false"),
        ({"epochs": 0}, "at least 1"),
        ({"dataset_dir": "nowhere"}, "does not exist"),
        ({"weights": "nowhere"}, "not a bundle"),
        ({"weights": "tamunet_spect"}, "does not match"),
        ({"resume": "."}, "not a training run"),
    ],
)
def test_invalid_settings_are_rejected_before_any_file_is_written(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        train_bundle("tamunet_spect", tmp_path, **TINY_TAMUNET | settings)
    assert not list(tmp_path.iterdir())


def test_validation_patients_of_an_nnunet_fold_are_scored(tmp_path):
    names = [f"simulated_{seed:05d}" for seed in range(5)]
    folds = [{"train": names[2:], "val": names[:2]}, {"train": names[:3], "val": names[3:]}]
    (path := tmp_path / "splits_final.json").write_text(json.dumps(folds))
    run = train_bundle("tamunet_spect", tmp_path / "runs", **TINY_TAMUNET, split=path, fold=1)
    assert [row["patient"] for row in read_table(run / "scores.csv", "patient")] == names[3:]
    with pytest.raises(InputError, match="holds 2 folds"):
        train_bundle("tamunet_spect", tmp_path / "runs", **TINY_TAMUNET, split=path)
