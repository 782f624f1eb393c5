"""Shows that each 3D baseline can learn, on synthetic volumes: python -m tools.learn_synthetic_volumes [METHOD...]."""

import sys
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np

from custom_nets.io.atomic_files import read_json
from tests.builders import compute_torso_phantom
from tests.bundle_runner import train_bundle

METHODS = ("preact_unet3d", "residual_unet3d", "unet3d")
SHAPE, VOXEL_MM = np.array([80, 60, 36]), 4.0
SETTINGS = {"pixel_mm": VOXEL_MM, "slice_step_mm": VOXEL_MM, "patch_size": [16, 32, 32], "learning_rate": 0.005}
SETTINGS |= {"epochs": 12, "samples_per_epoch": 160, "workers": 0}


def write_volumes(directory: Path, count: int) -> None:
    """Noisy torsos of ellipsoids, each with a random scale and offset."""
    points_mm = (np.moveaxis(np.indices(SHAPE), 0, -1) - SHAPE / 2) * VOXEL_MM
    for number in range(count):
        rng = np.random.default_rng(number)
        hu, label = compute_torso_phantom(points_mm * rng.uniform(0.85, 1.2, 3) + rng.normal(0, 8, 3))
        (case := directory / f"synthetic_{number}").mkdir(parents=True)
        for name, array in (("imaging", (hu + rng.normal(0, 20, hu.shape)).astype(np.int16)), ("segmentation", label)):
            nib.save(nib.Nifti1Image(array, np.diag([VOXEL_MM] * 3 + [1])), case / f"{name}.nii.gz")


def can_learn(method: str, data: Path) -> bool:
    run = train_bundle("baselines", data.parent, method, dataset_dir=data, **SETTINGS)
    scores = read_json(run / "scores.json")["volumes"]
    kidney, tumour = (scores[f"dice_{region}"]["value"] for region in ("kidney", "tumour"))
    print(f"{method} on synthetic volumes: Dice {kidney:.3f} for kidney and {tumour:.3f} for tumour")
    return min(kidney, tumour) >= 0.8


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        write_volumes(data := Path(name) / "synthetic", 15)
        if failed := [method for method in sys.argv[1:] or METHODS if not can_learn(method, data)]:
            sys.exit(f"Under Dice 0.8: {', '.join(failed)}")
