"""The docs' commands and programs, run at a small size; their links; and the generated pages."""

import re
import runpy
import shlex
import shutil
import sys
import tomllib
from dataclasses import fields
from pathlib import Path

import nibabel as nib
import pytest
from monai.bundle import ConfigParser
from PIL import Image

from custom_nets.bundle.paths import PACKAGE_DIRECTORY, SHIPPED_BUNDLES_DIRECTORY
from custom_nets.ct.measurements.measure import CTMeasurements
from custom_nets.nm.simulation.export import save_study
from custom_nets.nm.simulation.study import simulate_study
from custom_nets.results.case_result import read_result
from custom_nets.review.edits import Edit
from custom_nets.review.session import ReviewSession
from tests.builders import make_torso_nifti, write_kits_dataset, write_torso_series
from tests.bundle_runner import TINY, TINY_PST, TINY_TAMUNET, train_bundle
from tools.make_reference import render_pages
from tools.results.experiments import EXPERIMENTS

ROOT = PACKAGE_DIRECTORY.parent
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(SHIPPED_BUNDLES_DIRECTORY.glob("*/docs/README.md")),
]
PAGES_WITH_COMMANDS = [page for page in PAGES if "```sh" in page.read_text(encoding="utf-8")]
# Installs, uploads and maintainers' tools are not run. Servers and torchrun have tests of their own.
NOT_RUN = re.compile(
    r"python3.14 -m venv|pip install|(python -m )?tools[/.]|.*tools/results/"
    r"|.*(hf_hub|huggingface_hub)|kidneyseg (label|review)|torchrun"
)


def find_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture
def workspace(page, tmp_path, monkeypatch, study_file, healthy, tiny_ct_run):
    """The files that the docs name."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bundles").symlink_to(SHIPPED_BUNDLES_DIRECTORY)
    image, label = make_torso_nifti((6.0, 6.0, 40.0))
    for directory in ("cohort", "labels", "results/scored"):
        (tmp_path / directory).mkdir(parents=True)
    nib.save(image, "scan.nii.gz")
    nib.save(label, "labels/scored.nii.gz")
    nib.save(label, "my_mask.nii.gz")
    nib.save(label, "results/scored/mask.nii.gz")
    write_torso_series(tmp_path / "dicom_series", [0, 5, 10])
    shutil.copy(study_file, "study.dcm")
    for seed, name in enumerate(("first", "second", "third")):
        save_study(simulate_study(seed, name="paper", matrix=64, transplant=False), tmp_path / "cohort" / name)
    (tmp_path / "cases.csv").write_text("case,furosemide_min\nfirst,10\n")
    (tmp_path / "reference.csv").write_text("case,left\nstudy,50\n")
    Image.fromarray(healthy.mask).save("mask.png")
    Image.fromarray(healthy.study.frames[40].astype("uint8")).save("frame.png")
    for name in ("kits23/dataset", "DATA"):
        write_kits_dataset(tmp_path / name, 3)
    shutil.copytree(tiny_ct_run, "RUN")
    (tmp_path / "FIRST_RUN").symlink_to(
        SHIPPED_BUNDLES_DIRECTORY / ("pst_unet_kits19" if "pst" in str(page) else "tamunet_spect")
    )


def accept_all(output):
    session = ReviewSession(output)
    for name in (case["name"] for case in session.get_worklist()["cases"]):
        scene = session.describe_case(name)
        session.save_case(name, Edit(layers=scene["layers"], revision=scene["revision"], verdict="accepted"))


def add_quick_settings(words):
    """Return the arguments of a MONAI command, with settings that shorten its run."""
    line = " ".join(words)
    if "download" in words:
        return [re.sub("^https://example.org", Path("dist").resolve().as_uri(), word) for word in words]
    if "training" not in words:
        return [*words, *([] if "--dataset_dir" in words or "inference" in words else ["--simulated_patients", "2"])]
    settings = (
        TINY_PST if "pst_unet" in line else TINY_TAMUNET if "tamunet" in line else TINY | {"simulated_patients": 5}
    )
    if "--weights" in words:
        settings = {key: value for key, value in settings.items() if "#" not in key and key != "image_size"}
    return [*words, *(part for key, value in settings.items() for part in (f"--{key}", str(value)))]


@pytest.mark.parametrize("page", PAGES_WITH_COMMANDS, ids=lambda page: str(page.relative_to(ROOT)))
def test_commands_and_programs_succeed(page, workspace, kidneyseg, monkeypatch):
    lines = [line for block in find_code_blocks(page, "sh") for line in block.replace("\\\n", "").splitlines()]
    for line in (part.strip().removeprefix(".venv/bin/") for full_line in lines for part in full_line.split("&&")):
        if line.startswith("kidneyseg review corrected"):
            accept_all(Path("corrected"))
        if NOT_RUN.match(line):
            continue
        words = shlex.split(line.replace("export pst_unet_kits19 --size 256", "export RUN --size 32"), comments=True)
        words = [name for word in words for name in (sorted(Path().glob(word)) if "*" in word else [word])]
        if words[0] == "kidneyseg":
            code, text = kidneyseg(*words[1:])
            assert code == 0, f"{line}\n{text}"
        else:
            assert words[:3] == ["python", "-m", "monai.bundle"], f"This test cannot run: {line}"
            monkeypatch.setattr(sys, "argv", ["monai.bundle", *add_quick_settings(words[3:])])
            runpy.run_module("monai.bundle", run_name="__main__")
    for program in find_code_blocks(page, "python"):
        exec(program, {})


def test_training_overlays_can_be_combined(tmp_path):
    overlays = find_code_blocks(ROOT / "docs/training.md", "json")
    for number, overlay in enumerate(overlays):
        (tmp_path / f"{number}.json").write_text(overlay)
    names = (tmp_path / str(number) for number in range(len(overlays)))
    run = train_bundle("tamunet_spect", tmp_path, *names, **TINY | {"simulated_patients": 5})
    assert len(overlays) == 3
    assert any(run.glob("model_key_metric=*.pt"))


def test_requirements_include_the_project_dependencies():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    needed = {*project["dependencies"], *project["optional-dependencies"]["export"]}
    assert needed <= set((ROOT / "requirements.txt").read_text(encoding="utf-8").split())


def find_links(page):
    """Return the target path and the anchor of each local link and image."""
    links = re.findall(r'(?:\]\(|src=")(?!http)([^)#"]*)#?([^)"]*)', page.read_text(encoding="utf-8"))
    return [(page.parent / name if name else page, anchor) for name, anchor in links]


def list_anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_linked_files_exist(page):
    assert [target for target, _ in find_links(page) if not target.is_file()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_linked_headings_exist(page):
    links = [(target, anchor) for target, anchor in find_links(page) if anchor and target.suffix == ".md"]
    assert [(target, anchor) for target, anchor in links if anchor not in list_anchors(target)] == []


def test_reference_pages_are_up_to_date():
    pytest.importorskip("typer", minversion="0.37", reason="An older Typer formats the command reference differently.")
    expected = render_pages()
    actual = {name: (ROOT / "docs" / name).read_text(encoding="utf-8") for name in expected}
    assert actual == expected, "Run: python -m tools.make_reference"


def test_example_result_has_the_current_measurement_keys():
    result = read_result(ROOT / "docs/example_result.json")
    assert set(result.measurements) - {"study"} == {field.name for field in fields(CTMeasurements)} - {"flags"}


@pytest.mark.parametrize("experiment", EXPERIMENTS, ids=lambda experiment: experiment.name)
def test_results_page_has_each_experiment_command(experiment):
    assert experiment.format_command() in (ROOT / "docs/results.md").read_text(encoding="utf-8")
    parser = ConfigParser()
    parser.read_config([ROOT / name for name in experiment.get_config_files()])
    assert (parser["method"], parser["modality"]) == (experiment.name, experiment.table)
