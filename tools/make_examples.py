"""Writes the docs' report screenshots and example result.json: python -m tools.make_examples

It needs Chromium. The renogram is simulated and the CT is a synthetic phantom, so neither shows a patient.
"""

import json
import shutil
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
from playwright.sync_api import sync_playwright
from scipy import ndimage

from custom_nets.cli.main import app
from tests.kidney_phantom import Mass, compute_voxel_centres_mm, make_kidney_phantom

DOCS_DIRECTORY = Path(__file__).parent.parent / "docs"
VIEWPORT = {"width": 1100, "height": 1100}
PHANTOM_MASSES = (Mass(2, (-20, 10, -22), 17, 85), Mass(3, (14, -10, 30), 9, 8))


def write_phantom(scan_path: Path, mask_path: Path) -> None:
    scan, mask = make_kidney_phantom(PHANTOM_MASSES, spacing_mm=(1.0, 1.0, 2.0))
    x_mm, y_mm, _ = np.moveaxis(compute_voxel_centres_mm(scan.grid), -1, 0)
    hu = ndimage.gaussian_filter(np.where((x_mm / 124) ** 2 + ((y_mm + 20) / 74) ** 2 < 1, scan.hu, -1000.0), 0.6)
    hu += np.random.default_rng(0).normal(0, 4, hu.shape)
    nib.save(nib.Nifti1Image(hu.astype(np.int16), scan.grid.affine), scan_path)
    nib.save(nib.Nifti1Image(mask, scan.grid.affine), mask_path)


def save_screenshot(report_path: Path, image_path: Path) -> None:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(viewport=VIEWPORT)
        page.goto(report_path.as_uri())
        page.screenshot(path=image_path)


def write_examples(directory: Path) -> None:
    scan_path, mask_path = directory / "synthetic_phantom.nii.gz", directory / "labels.nii.gz"
    write_phantom(scan_path, mask_path)
    output = directory / "results"
    app(["segment", str(scan_path), "--mask", str(mask_path), "--output", str(output)], standalone_mode=False)
    app(["demo", "--output", str(directory / "demo")], standalone_mode=False)
    save_screenshot(output / "synthetic_phantom/report.html", DOCS_DIRECTORY / "ct_report.png")
    save_screenshot(directory / "demo/simulated_study/report.html", DOCS_DIRECTORY / "renogram_report.png")
    result = json.loads((output / "synthetic_phantom/result.json").read_text(encoding="utf-8"))
    result["input"]["files"] = [f"/data/{scan_path.name}"]
    (DOCS_DIRECTORY / "example_result.json").write_text(json.dumps(result, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        write_examples(Path(temporary_directory))
