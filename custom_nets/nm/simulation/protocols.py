"""Acquisition protocols."""

from dataclasses import dataclass

import numpy as np

from custom_nets.errors import InputError
from custom_nets.nm.simulation.shapes import Rng

PHASES = {
    "paper": ((30, 2.0), (60, 20.0)),
    "180x10": ((180, 10.0),),
    "100x60": ((100, 60.0),),
    "three-phase": ((60, 1.0), (24, 10.0), (50, 30.0)),
    "static": ((1, 300.0),),
}
"""Frame counts and durations in seconds."""
TRACERS = ("mag3", "dtpa", "dmsa")


@dataclass(frozen=True, kw_only=True)
class Protocol:
    tracer: str
    phases: tuple[tuple[int, float], ...]
    matrix: int
    view: str
    transplant: bool
    arrival_s: float
    """When the tracer reaches the field, after the camera's start. Negative if the camera started late."""
    furosemide_s: float | None
    """After the arrival."""

    @property
    def durations_s(self) -> np.ndarray:
        return np.concatenate([np.full(count, duration_s) for count, duration_s in self.phases])

    @property
    def starts_s(self) -> np.ndarray:
        return np.cumsum(self.durations_s) - self.durations_s


def sample_protocol(
    rng: Rng,
    name: str | None = None,
    tracer: str | None = None,
    matrix: int | None = None,
    transplant: bool | None = None,
) -> Protocol:
    """What is not given is random."""
    if name not in (None, *PHASES) or tracer not in (None, *TRACERS):
        raise InputError(f"Choose a protocol from {', '.join(PHASES)} and a tracer from {', '.join(TRACERS)}.")
    if name and tracer and (name == "static") != (tracer == "dmsa"):
        raise InputError("DMSA goes with the static protocol, and the other tracers with the dynamic ones.")
    if matrix is not None and not 32 <= matrix <= 512:
        raise InputError(f"The matrix is {matrix}, but must be from 32 to 512.")
    if tracer is None:
        tracer = (
            "dmsa" if name == "static" else str(rng.choice(TRACERS, p=[0.5, 0.5, 0] if name else [0.38, 0.47, 0.15]))
        )
    static = tracer == "dmsa"
    name = "static" if static else name or str(rng.choice(list(PHASES)[:4], p=[0.4, 0.3, 0.15, 0.15]))
    transplant = rng.random() < 0.05 if transplant is None else transplant
    return Protocol(
        tracer=tracer,
        phases=PHASES[name],
        matrix=matrix or int(rng.choice([64, 128, 256], p=[0.05, 0.4, 0.55] if static else [0.33, 0.64, 0.03])),
        view="anterior" if transplant or rng.random() < 0.04 else "posterior",
        transplant=transplant,
        arrival_s=0.0
        if static
        else float(rng.choice([rng.uniform(2, 15), rng.uniform(15, 65), rng.uniform(-15, 0)], p=[0.65, 0.25, 0.1])),
        furosemide_s=float(rng.choice([600, 900, 1200])) if not static and rng.random() < 0.3 else None,
    )
