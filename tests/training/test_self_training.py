import shutil

import numpy as np
import pytest
import torch

from custom_nets.cases.splits import read_split
from custom_nets.errors import InputError
from custom_nets.io.csv_tables import write_table
from custom_nets.training import PatientSplit, RunDirectory
from custom_nets.training.ct.pseudo_labels import CLASS_BITS, derive_labels, encode_labels
from tests.builders import write_kits_dataset
from tests.bundle_runner import TINY_PST, run_config, set_threshold_weights, train_bundle

RIGHT, LEFT = (np.s_[2:8, 20:44, columns] for columns in (slice(10, 34), slice(62, 86)))
MASS, DISTANT = np.s_[3:7, 26:38, 68:80], np.s_[18, 50:62, 40:56]


class Teacher:
    """Probabilities of three variants for 20 slices with two kidneys."""

    def __init__(self):
        self.variants, self.intensity = torch.full((3, 3, 20, 64, 96), 0.01), torch.full((20, 64, 96), 0.6)
        self.variants[:, 0, *RIGHT] = self.variants[:, 0, *LEFT] = 0.99

    def derive_labels(self, scan_class=None):
        """Return classes (slices, rows, columns), ignore masks (3, slices, rows, columns) and the usable slices."""
        probabilities, ignore, is_usable = derive_labels(
            self.variants.transpose(1, 2), self.intensity[:, None], scan_class
        )
        codes = encode_labels(probabilities, ignore, (64, 96))
        return codes & CLASS_BITS, np.array([codes & bit > 0 for bit in (4, 8, 16)]), is_usable.numpy()


def test_confident_kidneys_become_labels():
    teacher = Teacher()
    classes, ignore, is_usable = teacher.derive_labels()
    assert np.array_equal(classes, teacher.variants[0, 0] > 0.5)
    assert not ignore.any()
    assert is_usable.all()


def test_disagreeing_variants_are_ignored_near_a_kidney_and_background_far_from_it():
    teacher, pole = Teacher(), np.s_[8, 24:40, 66:82]
    teacher.variants[0, 0, *pole] = teacher.variants[0, 0, *DISTANT] = 0.9
    classes, ignore, _ = teacher.derive_labels()
    assert ignore[0, *pole].all()
    assert not ignore[0, *DISTANT].any()
    assert not classes[DISTANT].any()


def test_side_without_a_kidney_is_ignored():
    teacher = Teacher()
    teacher.variants[:, 0, *RIGHT] = 0.01
    ignore = teacher.derive_labels()[1]
    assert ignore[0, *RIGHT].all()
    assert not ignore[0, *LEFT].any()


@pytest.mark.parametrize(
    ("scan_class", "mass_intensity", "expected"),
    [(None, 0.3, 2), ("tumour", 0.3, 2), ("cyst", 0.3, 3), ("cyst", 0.6, 1), ("normal", 0.3, 1)],
)
def test_scan_class_overrules_the_class_of_a_mass(scan_class, mass_intensity, expected):
    teacher = Teacher()
    teacher.variants[:, 1, *MASS], teacher.intensity[MASS] = 0.99, mass_intensity
    classes, ignore, _ = teacher.derive_labels(scan_class)
    assert set(classes[MASS].flat) == {expected}
    assert not ignore[1, *MASS].any()


def test_tumour_slices_in_which_the_teacher_finds_none_are_not_used():
    teacher = Teacher()
    teacher.variants[:, 1, *MASS] = 0.99
    assert np.flatnonzero(teacher.derive_labels("tumour")[2]).tolist() == [3, 4, 5, 6]


@pytest.fixture
def unlabelled_directory(tmp_path):
    kits, directory = write_kits_dataset(tmp_path / "kits", 4), tmp_path / "unlabelled"
    directory.mkdir()
    for name in ("a", "b"):
        shutil.copy(next(kits.glob("*/imaging.nii.gz")), directory / f"{name}.nii.gz")
    rows = [{"file": "a.nii.gz", "split": "train", "class": "Tumor"}, {"file": "b.nii.gz", "split": "val", "class": ""}]
    write_table(directory / "index.csv", rows)
    return directory


def test_held_out_patients_are_not_self_trained_on(unlabelled_directory, tmp_path):
    kits = tmp_path / "kits"
    patients = PatientSplit(modality="ct", dataset_dir=str(kits), unlabelled_dir=[unlabelled_directory, kits])
    cases = patients.unlabelled_cases
    expected = [("a", "tumour"), *((case.patient, None) for case in patients.subsets["train"])]
    assert [(case.patient, scan_class) for case, scan_class in cases] == expected
    assert not any(case.label for case, _ in cases)


def test_unknown_class_is_named(unlabelled_directory):
    write_table(unlabelled_directory / "index.csv", [{"file": "a.nii.gz", "class": "abscess"}])
    with pytest.raises(InputError, match="abscess"):
        _ = PatientSplit(modality="ct", unlabelled_dir=str(unlabelled_directory)).unlabelled_cases


def test_self_training_changes_the_weights_and_resumes_exactly(unlabelled_directory, tmp_path, monkeypatch):
    write_table(unlabelled_directory / "index.csv", [{"file": "a.nii.gz", "class": "normal"}])
    settings = TINY_PST | {"dataset_dir": tmp_path / "kits", "validation_share": 0}
    set_threshold_weights(teacher := train_bundle("pst_unet_kits19", tmp_path / "teacher", **settings))
    settings |= {"weights": teacher, "epochs": 2, "self_train_interval": 2, "train#dataset#unlabelled_fraction": 0.6}
    supervised = train_bundle("pst_unet_kits19", tmp_path / "runs", **settings)
    settings |= {"unlabelled_dir": unlabelled_directory}
    complete = train_bundle("pst_unet_kits19", tmp_path / "runs", **settings)
    save_progress = RunDirectory.save_progress

    def interrupt_after_epoch_1(run_directory, trainer):
        save_progress(run_directory, trainer)
        if trainer.state.epoch == 1:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RunDirectory, "save_progress", interrupt_after_epoch_1)
        train_bundle("pst_unet_kits19", tmp_path / "resumed", **settings)
    (resumed,) = (tmp_path / "resumed").glob("pst_unet_*")
    run_config("training", resumed, "train", resume=resumed)

    weights = [torch.load(run / "models/model.pt") for run in (supervised, complete, resumed)]
    assert read_split(complete / "split.csv")["a"] == "train"
    assert (np.load(complete / "pseudo_labels/0.npy") & CLASS_BITS == 1).any()
    assert not torch.equal(weights[0]["head.weight"], weights[1]["head.weight"])
    torch.testing.assert_close(weights[1], weights[2], rtol=0, atol=0)
