"""Accumulating the metrics of a set of cases, of either modality."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from custom_nets.cases.case import Case
from custom_nets.modality_interface import Modality, Scan

SCORES_FORMAT = 1


@dataclass(frozen=True)
class Scores:
    summary: dict
    """Its `key_score`, which selects the best weights, is None if every mask is empty."""
    rows: list[dict]
    modality: Modality


class MetricAccumulator:
    def __init__(self, modality: Modality, data: str, surfaces: bool = True) -> None:
        """`data` describes the scored data, and `surfaces` enables the surface metrics."""
        self.modality, self.data, self.surfaces = modality, data, surfaces
        self.entries: list[tuple[str, str, Any]] = []
        """Each case's name, patient and counts."""

    def add_case(self, case: Case, scan: Scan, prediction: np.ndarray) -> None:
        counts = self.modality.scorer.score_case(scan, case.read_label(scan), prediction, self.surfaces)
        self.entries.append((case.name, case.patient, counts))

    def compute_scores(self, seen_in_training: Mapping[str, bool | None] | None = None) -> Scores:
        """`seen_in_training` has `Weights.seen_in_training` by patient. The default for a patient is False."""
        summary, rows = self.modality.scorer.summarise_scores(sorted(self.entries, key=lambda entry: entry[0]))
        patients = sorted({row["patient"] for row in rows})
        seen = {patient: (seen_in_training or {}).get(patient, False) for patient in patients}
        header = {
            "format_version": SCORES_FORMAT,
            "data": self.data,
            "patients": len(patients),
            "patients_seen_in_training": [patient for patient in patients if seen[patient]],
            "patients_possibly_seen_in_training": [patient for patient in patients if seen[patient] is None],
        }
        rows = [row | {"seen_in_training": seen[row["patient"]]} for row in rows]
        return Scores(header | summary, rows, self.modality)
