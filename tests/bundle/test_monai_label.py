"""The real MONAI Label server, through its HTTP API."""

import os
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import torch

from custom_nets import api
from custom_nets.bundle.pack import pack_bundle
from custom_nets.bundle.paths import PACKAGE_DIRECTORY
from custom_nets.io.atomic_files import compute_checksum
from custom_nets.nm.simulation.study import simulate_study
from tests.builders import make_torso_nifti
from tests.label_client import hide_undeclared_packages, request_mask, start_label_server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if not (environment := os.environ.get("KIDNEYSEG_LABEL_ENVIRONMENT")):
        pytest.skip("KIDNEYSEG_LABEL_ENVIRONMENT does not name a directory to install MONAI Label in")
    directory = tmp_path_factory.mktemp("label")
    hide_undeclared_packages(directory / "app", Path(environment))
    with start_label_server(directory, environment) as client:
        yield client, directory


def request_mask_image(server, model, path, **params):
    client, directory = server
    (directory / "answer.nii.gz").write_bytes(request_mask(client, model, path, **params))
    mask_image = nib.load(directory / "answer.nii.gz")
    return nib.Nifti1Image(np.asarray(mask_image.dataobj), mask_image.affine)


def test_a_renogram_gets_the_same_mask_as_dicom_and_as_nifti(server, study_file, healthy, tmp_path):
    nib.save(nib.Nifti1Image(healthy.study.frames.T, np.diag([-3.0, -3, 1, 1])), tmp_path / "study.nii.gz")
    expected = api.segment(study_file).mask
    from_dicom = request_mask_image(server, "tamunet_spect", study_file)
    from_nifti = request_mask_image(
        server, "tamunet_spect", tmp_path / "study.nii.gz", view="posterior", frame_durations="30x2,60x20"
    )
    assert expected.max() == 2
    assert all((expected == np.asarray(mask_image.dataobj).T).all() for mask_image in (from_dicom, from_nifti))


@pytest.mark.parametrize("reorder", [lambda image: image, nib.as_closest_canonical], ids=["kits", "ras"])
def test_a_real_ct_gets_the_same_mask_in_either_axis_order(server, real_data, tmp_path, reorder):
    image = reorder(nib.load(real_data / "kits-volume/case_00001/imaging.nii.gz").slicer[48:60])
    nib.save(image, tmp_path / "ct.nii.gz")
    mask_image, expected = (
        request_mask_image(server, "pst_unet_kits19", tmp_path / "ct.nii.gz"),
        api.segment(tmp_path / "ct.nii.gz").mask,
    )
    assert expected.any()
    assert np.array_equal(mask_image.dataobj, expected)
    assert np.allclose(mask_image.affine, image.affine, atol=1e-3)


@pytest.mark.parametrize("model", ["tamunet_spect", "pst_unet_kits19"])
def test_training_backs_up_the_previous_weights(server, tmp_path, model):
    client, directory = server
    image, label = make_torso_nifti((4.1, 3.9, 30.0))
    if model == "tamunet_spect":
        simulated = simulate_study(5, name="static", matrix=64)
        coronal = np.array([[6.0, 0, 0, 0], [0, 0, 1, 0], [0, -6, 0, 0], [0, 0, 0, 1]])
        image, label = (nib.Nifti1Image(array.T, coronal) for array in (simulated.study.frames, simulated.mask[None]))
    for route, name, volume in (("/datastore/", "file", image), ("/datastore/label", "label", label)):
        nib.save(volume, tmp_path / "scan.nii.gz")
        client.put(
            route, params={"image": "scan"}, files={name: ("scan.nii.gz", (tmp_path / "scan.nii.gz").read_bytes())}
        ).raise_for_status()
    models = directory / "app/model" / model / "models"
    before = compute_checksum([models / "model.pt"])
    response = client.post(f"/train/{model}?run_sync=true", json={"max_epochs": 1, "val_split": 0, "device": "cpu"})
    client.delete("/datastore/", params={"id": "scan"})
    assert response.is_success, (directory / "log").read_text()[-5000:]
    assert [compute_checksum([path]) for path in models.glob("model_before_*.pt")] == [before]
    assert compute_checksum([models / "model.pt"]) != before


def test_cross_origin_requests_get_no_cors_header(server):
    response = server[0].get("/datastore/", headers={"Origin": "http://127.0.0.1:1"})
    assert response.is_success
    assert "access-control-allow-origin" not in response.headers


def test_mismatched_weights_stop_the_server(server, tmp_path):
    path = pack_bundle("baselines", tmp_path / "app/model", archive=False) / "models/model.pt"
    torch.save({f"module.{key}": value for key, value in torch.load(path).items()}, path)
    options = ["--workspace", tmp_path, "--environment", os.environ["KIDNEYSEG_LABEL_ENVIRONMENT"], "--port", "0"]
    command = [sys.executable, "-m", "custom_nets", "label", server[1] / "studies", "--bundle", "baselines", *options]
    process = subprocess.run(command, cwd=PACKAGE_DIRECTORY.parent, capture_output=True, text=True, timeout=200)
    assert process.returncode != 0
    assert "does not match the network" in process.stdout + process.stderr
