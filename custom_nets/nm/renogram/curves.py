"""Time-activity curves."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from custom_nets.analysis.result_types import NotReportableError
from custom_nets.nm.frame_timing import bridge_pauses, compute_overlap_fractions
from custom_nets.nm.renogram.rois import KidneyROI

TC99M_HALF_LIFE_S = 6.01 * 3600
SMOOTHING_S = 20.0
BACKGROUND_ERROR_FRACTION = 0.33  # Of the ring's unevenness. It matches the errors seen on simulated studies.
Window = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class Curve:
    """One count rate a frame. Times count from the tracer's arrival."""

    starts_s: np.ndarray
    durations_s: np.ndarray
    cps: np.ndarray
    variance: np.ndarray
    """Of `cps`, from counting statistics."""

    @property
    def times_s(self) -> np.ndarray:
        return self.starts_s + self.durations_s / 2

    @property
    def end_s(self) -> float:
        return float(self.starts_s[-1] + self.durations_s[-1])

    def compute_weights(self, window_s: Window, min_coverage: float = 0.9) -> np.ndarray:
        """Return each frame's fraction of the time in `window_s`."""
        starts_s, durations_s = bridge_pauses(self.starts_s, self.durations_s)
        seconds = compute_overlap_fractions(starts_s, durations_s, window_s) * durations_s
        if seconds.sum() < min_coverage * (window_s[1] - window_s[0]):
            cause = (
                f"the study ends at {self.end_s / 60:.1f} min."
                if self.end_s < window_s[1]
                else "the timing has a gap there. If the header's timing is wrong, specify --frame-durations."
            )
            raise NotReportableError(
                f"The frames do not cover {window_s[0] / 60:.3g} to {window_s[1] / 60:.3g} min after time zero; {cause}"
            )
        return seconds / seconds.sum()

    def compute_mean(self, window_s: Window, min_coverage: float = 0.9) -> float:
        return float(self.compute_weights(window_s, min_coverage) @ self.cps)

    def compute_standard_error(self, window_s: Window) -> float:
        """Return the standard error of `compute_mean`."""
        return float(np.sqrt(self.compute_weights(window_s) ** 2 @ self.variance))

    @cached_property
    def smooth_cps(self) -> np.ndarray:
        """A local straight-line fit, which damps noise without lowering the ends of the curve."""
        offsets = self.times_s[None] - self.times_s[:, None]
        weights = np.exp(-0.5 * (offsets / SMOOTHING_S) ** 2) * self.durations_s
        s0, s1, s2 = ((weights * offsets**power).sum(axis=1, keepdims=True) for power in range(3))
        s2 = s2 + 1e-6 * s0
        return (weights * (s2 - offsets * s1) / (s0 * s2 - s1**2)) @ self.cps

    def compute_integral(self) -> np.ndarray:
        """Counts up to the middle of each frame. Pauses take the mean of the frames beside them."""
        pauses_s = self.starts_s[1:] - self.starts_s[:-1] - self.durations_s[:-1]
        pause_counts = np.concatenate([[0], pauses_s * (self.cps[1:] + self.cps[:-1]) / 2])
        return np.cumsum(self.cps * self.durations_s + pause_counts) - self.cps * self.durations_s / 2


def compute_net_counts(frames: np.ndarray, roi: KidneyROI) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's counts less the mean background over the same area, and their variance."""
    gross = frames[:, roi.counting_mask].sum(axis=1, dtype=float)
    ring, weights = frames[:, roi.background].astype(float), roi.weights * roi.counting_mask.sum()
    return gross - ring @ weights, gross + ring @ weights**2


def estimate_background_error(frames: np.ndarray, roi: KidneyROI) -> np.ndarray:
    """Return the standard error of each frame's background counts, from the ring's unevenness."""
    background = frames[:, roi.background].astype(float) @ roi.weights * roi.counting_mask.sum()
    return BACKGROUND_ERROR_FRACTION * roi.unevenness * background


def create_curve(
    counts: np.ndarray, variance: np.ndarray, starts_s: np.ndarray, durations_s: np.ndarray, correct_decay: bool
) -> Curve:
    per_second = (2 ** ((starts_s + durations_s / 2) / TC99M_HALF_LIFE_S) if correct_decay else 1) / durations_s
    return Curve(starts_s=starts_s, durations_s=durations_s, cps=counts * per_second, variance=variance * per_second**2)
