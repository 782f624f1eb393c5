"""Concatenating one view's files from one injection on a common time axis."""

import numpy as np

from custom_nets.errors import InputError
from custom_nets.io.dicom import compute_time_difference_s, get_tag_number, get_tag_values
from custom_nets.nm.io.acquisition_metadata import get_injection_time_s
from custom_nets.nm.io.frames import DetectorFrames

CLOCK_TOLERANCE_S = 2.0  # Acquisition Time is often rounded to a second.
FIELD_FILL_TIME_S = 90.0  # From then on, the counts in the field rise only slowly, if at all.
MAX_RISE, MAX_RISE_AFTER_RECORDED_INJECTION = 1.5, 1.15
MAX_PAUSE_S = 3 * 3600.0


def select_first_injection(
    detectors: list[DetectorFrames], view: str
) -> tuple[list[DetectorFrames], np.ndarray | None, np.ndarray | None, DetectorFrames | None]:
    """Return the sorted detectors, their frame starts and durations, and the first detector of a later injection."""
    if len(detectors) == 1:
        return detectors, detectors[0].starts_s, detectors[0].durations_s, None
    names = ", ".join(str(detector.path) for detector in detectors)
    if len({detector.grid for detector in detectors}) > 1:
        raise InputError(f"{names} are {view} views on different grids. Pass only the file to measure.")
    if any(detector.clock_s is None or detector.starts_s is None for detector in detectors):
        raise InputError(f"{names} are all {view} views, without acquisition times to sort by. Pass one file only.")
    detectors = sorted(
        detectors, key=lambda detector: (compute_start_offset_s(detectors[0], detector), get_first_phase(detector))
    )
    starts, durations, end_s, next_injection = [], [], 0.0, None
    for index, detector in enumerate(detectors):
        assert detector.starts_s is not None and detector.durations_s is not None
        start_s = compute_start_offset_s(detectors[0], detector)
        if index and start_s == 0 and get_first_phase(detector) > get_first_phase(detectors[index - 1]):
            start_s = end_s + detector.starts_s[0]  # Each phase's file repeats the study's start.
        if start_s < end_s - CLOCK_TOLERANCE_S:
            raise InputError(f"{names} are {view} views of the same time. Pass only the file to measure.")
        if start_s > end_s + MAX_PAUSE_S or (
            end_s > FIELD_FILL_TIME_S and is_new_injection(detectors[index - 1], detector)
        ):
            detectors, next_injection = detectors[:index], detector
            break
        starts.append(detector.starts_s - detector.starts_s[0] + max(start_s, end_s))
        durations.append(detector.durations_s)
        end_s = starts[-1][-1] + detector.durations_s[-1]
    return detectors, np.concatenate(starts), np.concatenate(durations), next_injection


def compute_start_offset_s(first: DetectorFrames, detector: DetectorFrames) -> float:
    dates = [get_tag_number(item.dataset, "AcquisitionDate") for item in (first, detector)]
    offset_s = compute_time_difference_s(first.clock_s or 0, detector.clock_s or 0)
    crosses_midnight = not 0 <= (first.clock_s or 0) + offset_s < 86400
    days = np.sign(dates[1] - dates[0]) if dates[0] and dates[1] and not crosses_midnight else 0
    return offset_s + 86400 * days


def is_new_injection(previous: DetectorFrames, detector: DetectorFrames) -> bool:
    """Decide by the count rate, since some cameras record each series' start as the injection time."""
    assert previous.durations_s is not None and detector.durations_s is not None and detector.starts_s is not None
    before, after = (item.frames.sum(axis=(1, 2), dtype=float) / item.durations_s for item in (previous, detector))
    rise = after[detector.starts_s - detector.starts_s[0] < 2 * FIELD_FILL_TIME_S].max() / max(before[-3:].mean(), 1e-9)
    first, second = (get_injection_time_s(item.dataset) for item in (previous, detector))
    has_new_injection_time = first and second and abs(compute_time_difference_s(first, second)) > FIELD_FILL_TIME_S
    return bool(rise > (MAX_RISE_AFTER_RECORDED_INJECTION if has_new_injection_time else MAX_RISE))


def get_first_phase(detector: DetectorFrames) -> int:
    return int(min(get_tag_values(detector.dataset, "PhaseVector"), default=1))
