"""No sequence of a user's actions on an output directory loses their work, or lists a scan twice."""

import itertools
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest

from custom_nets.io.csv_tables import read_table
from tests.builders import read_result
from tests.output_directories import (
    add_remark,
    overwrite_mask,
    read_mask,
    read_rows,
    segment_by_threshold,
    write_ct,
)
from tests.review_edits import save_review


@dataclass
class ExpectedCase:
    path: Path
    review_status: str = "unchecked"
    mask: np.ndarray | None = None
    overrides: dict = field(default_factory=lambda: {"modality": "ct"})
    remark: str | None = None
    lesion_remarks: dict = field(default_factory=lambda: {"left": None, "right": None})


class CohortModel:
    """Applies each action to a real output directory, and records its expected effect."""

    def __init__(self, root, rng):
        self.scans, self.results, self.rng = root / "scans", root / "results", rng
        self.cases, self.counter = [], itertools.count()

    def choose_scan_path(self):
        """The names collide across sites, and with those that scans had earlier."""
        paths = [self.scans / f"site{site}/{stem}.nii" for site in range(3) for stem in "ab"]
        path = self.rng.choice([path for path in paths if not path.exists()])
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def find_name(self, case):
        (name,) = (
            name
            for name in read_rows(self.results)
            if read_result(self.results / name)["input"]["files"] == [str(case.path)]
        )
        return name

    def add_scan(self, case=None):
        self.cases.append(ExpectedCase(write_ct(self.choose_scan_path(), next(self.counter))))

    def rename_scan(self, case):
        case.path = case.path.rename(self.choose_scan_path())

    def rename_case_directory(self, case):
        (self.results / self.find_name(case)).rename(self.results / f"renamed{next(self.counter)}")

    def correct_mask(self, case):
        directory = self.results / self.find_name(case)
        case.mask, case.review_status = read_mask(directory), "corrected"
        case.mask[29, self.rng.integers(9, 11), self.rng.integers(7, 9)] ^= 3  # Toggles between kidney and tumour.
        overwrite_mask(directory, case.mask)

    def accept_case(self, case, verdict="accepted"):
        case.mask, case.review_status = read_mask(self.results / self.find_name(case)), verdict
        save_review(self.results, self.find_name(case), verdict)

    def reject_case(self, case):
        self.accept_case(case, "rejected")

    def set_override(self, case):
        case.overrides["patient"] = f"p{next(self.counter)}"
        segment_by_threshold(case.path, self.results, {"patient": case.overrides["patient"]})

    def reset_overrides(self, case):
        case.overrides = {"modality": "ct"}
        segment_by_threshold(case.path, self.results, reset_overrides=True)

    def overwrite_case(self, case):
        case.mask, case.review_status = None, "unchecked"
        segment_by_threshold(case.path, self.results, overwrite=True)

    def annotate_case(self, case):
        case.remark = f"remark {next(self.counter)}"
        add_remark(self.results / "results.csv", case.remark, case=self.find_name(case))

    def annotate_lesion(self, case):
        side = str(self.rng.choice(["left", "right"]))
        case.lesion_remarks[side] = f"remark {next(self.counter)}"
        add_remark(self.results / "lesions.csv", case.lesion_remarks[side], case=self.find_name(case), side=side)

    def rerun_and_check(self):
        segment_by_threshold(self.scans, self.results)
        rows, lesion_rows = read_rows(self.results), read_table(self.results / "lesions.csv", "case")
        assert len(rows) == len(self.cases)
        for case in self.cases:
            name = self.find_name(case)
            lesions = [row for row in lesion_rows if row["case"] == name]
            assert {row["review"] for row in (rows[name], *lesions)} == {case.review_status}
            assert rows[name].get("remark") == case.remark
            assert {row["side"]: row.get("remark") for row in lesions} == case.lesion_remarks
            assert read_result(self.results / name)["settings"]["stated"] == case.overrides
            assert case.mask is None or np.array_equal(read_mask(self.results / name), case.mask)


ACTIONS = (
    "add_scan rename_scan rename_case_directory correct_mask accept_case reject_case set_override reset_overrides "
    "overwrite_case annotate_case annotate_lesion"
).split()


@pytest.mark.parametrize("seed", range(3))
def test_user_work_survives_any_sequence_of_actions(tmp_path, seed):
    model = CohortModel(tmp_path, rng := np.random.default_rng(seed))
    model.add_scan()
    model.rerun_and_check()
    for action in rng.permutation(ACTIONS * 2):
        getattr(model, action)(rng.choice(model.cases))
        model.rerun_and_check()
