"""Simulated patients as labelled cases."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from custom_nets.cases.case import Case
from custom_nets.errors import InputError
from custom_nets.modality_interface import Modality, Scan
from custom_nets.modality_registry import MODALITIES, CaseOverrides


@lru_cache(maxsize=128)  # Validation reads the same patients after each epoch.
def simulate_cached_scan(modality: Modality, seed: int) -> tuple[Scan, np.ndarray]:
    if modality.simulate_scan is None:
        raise InputError(f"{modality.name.upper()} has no simulator. Pass --dataset_dir with labelled scans.")
    return modality.simulate_scan(seed)


@dataclass(frozen=True, kw_only=True)
class SimulatedCase(Case):
    seed: int

    @property
    def modality(self) -> Modality:
        return MODALITIES[str(self.overrides.modality)]

    def read(self) -> Scan:
        return simulate_cached_scan(self.modality, self.seed)[0]

    def read_label(self, scan: Scan) -> np.ndarray:
        return simulate_cached_scan(self.modality, self.seed)[1]


def create_simulated_cases(modality: str, seeds: range) -> list[Case]:
    simulate_cached_scan(MODALITIES[modality], seeds.start)  # Fails early if the modality has no simulator.
    overrides = CaseOverrides.parse({"modality": modality})
    return [SimulatedCase(name=f"simulated_{seed:05d}", files=(), overrides=overrides, seed=seed) for seed in seeds]
