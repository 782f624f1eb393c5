"""Split function: by the integral method and by Rutland-Patlak."""

from dataclasses import dataclass

import numpy as np

from custom_nets.analysis.result_types import SIDES, NotReportableError, SideValues
from custom_nets.nm.renogram.curves import Curve, Window, compute_net_counts, estimate_background_error
from custom_nets.nm.renogram.rois import KidneyROI

MIN_PATLAK_FRAMES = 3
Z_95 = 1.96


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float
    """From counting statistics."""
    background_error: float = 0.0
    """From the background behind the kidney."""

    def scale(self, factor: float) -> Estimate:
        return Estimate(factor * self.value, factor * self.error, factor * self.background_error)

    def compute_geometric_mean(self, other: Estimate) -> Estimate:
        values = np.maximum([self.value, other.value], 1e-9)
        mean = float(values.prod() ** 0.5)
        errors = np.array([[self.error, other.error], [self.background_error, other.background_error]])
        return Estimate(mean, *(mean * np.linalg.norm(errors / np.maximum(values, errors), axis=1) / 2).tolist())


@dataclass(frozen=True)
class UncertainSplit:
    """A split that is suppressed for its uncertainty, with the 95% interval of the left percentage."""

    left: float | None = None
    right: float | None = None
    left_low: float | None = None
    left_high: float | None = None

    @classmethod
    def from_estimate(cls, left: float, error_points: float) -> UncertainSplit:
        return cls(left, 100 - left, max(left - Z_95 * error_points, 0), min(left + Z_95 * error_points, 100))


def estimate_net_counts(image: np.ndarray, roi: KidneyROI) -> Estimate:
    counts, variance = compute_net_counts(image[None], roi)
    return Estimate(float(counts[0]), float(variance[0] ** 0.5), float(estimate_background_error(image[None], roi)[0]))


def compute_split_function(uptakes: dict[str, Estimate]) -> tuple[SideValues, float, float]:
    """Return each side's percentage, and its standard errors in points from noise and from the background."""
    left, right = (uptakes.get(side, Estimate(0, 0)) for side in SIDES)
    left_counts, right_counts = max(left.value, 0), max(right.value, 0)
    total = left_counts + right_counts
    if total <= 3 * np.hypot(left.error, right.error):
        raise NotReportableError("The kidneys' uptake is not significantly above noise.")
    error = 100 * float(np.hypot(right_counts * left.error, left_counts * right.error)) / total**2
    background_error = (
        100 * float(np.hypot(right_counts * left.background_error, left_counts * right.background_error)) / total**2
    )
    return SideValues(100 * left_counts / total, 100 * right_counts / total), error, background_error


def fit_patlak(kidney: Curve, blood: Curve, window_s: Window) -> tuple[Estimate, float]:
    """The slope of kidney over blood against the blood's integral over blood, and the fit's R squared."""
    weights = kidney.compute_weights(window_s)
    used = weights > 0
    if used.sum() < MIN_PATLAK_FRAMES:
        raise NotReportableError(f"Fewer than {MIN_PATLAK_FRAMES} frames lie in the uptake window.")
    if blood.cps[used].min() <= 0:
        raise NotReportableError("The heart's curve has too few counts.")
    # The blood's noise would enter both axes and tilt the line, so its curve is a fitted exponential.
    times_s, weights = blood.times_s[used], weights[used]
    level = np.exp(np.polyval(np.polyfit(times_s, np.log(blood.cps[used]), 1, w=weights**0.5), times_s))
    x, y = blood.compute_integral()[used] / level, kidney.cps[used] / level
    x, y = x - weights @ x, y - weights @ y
    influence = weights * x / (weights @ x**2)
    slope = float(influence @ y)
    error = float(np.sqrt(influence**2 @ (kidney.variance[used] / level**2)))
    return Estimate(slope, error), float(slope**2 * (weights @ x**2) / max(weights @ y**2, 1e-30))
