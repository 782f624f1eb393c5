"""Reading a planar study from one or several NM DICOM files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from custom_nets.errors import InputError
from custom_nets.io.dicom import compute_time_difference_s, get_tag_values, wrap_dicom_errors
from custom_nets.nm.flag_messages import FLAGS
from custom_nets.nm.io.acquisition_metadata import (
    get_activity_mbq,
    get_furosemide_delay_s,
    get_injection_time_s,
    read_acquisition_metadata,
)
from custom_nets.nm.io.body_part import is_auxiliary_image, is_late_view, read_body_part
from custom_nets.nm.io.detectors import DetectorView, assign_detector_views, get_header_views
from custom_nets.nm.io.frames import DetectorFrames, get_study_kind, read_detectors
from custom_nets.nm.io.overrides import PlanarOverrides
from custom_nets.nm.io.phase_concatenation import MAX_PAUSE_S, compute_start_offset_s, select_first_injection
from custom_nets.nm.io.projection_view import OBLIQUE
from custom_nets.nm.io.study import OPPOSITE, PlanarStudy

MAX_VIEW_INTERVAL_S = 900.0  # A single detector acquires the two views consecutively.


def read_nm_dicom(paths: Sequence[Path], overrides: PlanarOverrides) -> PlanarStudy:
    """Read the posterior view, or the anterior view of a transplant, unless `overrides.view` is set."""
    files = [read_detectors(path) for path in paths]
    files = [detectors for detectors in files if not detectors[0].is_off_peak] or files
    statics = [detectors for detectors in files if get_study_kind(detectors[0].dataset) == "STATIC"]
    is_static = len(statics) == len(files)
    files = (
        files if is_static else [detectors for detectors in files if get_study_kind(detectors[0].dataset) != "STATIC"]
    )
    if is_static:
        files = [detectors for detectors in files if not is_auxiliary_image(detectors[0].dataset)] or files
        files = [detectors for detectors in files if len(detectors[0].frames) == 1] or files
        if len((first := files[0][0]).frames) > 1 and not overrides.frame_durations:
            raise InputError(
                f"{first.path} contains {len(first.frames)} static frames without a detector or view for each. "
                "Export one view or, if they are a time series, specify --frame-durations."
            )
    view, by_view = assign_detector_views(files, overrides)
    primary, opposite = (remove_duplicate_detectors(by_view.get(side, [])) for side in (view, OPPOSITE[view]))
    if ambiguous := next((item.detector for item in primary if item.mirrored is None), None):
        raise InputError(
            f"{ambiguous.path} is read as {view}, but its orientation tags disagree ({ambiguous.evidence}), so "
            "laterality is unknown. Specify --mirrored if the image is stored mirrored, or --not-mirrored."
        )
    flags = []
    if any(item.mirrored is None for item in opposite):
        opposite = []
        flags.append(FLAGS.create_flag("view_left_out", view=OPPOSITE[view]))
    if is_static:
        view_count = len(primary)
        primary, opposite = select_static_pair(primary, opposite)
        if view_count > 1:
            name = primary[0].detector.path.name
            flags.append(FLAGS.create_flag("several_views", view_count=view_count, view=view, file=name))
    study = concatenate_phases(primary)
    opposite_study = concatenate_phases(opposite) if opposite else None
    if is_static:
        study = replace(study, other_views=tuple(map(get_titled_image, by_view.get(OBLIQUE, []))))
    else:
        study = replace(study, post_void=find_post_void_image(statics, primary, study))
    used = {path for item in (study, opposite_study, study.post_void) if item for path in item.sources}
    unused_files = tuple(path.name for path in paths if path not in used)
    return replace(study, opposite=opposite_study, flags=(*study.flags, *flags), unused_files=unused_files)


def get_titled_image(oblique: DetectorView) -> tuple[str, np.ndarray]:
    detector = oblique.detector
    titles = {45: "LPO", 90: "Left lateral", 135: "LAO", 225: "RAO", 270: "Right lateral", 315: "RPO"}
    title = (
        "Oblique or lateral" if detector.angle is None else titles.get(round(detector.angle / 45) * 45 % 360, "Oblique")
    )
    return title, detector.frames[0][:: 1 if detector.evidence.head_up else -1]


def find_post_void_image(
    statics: list[list[DetectorFrames]], primary: list[DetectorView], study: PlanarStudy
) -> PlanarStudy | None:
    """Return the last static image in the study's view. A single detector without view tags is assumed unmoved."""
    first = next(item for item in primary if item.detector.path == study.source)
    if study.starts_s is None or first.detector.clock_s is None:
        return None
    images_by_start_s = {}
    for detectors in statics:
        views = get_header_views(detectors) or [study.view] * (len(detectors) == 1 and not detectors[0].evidence.views)
        for detector, view in zip(detectors, views, strict=False):
            start_s = (
                compute_start_offset_s(first.detector, detector)
                if detector.clock_s and detector.starts_s is not None
                else 0
            )
            if (
                view == study.view
                and not is_auxiliary_image(detector.dataset)
                and 0 < start_s - study.starts_s[-1] < MAX_PAUSE_S
            ):
                images_by_start_s[start_s] = replace(first, detector=detector)
    return (
        replace(
            concatenate_phases([images_by_start_s[max(images_by_start_s)]]), starts_s=np.array([max(images_by_start_s)])
        )
        if images_by_start_s
        else None
    )


def remove_duplicate_detectors(detectors: list[DetectorView]) -> list[DetectorView]:
    """Deduplicate by acquisition time and pixel data."""
    return list({(item.detector.clock_s, item.detector.frames.tobytes()): item for item in detectors}.values())


def compute_time_gap_s(first: DetectorFrames, second: DetectorFrames) -> float:
    return abs(compute_time_difference_s(first.clock_s, second.clock_s)) if first.clock_s and second.clock_s else 0.0


def select_static_pair(
    primary: list[DetectorView], opposite: list[DetectorView]
) -> tuple[list[DetectorView], list[DetectorView]]:
    """Select the two opposite views that are closest in time, or else the view with the most counts."""
    if sum(item.is_user_specified for item in primary) > 1:
        names = " and ".join(str(item.detector.path) for item in primary)
        raise InputError(f"{names} do not specify their views. Pass only the file to measure.")
    pairs = [
        (item, opposite_item)
        for item in primary
        for opposite_item in opposite
        if item.detector.grid == opposite_item.detector.grid
        and (len(primary) == 1 or compute_time_gap_s(item.detector, opposite_item.detector) < MAX_VIEW_INTERVAL_S)
    ]
    if not pairs:
        return [max(primary, key=lambda item: item.detector.frames.sum())], []
    item, opposite_item = min(
        pairs, key=lambda pair: (compute_time_gap_s(pair[0].detector, pair[1].detector), -pair[0].detector.frames.sum())
    )
    return [item], [opposite_item]


def concatenate_phases(detector_views: list[DetectorView]) -> PlanarStudy:
    """Concatenate one view's frames from consecutive files."""
    view, mirrored = detector_views[0].view, bool(detector_views[0].mirrored)
    detectors, starts_s, durations_s, next_injection = select_first_injection(
        [item.detector for item in detector_views], view
    )
    first = detectors[0]
    if len({(item.mirrored, item.detector.evidence.head_up) for item in detector_views}) > 1:
        raise InputError(f"The phases beside {first.path} differ in orientation. Pass one file only.")
    flags = [flag for detector in detectors for flag in detector.flags]
    if next_injection:
        flags.append(FLAGS.create_flag("other_injection", file=next_injection.path.name))
    if first.is_off_peak:
        flags.append(FLAGS.create_flag("not_photopeak"))
    with wrap_dicom_errors(first.path):
        spacing = [float(value) for value in get_tag_values(first.dataset, "PixelSpacing")]
        injection_s = get_injection_time_s(first.dataset)
        furosemide_times_s = (
            get_furosemide_delay_s(detector.dataset, first.clock_s) for detector in detectors
        )  # It may be recorded in a later series only.
        return PlanarStudy(
            frames=np.concatenate([detector.frames for detector in detectors]),
            view=view,
            left_on_left=((view == "posterior") == first.evidence.head_up) != mirrored,
            head_up=first.evidence.head_up,
            starts_s=starts_s,
            durations_s=durations_s,
            pixel_mm=(spacing[0], spacing[1]) if len(spacing) == 2 and 0 < min(spacing) <= max(spacing) < 50 else None,
            decay_corrected="DECY" in get_tag_values(first.dataset, "CorrectedImage"),
            metadata=read_acquisition_metadata(first.dataset, first.energy_window_number),
            sources=tuple(detector.path for detector in detectors),
            body_part=read_body_part(first.dataset),
            activity_mbq=get_activity_mbq(first.dataset),
            energy_window_kev=next(iter(first.energy_ranges_kev), None),
            is_late_view=is_late_view(first.dataset),
            after_injection_s=compute_time_difference_s(injection_s, first.clock_s)
            if injection_s and first.clock_s
            else None,
            furosemide_after_start_s=next(
                (time_s for time_s in furosemide_times_s if time_s is not None and abs(time_s) < 7200), None
            ),
            flags=tuple(flags),
        )
