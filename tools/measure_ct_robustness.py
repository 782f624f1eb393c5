"""Scores of labelled CTs, as they are and in imitated phases: python -m tools.measure_ct_robustness DIRECTORY...

Each goes through `kidneyseg segment`. A directory with a split gives its held-out scans. The imitations share
no code with the training's.
"""

import argparse
import contextlib
import io
import tempfile
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage

from custom_nets.cases.case import Case
from custom_nets.cases.datasets import find_labelled_cases
from custom_nets.cli.main import app
from custom_nets.ct.io.masks import read_ct_mask
from custom_nets.ct.io.scan import CTScan
from custom_nets.ct.metrics import build_case_row, score_case
from custom_nets.ct.voxel_geometry import expand_box, find_bounding_box
from custom_nets.io.atomic_files import read_json
from custom_nets.io.grid import create_grid
from custom_nets.modality_registry import CaseOverrides
from custom_nets.training.data_split import read_explicit_split

COARSE_MM = 3.0
RETAINED_ENHANCEMENT = 0.1  # Of all above 30 HU.
URINE_HU, SINUS_RADIUS_MM = 700, 12.0
Labelled = tuple[CTScan, np.ndarray]


def keep_original(scan: CTScan, label: np.ndarray) -> Labelled:
    return scan, label


def remove_enhancement(scan: CTScan, label: np.ndarray) -> Labelled:
    return replace(scan, hu=np.minimum(scan.hu, 30 + RETAINED_ENHANCEMENT * (scan.hu - np.float32(30)))), label


def add_excreted_contrast(scan: CTScan, label: np.ndarray) -> Labelled:
    """All that the kidney encloses and that is not fat turns bright."""
    box, spacing_mm = expand_box(find_bounding_box(label), (20, 20, 20)), scan.grid.spacing_mm
    near = ndimage.distance_transform_edt(label[box] == 0, spacing_mm) <= SINUS_RADIUS_MM
    enclosed = ndimage.distance_transform_edt(near, spacing_mm) > SINUS_RADIUS_MM + 2
    hu = scan.hu.astype(np.float32)
    urine = enclosed & (label[box] == 0) & (ndimage.gaussian_filter(hu[box], 1 / spacing_mm) > -20)
    hu[box] += ndimage.gaussian_filter(urine.astype(np.float32), 0.7 / spacing_mm) * (URINE_HU - hu[box])
    return replace(scan, hu=hu), label


def downsample_scan(scan: CTScan, label: np.ndarray) -> Labelled:
    zoom = np.minimum(scan.grid.spacing_mm / COARSE_MM, 1)
    hu, label = (ndimage.zoom(array, zoom, order=order) for array, order in ((scan.hu, 1), (label, 0)))
    stretch = (np.array(scan.hu.shape) - 1) / (np.array(hu.shape) - 1)
    return CTScan(hu=hu, grid=create_grid(hu.shape, scan.grid.affine * [*stretch, 1])), label


def segment_scan(scan: CTScan, bundle: str) -> tuple[np.ndarray, dict]:
    with tempfile.TemporaryDirectory() as name, contextlib.redirect_stdout(io.StringIO()):
        nib.save(nib.Nifti1Image(scan.hu, scan.grid.affine), path := Path(name) / "scan.nii")
        app(["segment", str(path), "--output", name, "--bundle", bundle], standalone_mode=False)
        return read_ct_mask(Path(name) / "scan/mask.nii.gz", scan), read_json(Path(name) / "scan/result.json")


def print_rows(case: Case, bundle: str) -> None:
    original, first_ml = case.read(), None
    assert isinstance(original, CTScan)
    for change in (keep_original, remove_enhancement, add_excreted_contrast, downsample_scan):
        scan, label = change(original, case.read_label(original))
        mask, result = segment_scan(scan, bundle)
        row = build_case_row(
            score_case(scan.grid.to_canonical(label), scan.grid.to_canonical(mask), (1, 1, 1), surfaces=False)
        )
        total_ml = result["both_kidneys_ml"] + result["volume_ml"]["tumour"]
        first_ml = first_ml or total_ml
        lesions = {kind: [round(lesion["volume_ml"], 1) for lesion in result[kind]] for kind in ("tumours", "cysts")}
        print(
            f"{case.name}, {change.__name__}: Dice {row['dice_kidney']:.3f}, tumour {row['dice_tumour']:.2f}; volume "
            f"{(mask > 0).sum() / (label > 0).sum() - 1:+.1%} of the label's, {total_ml / first_ml - 1:+.1%} of the "
            f"unchanged scan's; {lesions}; {result['contrast_phase']}; {[flag['code'] for flag in result['flags']]}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="+")
    parser.add_argument("--bundle", default="pst_unet_kits19")
    arguments = parser.parse_args()
    for directory in arguments.directories:
        split = read_explicit_split(directory, None)
        for labelled in find_labelled_cases([Path(directory)], CaseOverrides()):
            if split.get(labelled.patient) != "train":
                print_rows(labelled, arguments.bundle)
