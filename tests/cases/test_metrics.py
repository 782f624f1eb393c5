import numpy as np
import pytest

from custom_nets.analysis.overlap_metrics import compute_confusion_matrix
from custom_nets.cases.metric_accumulator import MetricAccumulator
from custom_nets.ct import metrics as ct_metrics
from custom_nets.jobs.mask_evaluation import score_masks
from custom_nets.nm.modality import SCINTIGRAPHY


def test_planar_scores_match_a_manual_calculation():
    accumulator = MetricAccumulator(SCINTIGRAPHY, "by hand")
    add_planar_case(accumulator, "a", np.array([0, 0, 0, 0, 1, 1, 2, 2]), np.array([0, 0, 0, 1, 1, 1, 2, 0]))
    add_planar_case(accumulator, "b", np.array([0, 0, 1, 1]), np.array([0, 2, 1, 1]))
    summary = accumulator.compute_scores().summary
    assert summary["dice"]["value"] == pytest.approx((4 / 5 + 2 / 3 + 1) / 3)
    assert (summary["invented_kidneys"], summary["absent_kidneys"], summary["accuracy"]) == (1, 1, 9 / 12)
    assert summary["miou"] == pytest.approx((4 / 7 + 4 / 5 + 1 / 3) / 3)
    assert summary["mpa"] == pytest.approx((4 / 6 + 1 + 1 / 2) / 3)
    assert summary["precision"] == pytest.approx((4 / 5 + 4 / 5 + 1 / 2) / 3)


def test_ct_scores_match_a_manual_calculation():
    label = np.array([[[1, 1, 2, 3]], [[1, 1, 0, 0]], [[0, 0, 0, 0]], [[0, 0, 0, 0]]], dtype=np.uint8)
    prediction = np.array([[[1, 2, 2, 1]], [[2, 0, 0, 0]], [[1, 0, 0, 0]], [[0, 0, 0, 0]]], dtype=np.uint8)
    summary, (row,) = ct_metrics.summarise_scores([("a", "a", ct_metrics.score_case(label, prediction, (1, 1, 1)))])
    assert [row[f"dice_{name}"] for name in ("kidney", "masses", "tumour")] == pytest.approx([10 / 12, 2 / 5, 2 / 4])
    assert summary["volumes"]["kits19_dice"]["value"] == pytest.approx((10 / 12 + 2 / 4) / 2)
    slices = summary["slices"]
    assert slices["kidney"]["dice"] == pytest.approx((1 + 2 / 3 + 0) / 3)
    assert [slices[name] for name in ("empty", "empty_with_a_mark", "tumour_free", "tumour_free_with_a_tumour")] == [
        2,
        1,
        1,
        1,
    ]


def test_empty_masks_follow_kits23():
    empty, kidney = np.zeros((3, 4, 4), np.uint8), np.ones((3, 4, 4), np.uint8)
    row = ct_metrics.build_case_row(ct_metrics.score_case(kidney, empty, (1, 1, 1)))
    assert [row[name] for name in ("dice_kidney", "surface_dice_kidney", "dice_tumour", "surface_dice_tumour")] == [
        0,
        0,
        1,
        1,
    ]


def test_surface_dice_ignores_a_shift_within_the_tolerance():
    cube = np.pad(np.ones((10, 10, 10), np.uint8), 2)
    near, far = (ct_metrics.score_case(cube, np.roll(cube, 1, 0), (mm, 1, 1)).surface_dice["kidney"] for mm in (1, 3))
    assert near == 1
    assert 0.7 < far < 0.9


@pytest.mark.parametrize("seed", range(5))
def test_dice_is_symmetric_and_inside_its_interval(seed):
    masks = np.random.default_rng(seed).integers(0, 3, (6, 2, 50))
    forward, backward = MetricAccumulator(SCINTIGRAPHY, "random"), MetricAccumulator(SCINTIGRAPHY, "random")
    for patient, (first, second) in enumerate(masks):
        add_planar_case(forward, str(patient), first, second)
        add_planar_case(backward, str(patient), second, first)
    dice = forward.compute_scores().summary["dice"]
    assert dice == backward.compute_scores().summary["dice"]
    assert dice["interval_95"][0] < dice["value"] < dice["interval_95"][1]


def test_a_real_label_scores_one_against_itself(real_data):
    label = real_data / "kits19-labels/case_00061"
    assert score_masks(label, label).summary["volumes"]["kits23_surface_dice"]["value"] == 1


def add_planar_case(accumulator, patient, label, prediction):
    accumulator.entries.append((patient, patient, compute_confusion_matrix(label, prediction, classes=3)))
