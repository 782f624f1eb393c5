"""An output directory that format 2's last release wrote keeps all of its user's work.

In `output_directories/format_2.zip`, `ct` has a corrected mask with three lesions. `renogram` has a corrected and
accepted mask, a user-defined ROI, and overrides from `--cases` and from the review page. `static` is rejected, and
`truncated` failed. Every row of both tables has a remark.
"""

from pathlib import Path

import pytest

from custom_nets.io.csv_tables import read_table
from custom_nets.results.migrations import migrate_result
from custom_nets.results.store import ResultStore
from custom_nets.results.versions import read_versions
from tests.builders import read_result
from tests.output_directories import overwrite_mask, read_mask, read_rows
from tests.review_edits import save_review

STATUSES = {"ct": "corrected", "renogram": "accepted", "static": "rejected", "truncated": None}


@pytest.fixture
def results(unpack_sample):
    return unpack_sample(Path(__file__).with_name("output_directories") / "format_2.zip") / "results"


def read_lesion_remarks(results):
    return {f"{row['side']} {row['kind']}": row["remark"] for row in read_table(results / "lesions.csv", "case")}


def test_a_rerun_keeps_masks_reviews_overrides_and_remarks(results, kidneyseg):
    before = read_result(results / "renogram")
    masks = {path: path.read_bytes() for path in results.glob("*/mask.*")}
    assert kidneyseg("renogram", "scans/renogram.dcm", "scans/static.dcm", "-o", results)[0] == 0
    assert kidneyseg("segment", "scans/ct.nii.gz", "-o", results)[0] == 0
    after, rows = read_result(results / "renogram"), read_rows(results)
    assert {path: path.read_bytes() for path in masks} == masks
    assert after["format_version"] == 3
    assert after["review"] == before["review"]
    assert after["settings"]["stated"] == before["settings"]["stated"]
    assert after["gfr_ml_min"]["total"] > 0
    assert {name: row.get("review") for name, row in rows.items()} == STATUSES
    assert {name: row["remark"] for name, row in rows.items()} == {name: f"note on {name}" for name in STATUSES}
    assert not any("outdated" in row.get("flag_codes", "") for row in rows.values())


@pytest.mark.parametrize("editor", ["external", "review page"])
def test_lesion_remarks_survive_a_correction_that_renumbers_the_lesions(results, kidneyseg, editor):
    mask = read_mask(results / "ct")
    mask[:39][mask[:39] == 2] = 1  # Deletes tumour 1, on the left.
    if editor == "external":
        overwrite_mask(results / "ct", mask)
        assert kidneyseg("segment", "scans/ct.nii.gz", "-o", results)[0] == 0
    else:
        save_review(results, "ct", mask=mask)
    assert read_lesion_remarks(results) == {"right tumour": "right tumour", "right cyst": "right cyst"}


def test_every_version_opens(results):
    statuses = {
        name: [version.result.review_status for version in read_versions(results / name)]
        for name in ResultStore(results).list_case_names()
    }
    assert statuses == {name: ["unchecked", status] for name, status in STATUSES.items() if status}


def test_a_failure_record_opens(results):
    (failure,) = ResultStore(results).read_failures().values()
    assert (failure.name, failure.analysis) == ("truncated", "renogram")


def test_a_candidate_gets_the_code_of_its_sentence(results):
    candidate = {"kind": "tumour", "doubt": "It is flat, as the last slice of a pole is.", "volume_ml": 2.0}
    document = migrate_result(read_result(results / "ct") | {"candidates": [candidate]}, results / "ct")
    assert document["candidates"] == [candidate | {"reason_code": "flat"}]


def test_the_review_page_opens_and_saves_a_renogram_with_its_rois_and_overrides(results):
    before = read_result(results / "renogram")["review"]
    save_review(results, "renogram", "rejected")
    after = read_result(results / "renogram")["review"]
    assert after == before | {"verdict": "rejected", "saved": after["saved"]}
