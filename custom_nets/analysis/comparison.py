"""Comparing methods patient by patient."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from custom_nets.analysis.overlap_metrics import compute_ratio, estimate_statistic

Fractions = dict[str, dict[str, tuple[float, float]]]
"""By score and patient, a numerator and a denominator. A score is the ratio of their sums."""


@dataclass(frozen=True, kw_only=True)
class Run:
    name: str
    seed: int
    status: dict[str, Any]
    fractions: Fractions
    history: list[dict[str, str]]
    examples: dict[str, np.ndarray]

    @property
    def patients(self) -> set[str]:
        return set(next(iter(self.fractions.values())))


@dataclass(frozen=True)
class Method:
    name: str
    runs: list[Run]

    @property
    def patients(self) -> list[str]:
        return sorted(set.union(*(run.patients for run in self.runs)))

    @property
    def seeds(self) -> set[int]:
        return {run.seed for run in self.runs}

    def get_patient_fractions(self, score: str) -> np.ndarray:
        """(patients, 2), each the mean over the runs that tested that patient."""
        by_run = [run.fractions[score] for run in self.runs]
        return np.array(
            [np.mean([run[patient] for run in by_run if patient in run], axis=0) for patient in self.patients]
        )

    def estimate_score(self, score: str) -> dict:
        return estimate_statistic(self.get_patient_fractions(score), lambda total: compute_ratio(*total))

    def compute_seed_sd(self, score: str) -> float | None:
        """The standard deviation between seeds."""
        seeds = [Method(self.name, [run for run in self.runs if run.seed == seed]) for seed in self.seeds]
        values = [compute_ratio(*seed.get_patient_fractions(score).sum(axis=0)) for seed in seeds]
        return float(np.std([value or 0 for value in values], ddof=1)) if len(values) > 1 else None

    def estimate_difference(self, reference: Method, score: str) -> dict:
        """Paired: each bootstrap sample takes the same patients from both methods."""
        pairs = np.hstack([self.get_patient_fractions(score), reference.get_patient_fractions(score)])
        return estimate_statistic(
            pairs, lambda total: total[0] / total[1] - total[2] / total[3] if total[1] and total[3] else None
        )

    def compute_seed_standard_error(self, reference: Method, score: str) -> float:
        """The standard error of the difference. A method with one seed is taken to vary as much as the other."""
        errors = [
            (method.compute_seed_sd(score) or other.compute_seed_sd(score) or 0) / len(method.seeds) ** 0.5
            for method, other in ((self, reference), (reference, self))
        ]
        return float(np.linalg.norm(errors))

    def is_within_noise(self, reference: Method, score: str) -> bool:
        """Whether the difference is within the variation between patients, or between seeds if several were run."""
        difference = self.estimate_difference(reference, score)
        low, high = difference["interval_95"] or (0, 0)
        return bool(
            low <= 0 <= high or abs(difference["value"]) < 2 * self.compute_seed_standard_error(reference, score)
        )

    def compute_status_mean(self, key: str) -> float:
        return float(np.mean([run.status[key] for run in self.runs]))


@dataclass(frozen=True)
class Comparison:
    """The first method is the reference."""

    data: str
    methods: list[Method]

    @property
    def scores(self) -> list[str]:
        return list(self.methods[0].runs[0].fractions)
