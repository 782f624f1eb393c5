"""The scans that are timed: python -m tools.benchmarks.inputs KITS_CASE DIRECTORY."""

import sys
from pathlib import Path

import nibabel as nib
import numpy as np

from custom_nets.nm.simulation.export import save_study
from custom_nets.nm.simulation.study import simulate_study

CT_SLICES = (100, 303, 1000)
FIRST_SEED = 3_000_000


def write_cts(case: Path, directory: Path) -> None:
    """Resample `case` to 1 mm slices, then crop it around the kidneys or mirror-pad it to each of CT_SLICES."""
    image, label = (nib.load(case / f"{name}.nii.gz") for name in ("imaging", "segmentation"))
    step_mm, hu, classes = image.header.get_zooms()[0], np.asarray(image.dataobj), np.asarray(label.dataobj)
    positions = np.clip((np.arange(round(len(hu) * step_mm)) + 0.5) / step_mm - 0.5, 0, len(hu) - 1)
    thin_slices = (
        np.stack(
            [
                (1 - position % 1) * hu[int(position)] + position % 1 * hu[int(np.ceil(position))]
                for position in positions
            ]
        )
        .round()
        .astype("i2")
    )
    classes = classes[positions.round().astype(int)].astype(np.uint8)
    centre = int(np.flatnonzero(classes.any(axis=(1, 2))).mean())
    for count in CT_SLICES:
        start = np.clip(centre - count // 2, 0, max(len(thin_slices) - count, 0))
        slice_indices = np.pad(np.arange(start, len(thin_slices)), (0, count), mode="symmetric")[:count]
        (directory / f"ct_{count}").mkdir()
        for name, volume in (("imaging", thin_slices), ("segmentation", classes)):
            scaled = nib.Nifti1Image(volume[slice_indices], image.affine / [step_mm, 1, 1, 1])
            nib.save(scaled, directory / f"ct_{count}/{name}.nii.gz")


def write_renograms(directory: Path) -> None:
    study_options = {"tracer": "mag3", "transplant": False}
    save_study(simulate_study(FIRST_SEED, name="paper", matrix=64, **study_options), directory / "nm_small")
    save_study(simulate_study(FIRST_SEED + 1, name="180x10", matrix=256, **study_options), directory / "nm_large")
    for number in range(50):
        study = simulate_study(FIRST_SEED + 2 + number, name="paper", matrix=128, **study_options)
        for size in (5, 50):
            if number < size:
                save_study(study, directory / f"cohort_{size}/study_{number}")


if __name__ == "__main__":
    write_cts(Path(sys.argv[1]), Path(sys.argv[2]))
    write_renograms(Path(sys.argv[2]))
