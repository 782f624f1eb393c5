"""Ensembles, probabilities and scans in memory."""

import shutil

import nibabel as nib
import numpy as np
import pytest
from monai.data import MetaTensor
from monai.transforms import LoadImage
from PIL import Image

from custom_nets import api
from custom_nets.errors import InputError
from tests.builders import make_torso_nifti, read_result
from tests.bundle_runner import set_threshold_weights


@pytest.fixture
def ct_run(tiny_ct_run, tmp_path):
    set_threshold_weights(shutil.copytree(tiny_ct_run, tmp_path / "run"))
    nib.save(make_torso_nifti((5.0, 5.0, 10.0))[0], tmp_path / "ct.nii.gz")
    return tmp_path / "run"


def test_an_ensemble_takes_the_mean_of_the_logits(study_file, tmp_path, kidneyseg):
    names = ["tamunet_spect", "baselines"]
    assert (
        kidneyseg("renogram", study_file, "-o", tmp_path, "--probabilities", *(f"--bundle={name}" for name in names))[0]
        == 0
    )
    ensemble_probabilities = np.load(tmp_path / "study/probabilities.npy")
    product = np.sqrt(np.prod([api.segment(study_file, bundle=name).probabilities() for name in names], axis=0))
    assert np.allclose(ensemble_probabilities, product / product.sum(axis=0), atol=0.02)
    assert (ensemble_probabilities.argmax(axis=0) == Image.open(tmp_path / "study/mask.png")).mean() > 0.998
    assert sorted(read_result(tmp_path / "study")["weights"]["name"].split(" + ")) == sorted(names)
    with pytest.raises(InputError, match="cannot form an ensemble"):
        api.segment(study_file, bundle=["tamunet_spect", "pst_unet_kits19"])


def test_probabilities_can_be_added_later_match_the_grid_and_survive_an_edit(ct_run, tmp_path, kidneyseg):
    command, directory = (
        ("segment", tmp_path / "ct.nii.gz", "-o", tmp_path / "out", "--bundle", ct_run),
        tmp_path / "out/ct",
    )
    assert kidneyseg(*command)[0] == 0
    assert kidneyseg(*command, "--probabilities")[0] == 0
    mask, stored = (nib.load(directory / f"{name}.nii.gz") for name in ("mask", "probabilities"))
    kidney, values = mask.get_fdata() > 0, stored.get_fdata()
    assert np.allclose(stored.affine, mask.affine)
    assert values.shape == (*mask.shape, 3)
    assert 1.001 > values[kidney, 0].mean() > 0.7 > 10 * values[~kidney, 0].mean()
    nib.save(nib.Nifti1Image(0 * np.asarray(mask.dataobj), mask.affine), directory / "mask.nii.gz")
    assert kidneyseg(*command)[0] == 0
    assert np.array_equal(nib.load(directory / "probabilities.nii.gz").get_fdata(), values)
    assert "other_mask" not in [flag["code"] for flag in read_result(directory)["flags"]]


def test_a_scan_in_memory_gives_the_result_of_its_file(ct_run, tmp_path):
    image, expected = nib.load(tmp_path / "ct.nii.gz"), api.segment(tmp_path / "ct.nii.gz", bundle=ct_run)
    tensor = LoadImage(ensure_channel_first=True)(tmp_path / "ct.nii.gz")
    for scan, affine in ((image, None), (tensor, None), (image.get_fdata(), image.affine)):
        result = api.segment(scan, affine=affine, bundle=ct_run)
        assert expected.mask.any()
        assert np.array_equal(result.mask, expected.mask)
        assert result.measurements.volume_ml == expected.measurements.volume_ml
    for scan, message in ((image.get_fdata(), "affine="), (MetaTensor(image.get_fdata()), "default affine")):
        with pytest.raises(InputError, match=message):
            api.segment(scan, bundle=ct_run)
