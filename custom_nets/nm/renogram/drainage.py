"""Drainage indices. Each function raises `NotReportableError` if the curve does not define its value."""

import numpy as np

from custom_nets.analysis.result_types import NotReportableError
from custom_nets.nm.renogram.blood_pool_correction import SECOND_MINUTE_S, Uptake
from custom_nets.nm.renogram.curves import Curve

VASCULAR_S = 60.0  # A peak before this is the bolus passing.
EARLY_FUROSEMIDE_S = 180.0
WASHOUT_S = 600.0


def compute_preceding_minute_mean(curve: Curve, time_s: float) -> float:
    return max(curve.compute_mean((time_s - 60, time_s), min_coverage=0.5), 0)


def find_peak_index(curve: Curve) -> int:
    curve.compute_weights(SECOND_MINUTE_S)
    return int(np.where(curve.times_s >= VASCULAR_S, curve.smooth_cps, -np.inf).argmax())


def find_peak_time_s(curve: Curve) -> float:
    index = find_peak_index(curve)
    last_minute = (curve.end_s - 60, curve.end_s)
    if curve.smooth_cps[index] - curve.compute_mean(last_minute, 0) < max(
        0.02 * curve.smooth_cps[index], 2 * curve.variance[-1] ** 0.5 * min(1, curve.durations_s[-1] / 60) ** 0.5
    ):
        raise NotReportableError("Not reached: the curve has not begun to fall by the end of the study.")
    if index == 0 or curve.times_s[index - 1] < VASCULAR_S and curve.smooth_cps[index - 1] > curve.smooth_cps[index]:
        raise NotReportableError("The curve falls from the first pass on and has no peak of its own.")
    return float(curve.times_s[index])


def compute_half_time_s(curve: Curve, start_s: float) -> float:
    """How long after `start_s` the curve first falls to half of its value then."""
    later = curve.times_s > start_s
    times_s = np.concatenate([[start_s], curve.times_s[later]])
    cps = np.interp(times_s, curve.times_s, curve.smooth_cps)
    below = np.flatnonzero(cps <= cps[0] / 2)
    if cps[0] <= 0:
        raise NotReportableError("The kidney had already emptied.")
    if times_s[-1] < start_s + 60:
        raise NotReportableError("The study ends within 1 min of the starting point.")
    if not len(below):
        raise NotReportableError(f"Not reached in the {(times_s[-1] - start_s) / 60:.0f} min that followed.")
    pair = [below[0], below[0] - 1]
    return float(np.interp(cps[0] / 2, cps[pair], times_s[pair])) - start_s


def compute_time_to_peak_min(curve: Curve) -> float:
    return find_peak_time_s(curve) / 60


def compute_half_time_min(curve: Curve) -> float:
    return compute_half_time_s(curve, find_peak_time_s(curve)) / 60


def compute_peak_cps(curve: Curve) -> float:
    return float(curve.smooth_cps[find_peak_index(curve)])


def compute_ratio_to_peak(curve: Curve, time_s: float) -> float:
    return min(compute_preceding_minute_mean(curve, time_s) / compute_peak_cps(curve), 1.0)


def compute_nora(curve: Curve, time_s: float) -> float:
    return compute_preceding_minute_mean(curve, time_s) / curve.compute_mean(SECOND_MINUTE_S)


def compute_output_efficiency_percent(uptake: Uptake, blood: Curve, time_s: float) -> float:
    """Return cumulative output as a percentage of cumulative input, which is the scaled blood integral."""
    curve, blood_integral = uptake.curve, blood.compute_integral()
    if uptake.uptake_cps <= 0:
        raise NotReportableError("The kidney's uptake cannot be separated from the blood pool.")
    scale = uptake.uptake_cps / (curve.compute_weights(SECOND_MINUTE_S) @ blood_integral)
    input_cps = scale * (curve.compute_weights((time_s - 60, time_s), min_coverage=0.5) @ blood_integral)
    renal_blood_fraction = (curve.compute_mean(SECOND_MINUTE_S) - uptake.uptake_cps) / blood.compute_mean(
        SECOND_MINUTE_S
    )
    retained_cps = compute_preceding_minute_mean(curve, time_s) - renal_blood_fraction * compute_preceding_minute_mean(
        blood, time_s
    )
    return float(np.clip(100 * (1 - retained_cps / input_cps), 0, 100))


def validate_furosemide_time_s(curve: Curve, furosemide_min: float | None) -> float:
    if furosemide_min is None:
        raise NotReportableError("No furosemide time is known.")
    time_s = 60 * furosemide_min
    if time_s < EARLY_FUROSEMIDE_S:
        raise NotReportableError(
            "Furosemide was given with or before the tracer, so the half-time from the peak applies."
        )
    if compute_preceding_minute_mean(curve, time_s) < 0.2 * compute_peak_cps(curve):
        raise NotReportableError("The kidney had emptied before furosemide.")
    return time_s


def compute_diuretic_half_time_min(curve: Curve, furosemide_min: float | None) -> float:
    return compute_half_time_s(curve, validate_furosemide_time_s(curve, furosemide_min)) / 60


def compute_diuretic_washout_percent(curve: Curve, furosemide_min: float | None, end_s: float | None = None) -> float:
    """Return the decrease from furosemide to `end_s`, which defaults to WASHOUT_S later."""
    time_s = validate_furosemide_time_s(curve, furosemide_min)
    end_s = end_s or time_s + WASHOUT_S
    if end_s < time_s + 60:
        raise NotReportableError("The study ends within 1 min of furosemide.")
    return 100 * (1 - compute_preceding_minute_mean(curve, end_s) / compute_preceding_minute_mean(curve, time_s))
