"""One server and one instance of each browser for all page tests. Each test gets its own copies of the cases."""

import itertools
import shutil

import nibabel as nib
import numpy as np
import pytest

from custom_nets.cli.main import main
from custom_nets.io.atomic_files import read_json, write_json
from custom_nets.nm.simulation.export import save_study
from tests.review.phantom_case import CANDIDATE, SPACING_MM, create_phantom, to_nifti
from tests.review_client import ChromiumPage, FirefoxPage, launch_chromium, launch_firefox, start_review_server

CASE_NUMBERS = itertools.count()


def run_command(*arguments):
    with pytest.raises(SystemExit) as exit_info:
        main([str(argument) for argument in arguments])
    assert exit_info.value.code == 0


@pytest.fixture(scope="package")
def templates(tmp_path_factory, healthy):
    """The results `ct` and `study`. The CT's mask is recorded as automatic, with one candidate."""
    root = tmp_path_factory.mktemp("templates")
    for array, name in zip(create_phantom(), ("ct.nii", "mask.nii"), strict=True):
        nib.save(to_nifti(array), root / name)
    run_command("segment", root / "ct.nii", "--mask", root / "mask.nii", "-o", root / "out")
    run_command("renogram", save_study(healthy, root / "study"), "-o", root / "out")
    result = read_json(root / "out/ct/result.json")
    result["weights"], result["settings"]["mask_sha256"] = read_json(root / "out/study/result.json")["weights"], None
    marker = np.zeros(create_phantom()[1].shape, np.uint8)
    marker[CANDIDATE] = 1
    voxel = np.argwhere(np.asarray(to_nifti(marker).dataobj))[0].tolist()
    result["candidates"] = [
        {"kind": "tumour", "doubt": "Low confidence.", "reason_code": "low_confidence", "volume_ml": 2, "voxel": voxel}
    ]
    write_json(root / "out/ct/result.json", result)
    return root / "out"


@pytest.fixture(scope="package")
def server(templates, tmp_path_factory):
    directory = tmp_path_factory.mktemp("served")
    shutil.copytree(templates / "ct", directory / "ct")
    with start_review_server(directory) as url:
        yield directory, url


@pytest.fixture
def served_directory(server):
    """The server's output directory, emptied."""
    for path in server[0].iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    return server[0]


@pytest.fixture
def add_case(templates, served_directory):
    def copy_template(template, prefix=""):
        return shutil.copytree(templates / template, served_directory / f"{prefix}{template}{next(CASE_NUMBERS):03d}")

    return copy_template


@pytest.fixture(scope="package")
def chromium():
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    with launch_chromium() as browser:
        yield browser


@pytest.fixture(scope="package")
def firefox():
    if not (shutil.which("firefox-esr") and shutil.which("geckodriver")):
        pytest.skip("firefox-esr and geckodriver are not installed")
    with launch_firefox() as driver:
        yield driver


@pytest.fixture
def open_page(request, server):
    """Return a function that opens the page, by default in Chromium. It waits for `case`, a case directory."""
    browser_name, pages = getattr(request, "param", "chromium"), []
    browser = request.getfixturevalue(browser_name)

    def create_page(case=None, url=server[1]):
        page = {"chromium": ChromiumPage, "firefox": FirefoxPage}[browser_name](browser, url)
        pages.append(page)
        if case:
            page.wait_for_case(case.name)
            is_ct = (case / "mask.nii.gz").exists()
            page.shape, page.spacing_mm = (
                (create_phantom()[1].shape, SPACING_MM) if is_ct else ((1, 128, 128), (1, 1, 1))
            )
            page.press_keys("f")
        return page

    yield create_page
    for page in pages:
        page.close()
