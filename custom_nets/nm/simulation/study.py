"""A simulated study with its ground truth."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from scipy import ndimage

from custom_nets.errors import InputError
from custom_nets.nm.io.overrides import PlanarOverrides, Tracer
from custom_nets.nm.io.study import OPPOSITE, PlanarStudy
from custom_nets.nm.simulation.anatomy import SIDES
from custom_nets.nm.simulation.kidney import DISEASES
from custom_nets.nm.simulation.phantom import Phantom, sample_phantom
from custom_nets.nm.simulation.protocols import Protocol, sample_protocol

PATIENT_STREAM = (7, 7)  # Training seeds have two elements, so they never generate these patients.
SPLIT_WINDOW_S = (60.0, 120.0)
MOTION_PROBABILITY = 0.1


@dataclass(frozen=True, kw_only=True)
class SimulatedStudy:
    study: PlanarStudy
    mask: np.ndarray
    """On the study's grid, before any movement."""
    protocol: Protocol
    ground_truth: dict[str, Any]


def simulate_study(
    seed: int, *, two_heads: bool = False, disease: str | None = None, moves_mm: float | None = None, **choices: Any
) -> SimulatedStudy:
    """`choices` are those of `sample_protocol`. The same arguments give the same study."""
    if disease not in (None, *DISEASES):
        raise InputError(f"Choose a disease from {', '.join(DISEASES)}.")
    rng = np.random.default_rng([seed, *PATIENT_STREAM])
    protocol = sample_protocol(rng, **choices)
    starts_s = protocol.starts_s - protocol.arrival_s
    ends_s = starts_s + protocol.durations_s
    phantom = sample_phantom(rng, protocol, int(ends_s[-1]) + 2, disease)
    has_motion = len(starts_s) > 1 and rng.random() < MOTION_PROBABILITY
    motion_time_s, shift_mm = rng.uniform(150, 1100), rng.normal(0, 7, 2) * phantom.size
    if moves_mm is not None and len(starts_s) > 1:
        has_motion, shift_mm = moves_mm > 0, shift_mm * moves_mm / np.linalg.norm(shift_mm)

    def acquire_view(view: str) -> PlanarStudy:
        expected = phantom.compute_expected_counts(view, starts_s, ends_s)
        for index in np.flatnonzero(starts_s > motion_time_s) if has_motion else ():
            expected[index] = (
                ndimage.shift(expected[index], shift_mm / phantom.camera.pixel_mm, order=1) * phantom.camera.sensitive
            )
        study = PlanarStudy(
            frames=np.minimum(rng.poisson(expected), 65535).astype(np.uint16),
            view=view,
            left_on_left=view == "posterior",
            starts_s=protocol.starts_s,
            durations_s=protocol.durations_s,
            pixel_mm=(phantom.camera.pixel_mm,) * 2,
            metadata=PlanarOverrides(
                tracer=cast(Tracer, protocol.tracer),
                transplant=protocol.transplant or None,
                furosemide_min=protocol.furosemide_s and protocol.furosemide_s / 60,
            ),
        )
        return replace(study, frames=study.to_canonical(study.frames))

    study = acquire_view(protocol.view)
    if two_heads:
        study = replace(study, opposite=acquire_view(OPPOSITE[protocol.view]))
    ground_truth = {"simulated": True, "seed": seed} | build_ground_truth(phantom, protocol, starts_s, ends_s)
    ground_truth["movement"] = {"after_arrival_s": motion_time_s, "shift_mm": shift_mm.tolist()} if has_motion else None
    return SimulatedStudy(
        study=study, mask=study.to_canonical(phantom.mask), protocol=protocol, ground_truth=ground_truth
    )


def build_ground_truth(
    phantom: Phantom, protocol: Protocol, starts_s: np.ndarray, ends_s: np.ndarray
) -> dict[str, Any]:
    window_s = (starts_s, ends_s) if protocol.tracer == "dmsa" else np.array(SPLIT_WINDOW_S)[:, None]

    def compute_split_percent(view: str | None) -> dict[str, float]:
        counts = {side: float(phantom.compute_kidney_counts(side, view, *window_s)[0]) for side in SIDES}
        return {side: 100 * count / max(sum(counts.values()), 1e-9) for side, count in counts.items()}

    return {
        "tracer": protocol.tracer,
        "view": protocol.view,
        "transplant": protocol.transplant,
        "arrival_s": protocol.arrival_s,
        "furosemide_after_arrival_s": protocol.furosemide_s,
        "uptake_over_trunk": {side: phantom.uptake.get(side) for side in SIDES},
        "activity_share_percent": compute_split_percent(None),
        "detected_share_percent": compute_split_percent(protocol.view),
        "output_efficiency_20min_percent": {
            side: 100 * float(fractions[1140:1200].mean())
            for side, fractions in phantom.excreted_fraction.items()
            if len(fractions) >= 1200
        },
        "frame_start_s": protocol.starts_s.tolist(),
        "kidney_cps": {
            side: (phantom.compute_kidney_counts(side, protocol.view, starts_s, ends_s) / protocol.durations_s)
            .round(3)
            .tolist()
            for side in SIDES
        },
    }
