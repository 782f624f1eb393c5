"""The basis of all metrics: confusion matrices, Dice and bootstrap intervals."""

from collections.abc import Callable, Sequence

import numpy as np

BOOTSTRAP_SAMPLE_COUNT = 2000


def compute_confusion_matrix(label: np.ndarray, prediction: np.ndarray, classes: int) -> np.ndarray:
    """Pixel counts, with the true class in rows."""
    pairs = label.astype(np.uint8) * np.uint8(classes) + prediction.astype(np.uint8)
    return np.bincount(pairs.ravel(), minlength=classes**2).reshape(classes, classes)


def count_region_pixels(confusion: np.ndarray, labels: Sequence[int]) -> np.ndarray:
    """Pixels in both masks, in the label and in the prediction, for matrices on the last two axes."""
    indices = list(labels)
    both = confusion[..., indices, :][..., indices].sum(axis=(-2, -1))
    return np.stack(
        [both, confusion[..., indices, :].sum(axis=(-2, -1)), confusion[..., indices].sum(axis=(-2, -1))], -1
    )


def compute_ratio(numerator: float, denominator: float) -> float | None:
    return float(numerator / denominator) if denominator else None


def compute_dice(counts: np.ndarray) -> float | None:
    """From `count_region_pixels`. None where both masks are empty."""
    return compute_ratio(2 * counts[0], counts[1] + counts[2])


def compute_mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return compute_ratio(sum(known), len(known))


def estimate_statistic(by_patient: np.ndarray, statistic: Callable[[np.ndarray], float | None]) -> dict:
    """A statistic of the sum of the patients' rows, with a 95% interval from resampling patients."""
    value = statistic(by_patient.sum(axis=0))
    if value is None or len(by_patient) < 2:
        return {"value": value, "interval_95": None}
    probabilities = np.full(len(by_patient), 1 / len(by_patient))
    repeats = np.random.default_rng(0).multinomial(len(by_patient), probabilities, size=BOOTSTRAP_SAMPLE_COUNT)
    samples = [sample for sample in map(statistic, repeats @ by_patient) if sample is not None]
    return {"value": value, "interval_95": np.percentile(samples, [2.5, 97.5]).tolist()}


def estimate_mean(by_patient: Sequence[Sequence[float | None]]) -> dict:
    """The mean of all values that are not None."""
    known = [[value for value in values if value is not None] for values in by_patient]
    return estimate_statistic(
        np.array([[sum(values), len(values)] for values in known]), lambda total: compute_ratio(*total)
    )
