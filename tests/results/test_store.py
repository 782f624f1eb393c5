import errno
import os
from pathlib import Path

import pytest

from custom_nets.analysis.result_types import FlagCatalog
from custom_nets.errors import InputError
from custom_nets.io.atomic_files import read_json, write_json
from custom_nets.results.case_result import encode_result, read_result
from custom_nets.results.store import ResultStore
from tests.output_directories import read_rows, segment_by_threshold, write_ct


@pytest.fixture
def result_path(tmp_path):
    segment_by_threshold(write_ct(tmp_path / "scans/a.nii", 0), tmp_path / "results")
    return tmp_path / "results/a/result.json"


def test_a_result_is_unchanged_by_reading_and_writing(result_path, tmp_path):
    write_json(tmp_path / "copy.json", encode_result(read_result(result_path)))
    assert (tmp_path / "copy.json").read_bytes() == result_path.read_bytes()


@pytest.mark.parametrize(
    "change",
    [
        {"mask": {"file": "../mask.png", "sha256": "0", "edited": False}},
        {"review": {"verdict": "perhaps"}},
        {"modality": "mr"},
        {"volume_ml": {"tumour": "large"}},
        {"tumours": [1]},
    ],
    ids=lambda change: next(iter(change)),
)
def test_an_invalid_result_fails_its_own_row_only(result_path, tmp_path, change):
    write_json(result_path, read_json(result_path) | change)
    segment_by_threshold(write_ct(tmp_path / "scans/b.nii", 1), tmp_path / "results")
    assert {name: "error" in row for name, row in read_rows(tmp_path / "results").items()} == {"a": True, "b": False}


def test_result_json_is_published_last(tmp_path, monkeypatch):
    published_names, replace = [], os.replace

    def record_replace(source, target):
        if Path(target).parent == tmp_path / "results/a":
            published_names.append(Path(target).name)
        replace(source, target)

    monkeypatch.setattr(os, "replace", record_replace)
    segment_by_threshold(write_ct(tmp_path / "a.nii", 0), tmp_path / "results", exports=("mesh",))
    assert published_names[-1] == "result.json"


@pytest.mark.parametrize("error_number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP], ids=errno.errorcode.get)
def test_locks_exclude_a_second_run_without_flock(tmp_path, monkeypatch, error_number):
    def fail_flock(*arguments):
        raise OSError(error_number, os.strerror(error_number))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", fail_flock)
    scan_path = write_ct(tmp_path / "scans/a.nii", 0)
    with ResultStore(tmp_path).lock_run(1, 1), pytest.raises(InputError, match="Another run"):
        segment_by_threshold(scan_path, tmp_path)
    segment_by_threshold(scan_path, tmp_path)
    assert read_rows(tmp_path).keys() == {"a"}


def test_a_flag_is_rendered_from_its_code_and_parameters():
    catalog = FlagCatalog({"not_renal": {"size": "The {side} mask covers {area_cm2:.0f} cm²."}})
    flag = catalog.create_flag("not_renal", cause="size", side="left", area_cm2=260.4)
    assert flag.message == "The left mask covers 260 cm²."
    assert flag.parameters == {"cause": "size", "side": "left", "area_cm2": 260.4}
