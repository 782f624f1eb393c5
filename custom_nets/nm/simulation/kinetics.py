"""Each organ's activity over time, relative to the trunk 90 s after the tracer arrives."""

from dataclasses import dataclass, field

import numpy as np
from scipy import signal, special

from custom_nets.nm.simulation.anatomy import Anatomy
from custom_nets.nm.simulation.shapes import Rng, sample_log_uniform

STEP_S = 1.0
REFERENCE_S = 90
HALF_LIFE_S = 6.01 * 3600


@dataclass(frozen=True, kw_only=True)
class Kinetics:
    curves: dict[str, np.ndarray]
    """One value a second from the arrival, by organ and by '<side> parenchyma', 'pelvis' and 'ureter'."""
    uptake: dict[str, float]
    """Each kidney's activity at the reference time: its function."""
    excreted_fraction: dict[str, np.ndarray] = field(default_factory=dict)
    """Each kidney's cumulative output over its cumulative input, each second."""


def simulate_compartment(inflow: np.ndarray, tau_s: float, start: float = 0.0) -> np.ndarray:
    """Return the content of a compartment that empties with the time constant `tau_s`."""
    retention = np.exp(-STEP_S / tau_s)
    return signal.lfilter([STEP_S], [1, -retention], inflow, zi=[start * retention])[0]


def normalise_to_reference_time(curve: np.ndarray) -> np.ndarray:
    return curve / curve[REFERENCE_S]


def sample_kidney_uptakes(rng: Rng, anatomy: Anatomy, tracer: str) -> tuple[dict[str, float], float]:
    """Each kidney's uptake, and how far the kidneys are failing, from 0 to 1."""
    best = {"mag3": 16, "dtpa": 9, "dmsa": 50}[tracer]
    failing = rng.uniform(0.4, 1) if rng.random() < 0.3 else rng.uniform(0, 0.4)
    shared = best * (1.5 / best) ** failing * rng.lognormal(0, 0.15)
    impaired_side = (
        rng.choice(["left", "right", "neither"], p=[0.17, 0.17, 0.66]) if len(anatomy.kidneys) == 2 else "neither"
    )
    factors = {
        side: sample_log_uniform(rng, 0.12, 0.8) if side == impaired_side else rng.lognormal(0, 0.12)
        for side in anatomy.kidneys
    }
    return {side: max(shared * factor, rng.uniform(0.9, 1.5)) for side, factor in factors.items()}, failing


def sample_blood_pool_levels(rng: Rng, failing: float) -> dict[str, float]:
    """The blood pool of each organ. It shows more where the kidneys fail."""
    pool = rng.lognormal(0.3 * failing, 0.22)
    ranges = {"heart": (1.5, 5), "liver": (1.0, 4.2), "spleen": (1.0, 5.2), "lungs": (0.2, 1.6), "vessels": (0.15, 1.1)}
    ranges |= {"bones": (0.03, 0.5), "bowel": (0.03, 0.6)}
    levels = {name: pool * sample_log_uniform(rng, *limits) for name, limits in ranges.items()}
    return levels | {name: levels[name] * rng.uniform(1.2, 1.8) for name in ("liver", "spleen") if rng.random() < 0.15}


def sample_static_kinetics(rng: Rng, anatomy: Anatomy, seconds: int) -> Kinetics:
    """DMSA, hours after the injection."""
    uptake, failing = sample_kidney_uptakes(rng, anatomy, "dmsa")
    levels = {
        name: level * rng.uniform(0.1, 0.5 + 0.5 * failing)
        for name, level in sample_blood_pool_levels(rng, failing).items()
    }
    levels |= {
        "body": 1,
        "liver": sample_log_uniform(rng, 0.2, 1.5 + 2 * failing),
        "bladder": sample_log_uniform(rng, 0.2, 40),
    }
    levels |= {"injection site": sample_log_uniform(rng, 3, 100), "native kidneys": sample_log_uniform(rng, 0.05, 1)}
    levels |= {f"{side} parenchyma": level for side, level in uptake.items()}
    decay = 0.5 ** (np.arange(seconds) / HALF_LIFE_S)
    return Kinetics(curves={name: level * decay for name, level in levels.items()}, uptake=uptake)


def sample_dynamic_kinetics(
    rng: Rng, anatomy: Anatomy, tracer: str, seconds: int, furosemide_s: float | None
) -> Kinetics:
    time_s = np.arange(max(seconds, REFERENCE_S + 1)) + 0.5
    uptake, failing = sample_kidney_uptakes(rng, anatomy, tracer)
    bolus_s = rng.uniform(1.5, 4)
    first_pass = (time_s / bolus_s) ** 2 * np.exp(-time_s / bolus_s)
    slow_s = rng.uniform(1500, 4000) * (1 + 2 * failing) * (0.5 if tracer == "mag3" else 1)
    fast = rng.uniform(0.35, 0.65)
    mixed = special.gammainc(3, time_s / (1.6 * bolus_s)) * (
        fast * np.exp(-time_s / rng.uniform(80, 220)) + (1 - fast) * np.exp(-time_s / slow_s)
    )
    blood = normalise_to_reference_time(mixed + rng.uniform(1.5, 5) * first_pass)
    delays_s = {"heart": 0.3, "lungs": 0.5, "vessels": 2, "spleen": 7, "liver": 22, "bones": 20, "bowel": 12}
    curves = {
        name: level * normalise_to_reference_time(simulate_compartment(blood, delays_s[name]))
        for name, level in sample_blood_pool_levels(rng, failing).items()
    }
    leaked = rng.uniform(0.25, 0.6)
    curves["body"] = (1 - leaked) * normalise_to_reference_time(
        simulate_compartment(blood, 12)
    ) + leaked * normalise_to_reference_time(simulate_compartment(blood, rng.uniform(60, 200)))
    cleared = normalise_to_reference_time(np.cumsum(blood))
    if tracer == "mag3":  # The liver takes up some and passes it on.
        curves["liver"] += rng.uniform(0, 0.25 + 0.4 * failing) * normalise_to_reference_time(
            simulate_compartment(blood, 900)
        )
        bile = np.clip(time_s / 1200 - 0.3, 0, None)
        curves["gallbladder"] = sample_log_uniform(rng, 0.1, 8) * bile
        curves["bowel"] += sample_log_uniform(rng, 0.03, 2) * bile**2
    curves["injection site"] = np.full_like(blood, sample_log_uniform(rng, 3, 100))
    curves["native kidneys"] = (
        sample_log_uniform(rng, 0.01, 0.15)
        * max(uptake.values())
        * normalise_to_reference_time(simulate_compartment(blood, 300))
    )
    curves["bladder"] = np.zeros_like(blood) + (sample_log_uniform(rng, 0.5, 15) if rng.random() < 0.08 else 0)
    excreted_fraction = {}
    for side, kidney in anatomy.kidneys.items():
        inflow = uptake[side] * np.diff(cleared, prepend=0)
        parenchyma, pelvis, urine = simulate_renal_transit(rng, inflow, kidney.dilated, failing, furosemide_s)
        excreted_fraction[side] = 1 - (parenchyma + pelvis) / np.cumsum(inflow)
        perfused = rng.uniform(0.05, 0.25)
        curves[f"{side} parenchyma"] = (1 - perfused) * parenchyma + perfused * uptake[
            side
        ] * normalise_to_reference_time(simulate_compartment(blood, 5))
        # The curves are per pixel, so activity that moves to a smaller organ is scaled up by their areas.
        amount = (1 - perfused) * kidney.parenchyma.sum()
        curves[f"{side} pelvis"] = pelvis * amount / max(kidney.pelvis.sum(), 0.1 * amount, 1e-6)
        curves[f"{side} ureter"] = (
            simulate_compartment(urine, sample_log_uniform(rng, 5, 150 if kidney.dilated else 50)) * 3
        )
        curves["bladder"] += np.cumsum(urine) * rng.uniform(0.5, 1.3)
    decay = 0.5 ** (time_s / HALF_LIFE_S)
    return Kinetics(
        curves={name: curve * decay for name, curve in curves.items()},
        uptake=uptake,
        excreted_fraction=excreted_fraction,
    )


def simulate_renal_transit(
    rng: Rng, inflow: np.ndarray, dilated: bool, failing: float, furosemide_s: float | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the parenchymal content, the pelvic content and the outflow, each second."""
    shortest_s = int(rng.uniform(110, 190))
    spread_s = sample_log_uniform(rng, 200, 3000) if rng.random() < 0.1 + 0.4 * failing else rng.uniform(30, 150)
    outflow = simulate_compartment(np.pad(inflow, (shortest_s, 0))[: len(inflow)], spread_s) * (
        1 - np.exp(-STEP_S / spread_s)
    )
    tau_s = sample_log_uniform(rng, 400, 20000) if dilated or rng.random() < 0.08 else sample_log_uniform(rng, 20, 150)
    pelvis = simulate_compartment(outflow, tau_s)
    if furosemide_s is not None and 0 < (onset_index := int(furosemide_s) + 90) < len(inflow) and rng.random() < 0.7:
        pelvis[onset_index:] = simulate_compartment(
            outflow[onset_index:], min(tau_s, rng.uniform(100, 600)), start=pelvis[onset_index - 1]
        )
    urine = np.maximum(outflow - np.diff(pelvis, prepend=0), 0)
    return np.cumsum(inflow - outflow), pelvis, urine
