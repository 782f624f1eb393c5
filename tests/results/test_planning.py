from dataclasses import replace
from pathlib import Path

import pytest
from msgspec import structs

from custom_nets.results.case_result import CaseResult, MaskRecord, Review, ScanInput, Settings, Weights
from custom_nets.results.planning import CaseRequest, Conflict, Remeasure, Segment, Skip, plan_case
from custom_nets.results.stored_case import StoredCase

VERSIONS = {"reading": 1, "segmentation": 1, "measurement": 1, "report": 1}
WEIGHTS = Weights(name="shipped", sha256="weights", config_sha256="config", trained_on="simulated")
SETTINGS = Settings(analysis="renogram", overrides={"modality": "nm"})
SHARED_FIELDS = {
    "case_id": "c1",
    "input": ScanInput(("/scan.dcm",), "scan"),
    "settings": SETTINGS,
    "weights": WEIGHTS,
    "algorithm_versions": VERSIONS,
}
REQUEST = CaseRequest(name="scan", **SHARED_FIELDS)
RESULT = CaseResult(
    release="0.0.1",
    case="scan",
    modality="nm",
    measurements={},
    flags=(),
    mask=MaskRecord(file="mask.png", sha256="mask", edited=False),
    **SHARED_FIELDS,
)
AUTOMATIC = StoredCase(directory=Path("scan"), result=RESULT, mask_sha256="mask", has_all_files=True)
ACCEPTED = replace(AUTOMATIC, result=structs.replace(RESULT, review=Review(verdict="accepted")))


def change_settings(**changes):
    return {"settings": structs.replace(SETTINGS, **changes)}


def change_weights(**changes):
    return {"weights": structs.replace(WEIGHTS, **changes)}


def increment_version(stage):
    return {"algorithm_versions": VERSIONS | {stage: 2}}


PLANS = {  # The change of the request, the plan for an automatic mask, and the plan for an accepted one.
    "no change": ({}, Skip(), Skip()),
    "moved scan": ({"input": ScanInput(("/moved.dcm",), "scan")}, Skip(), Skip()),
    "study gained a file": ({"input": ScanInput(("/scan.dcm", "/late.dcm"), "both")}, Segment(), Remeasure()),
    "other scan": ({"case_id": "c2"}, Conflict("other_scan"), Conflict("other_scan")),
    "overwrite": ({"case_id": "c2", "overwrite": True}, Segment(), Segment()),
    "renamed case": ({"name": "other"}, Remeasure(), Remeasure()),
    "identifiers": ({"identifiers": True}, Remeasure(), Remeasure()),
    "unused mask file": ({"mask_files": {"mask_2.png": "other"}}, Remeasure(), Remeasure()),
    "new export": (change_settings(exports=("dicom",)), Remeasure(), Remeasure()),
    "new override": (change_settings(overrides={"modality": "nm", "tracer": "dtpa"}), Segment(), Remeasure()),
    "supplied mask": (change_settings(mask_sha256="own") | {"weights": None}, Segment(), Segment()),
    "segment": (change_settings(analysis="segment"), Conflict("other_analysis"), Conflict("other_analysis")),
    "other config": (change_weights(config_sha256="exact"), Segment(), Skip()),
    "new shipped weights": (change_weights(sha256="new"), Segment(is_upgrade=True), Skip()),
    "other bundle": (change_weights(sha256="new", bundles=("run",)), Conflict("other_weights"), Skip()),
    "reading version": (increment_version("reading"), Segment(is_upgrade=True), Remeasure()),
    "segmentation version": (increment_version("segmentation"), Segment(is_upgrade=True), Skip()),
    "measurement version": (increment_version("measurement"), Remeasure(), Remeasure()),
    "report version": (increment_version("report"), Remeasure(), Remeasure()),
}


@pytest.mark.parametrize("name", PLANS)
def test_plan_case_depends_on_the_request_and_on_the_review(name):
    changes, expected_for_automatic, expected_for_accepted = PLANS[name]
    assert plan_case(AUTOMATIC, replace(REQUEST, **changes)) == expected_for_automatic
    assert plan_case(ACCEPTED, replace(REQUEST, **changes)) == expected_for_accepted


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (None, Segment()),
        (replace(ACCEPTED, mask_sha256=None), Segment()),
        (replace(AUTOMATIC, mask_sha256="edited"), Remeasure()),
        (replace(AUTOMATIC, has_all_files=False), Remeasure()),
    ],
    ids=["no result", "deleted mask", "edited mask", "deleted report"],
)
def test_plan_case_depends_on_the_files(stored, expected):
    assert plan_case(stored, REQUEST) == expected
