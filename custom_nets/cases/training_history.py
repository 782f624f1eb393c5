"""The patients that a bundle's weights have seen, and the role that each had."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from custom_nets.cases.case import Case
from custom_nets.cases.data_sources import find_data_source
from custom_nets.cases.datasets import get_patient_id
from custom_nets.cases.provenance import Provenance
from custom_nets.cases.splits import read_split

SPLIT_NAME, INHERITED_SPLIT_NAME = "split.csv", "seen_before.csv"
ROLE_PRECEDENCE = ("test", "validation", "train")
"""A patient who had several roles has the last of these."""


@dataclass(frozen=True)
class TrainingHistory:
    provenance: Provenance = field(default_factory=Provenance)
    roles: dict[str, str] = field(default_factory=dict)
    """By patient, in a run and in those that it started from. A shipped or packed bundle has none."""

    @classmethod
    def from_bundle(cls, root: Path, provenance: Provenance) -> Self:
        splits = [read_split(path) for name in (SPLIT_NAME, INHERITED_SPLIT_NAME) if (path := root / name).exists()]
        entries = [entry for split in splits for entry in split.items()]
        return cls(provenance, dict(sorted(entries, key=lambda entry: ROLE_PRECEDENCE.index(entry[1]))))

    def is_seen(self, case: Case) -> bool | None:
        """Whether the weights were trained or validated on the patient of `case`. See `Weights.seen_in_training`."""
        patient = get_patient_id(case)
        if self.provenance.lists_patient(patient):
            return self.provenance.has_public_patient(patient, find_data_source(case))
        return self.roles.get(patient, "test") != "test"

    def get_role(self, case: Case) -> str | None:
        """Return the role that the patient of `case` must keep in further training, or None for a new patient."""
        return self.roles.get(get_patient_id(case)) or ("train" if self.is_seen(case) else None)
