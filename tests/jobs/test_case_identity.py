"""A scan keeps its result, and a lesion its notes, whatever happens to their names."""

import shutil

import pytest

from custom_nets.cases.case import Case
from custom_nets.errors import InputError
from custom_nets.io.csv_tables import read_table
from custom_nets.jobs.case_matching import assign_case_directories
from custom_nets.results.case_result import ScanInput
from custom_nets.results.store import ResultStore
from tests.builders import read_result
from tests.output_directories import (
    RIGHT_TUMOUR,
    add_remark,
    overwrite_mask,
    read_mask,
    read_rows,
    segment_by_threshold,
    write_ct,
)


@pytest.fixture
def scans(tmp_path):
    return write_ct(tmp_path / "scans/site1/a.nii", 0).parents[1]


@pytest.fixture
def results(scans, tmp_path):
    """The result of `scans`, with a remark on the case and on its right tumour."""
    segment_by_threshold(scans, directory := tmp_path / "results")
    add_remark(directory / "results.csv", "on the case", case="a")
    add_remark(directory / "lesions.csv", "on the lesion", side="right")
    return directory


def read_case_remarks(results):
    return {name: row.get("remark") for name, row in read_rows(results).items()}


def read_lesion_remarks(results):
    return {(row["kind"], row["side"]): row.get("remark") for row in read_table(results / "lesions.csv", "case")}


def test_a_scan_keeps_its_directory_when_another_of_the_same_name_is_added(scans, results):
    segment_by_threshold(write_ct(scans / "site2/a.nii", 1).parents[1], results)
    assert read_case_remarks(results) == {"a": "on the case", "site2_a": None}
    segment_by_threshold(scans / "site2", results)
    assert read_case_remarks(results) == {"a": "on the case", "site2_a": None}


def test_a_result_follows_its_renamed_scan_when_another_takes_the_name(scans, results):
    (scans / "site1/a.nii").rename(scans / "site1/b.nii")
    write_ct(scans / "site1/a.nii", 1)
    segment_by_threshold(scans, results)
    assert read_case_remarks(results) == {"a": None, "b": "on the case"}


def test_a_study_keeps_its_directory_when_it_gains_a_file_and_so_a_new_name(tmp_path):
    case = Case(name="patient", files=(tmp_path / "dynamic.dcm", tmp_path / "post_void.dcm"))
    stored_inputs = {"dynamic": ScanInput(case.resolved_files[:1], "0")}
    assert assign_case_directories([case], ResultStore(tmp_path), stored_inputs, ())[0].name == "dynamic"


def test_a_copy_of_a_scan_is_a_case_of_its_own(scans, results):
    shutil.copy(scans / "site1/a.nii", scans / "site1/0.nii")
    segment_by_threshold(scans, results)
    assert read_case_remarks(results) == {"0": None, "a": "on the case"}


def test_another_scan_under_the_same_name_needs_overwrite_and_inherits_nothing(scans, results, tmp_path):
    segment_by_threshold(scans, results, {"patient": "first"})
    other_path = write_ct(tmp_path / "other/a.nii", 1)
    with pytest.raises(InputError):
        segment_by_threshold(other_path, results)
    assert "--overwrite" in read_rows(results)["a"]["error"]
    assert read_case_remarks(results) == {"a": "on the case"}
    segment_by_threshold(other_path, results, overwrite=True)
    assert read_case_remarks(results) == {"a": None}
    assert set(read_lesion_remarks(results).values()) == {None}
    assert "patient" not in read_result(results / "a")["settings"]["stated"]


def test_a_case_cannot_take_the_name_of_a_table(scans, results):
    segment_by_threshold(write_ct(scans / "lesions.csv.nii", 1), results)
    assert read_rows(results).keys() == {"a", "lesions.csv_2"}


def test_a_lesion_keeps_its_remark_when_it_grows_and_becomes_a_cyst(scans, results):
    mask = read_mask(results / "a")
    mask[27:30, 9:12, 7:10] = 3
    overwrite_mask(results / "a", mask)
    segment_by_threshold(scans, results)
    assert read_lesion_remarks(results) == {("tumour", "left"): None, ("cyst", "right"): "on the lesion"}


def test_a_deleted_lesions_remark_goes_to_no_other_and_returns_with_it(scans, results):
    mask = read_mask(results / "a")
    mask[RIGHT_TUMOUR], mask[28:30, 9:11, 4:6] = 1, 2
    overwrite_mask(results / "a", mask)
    segment_by_threshold(scans, results)
    assert read_lesion_remarks(results) == {("tumour", "left"): None, ("tumour", "right"): None}
    segment_by_threshold(scans, results, overwrite=True)
    assert read_lesion_remarks(results) == {("tumour", "left"): None, ("tumour", "right"): "on the lesion"}


def test_a_failure_stays_listed_until_its_input_is_deleted(scans, results):
    (scans / "broken.nii").write_text("not a scan")
    with pytest.raises(InputError):
        segment_by_threshold(scans, results)
    segment_by_threshold(scans / "site1", results)
    assert "error" in read_rows(results)["broken"]
    (scans / "broken.nii").unlink()
    segment_by_threshold(scans, results)
    assert read_rows(results).keys() == {"a"}


def test_a_failed_rerun_keeps_the_stored_values_in_the_tables(scans, results):
    expected = read_rows(results)["a"]["volume_ml_tumour"]
    with pytest.raises(InputError):
        segment_by_threshold(scans, results, exports=("dicom",))
    assert read_rows(results)["a"]["volume_ml_tumour"] == expected
    assert len(read_lesion_remarks(results)) == 2
