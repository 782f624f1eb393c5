"""Saving a simulated study with its ground truth."""

from pathlib import Path

from custom_nets.errors import InputError
from custom_nets.io.atomic_files import read_json, write_json
from custom_nets.io.dicom_writer import write_dicom
from custom_nets.io.raster_images import write_palette_mask
from custom_nets.nm.simulation.dicom_writer import create_nm_dataset
from custom_nets.nm.simulation.study import SimulatedStudy

TRUTH_FORMAT = 1


def save_study(simulated: SimulatedStudy, directory: Path) -> Path:
    """Writes `<directory name>.dcm`, `mask.png` and `truth.json`, and returns the first."""
    path, truth_path = directory / f"{directory.name}.dcm", directory / "truth.json"
    ground_truth = {
        "format_version": TRUTH_FORMAT,
        "two_heads": simulated.study.opposite is not None,
    } | simulated.ground_truth
    if path.exists():
        if not truth_path.exists() or read_json(truth_path) != ground_truth:
            raise InputError(f"{directory} already contains another study. Choose another --output.")
        return path
    write_json(truth_path, ground_truth)
    write_palette_mask(directory / "mask.png", simulated.mask)
    write_dicom(path, create_nm_dataset(simulated.study, directory.name, simulated.protocol.arrival_s))
    return path
