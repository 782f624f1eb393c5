"""The reports of a renogram, and the options that select its method."""

from dataclasses import replace

import highdicom as hd
import pydicom
import pytest

from custom_nets.analysis.result_types import Flag
from custom_nets.nm.renogram import measure_renogram
from custom_nets.nm.report.planar_table import build_table_rows
from custom_nets.nm.report.summary_document import SummaryDocument
from tests.builders import find_dicom_errors, read_result
from tests.nm.phantoms import make_renogram


def test_dicom_exports_are_valid_and_keep_a_japanese_name(kidneyseg, study_file, tmp_path):
    dataset, name = pydicom.dcmread(study_file), "Yamada^Tarou=山田^太郎"
    dataset.update({"SpecificCharacterSet": ["", "ISO 2022 IR 87"], "PatientName": name, "PatientID": "P4711"})
    dataset.save_as(study_file)
    mask_path = study_file.with_name("mask.png")
    assert (
        kidneyseg("renogram", study_file, "--mask", mask_path, "-o", tmp_path / "out", "--dicom", "--identifiers")[0]
        == 0
    )
    directory = tmp_path / "out/study"
    exports = {path.stem: pydicom.dcmread(path) for path in directory.glob("*.dcm")}
    assert {stem: str(export.PatientName) for stem, export in exports.items()} == dict.fromkeys(
        ("summary", "measurements", "report"), name
    )
    assert exports["report"].EncapsulatedDocument.startswith(b"%PDF")
    groups = hd.sr.srread(directory / "measurements.dcm").content.get_image_measurement_groups()
    actual_percents = {group.tracking_identifier: group.get_measurements()[0].value for group in groups}
    split = read_result(directory)["split_function_percent"]
    assert actual_percents == pytest.approx({"Left kidney": split["left"], "Right kidney": split["right"]}, abs=0.01)
    assert "P4711" in (directory / "report.html").read_text("utf-8")
    assert [error for path in directory.glob("*.dcm") for error in find_dicom_errors(path)] == []


def test_summary_contains_every_word_of_every_flag_and_reason():
    study, mask = make_renogram(durations_s=(10,) * 60)
    renogram = replace(measure_renogram(study, mask), flags=(Flag("rejected", "A long message. " * 20),))
    text = " ".join(" ".join(SummaryDocument(study, mask, renogram).lines).split())
    sentences = [renogram.flags[0].message.strip(), *(row.note for row in build_table_rows(renogram))]
    assert [sentence for sentence in sentences if sentence not in text] == []


def test_site_defaults_apply_unless_an_option_is_given(kidneyseg, study_file, tmp_path):
    (site_file := tmp_path / "site.toml").write_text('background = "subrenal"\nuptake_window = "60-150"\n')
    arguments = "renogram", study_file, "--mask", study_file.with_name("mask.png"), "-o", tmp_path / "out"
    assert kidneyseg(*arguments, "--site-defaults", site_file, "--uptake-window", "90-150")[0] == 0
    overrides = read_result(tmp_path / "out/study")["settings"]["stated"]
    assert overrides["background"] == "subrenal"
    assert overrides["uptake_window"] == "90-150"
    site_file.write_text("weight_kg = 70\n")
    assert "weight_kg" in kidneyseg(*arguments, "--site-defaults", site_file)[1]
