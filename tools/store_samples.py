"""Saves small results, runs and a packed bundle for later releases to open: python -m tools.store_samples FILE.zip."""

import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

import nibabel as nib

from custom_nets.bundle.pack import pack_bundle
from custom_nets.cli.main import app
from custom_nets.nm.simulation.export import save_study
from custom_nets.nm.simulation.study import simulate_study
from custom_nets.review.edits import Edit
from custom_nets.review.session import ReviewSession
from tests.builders import make_torso_nifti, write_kits_dataset
from tests.bundle_runner import TINY_PST, TINY_TAMUNET, train_bundle

ROOT_PLACEHOLDER = "STORED_AT"
"""Replaces the samples' directory in the paths that they record."""


def write_samples(directory: Path) -> None:
    study = save_study(
        simulate_study(2_000_009, tracer="mag3", name="paper", matrix=64, transplant=False), directory / "study"
    )
    nib.save(make_torso_nifti((8.0, 8.0, 20.0))[0], directory / "ct.nii.gz")
    train_bundle("tamunet_spect", directory / "work", **TINY_TAMUNET).rename(directory / "nm_run")
    kits = write_kits_dataset(directory / "kits", 3)
    train_bundle("pst_unet_kits19", directory / "work", dataset_dir=kits, **TINY_PST).rename(directory / "ct_run")
    pack_bundle(directory / "nm_run", directory / "packed", archive=False)
    app(["renogram", str(study), "--output", "results"], standalone_mode=False)
    app(["segment", "ct.nii.gz", "--output", "results", "--bundle", "ct_run"], standalone_mode=False)
    session = ReviewSession(directory / "results")
    scene = session.describe_case("study")
    session.save_case("study", Edit(layers=scene["layers"], revision=scene["revision"], verdict="accepted"))
    for unneeded in (directory / "work", *directory.glob("*_run/tensorboard")):
        shutil.rmtree(unneeded)
    for path in (*directory.rglob("*.json"), *directory.rglob("*.md")):
        path.write_text(path.read_text(encoding="utf-8").replace(str(directory), ROOT_PLACEHOLDER), encoding="utf-8")


if __name__ == "__main__":
    archive = Path(sys.argv[1]).resolve()
    if archive.exists():
        sys.exit(f"{archive} exists. A released sample is never remade.")
    with tempfile.TemporaryDirectory() as name, contextlib.chdir(name):
        write_samples(Path(name).resolve())
        shutil.make_archive(str(archive.with_suffix("")), "zip", name)
