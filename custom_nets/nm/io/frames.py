"""Splitting an NM DICOM file by its frame vectors into each detector's frames and times."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom.dataset import Dataset

from custom_nets.analysis.result_types import Flag
from custom_nets.errors import InputError
from custom_nets.io.dicom import (
    decode_frames,
    get_first_item,
    get_tag_number,
    get_tag_values,
    get_time_of_day_s,
    read_dicom,
    wrap_dicom_errors,
)
from custom_nets.io.size_limits import MAX_PLANAR_PIXELS
from custom_nets.nm.flag_messages import FLAGS
from custom_nets.nm.io.projection_view import ViewEvidence, collect_view_evidence

UNSUPPORTED_KINDS = {
    "WHOLE BODY": "a whole-body scan",
    "GATED": "a gated study",
    "TOMO": "a set of tomographic projections",
    "GATED TOMO": "a gated tomographic study",
    "RECON TOMO": "a reconstructed tomogram",
    "RECON GATED TOMO": "a reconstructed gated tomogram",
}
TC99M_KEV = 140.5
MIN_FLAGGED_GAP_S = 10.0


@dataclass(frozen=True, kw_only=True)
class DetectorFrames:
    """What one detector recorded in one file."""

    path: Path
    dataset: Dataset
    detector_number: int
    frames: np.ndarray
    starts_s: np.ndarray | None
    durations_s: np.ndarray | None
    evidence: ViewEvidence
    clock_s: float | None
    angle: float | None
    energy_window_number: int
    energy_ranges_kev: list[tuple[float, float]]
    flags: tuple[Flag, ...]

    @property
    def is_off_peak(self) -> bool:
        """Whether the energy window has limits that exclude the Tc-99m photopeak."""
        return bool(self.energy_ranges_kev) and not contains_photopeak(self.energy_ranges_kev)

    @property
    def grid(self) -> tuple[object, ...]:
        return self.frames.shape[1:], str(self.dataset.get("PixelSpacing"))


def get_study_kind(dataset: Dataset) -> str:
    """Return the third value of Image Type. If it is unknown, more than two frames mean DYNAMIC."""
    kind = "".join(get_tag_values(dataset, "ImageType")[2:3]).upper()
    if kind in ("DYNAMIC", "STATIC", *UNSUPPORTED_KINDS):
        return kind
    return "DYNAMIC" if (get_tag_number(dataset, "NumberOfFrames") or 1) > 2 or "PhaseVector" in dataset else "STATIC"


def convert_to_real_values(dataset: Dataset, stored: np.ndarray) -> tuple[np.ndarray, bool]:
    """Apply the Real World Value Mapping, or else the rescale slope. Also return whether the unit is cps."""
    mappings = [
        item
        for item in get_tag_values(dataset, "RealWorldValueMappingSequence")
        if get_tag_number(item, "RealWorldValueSlope")
    ]
    units = [str(get_first_item(item, "MeasurementUnitsCodeSequence").get("CodeValue")).lower() for item in mappings]
    if mappings:
        index = next((index for index, unit in enumerate(units) if "count" in unit), 0)
        mapping, prefix, unit = mappings[index], "RealWorldValue", units[index]
    else:
        mapping, prefix, unit = dataset, "Rescale", str(dataset.get("RescaleType")).lower()
    slope, intercept = (
        get_tag_number(mapping, f"{prefix}Slope") or 1,
        get_tag_number(mapping, f"{prefix}Intercept") or 0,
    )
    return stored.astype(np.float32) * slope + intercept, unit in ("{counts}/s", "counts/s", "cps")


def read_detectors(path: Path) -> list[DetectorFrames]:
    dataset = read_dicom(path)
    with wrap_dicom_errors(path):
        if description := UNSUPPORTED_KINDS.get(get_study_kind(dataset)):
            raise InputError(f"{path} is {description}. Only dynamic and static planar studies can be used.")
        frames, are_rates = convert_to_real_values(dataset, decode_frames(dataset, path, MAX_PLANAR_PIXELS))
        windows = get_frame_vector(dataset, "EnergyWindowVector", "NumberOfEnergyWindows", len(frames), path)
        detectors = get_frame_vector(dataset, "DetectorVector", "NumberOfDetectors", len(frames), path)
        phases = get_frame_vector(dataset, "PhaseVector", None, len(frames), path)
        time_slices = get_frame_vector(dataset, "TimeSliceVector", None, len(frames), path)
        window_number = find_photopeak_window(dataset, np.unique(windows).tolist(), path)
        in_photopeak = windows == window_number
        items = get_tag_values(dataset, "DetectorInformationSequence")
        numbers = np.unique(detectors[in_photopeak]).tolist()
        detector_frames = []
        for detector in numbers:
            indices = np.flatnonzero(in_photopeak & (detectors == detector))
            indices = indices[np.lexsort((time_slices[indices], phases[indices]))]
            # A file split off from a dual-detector study may keep only its own item.
            item_number = 1 if len(items) == len(numbers) == 1 else detector
            item = items[item_number - 1] if 1 <= item_number <= len(items) else Dataset()
            starts_s, durations_s, flags = compute_frame_times(dataset, phases[indices], time_slices[indices], path)
            counts = np.clip(frames[indices], 0, None)
            if are_rates and durations_s is not None:
                counts *= durations_s[:, None, None]
            detector_frames.append(
                DetectorFrames(
                    path=path,
                    dataset=dataset,
                    detector_number=detector,
                    frames=counts,
                    starts_s=starts_s,
                    durations_s=durations_s,
                    evidence=collect_view_evidence(dataset, item, is_single_detector=len(numbers) == 1),
                    clock_s=get_time_of_day_s(dataset, "AcquisitionTime"),
                    angle=get_tag_number(item, "StartAngle"),
                    energy_window_number=window_number,
                    energy_ranges_kev=get_energy_ranges_kev(dataset, window_number),
                    flags=flags,
                )
            )
        return detector_frames


def get_frame_vector(
    dataset: Dataset, keyword: str, count_keyword: str | None, frame_count: int, path: Path
) -> np.ndarray:
    vector = np.array(get_tag_values(dataset, keyword), dtype=int)
    if len(vector) == frame_count:
        return vector
    if len(np.unique(vector)) > 1 or (
        count_keyword and not len(vector) and (get_tag_number(dataset, count_keyword) or 1) > 1
    ):
        raise InputError(
            f"{path} has {frame_count} frames but {len(vector)} entries in {keyword}, so it cannot be sorted."
        )
    return np.full(frame_count, vector[0] if len(vector) else 1)


def find_photopeak_window(dataset: Dataset, windows: list[int], path: Path) -> int:
    if len(windows) == 1:
        return windows[0]
    photopeak_windows = [window for window in windows if contains_photopeak(get_energy_ranges_kev(dataset, window))]
    if len(photopeak_windows) != 1:
        raise InputError(
            f"{path} has {len(windows)} energy windows, of which {len(photopeak_windows)} contain 140 keV. "
            "Export the photopeak window alone."
        )
    return photopeak_windows[0]


def get_energy_ranges_kev(dataset: Dataset, window_number: int) -> list[tuple[float, float]]:
    """Limits outside 20 to 700 keV are placeholders, and are omitted."""
    items = get_tag_values(dataset, "EnergyWindowInformationSequence")
    # A file that was split off by energy window may contain only its own item.
    if len(items) > 1 or len(set(get_tag_values(dataset, "EnergyWindowVector"))) > 1:
        items = items[window_number - 1 : window_number]
    ranges_kev = (
        (get_tag_number(limits, "EnergyWindowLowerLimit") or 0, get_tag_number(limits, "EnergyWindowUpperLimit") or 0)
        for item in items
        for limits in get_tag_values(item, "EnergyWindowRangeSequence")
    )
    return [(lower, upper) for lower, upper in ranges_kev if 20 < upper < 700]


def contains_photopeak(ranges_kev: list[tuple[float, float]]) -> bool:
    return any(lower <= TC99M_KEV <= upper for lower, upper in ranges_kev)


def compute_frame_times(
    dataset: Dataset, phases: np.ndarray, time_slices: np.ndarray, path: Path
) -> tuple[np.ndarray | None, np.ndarray | None, tuple[Flag, ...]]:
    """Return the starts and durations in seconds of sorted frames, or None if tags are missing, and flags."""
    phase_numbers, counts = np.unique(phases, return_counts=True)
    items = get_tag_values(dataset, "PhaseInformationSequence")
    if len(items) == len(phase_numbers):
        items_by_phase = dict(zip(phase_numbers.tolist(), items, strict=True))
    elif not items and len(phase_numbers) == 1:
        items_by_phase = {int(phase_numbers[0]): dataset}
    else:
        items_by_phase = dict(enumerate(items, start=1))
    starts_ms, durations_ms, end_ms, flags = [], [], 0.0, []
    for phase, count in zip(phase_numbers.tolist(), counts.tolist(), strict=True):
        item = items_by_phase.get(phase, Dataset())
        duration_ms = get_tag_number(item, "ActualFrameDuration") or 0
        positions = time_slices[phases == phase]
        if duration_ms <= 0 or (count > 1 and get_study_kind(dataset) == "STATIC"):
            return None, None, ()
        if len(set(positions)) > 1 and (np.diff(positions) != 1).any():
            raise InputError(f"{path}: frames of phase {phase} are missing or repeated in TimeSliceVector.")
        if (get_tag_number(item, "NumberOfFramesInPhase") or count) != count and len(items) > len(phase_numbers):
            return None, None, ()  # Several phases, and no PhaseVector that assigns the frames.
        step_ms = duration_ms + max(get_tag_number(item, "PauseBetweenFrames") or 0, 0)
        delay_ms = max(get_tag_number(item, "PhaseDelay") or 0, 0)
        if end_ms and delay_ms > 1000 * MIN_FLAGGED_GAP_S:
            cause = "cumulative" if abs(delay_ms - end_ms) <= 1000 else "gap"
            flags.append(FLAGS.create_flag("timing_gap", cause=cause, gap_s=delay_ms / 1000, start_s=end_ms / 1000))
            delay_ms = max(delay_ms - end_ms, 0) if cause == "cumulative" else delay_ms
        starts_ms.append(end_ms + delay_ms + step_ms * np.arange(count))
        durations_ms.append(np.full(count, duration_ms))
        end_ms = starts_ms[-1][-1] + duration_ms
    return np.concatenate(starts_ms) / 1000, np.concatenate(durations_ms) / 1000, tuple(flags)
