import numpy as np
import pydicom
import pytest

from custom_nets.analysis.agreement import compute_absolute_icc, compute_agreement
from custom_nets.io.csv_tables import read_table
from custom_nets.jobs.result_columns import COLUMNS
from custom_nets.nm.simulation.export import save_study
from custom_nets.nm.simulation.study import simulate_study
from tests.builders import read_result


def test_the_peak_flow_example_of_bland_and_altman():
    large = [494, 395, 516, 434, 476, 557, 413, 442, 650, 433, 417, 656, 267, 478, 178, 423, 427]
    mini = [512, 430, 520, 428, 500, 600, 364, 380, 658, 445, 432, 626, 260, 477, 259, 350, 451]
    actual = compute_agreement(np.column_stack([large, mini]))
    assert (actual.mean_difference, actual.sd) == pytest.approx((-2.1, 38.8), abs=0.05)
    assert (actual.lower_limit, actual.upper_limit) == pytest.approx((-78.1, 73.9), abs=0.05)


def test_the_example_of_shrout_and_fleiss():
    ratings = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    assert compute_absolute_icc(np.array(ratings)) == pytest.approx(0.29, abs=0.005)


def test_a_reference_is_joined_by_accession_number_which_stays_out_of_the_results(tmp_path, kidneyseg):
    for number in range(4):
        simulated = simulate_study(2_000_009 + number, tracer="dmsa", matrix=64, transplant=number == 3)
        dataset = pydicom.dcmread(path := save_study(simulated, tmp_path / f"in/s{number}"))
        dataset.AccessionNumber = f"0077{number}"
        dataset.save_as(path)
    (tmp_path / "cases.csv").write_text("case,transplant\ns3,yes\n")
    command = (
        "renogram",
        tmp_path / "in",
        "-o",
        output_directory := tmp_path / "out",
        "--cases",
        tmp_path / "cases.csv",
    )
    assert kidneyseg(*command)[0] == 0
    assert (output_directory / "results.csv").read_text().splitlines()[0].split(",") == COLUMNS
    left_percentages = [
        read_result(output_directory / f"s{number}")["split_function_percent"]["left"] or 0 for number in range(4)
    ]
    rows = [f"77{number};{left + number:.4f};x".replace(".", ",") for number, left in enumerate(left_percentages)]
    (tmp_path / "reference.csv").write_text("\n".join(["Accession number;Left;Reader", *rows, "5;50;x"]))
    exit_code, console_text = kidneyseg(
        "agreement", output_directory, tmp_path / "reference.csv", "-o", tmp_path / "check"
    )
    (row,) = read_table(tmp_path / "check/agreement.csv", "measure")
    assert exit_code == 0
    assert "failed cases: 5." in console_text
    assert "reader" in console_text
    assert (row["compared"], row["withheld"], float(row["mean_difference"])) == ("3", "1", pytest.approx(-1))
    assert 'href="./../out/s3/report.html"' in (tmp_path / "check/agreement.html").read_text()
    assert "00770" not in (output_directory / "results.csv").read_text()
    assert kidneyseg(*command, "--identifiers")[0] == 0
    assert "00770" in (output_directory / "results.csv").read_text()
