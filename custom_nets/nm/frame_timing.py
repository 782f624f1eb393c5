"""Bolus arrival, and frame sums over a time window."""

from dataclasses import dataclass

import numpy as np

MAX_IRREGULAR_PAUSE_S, MAX_REGULAR_PAUSE_S = 10.0, 60.0
RISE_S = 20.0  # By then the first pass has filled the field.


@dataclass(frozen=True)
class Arrival:
    time_s: float
    """On the frames' clock."""
    is_observed: bool
    """False if the tracer was already there in the first frame."""


def bridge_pauses(starts_s: np.ndarray, durations_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return starts and durations that extend each frame to the middle of short or regular pauses."""
    pauses_s = np.pad(np.diff(starts_s) - durations_s[:-1], 1)
    is_regular = np.isclose(pauses_s, np.roll(pauses_s, 1)) | np.isclose(pauses_s, np.roll(pauses_s, -1))
    half_pauses_s = pauses_s / 2 * (pauses_s <= np.where(is_regular, MAX_REGULAR_PAUSE_S, MAX_IRREGULAR_PAUSE_S))
    return starts_s - half_pauses_s[:-1], durations_s + half_pauses_s[:-1] + half_pauses_s[1:]


def detect_bolus_arrival(frames: np.ndarray, starts_s: np.ndarray, durations_s: np.ndarray) -> Arrival:
    """Return the time of the step function that has the same integral as the field's count rate.

    Its resolution is finer than a frame, and frames before the injection do not affect it.
    """
    rates = frames.sum(axis=(1, 2), dtype=float) / durations_s
    starts_s, durations_s = bridge_pauses(starts_s, durations_s)
    ends_s = starts_s + durations_s
    # The bolus is the steepest rise. Nothing was counted before the camera started.
    after, before = (
        np.array(
            [
                compute_overlap_fractions(starts_s, durations_s, (start_s + shift, start_s + shift + RISE_S))
                @ (rates * durations_s)
                for start_s in starts_s
            ]
        )
        for shift in (0, -RISE_S)
    )
    paused = np.concatenate([[False], starts_s[1:] - ends_s[:-1] > 0.5])
    before = np.where(paused, np.roll(rates, 1) * RISE_S, before)
    steepest_index = int(np.argmax(after - before))
    first_index = int(np.searchsorted(ends_s, starts_s[steepest_index] - RISE_S + 1e-6))
    plateau_index = min(int(np.searchsorted(starts_s, starts_s[steepest_index] + RISE_S - 1e-6)), len(rates) - 1)
    baseline_cps = rates[first_index - 1] if first_index else 0.0
    fractions = np.clip(
        (rates[first_index:plateau_index] - baseline_cps) / max(rates[plateau_index] - baseline_cps, 1e-9), 0, 1
    )
    time_s = float(starts_s[plateau_index] - fractions @ np.diff(starts_s[first_index : plateau_index + 1]))
    # In a long first frame, a rise of a few seconds is undetectable.
    return Arrival(
        time_s, is_observed=bool(steepest_index > 0 or rates[0] < 0.7 * rates[plateau_index] or durations_s[0] > 10)
    )


def compute_overlap_fractions(
    starts_s: np.ndarray, durations_s: np.ndarray, window_s: tuple[float, float]
) -> np.ndarray:
    """Return the fraction of each frame's duration inside `window_s`."""
    inside_s = np.minimum(starts_s + durations_s, window_s[1]) - np.maximum(starts_s, window_s[0])
    return np.maximum(inside_s, 0) / durations_s


def sum_frames(frames: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    used = fractions > 0
    return np.einsum("t,tij->ij", fractions[used].astype(np.float32), frames[used].astype(np.float32))
