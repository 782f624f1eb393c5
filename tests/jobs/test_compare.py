import pytest

from custom_nets.analysis.comparison import Method, Run
from custom_nets.io.csv_tables import read_table
from tests.bundle_runner import TINY, train_bundle


def create_method(*dices_by_seed):
    fractions = [{"Dice": {str(patient): (dice, 1) for patient, dice in enumerate(dices)}} for dices in dices_by_seed]
    return Method(
        "m",
        [
            Run(name="", seed=seed, status={}, fractions=seed_fractions, history=[], examples={})
            for seed, seed_fractions in enumerate(fractions)
        ],
    )


def test_differences_are_paired_and_seeds_count_as_noise():
    reference, better = create_method([0.2, 0.5, 0.8]), create_method([0.21, 0.51, 0.81])
    assert better.estimate_difference(reference, "Dice")["interval_95"] == pytest.approx([0.01, 0.01])
    assert not better.is_within_noise(reference, "Dice")
    assert create_method([0.11, 0.41, 0.71], [0.31, 0.61, 0.91]).is_within_noise(reference, "Dice")


def test_a_single_seed_is_assumed_to_have_the_other_methods_variance():
    three_seeds, single_seed = create_method([0.47, 0.57], [0.5, 0.6], [0.53, 0.63]), create_method([0.55, 0.65])
    assert single_seed.is_within_noise(three_seeds, "Dice")
    assert three_seeds.is_within_noise(single_seed, "Dice")
    assert not create_method([0.6, 0.7]).is_within_noise(three_seeds, "Dice")


def test_compare_pools_folds_and_refuses_what_is_not_comparable(tmp_path, kidneyseg):
    settings = TINY | {"simulated_patients": 6, "image_size": 32, "folds": 2}
    runs = [
        train_bundle("baselines", tmp_path, name, **settings, fold=fold)
        for name in ("threshold", "unet")
        for fold in (0, 1)
    ]
    assert kidneyseg("compare", *runs, "-o", tmp_path / "out")[0] == 0
    rows = read_table(tmp_path / "out/comparison.csv", "method")
    assert [(row["method"], row["runs"], row["patients"]) for row in rows] == [
        ("threshold", "2", "6"),
        ("unet", "2", "6"),
    ]
    assert float(rows[1]["dice_difference"]) == pytest.approx(float(rows[1]["dice"]) - float(rows[0]["dice"]))
    assert "simulated" in (tmp_path / "out/comparison.md").read_text(encoding="utf-8")
    (runs[1] / "run.json").write_text('{"format_version": 1, "finished": false}')
    for arguments, message in (
        ((runs[0], runs[3]), "different patients"),
        (runs, "unfinished"),
        ((tmp_path,), "not a training run"),
    ):
        exit_code, console_text = kidneyseg("compare", *arguments, "-o", tmp_path / "out")
        assert exit_code == 1
        assert message in console_text
