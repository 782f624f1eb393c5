import numpy as np
import pydicom
import pytest
from PIL import Image

from custom_nets import api
from custom_nets.io.csv_tables import read_table
from custom_nets.io.raster_images import write_palette_mask
from tests.builders import find_dicom_errors, read_result


def test_a_rerun_skips_measures_an_edit_and_loses_nothing(tmp_path, study_file, kidneyseg):
    command, directory = ("renogram", study_file, "-o", tmp_path / "out"), tmp_path / "out/study"
    assert kidneyseg(*command)[0] == 0
    assert "already done" in kidneyseg(*command)[1]
    automatic_left_percent = read_result(directory)["split_function_percent"]["left"]
    mask = np.array(Image.open(directory / "mask.png"))
    write_palette_mask(directory / "mask.png", mask * (mask == 1))
    edited = (directory / "mask.png").read_bytes()
    assert "edited mask" in kidneyseg(*command)[1]
    expected = api.renogram(study_file, mask=directory / "mask.png").measurements.split_function_percent.left
    assert read_result(directory)["split_function_percent"]["left"] == pytest.approx(expected, abs=1e-3)
    assert abs(expected - automatic_left_percent) > 1
    exit_code, console_text = kidneyseg(*command, "--tracer", "dtpa")
    assert exit_code == 0
    assert "edited mask" in console_text
    assert (directory / "mask.png").read_bytes() == edited
    assert kidneyseg(*command, "--tracer", "dtpa", "--overwrite")[0] == 0
    assert [path.read_bytes() for path in directory.glob("kept-*")] == [edited]


def test_a_failed_case_is_reported_and_the_others_continue(tmp_path, study_file, kidneyseg):
    (study_file.parent / "cut.dcm").write_bytes(study_file.read_bytes()[:300])
    (tmp_path / "cases.csv").write_text("Case;Tracer\nstudy;DTPA\n")
    exit_code, console_text = kidneyseg(
        "renogram", tmp_path / "in", "-o", tmp_path / "out", "--cases", tmp_path / "cases.csv"
    )
    assert exit_code == 1
    assert "cut: FAILED" in console_text
    assert not (tmp_path / "out/cut").exists()
    failed_row, valid_row = read_table(tmp_path / "out/results.csv", "case")
    assert "cut short" in failed_row["error"]
    assert "syringe" in valid_row["gfr_ml_min_reason"]


def test_a_supplied_mask_is_measured_if_it_matches_the_grid(tmp_path, study_file, healthy, kidneyseg):
    write_palette_mask(tmp_path / "small.png", healthy.mask[::2, ::2])
    exit_code, console_text = kidneyseg(
        "renogram", study_file, "-o", tmp_path / "out", "--mask", tmp_path / "small.png"
    )
    assert exit_code == 1
    assert "another grid" in console_text
    assert "64x64" in console_text
    assert kidneyseg("renogram", study_file, "-o", tmp_path / "out", "--mask", study_file.with_name("mask.png"))[0] == 0
    assert read_result(tmp_path / "out/study")["weights"] is None
    assert "Dice of both sides: 1.000" in kidneyseg("evaluate", tmp_path / "out", tmp_path / "in")[1]


def test_a_raster_image_needs_its_modality_and_view(tmp_path, healthy, kidneyseg):
    Image.fromarray(healthy.study.frames[40].astype(np.uint8)).save(tmp_path / "a.png")
    command = ("segment", tmp_path / "a.png", "-o", tmp_path / "out")
    assert "--modality" in kidneyseg(*command)[1]
    assert "--view" in kidneyseg(*command, "--modality", "nm")[1]
    assert kidneyseg(*command, "--modality", "nm", "--view", "posterior")[0] == 0
    assert {path.name for path in (tmp_path / "out/a").iterdir()} == {
        "image.png",
        "mask.png",
        "report.html",
        "result.json",
    }


def test_the_summary_is_valid_and_in_the_source_study(tmp_path, study_file, kidneyseg):
    assert kidneyseg("renogram", study_file, "-o", tmp_path, "--dicom")[0] == 0
    path = tmp_path / "study/summary.dcm"
    assert pydicom.dcmread(path).StudyInstanceUID == pydicom.dcmread(study_file).StudyInstanceUID
    assert find_dicom_errors(path) == []
