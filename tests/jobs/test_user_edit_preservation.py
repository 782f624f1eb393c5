"""What a user has create_unique_mask, written or specified is never lost or ignored."""

import shutil

import numpy as np
import pytest
from PIL import Image

from custom_nets.bundle.config_initialization import escape_path
from custom_nets.bundle.model import Model
from custom_nets.bundle.paths import SHIPPED_BUNDLES_DIRECTORY
from custom_nets.io.atomic_files import compute_checksum, write_json
from custom_nets.io.csv_tables import read_table
from custom_nets.io.raster_images import write_palette_mask
from custom_nets.nm.simulation.export import save_study
from custom_nets.nm.simulation.study import simulate_study
from tests.builders import read_result
from tests.output_directories import read_rows

OPTIONS = [(), ("--overwrite",), ("--tracer", "dmsa"), ("--exact",), ("--view", "anterior")]


@pytest.fixture(scope="module")
def static_study():
    return simulate_study(2_000_009, tracer="dmsa", matrix=64, transplant=False)


@pytest.fixture
def run_on_study(static_study, tmp_path, kidneyseg):
    """Return a function that runs a command on one study, which already has a result in `out/study`."""
    path = save_study(static_study, tmp_path / "study")

    def run_command(*options, command="renogram"):
        return kidneyseg(command, path, "-o", tmp_path / "out", *options)

    assert run_command()[0] == 0
    return run_command


def read_flag_codes(output_directory):
    return {name: row.get("flag_codes", "").split() for name, row in read_rows(output_directory).items()}


def create_unique_mask(static_study, number):
    """Return the ground-truth mask without its `number`th foreground pixel."""
    mask = static_study.mask.copy()
    mask[*np.argwhere(mask)[number]] = 0
    return mask


@pytest.mark.parametrize("seed", range(4))
def test_no_sequence_of_edits_and_commands_loses_a_mask(tmp_path, static_study, run_on_study, seed):
    rng, directory, masks = np.random.default_rng(seed), tmp_path / "out/study", set()
    mask_paths = [
        directory / "mask.png",
        directory / "mask.png",
        directory / "mask_2.png",
        tmp_path / "own.png",
        None,
        None,
        None,
    ]

    def read_saved_masks():
        return {np.array(Image.open(path)).tobytes() for path in directory.glob("*.png")}

    for step in range(14):
        options, action = list(OPTIONS[rng.integers(len(OPTIONS))]), rng.integers(len(mask_paths))
        if mask_path := mask_paths[action]:
            write_palette_mask(mask_path, create_unique_mask(static_study, step))
            masks = (
                masks | {create_unique_mask(static_study, step).tobytes()}
            ) & read_saved_masks()  # The user may save over their own file.
        if action in (3, 4):
            options += ["--mask", mask_path or directory / "mask.png"]
        if action == 5:
            (directory / "result.json").unlink(missing_ok=True)
        exit_code, console_text = run_on_study(*options, command="segment" if rng.random() < 0.15 else "renogram")
        if action == 3 and exit_code == 0:
            masks.add(create_unique_mask(static_study, step).tobytes())
        assert "unexpected" not in console_text
        assert masks <= read_saved_masks()
    assert len(masks) >= 2


def test_an_override_applies_to_the_users_mask_and_persists(tmp_path, static_study, run_on_study):
    write_palette_mask(tmp_path / "own.png", static_study.mask * (static_study.mask == 1))
    assert run_on_study("--mask", tmp_path / "own.png")[0] == 0
    assert run_on_study("--pixel-mm", 5)[0] == 0
    assert run_on_study()[0] == 0
    result = read_result(tmp_path / "out/study")
    assert result["study"]["pixel_mm"] == [5, 5]
    assert result["settings"]["mask_sha256"] == compute_checksum([tmp_path / "own.png"])
    assert run_on_study("--reset-overrides")[0] == 0
    assert read_result(tmp_path / "out/study")["study"]["pixel_mm"] != [5, 5]


def test_a_correction_under_another_name_is_flagged_until_it_is_used(tmp_path, static_study, run_on_study):
    write_palette_mask(path := tmp_path / "out/study/corrected.png", create_unique_mask(static_study, 0))
    run_on_study()
    assert read_result(path.parent)["flags"][-1]["parameters"]["files"] == "corrected.png"
    assert "other_mask" in read_flag_codes(tmp_path / "out")["study"]
    for options in (("--mask", path), ()):
        run_on_study(*options)
        assert "other_mask" not in read_flag_codes(tmp_path / "out")["study"]


def test_a_result_of_another_release_is_marked_and_then_recomputed(tmp_path, run_on_study):
    directory = tmp_path / "out/study"
    result = read_result(directory)
    write_json(
        directory / "result.json", result | {"algorithm_versions": {}, "weights": result["weights"] | {"sha256": "0"}}
    )
    shutil.copytree(directory, tmp_path / "out/left_behind")
    assert "by this release" in run_on_study()[1]
    assert read_result(directory) == result
    flag_codes = read_flag_codes(tmp_path / "out")
    assert "outdated" in flag_codes["left_behind"]
    assert "outdated" not in flag_codes["study"]


def test_the_users_columns_stay_and_changed_files_are_backed_up(tmp_path, run_on_study):
    table, report = tmp_path / "out/results.csv", tmp_path / "out/study/report.html"
    header, row = table.read_text().splitlines()
    table.write_text(f"{header},Seen by\n{row},MK\n", encoding="utf-8-sig")
    report.write_text("my notes")
    for _ in range(2):
        assert run_on_study("--overwrite")[0] == 0
        assert read_table(table, "case", preserve_column_names=True)[0]["Seen by"] == "MK"
    assert [path.read_text() for path in report.parent.glob("kept-*")] == ["my notes"]
    assert len(list(table.parent.glob("kept-*"))) == 1


def test_rows_and_columns_that_match_nothing_are_named(tmp_path, run_on_study):
    (tmp_path / "cases.csv").write_text("case,ward\nstudy,9\nabsent,9\n")
    exit_code, console_text = run_on_study("--cases", tmp_path / "cases.csv")
    assert exit_code == 0
    assert "not used: ward" in console_text
    assert "not used: absent" in (tmp_path / "out/index.html").read_text()


def test_a_path_is_not_run_as_an_expression(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "$1").symlink_to(SHIPPED_BUNDLES_DIRECTORY / "tamunet_spect")
    (tmp_path / "@data").mkdir()
    assert Model("$1").pipeline
    assert escape_path(["@data", "$1 + 1"]) == [str(tmp_path / "@data"), "$1 + 1"]
