"""Metrics for CT: KiTS19's and KiTS23's for each volume, and the PST-UNet paper's for slices."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from custom_nets.analysis.overlap_metrics import (
    compute_confusion_matrix,
    compute_dice,
    compute_mean,
    compute_ratio,
    count_region_pixels,
    estimate_mean,
    estimate_statistic,
)
from custom_nets.ct.io.mask_alignment import align_mask, needs_resampling
from custom_nets.ct.voxel_geometry import find_bounding_box
from custom_nets.errors import InputError
from custom_nets.io.grid import Grid
from custom_nets.io.masks import Classes, check_comparable, read_classes
from custom_nets.report.html_rendering import format_estimate, format_number

REGIONS = {"kidney": (1, 2, 3), "masses": (2, 3), "tumour": (2,)}
"""'kidney' includes its tumours and cysts, as in both challenges."""
TOLERANCE_MM = {"kidney": 1.0330772532390826, "masses": 1.1328796488598762, "tumour": 1.1498198361434828}


@dataclass(frozen=True, kw_only=True)
class CTScore:
    confusions: np.ndarray
    """(slices, 4, 4)"""
    surface_dice: dict[str, float]
    """Empty for a single slice."""


def score_case(
    label: np.ndarray, prediction: np.ndarray, spacing_mm: Sequence[float], surfaces: bool = True
) -> CTScore:
    """Both masks are (slices, rows, columns)."""
    confusions = np.stack([compute_confusion_matrix(*pair, classes=4) for pair in zip(label, prediction, strict=True)])
    if len(label) == 1 or not surfaces:
        return CTScore(confusions=confusions, surface_dice={})
    box = find_bounding_box(label | prediction)
    return CTScore(
        confusions=confusions,
        surface_dice={
            name: compute_surface_dice(
                np.isin(label[box], class_indices),
                np.isin(prediction[box], class_indices),
                spacing_mm,
                TOLERANCE_MM[name],
            )
            for name, class_indices in REGIONS.items()
        },
    )


def compute_surface_dice(
    label: np.ndarray, prediction: np.ndarray, spacing_mm: Sequence[float], tolerance_mm: float
) -> float:
    """Use the package that KiTS23 uses, which weights the surface by area."""
    import surface_distance

    if not label.any() or not prediction.any():
        return float(label.any() == prediction.any())
    distances = surface_distance.compute_surface_distances(label, prediction, spacing_mm)
    return float(surface_distance.compute_surface_dice_at_tolerance(distances, tolerance_mm))


def build_case_row(score: CTScore) -> dict:
    """Two empty masks score 1, as in KiTS23."""
    dices = {
        name: compute_dice(count_region_pixels(score.confusions.sum(axis=0), class_indices))
        for name, class_indices in REGIONS.items()
    }
    row = {f"dice_{name}": 1.0 if value is None else value for name, value in dices.items()}
    for name in ("kidney", "tumour"):  # Pixel counts, from which Dice can be pooled.
        both, *sizes = count_region_pixels(score.confusions.sum(axis=0), REGIONS[name]).tolist()
        row |= {f"{name}_both": both, f"{name}_total": sum(sizes)}
    return row | {f"surface_dice_{name}": value for name, value in score.surface_dice.items()}


def summarise_volumes(rows: list[dict]) -> dict:
    by_patient = defaultdict(list)
    for row in rows:
        by_patient[row["patient"]].append(row)

    def estimate_patient_mean(*names: str) -> dict:
        return estimate_mean(
            [[row[name] for row in patient_rows for name in names] for patient_rows in by_patient.values()]
        )

    summary = {"count": len(rows), **{name: estimate_patient_mean(name) for name in rows[0] if "dice_" in name}}
    summary["kits19_dice"] = estimate_patient_mean("dice_kidney", "dice_tumour")
    summary["kits23_dice"] = estimate_patient_mean(*(f"dice_{name}" for name in REGIONS))
    if "surface_dice_kidney" in rows[0]:
        summary["kits23_surface_dice"] = estimate_patient_mean(*(f"surface_dice_{name}" for name in REGIONS))
    return summary


def summarise_slices(by_patient: list[np.ndarray]) -> dict:
    """Means over slices leave out those where label and prediction are both empty."""
    confusions = np.concatenate(by_patient)
    summary: dict = {"count": len(confusions)}
    counts = {name: count_region_pixels(confusions, REGIONS[name]) for name in ("kidney", "tumour")}
    for name, slices in counts.items():
        pooled = np.array([count_region_pixels(patient.sum(axis=0), REGIONS[name]) for patient in by_patient])
        non_empty = slices[slices[:, 1:].any(axis=1)]
        summary[name] = {
            "pooled_dice": estimate_statistic(pooled, compute_dice),
            "dice": compute_mean([compute_dice(row) for row in non_empty]),
            "iou": compute_mean([both / (label + predicted - both) for both, label, predicted in non_empty]),
            "precision": compute_mean([compute_ratio(both, predicted) or 0.0 for both, _, predicted in non_empty]),
            "recall": compute_mean([compute_ratio(both, label) or 0.0 for both, label, _ in non_empty]),
        }
    empty = counts["kidney"][:, 1] == 0
    tumour_free = ~empty & (counts["tumour"][:, 1] == 0)
    return summary | {
        "empty": int(empty.sum()),
        "empty_with_a_mark": int((counts["kidney"][empty, 2] > 0).sum()),
        "tumour_free": int(tumour_free.sum()),
        "tumour_free_with_a_tumour": int((counts["tumour"][tumour_free, 2] > 0).sum()),
    }


def summarise_scores(cases: Sequence[tuple[str, str, CTScore]]) -> tuple[dict, list[dict]]:
    """Return the summary and one row per case, from (case, patient, score)."""
    rows = [{"case": case, "patient": patient, **build_case_row(score)} for case, patient, score in cases]
    by_patient = defaultdict(list)
    for _, patient, score in cases:
        by_patient[patient].append(score.confusions)
    slices = summarise_slices([np.concatenate(confusions) for confusions in by_patient.values()])
    volumes = [row for row, (*_, score) in zip(rows, cases, strict=True) if len(score.confusions) > 1]
    key_score = compute_mean([slices[name]["pooled_dice"]["value"] for name in ("kidney", "tumour")])
    return {"key_score": key_score, "volumes": summarise_volumes(volumes) if volumes else None, "slices": slices}, rows


def score_on_grid(label: np.ndarray, prediction: np.ndarray, grid: Grid, surfaces: bool = True) -> CTScore:
    return score_case(
        grid.to_canonical(label), grid.to_canonical(prediction), grid.canonical_spacing_mm.tolist(), surfaces
    )


def score_files(
    label_path: Path, prediction_path: Path, label_classes: Classes, prediction_classes: Classes
) -> CTScore:
    """Either mask may be cropped to its extent. Neither is resampled, as that would change the scores."""
    label, label_grid = read_classes(label_path, label_classes)
    prediction, prediction_grid = read_classes(prediction_path, prediction_classes)
    if label_grid is None or prediction_grid is None:
        check_comparable(label, prediction, label_path, prediction_path)
        return score_case(label[None], prediction[None], (1, 1, 1))
    grid = prediction_grid if prediction.size > label.size else label_grid
    aligned_masks = []
    for mask, source, path in ((label, label_grid, label_path), (prediction, prediction_grid, prediction_path)):
        aligned = None if needs_resampling(source, grid) else align_mask(mask, source, grid, path)
        if aligned is None or np.count_nonzero(aligned) != np.count_nonzero(mask):
            raise InputError(
                f"{prediction_path} lies on another grid than {label_path}: {prediction_grid}, against {label_grid}."
            )
        aligned_masks.append(aligned)
    return score_on_grid(aligned_masks[0], aligned_masks[1], grid)


def get_score_fractions(row: Mapping[str, str]) -> dict[str, tuple[float, float]]:
    """Return the numerator and denominator that a row adds to each pooled Dice."""
    return {f"{name} Dice": (2 * int(row[f"{name}_both"]), int(row[f"{name}_total"])) for name in ("kidney", "tumour")}


def format_score_lines(summary: dict) -> list[str]:
    volumes, slices = summary["volumes"] or {}, summary["slices"]
    lines = [f"  Per volume, {name}: {format_estimate(value)}" for name, value in volumes.items() if name != "count"]
    for name in ("kidney", "tumour"):
        means = ", ".join(
            f"{key} {format_number(slices[name][key], 3)}" for key in ("dice", "iou", "precision", "recall")
        )
        lines.append(f"  {name.title()}: pooled Dice {format_estimate(slices[name]['pooled_dice'])}; per slice {means}")
    lines.append(f"  Marked: {slices['empty_with_a_mark']} of {slices['empty']} empty slices")
    lines.append(
        f"  Tumour marked: {slices['tumour_free_with_a_tumour']} of {slices['tumour_free']} tumour-free kidney slices"
    )
    return lines
