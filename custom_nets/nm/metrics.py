"""Scores for scintigraphy: the TAMUNet paper's, and Dice by patient and side."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from custom_nets.analysis.overlap_metrics import (
    compute_confusion_matrix,
    compute_dice,
    compute_mean,
    compute_ratio,
    count_region_pixels,
    estimate_mean,
)
from custom_nets.analysis.result_types import SIDES
from custom_nets.io.masks import Classes, check_comparable
from custom_nets.nm.io.masks import flip_to_affine, read_2d_mask
from custom_nets.report.html_rendering import format_estimate, format_number


def build_patient_row(confusion: np.ndarray) -> dict:
    """An absent kidney has no Dice. It is a false positive (`invented_*`) if any pixel is predicted."""
    row: dict = {}
    for side, label in SIDES.items():
        counts = count_region_pixels(confusion, [label])
        row[f"dice_{side}"] = compute_dice(counts) if counts[1] else None
        row[f"invented_{side}"] = None if counts[1] else bool(counts[2])
    return row


def summarise_scores(cases: Sequence[tuple[str, str, np.ndarray]]) -> tuple[dict, list[dict]]:
    """The summary and one row a patient, from each case's name, patient and confusion matrix."""
    confusions: dict[str, np.ndarray] = {}
    for _, patient, confusion in sorted(cases, key=lambda case: case[1]):
        confusions[patient] = confusions.get(patient, 0) + confusion
    rows = [{"patient": patient, **build_patient_row(confusion)} for patient, confusion in confusions.items()]
    false_positives = [row[f"invented_{side}"] for row in rows for side in SIDES if row[f"invented_{side}"] is not None]
    dices = [[row[f"dice_{side}"] for side in SIDES] for row in rows]
    total = np.sum(list(confusions.values()), axis=0)
    classes = [count_region_pixels(total, [label]) for label in range(3)]
    recall = compute_mean([compute_ratio(overlap_count, label_count) for overlap_count, label_count, _ in classes])
    return {
        "key_score": compute_mean([value for pair in dices for value in pair] + [0.0] * sum(false_positives)),
        "dice": estimate_mean(dices),
        **{f"dice_{side}": estimate_mean([[row[f"dice_{side}"]] for row in rows]) for side in SIDES},
        "absent_kidneys": len(false_positives),
        "invented_kidneys": sum(false_positives),
        "miou": compute_mean(
            [
                compute_ratio(overlap_count, label_count + predicted_count - overlap_count)
                for overlap_count, label_count, predicted_count in classes
            ]
        ),
        "mpa": recall,
        "precision": compute_mean(
            [
                compute_ratio(overlap_count, predicted_count) if predicted_count or not label_count else 0.0
                for overlap_count, label_count, predicted_count in classes
            ]
        ),
        "recall": recall,
        "accuracy": compute_ratio(float(np.trace(total)), total.sum()),
    }, rows


def score_files(label: Path, predicted: Path, label_classes: Classes, prediction_classes: Classes) -> np.ndarray:
    ground_truth, grid = read_2d_mask(label, classes=label_classes)
    prediction, prediction_grid = read_2d_mask(predicted, classes=prediction_classes)
    check_comparable(ground_truth, prediction, label, predicted)
    if grid and prediction_grid:
        prediction = flip_to_affine(prediction, prediction_grid.affine, grid.affine)
    return compute_confusion_matrix(ground_truth, prediction, classes=3)


def get_score_fractions(row: Mapping[str, str]) -> dict[str, tuple[float, float]]:
    """Return the sum and count of kidney Dice scores. A false positive counts as 0."""
    scored_sides = [side for side in SIDES if f"dice_{side}" in row or row.get(f"invented_{side}") == "True"]
    return {"Dice": (sum(float(row.get(f"dice_{side}", 0)) for side in scored_sides), len(scored_sides))}


def format_score_lines(summary: dict) -> list[str]:
    dices = {"of both sides": "dice", "left": "dice_left", "right": "dice_right"}
    means = {"miou": "mIoU", "mpa": "mPA", "precision": "precision", "recall": "recall", "accuracy": "accuracy"}
    return [
        *(f"  Dice {side}: {format_estimate(summary[key])}" for side, key in dices.items()),
        f"  Invented: {summary['invented_kidneys']} of {summary['absent_kidneys']} absent kidneys",
        "  " + ", ".join(f"{title} {format_number(summary[name], 3)}" for name, title in means.items()),
    ]
