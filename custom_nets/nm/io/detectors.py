"""Assigning posterior and anterior views to detectors, from header evidence and overrides."""

from collections import defaultdict
from dataclasses import dataclass

from custom_nets.errors import InputError
from custom_nets.nm.io.frames import DetectorFrames
from custom_nets.nm.io.overrides import PlanarOverrides
from custom_nets.nm.io.projection_view import OBLIQUE
from custom_nets.nm.io.study import OPPOSITE, VIEW_OPTION_HINT


@dataclass(frozen=True)
class DetectorView:
    detector: DetectorFrames
    view: str
    mirrored: bool | None = False
    """None where the header's directions contradict the view."""
    is_user_specified: bool = False


def assign_detector_views(
    files: list[list[DetectorFrames]], overrides: PlanarOverrides
) -> tuple[str, dict[str, list[DetectorView]]]:
    """Return the view to measure and the detectors by view. An ambiguous file is skipped if another has that view."""
    preferred = "anterior" if overrides.transplant else "posterior"
    header_views = [get_header_views(detectors) for detectors in files]
    assigned = [
        DetectorView(detector, view, bool(overrides.mirrored) and not detector.evidence.directions)
        for detectors, views in zip(files, header_views, strict=True)
        for detector, view in zip(detectors, views, strict=False)
    ]
    ambiguous = [detectors for detectors, views in zip(files, header_views, strict=True) if not views]
    requested_view = overrides.view
    if ambiguous and (requested_view or preferred) not in {item.view for item in assigned}:
        non_oblique = [
            detectors
            for detectors in ambiguous
            if not any(OBLIQUE in detector.evidence.views for detector in detectors)
        ]
        user_assigned = [
            item for detectors in non_oblique or ambiguous for item in assign_user_specified_views(detectors, overrides)
        ]
        assigned += user_assigned
        if any(item.is_user_specified for item in user_assigned) and len({item.view for item in user_assigned}) == 2:
            requested_view = None  # `overrides.view` only identifies the first detector.
    if overrides.mirrored and not any(item.mirrored for item in assigned):
        raise InputError(
            f"mirrored is true, but the orientation tags of {files[0][0].path} specify an image that is not. Remove it."
        )
    by_view = defaultdict(list)
    for item in assigned:
        by_view[item.view].append(item)
    path = files[0][0].path
    if not by_view.keys() & OPPOSITE.keys():
        raise InputError(f"{path} is an oblique or lateral view. Only posterior and anterior views can be used.")
    view = requested_view or (preferred if preferred in by_view else OPPOSITE[preferred])
    if view not in by_view:
        raise InputError(f"{path} has no {view} view: its header specifies {' and '.join(by_view)}.")
    return view, dict(by_view)


def get_header_views(detectors: list[DetectorFrames]) -> list[str]:
    """Return the view of each detector in one file, or an empty list if the header is ambiguous."""
    return infer_opposed_views([detector.evidence.views for detector in detectors])


def infer_opposed_views(candidate_views: list[set[str]]) -> list[str]:
    """Two detectors are opposed, so one's view determines the other's."""
    if len(candidate_views) == 2 and len(known := candidate_views[0] | candidate_views[1]) == 1:
        view = next(iter(known))
        candidate_views = [views or {OPPOSITE.get(view, view)} for views in candidate_views]
    if any(len(views) != 1 for views in candidate_views):
        return []
    resolved = [next(iter(views)) for views in candidate_views]
    return resolved if all(resolved.count(view) < 2 for view in OPPOSITE) else []


def assign_user_specified_views(detectors: list[DetectorFrames], overrides: PlanarOverrides) -> list[DetectorView]:
    """Use angles and codes if they distinguish the detectors. Otherwise `overrides.view` applies to the first."""
    path, views = (
        detectors[0].path,
        infer_opposed_views([set(detector.evidence.camera_positions.values()) for detector in detectors]),
    )
    if set(views) == {OBLIQUE}:
        return [DetectorView(detector, OBLIQUE) for detector in detectors]
    are_distinguishable = len(detectors) > 1 and bool(views)
    if overrides.view is None:
        evidence = "; ".join(
            f"{f'detector {detector.detector_number}: ' * (len(detectors) > 1)}{detector.evidence}"
            for detector in detectors
            if detector.evidence.views
        )
        problem = "has conflicting evidence on" if evidence else "does not specify"
        detector_hint = (
            " With two detectors, specify the view of the first."
            if len(detectors) > 1 and not are_distinguishable
            else ""
        )
        detail = f" ({evidence})" if evidence else ""
        raise InputError(f"{path} {problem} the view{detail}. {VIEW_OPTION_HINT}{detector_hint}")
    if not are_distinguishable:
        if len(detectors) > 2:
            raise InputError(
                f"{path} contains {len(detectors)} views that its header does not distinguish. Export one."
            )
        views = [overrides.view, OPPOSITE[overrides.view]]
    return [
        DetectorView(detector, view, is_mirrored(detector, view, overrides), is_user_specified=not are_distinguishable)
        for detector, view in zip(detectors, views, strict=False)
    ]


def is_mirrored(detector: DetectorFrames, view: str, overrides: PlanarOverrides) -> bool | None:
    implied = set(detector.evidence.directions.values())
    if implied - {view}:
        return overrides.mirrored
    return bool(overrides.mirrored) and not implied
