"""The server's guards, and what a save must never lose."""

import http.client
import itertools
import os
import shutil
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image

from custom_nets.cases.datasets import find_labelled_cases
from custom_nets.errors import InputError
from custom_nets.io.atomic_files import compute_checksum, read_json, write_json
from custom_nets.io.raster_images import write_palette_mask
from custom_nets.io.run_length_encoding import decode_rle, encode_rle
from custom_nets.modality_registry import CaseOverrides
from custom_nets.review.case_session import RevisionConflictError
from custom_nets.review.edits import Edit
from custom_nets.review.session import ReviewSession
from custom_nets.review.slice_interpolation import interpolate_slices
from tests.builders import read_result
from tests.review_client import start_review_server


@pytest.fixture
def output(study_file, tmp_path, kidneyseg):
    assert kidneyseg("renogram", study_file, "-o", tmp_path / "out")[0] == 0
    return tmp_path / "out"


def create_edit(description, runs_dropped=10, verdict=None, overrides=None, **layers):
    layers = {"mask": description["layers"]["mask"][3 * runs_dropped :], **layers}
    return Edit(layers=layers, overrides=overrides or {}, revision=description["revision"], verdict=verdict)


def test_only_the_token_from_this_computer_gets_an_answer(output):
    with start_review_server(output) as address:
        url = urlsplit(address)

        def get_status(path, method="GET", **headers):
            connection = http.client.HTTPConnection(url.hostname, url.port)
            connection.request(method, path, headers=headers)
            return connection.getresponse().status

        home = url.path
        assert url.hostname == "127.0.0.1" and get_status(f"{home}case?name=study") == 200
        assert get_status(f"{home}cases", Host="localhost:9", Origin="http://localhost:9") == 200  # Through a tunnel.
        assert {get_status(path) for path in ("/", "/cases", "/static/main.js", f"{home[:-2]}/cases", "/%C3%A9/")} == {
            403
        }
        assert (
            get_status(home, Host="example.org") == get_status(f"{home}save?name=study", "POST", Origin="null") == 403
        )
        assert get_status(home, Origin="http://127.0.0.1:9") == get_status(f"{home}static/../server.py") == 403
        assert get_status(f"{home}static/%2e%2e/server.py") == 403
        assert {get_status(f"{home}report?name={name}") for name in ("../out/study", "..", output / "study", "")} == {
            404
        }


def test_a_second_tab_or_a_paint_program_overwrites_nothing(output, healthy):
    session = ReviewSession(output)
    description = session.describe_case("study")
    saved = session.save_case("study", create_edit(description))
    first = (output / "study/mask.png").read_bytes()
    with pytest.raises(RevisionConflictError, match="saved as version 3"):
        session.save_case("study", create_edit(description, 20, "accepted"))
    assert (output / "study/mask.png").read_bytes() == first and saved["state"] == "corrected"
    revision = session.describe_case("study")["revision"]
    with session.open_case("study") as case:
        assert [case.describe_version(number)["layers"] for number in (None, 2, 3)] == [
            create_edit(description, count).layers for count in (0, 10, 20)
        ]
    write_palette_mask(output / "study/mask.png", healthy.mask)
    with pytest.raises(RevisionConflictError):
        session.save_case("study", create_edit(description | {"revision": revision}, 30))
    assert np.array_equal(Image.open(output / "study/mask.png"), healthy.mask)


def test_a_rerun_by_a_new_release_keeps_the_verdict_the_facts_and_the_regions(output, study_file, kidneyseg):
    session = ReviewSession(output)
    description, before = session.describe_case("study"), read_result(output / "study")
    with session.open_case("study") as case:
        found = case.measure_edit(create_edit(description, 0))["regions"]
    hot = found["references"]
    session.save_case(
        "study",
        create_edit(description, 0, "accepted", {"furosemide_min": "5"}, left_background=hot),
    )
    saved = read_result(output / "study")
    assert (
        saved["split_function_percent"]["left"] < before["split_function_percent"]["left"] - 0.2
        and not saved["mask"]["edited"]
    )
    write_json(
        output / "study/result.json", saved | {"algorithm_versions": saved["algorithm_versions"] | {"measurement": 0}}
    )
    code, text = kidneyseg("renogram", study_file, "-o", output, "--furosemide-min", 9)
    assert code == 0 and "from the review page" in text and read_result(output / "study") == saved


class SimulatedKill(BaseException):
    pass


def test_a_kill_at_any_rename_leaves_the_old_or_the_new_version(output, monkeypatch):
    description, replace, found = ReviewSession(output).describe_case("study"), os.replace, set()
    for number in itertools.count():
        copy, renames = shutil.copytree(output, output.with_name(str(number))), itertools.count()

        def replace_until_killed(*paths, left=renames, last=number):
            if next(left) >= last:
                raise SimulatedKill
            replace(*paths)

        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", replace_until_killed)
            try:
                ReviewSession(copy).save_case("study", create_edit(description))
                break
            except SimulatedKill:
                pass
        ReviewSession(copy)
        result = read_json(copy / "study/result.json")
        files = result["files"] | {"mask.png": result["mask"]["sha256"]}
        assert files == {name: compute_checksum([copy / "study" / name]) for name in files}
        found.add(result["mask"]["edited"])
        if (copy / "study/versions/kept-0002-result.json").exists():
            break
    assert found == {False, True}


def test_only_checked_masks_train(output):
    with pytest.raises(InputError, match="1 unchecked.*--unchecked true"):
        find_labelled_cases([output], CaseOverrides())
    assert len(find_labelled_cases([output], CaseOverrides(), unchecked=True)) == 1
    session = ReviewSession(output)
    description = session.describe_case("study")
    revision = session.save_case("study", create_edit(description, 0, "accepted"))["revision"]
    assert len(find_labelled_cases([output], CaseOverrides())) == 1
    session.save_case("study", create_edit(description | {"revision": revision}, verdict="rejected"))
    with pytest.raises(InputError, match="1 rejected"):
        find_labelled_cases([output], CaseOverrides(), unchecked=True)


@pytest.mark.parametrize("runs", [[0, 1], [0, 10**9, 1], [-1, 2, 1], [0, 1, 3], [0.5, 1, 1], "text", [10**30, 1, 1]])
def test_decode_rle_rejects_invalid_runs(runs):
    with pytest.raises(InputError):
        decode_rle(np.zeros((2, 3, 4), np.uint8), runs, max_value=2)


@pytest.mark.parametrize("seed", range(5))
def test_rle_round_trip_through_a_transposed_view(seed):
    mask = np.random.default_rng(seed).integers(4, size=(3, 5, 4), dtype=np.uint8)
    again = np.zeros_like(mask)
    decode_rle(again.T[::-1], encode_rle(mask.T[::-1]), max_value=3)
    assert np.array_equal(again, mask)


def test_a_shape_between_two_that_do_not_overlap_moves_and_grows():
    rows, columns = np.indices((60, 80))
    first, middle, last = (np.hypot(rows - 30, columns - at) < radius for at, radius in ((15, 6), (35, 9), (55, 12)))
    (found,) = interpolate_slices(first, last, 1, (1, 1))
    assert (found ^ middle).sum() < 0.1 * middle.sum()
