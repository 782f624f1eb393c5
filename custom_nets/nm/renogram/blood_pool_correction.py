"""Separating renal uptake from overlying blood pools by their kinetics in the first minutes.

Uptake is proportional to the integral of the blood curve, while the liver and spleen follow the curve itself. A
perirenal ring samples only adjacent tissue, so the residual background is estimated from the net curve's shape.
"""

from dataclasses import dataclass, replace

import numpy as np

from custom_nets.nm.renogram.curves import Curve

FIT_START_S = 40.0  # The bolus has mixed.
RENAL_BLOOD_FRACTION, RENAL_BLOOD_SPREAD = 0.12, 0.06  # As fractions of a kidney's counts in the second minute.
# These four were chosen on simulated studies.
RING_SPREAD, BACKGROUND_SPREAD = 2.0, 0.2  # Prior SDs, relative to the ring's error and to its counts.
MISFIT = 0.03  # In a frame of 10 s. The model error, which does not fall with counts.
UNFITTED_FRACTION = 0.4  # Of the ring's error and of the correction.
SECOND_MINUTE_S = (60.0, 120.0)


@dataclass(frozen=True)
class Uptake:
    """The rates are those of the second minute."""

    curve: Curve
    """Corrected for residual background."""
    background_error_cps: float
    """The standard error of the corrected background."""
    uptake_cps: float
    """Without the kidney's own blood."""


@dataclass(frozen=True)
class Background:
    cps: float
    background_error_cps: float
    """The standard error of the ring's estimate, from its unevenness."""
    neighbour: Curve | None
    """The curve of the adjacent organ with the most activity."""


def separate_uptake(net: Curve, blood: Curve | None, background: Background, end_s: float) -> Uptake:
    """Fit `net` up to `end_s`, before excretion, by regularised least squares. The prior is no residual background."""
    total, ring_error_cps = net.compute_mean(SECOND_MINUTE_S), background.background_error_cps
    used = (net.times_s >= FIT_START_S) & (net.times_s <= end_s)
    if blood is None or used.sum() < 2:
        return Uptake(net, ring_error_cps, (1 - RENAL_BLOOD_FRACTION) * total)
    basis = np.column_stack([blood.compute_integral(), blood.cps, (background.neighbour or blood).cps])
    basis /= net.compute_weights(SECOND_MINUTE_S) @ basis
    residual_cps = np.hypot(
        RING_SPREAD * ring_error_cps, BACKGROUND_SPREAD * background.cps * bool(background.neighbour)
    )
    expected = np.array([1 - RENAL_BLOOD_FRACTION, RENAL_BLOOD_FRACTION, 0]) * total
    prior_sds = np.array([10 * (abs(total) + residual_cps), RENAL_BLOOD_SPREAD * total, residual_cps])
    misfit = MISFIT**2 * (total**2 + residual_cps**2) * 10 / net.durations_s
    weights, design = 1 / (net.variance + misfit + 1e-12)[used], basis[used] * prior_sds
    covariance = np.linalg.inv(design.T @ (design * weights[:, None]) + np.eye(3))
    update = prior_sds * (covariance @ design.T @ (weights * (net.cps - basis @ expected)[used]))
    errors = [
        residual_cps * covariance[2, 2] ** 0.5 / RING_SPREAD,
        UNFITTED_FRACTION * np.hypot(ring_error_cps, update[2] / 2),
    ]
    corrected = replace(net, cps=net.cps - update[2] * basis[:, 2])
    return Uptake(corrected, float(np.hypot(*errors)), total - update[2] - expected[1] - update[1])
