"""A full disk, Ctrl-C and two runs on one directory lose nothing that was finished."""

import errno
import itertools
import os
import pickle
import shutil

import pytest
import torch
from filelock import FileLock
from monai.bundle import create_workflow

from custom_nets.bundle.model import Model
from custom_nets.bundle.paths import SHIPPED_BUNDLES_DIRECTORY
from custom_nets.errors import InputError
from custom_nets.io.raster_images import write_palette_mask
from tests.builders import write_kits_dataset
from tests.bundle_runner import TINY_TAMUNET, run_config, train_bundle

DISK_FULL = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def fail_at_write(patch, number, error):
    writes = itertools.count()

    def fsync(descriptor):
        if next(writes) == number:
            os.truncate(descriptor, 10)
            raise error

    patch.setattr(os, "fsync", fsync)


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("error", [DISK_FULL, KeyboardInterrupt()], ids=["full disk", "Ctrl-C"])
def test_a_cohort_interrupted_at_any_write_resumes_to_the_same_files(
    tmp_path, study_file, kidneyseg, monkeypatch, error
):
    assert kidneyseg("renogram", study_file, "-o", tmp_path / "uninterrupted")[0] == 0
    expected = read_files(tmp_path / "uninterrupted")
    for number in range(6):
        command = ("renogram", study_file, "-o", output := tmp_path / str(number))
        with monkeypatch.context() as patch:
            fail_at_write(patch, number, error)
            exit_code, console_text = kidneyseg(*command)
        assert exit_code != 0
        assert error is not DISK_FULL or "No space left" in console_text
        assert read_files(output).items() < expected.items()
        assert kidneyseg(*command)[0] == 0
        assert read_files(output) == expected


@pytest.mark.parametrize("number", range(5))
def test_a_full_disk_while_overwriting_keeps_the_edited_mask(
    tmp_path, study_file, healthy, kidneyseg, monkeypatch, number
):
    command, mask = ("renogram", study_file, "-o", tmp_path, "--overwrite"), tmp_path / "study/mask.png"
    kidneyseg(*command)
    write_palette_mask(mask, healthy.mask)
    edited = mask.read_bytes()
    fail_at_write(monkeypatch, number, DISK_FULL)
    assert kidneyseg(*command)[0] == 1
    assert edited in read_files(mask.parent).values()


def test_training_resumes_after_a_full_disk(tmp_path, monkeypatch):
    settings = TINY_TAMUNET | {"epochs": 2}
    uninterrupted = train_bundle("tamunet_spect", tmp_path / "uninterrupted", **settings)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space left"):
        fail_at_write(patch, 12, DISK_FULL)
        train_bundle("tamunet_spect", tmp_path / "interrupted", **settings)
    (run,) = (tmp_path / "interrupted").iterdir()
    assert Model(run).pipeline
    run_config("training", run, "train", resume=run)
    torch.testing.assert_close(
        *(torch.load(directory / "resume.pt")["network"] for directory in (run, uninterrupted)), rtol=0, atol=0
    )


def test_a_second_run_on_one_directory_is_refused(tmp_path, study_file, kidneyseg, tiny_ct_run):
    with FileLock(tmp_path / ".lock"):
        assert "Another run is writing" in kidneyseg("renogram", study_file, "-o", tmp_path)[1]
    with FileLock(tiny_ct_run / ".lock"), pytest.raises(InputError, match="Another process is training"):
        run_config("training", tiny_ct_run, "train", resume=tiny_ct_run)


@pytest.mark.parametrize("bundle", ["tamunet_spect", "pst_unet_kits19"])
def test_what_a_spawned_worker_gets_can_be_pickled(tmp_path, bundle):
    config_file = str(SHIPPED_BUNDLES_DIRECTORY / bundle / "configs/train.json")
    data = {"dataset_dir": str(write_kits_dataset(tmp_path / "kits", 3))} if "kits" in bundle else {}
    loader = create_workflow(config_file=config_file, output_dir=str(tmp_path), **data).parser.get_parsed_content(
        "train::dataloader"
    )
    loader.dataset.load_cases()
    batches, _, _ = pickle.loads(pickle.dumps((loader.dataset, loader.collate_fn, loader.worker_init_fn)))
    torch.testing.assert_close(batches[3], loader.dataset[3], rtol=0, atol=0)


def test_weights_that_hold_objects_are_refused(tmp_path, tiny_ct_run):
    bundle = shutil.copytree(tiny_ct_run, tmp_path / "bundle")
    torch.save(Model(bundle).pipeline.network, bundle / "models/model.pt")
    with pytest.raises(InputError, match="cannot be read as a state dict of tensors"):
        Model(bundle).load()
