"""A rejected result is marked in every file, and left out of every statistic."""

import nibabel as nib
import numpy as np
import pydicom
import pytest
from msgspec import structs

from custom_nets.cli.main import app
from custom_nets.errors import InputError
from custom_nets.io.csv_tables import read_table
from custom_nets.jobs.compare_reference import join_measures
from custom_nets.jobs.mask_evaluation import score_masks
from custom_nets.results.store import ResultStore
from tests.builders import read_result, read_scan, write_torso_series
from tests.output_directories import read_rows, segment_by_threshold, write_ct
from tests.review_edits import save_review


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """The rejected DICOM series `rejected`, and the unchecked case `valid`."""
    root = tmp_path_factory.mktemp("rejected")
    mask = write_torso_series(root / "rejected", np.arange(-60.0, 60, 10))
    nib.save(nib.Nifti1Image(mask, read_scan(root / "rejected").grid.affine), root / "mask.nii")
    options = ["--mask", root / "mask.nii", "--dicom", "--output", root / "results"]
    app(["segment", *map(str, [root / "rejected", *options])], standalone_mode=False)
    segment_by_threshold(write_ct(root / "valid.nii", 0), root / "results")
    save_review(root / "results", "rejected", "rejected")
    return root / "results"


def test_result_json_is_marked(results):
    result = read_result(results / "rejected")
    assert result["review_status"] == "rejected"
    assert result["flags"][0]["code"] == "rejected"


@pytest.mark.parametrize("name", ["results.csv", "lesions.csv", "rejected/lesions.csv"])
def test_each_table_is_marked(results, name):
    assert {row["case"] for row in read_table(results / name, "case") if row["review"] == "rejected"} == {"rejected"}


def test_results_csv_has_the_flag_code(results):
    assert "rejected" in read_rows(results)["rejected"]["flag_codes"].split()


@pytest.mark.parametrize("name", ["report.html", "measurements.dcm"])
def test_each_report_shows_the_flag(results, name):
    message = read_result(results / "rejected")["flags"][0]["message"]
    assert message.encode() in (results / "rejected" / name).read_bytes()


@pytest.mark.parametrize("name", ["segmentation.dcm", "measurements.dcm", "structures.dcm"])
def test_each_dicom_series_is_marked(results, name):
    assert pydicom.dcmread(results / "rejected" / name).SeriesDescription.startswith("REJECTED")


def test_agreement_leaves_it_out_and_names_it(results, tmp_path):
    (tmp_path / "reference.csv").write_text("case,volume_ml_tumour\nvalid,10\nrejected,10\n")
    warnings = []
    (measure,) = join_measures(results, tmp_path / "reference.csv", warnings.append)
    assert measure.pairs.keys() == {"valid"}
    assert [warning.rpartition(": ")[2] for warning in warnings] == ["rejected."]


def test_evaluate_leaves_it_out_and_names_it(results):
    scores = score_masks(results, results)
    assert [row["case"] for row in scores.rows] == ["valid"]
    assert scores.summary["rejected_cases"] == ["rejected"]


def test_a_rejected_failure_stays_rejected_when_it_fails_again(tmp_path):
    (tmp_path / "scans").mkdir()
    for name in ("a.nii", "b.nii"):
        (tmp_path / "scans" / name).write_text("not a scan")
    store = ResultStore(tmp_path / "results")
    with pytest.raises(InputError):
        segment_by_threshold(tmp_path / "scans", store.directory)
    (failure,) = (failure for failure in store.read_failures().values() if failure.name == "a")
    store.save_failure(structs.replace(failure, verdict="rejected"))
    with pytest.raises(InputError):
        segment_by_threshold(tmp_path / "scans", store.directory)
    assert {name: row.get("review") for name, row in read_rows(store.directory).items()} == {"a": "rejected", "b": None}
