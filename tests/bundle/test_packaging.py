import functools
import http.server
import os
import subprocess
import sys
import threading
import zipfile

import monai.bundle
import nibabel as nib
import numpy as np
import pytest
import torch
from PIL import Image

from custom_nets import api
from custom_nets.bundle.export import TOLERANCE, export_bundle
from custom_nets.bundle.model import Model
from custom_nets.bundle.pack import pack_bundle
from custom_nets.bundle.paths import PACKAGE_DIRECTORY, SHIPPED_BUNDLES_DIRECTORY
from custom_nets.errors import InputError
from custom_nets.io.atomic_files import compute_checksum, read_json, write_json
from custom_nets.io.csv_tables import read_table
from tests.builders import write_kits_dataset
from tests.bundle_runner import TINY_PST, TINY_TAMUNET, run_config, train_bundle

# Hides the installed package, so that only a bundle's own copy can be imported.
ISOLATED_MONAI_SCRIPT = (
    f"import sys, runpy; sys.path[:] = [p for p in sys.path if p != {str(PACKAGE_DIRECTORY.parent)!r}]; "
    "runpy.run_module('monai.bundle', run_name='__main__', alter_sys=True)"
)


def run_monai_command(directory, *arguments):
    process = subprocess.run(
        [sys.executable, "-c", ISOLATED_MONAI_SCRIPT, *map(str, arguments)],
        cwd=directory,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@pytest.fixture
def file_server(tmp_path):
    """A served directory and its loopback URL."""
    (directory := tmp_path / "served").mkdir()
    server = http.server.HTTPServer(
        ("127.0.0.1", 0), functools.partial(http.server.SimpleHTTPRequestHandler, directory=directory)
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield directory, f"http://127.0.0.1:{server.server_port}"
    server.shutdown()


@pytest.mark.parametrize("name", sorted(path.name for path in SHIPPED_BUNDLES_DIRECTORY.iterdir()))
def test_downloaded_bundle_segments_and_trains_without_the_installed_package(tmp_path, file_server, study_file, name):
    pack_bundle(name, file_server[0])
    assert (file_server[0] / f"{name}.zip.sha256").read_text().split()[0] == compute_checksum(
        [file_server[0] / f"{name}.zip"]
    )
    monai.bundle.download(name=name, url=f"{file_server[1]}/{name}.zip", bundle_dir=tmp_path / "zoo")
    configs, is_ct = tmp_path / "zoo" / name / "configs", name == "pst_unet_kits19"
    scan = write_kits_dataset(tmp_path / "kits", 3) / "case_09000" if is_ct else study_file
    run_monai_command(tmp_path, "run", "inference", "--config_file", configs / "inference.json", "--dataset_dir", scan)
    (path,) = (tmp_path / "results").glob("*/mask.*")
    assert np.array_equal(nib.load(path).dataobj if is_ct else Image.open(path), api.segment(scan, bundle=name).mask)
    data = (
        ("--dataset_dir", scan.parent, "--crop_sizes", "[[64,64]]", "--pixel_mm", 5)
        if is_ct
        else ("--simulated_patients", 3)
    )
    run_monai_command(
        tmp_path,
        "run",
        "--config_file",
        configs / "train.json",
        "--weights",
        configs.parent,
        *data,
        "--epochs",
        1,
        "--samples_per_epoch",
        2,
        "--batch_size",
        2,
    )
    (run,) = (tmp_path / "runs").glob("*/run.json")
    assert read_json(run)["finished"]
    assert (run.parent / "custom_nets/api.py").exists()


@pytest.fixture(scope="module", params=["tamunet_spect", "pst_unet_kits19"])
def tiny_run(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("private")
    if request.param == "tamunet_spect":
        return train_bundle(request.param, directory, **TINY_TAMUNET)
    for case in write_kits_dataset(directory / "Smith_family", 3).iterdir():
        case.rename(case.with_name(case.name.replace("case", "Smith")))
    return train_bundle(request.param, directory, **TINY_PST, dataset_dir=directory / "Smith_family")


def test_a_packed_run_names_no_patient_or_path(tiny_run, tmp_path):
    with zipfile.ZipFile(f"{pack_bundle(tiny_run, tmp_path)}.zip") as archive:
        content = b"".join(archive.read(name) for name in archive.namelist())
        assert not [name for name in archive.namelist() if name.endswith((".csv", ".npz", "resume.pt"))]
    assert b"Smith" not in content
    assert str(tiny_run.parent).encode() not in content


def test_monai_bundle_tools_accept_a_packed_run(tiny_run, tmp_path):
    root = pack_bundle(tiny_run, tmp_path)
    files = {
        "meta_file": str(root / "configs/metadata.json"),
        "config_file": str(root / "configs/inference.json"),
        "bundle_root": str(root),
    }
    monai.bundle.verify_net_in_out("network_def", device="cpu", n=1, any=32, **files)
    monai.bundle.ckpt_export("network_def", str(tmp_path / "model.ts"), str(root / "models/model.pt"), **files)
    image = torch.rand(1, 1, 64, 96)
    expected = Model(tiny_run).pipeline.network.eval()(image)
    for network in (
        torch.jit.load(tmp_path / "model.ts"),
        monai.bundle.load(root.name, bundle_dir=tmp_path, device="cpu"),
    ):
        torch.testing.assert_close(network.eval()(image), expected, atol=TOLERANCE, rtol=0)


def test_exports_match_pytorch(tiny_run, tmp_path):
    differences = export_bundle(tiny_run, tmp_path, size=64)
    assert {path.suffix for path in differences if path.exists()} == {".ts", ".onnx"}
    assert max(differences.values()) < 1e-4


def test_mismatched_weights_are_an_error_on_every_route(tmp_path, study_file):
    root = pack_bundle("baselines", tmp_path, archive=False)
    state = torch.load(root / "models/model.pt")
    torch.save({f"module.{key}": value for key, value in state.items()}, root / "models/model.pt")
    routes = [
        lambda: api.segment(study_file, bundle=root),
        lambda: pack_bundle(root, tmp_path / "again"),
        lambda: export_bundle(root, tmp_path / "exported"),
        lambda: run_config("evaluating", root, "evaluate", simulated_patients=1),
        lambda: run_config("training", root, "train", weights=root, simulated_patients=3, output_dir=tmp_path),
        lambda: monai.bundle.load(root.name, bundle_dir=tmp_path),
    ]
    for route in routes:
        with pytest.raises((InputError, RuntimeError)) as raised:
            route()
        assert "does not match the network" in str(raised.value.__cause__ or raised.value)


def test_tracking_with_tensorboard_and_mlflow(tmp_path):
    mlflow = pytest.importorskip("mlflow")
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    run = train_bundle("tamunet_spect", tmp_path, **TINY_TAMUNET | {"epochs": 2}, tracking="mlflow")
    assert [event.step for event in EventAccumulator(str(run / "tensorboard")).Reload().Scalars("loss")] == [1, 2]
    client = mlflow.MlflowClient(f"sqlite:///{tmp_path}/mlruns.db")
    (logged,) = client.search_runs([client.get_experiment_by_name("monai_experiment").experiment_id])
    assert len(client.get_metric_history(logged.info.run_id, "train_loss")) == 4


def test_two_processes_cross_the_unfreeze_stop_together_and_score_each_patient_once(tmp_path):
    overlay = {key.replace("#", "::"): value for key, value in TINY_TAMUNET.items()}
    # At this rate the validation score cannot keep rising.
    write_json(
        tmp_path / "tiny.json",
        overlay | {"epochs": 30, "frozen_epochs": 2, "patience": 1, "simulated_patients": 15, "learning_rate": 1e-6},
    )
    configs = [
        str(SHIPPED_BUNDLES_DIRECTORY / f"tamunet_spect/configs/{name}.json") for name in ("train", "multi_gpu_train")
    ] + [str(tmp_path / "tiny.json")]
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc_per_node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    command = [
        *launch,
        "-m",
        "monai.bundle",
        "run",
        "training",
        "--config_file",
        str(configs),
        "--output_dir",
        tmp_path / "runs",
    ]
    loopback = {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    process = subprocess.run(
        command,
        cwd=PACKAGE_DIRECTORY.parent,
        env=os.environ | loopback | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert process.returncode == 0, process.stdout + process.stderr
    (run,) = (tmp_path / "runs").iterdir()
    assert 3 <= read_json(run / "run.json")["epochs"] < 30
    assert process.stdout.count("Stopping early") == 1
    tested = [row["patient"] for row in read_table(run / "split.csv", "patient") if row["split"] == "test"]
    assert [row["patient"] for row in read_table(run / "scores.csv", "patient")] == sorted(tested)
    assert len(tested) == 3
    steps = [int(state["step"]) for state in torch.load(run / "resume.pt")["optimizer"]["state"].values()]
    assert max(steps) - min(steps) == 2
