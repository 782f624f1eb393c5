"""Telling kidneys from false positives on other organs, without assuming their number or location."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from custom_nets.ct.segmentation.components import Component, RejectedComponent, find_components
from custom_nets.ct.segmentation.resampling import SliceLayout

MIN_KIDNEY_ML = 2.0
MIN_KIDNEY_HEIGHT_MM = 30.0  # An infant's is taller. False positives on spleen and bowel come and go between slices.
MIN_RELATIVE_CONFIDENCE = 0.8
MAX_POLE_RADIUS_MM = 60.0  # A pole that just reaches into the scan is a cap, not a wide, thin plate.
MAX_BODY_FRACTION = 0.5  # Of its cross-section. A network that knows only trunks takes a brain for a tumour.
BONE_HU, MAX_BONE_FRACTION = 260.0, 0.3
MIN_PARENCHYMA_FRACTION = 0.05
MAX_GAP_MM = 8.0  # Between two components of one kidney.
MIN_LATERAL_DISTANCE_MM = 60.0  # Between the centres of two kidneys.
MIN_ECTOPIC_HEIGHT_MM = 55.0
MIN_CANDIDATE_ML = 10.0
CORE_FRACTION = 0.72  # Of a component's confidence.
BOUNDARY_MM, TRIMMED_LOGIT = 3.0, -0.5
IN_PLANE = np.ones((1, 3, 3))


def filter_kidney_components(
    logits: np.ndarray, hu: np.ndarray, layout: SliceLayout, min_confidence: float
) -> list[RejectedComponent]:
    """Erase the components that are no kidney from `logits`, and return those of MIN_CANDIDATE_ML or more."""
    components = sorted(
        find_components(logits[0], layout), key=lambda item: -item.confidence * item.inside.sum() ** 0.25
    )
    max_confidence = max((component.confidence for component in components), default=0)
    kidneys: list[Component] = []
    rejected = []
    for component in components:
        reason_code = check_plausibility(component, min_confidence)
        if not reason_code and layout.is_volume and not is_detached_pole(component, kidneys):
            reason_code = (
                check_shape(component, max_confidence)
                or check_parenchyma(component, logits)
                or check_location(component, kidneys, hu)
            )
        if not reason_code:
            kidneys.append(component)
            continue
        component.erase_from(logits[0])
        if component.volume_ml >= MIN_CANDIDATE_ML:
            rejected.append(RejectedComponent(component, "kidney", reason_code))
    return rejected


def check_plausibility(component: Component, min_confidence: float) -> str | None:
    """Return a reason code, or None, as do the other checks. This one also applies to a single slice."""
    if component.confidence < min_confidence:
        return "low_confidence"
    body_pixels = component.layout.body_pixels[component.box[0]]
    return "too_large" if (component.inside.sum(axis=(1, 2)) > MAX_BODY_FRACTION * body_pixels).any() else None


def is_detached_pole(component: Component, kidneys: list[Component]) -> bool:
    """A pole beyond a scar or a missed slice lies just above or below the rest."""
    if component.volume_ml < MIN_KIDNEY_ML:
        return False
    gap_mm = max(MAX_GAP_MM, 2.1 * component.layout.steps_mm[component.box[0]].max())
    for kidney in kidneys:
        distances_mm = KDTree(component.points_mm).query(kidney.points_mm, distance_upper_bound=2 * gap_mm)[0]
        if component.confidence >= MIN_RELATIVE_CONFIDENCE * kidney.confidence and distances_mm.min() < gap_mm:
            in_plane_mm = KDTree(kidney.points_mm[distances_mm < 2 * gap_mm, 1:]).query(component.points_mm[:, 1:])[0]
            if (in_plane_mm < component.layout.pixel_mm).mean() > 0.5:
                return True
    return False


def trim_low_confidence_boundaries(logits: np.ndarray, layout: SliceLayout, min_confidence: float) -> None:
    """Vessels, the pelvis and touching bowel have low logits. A kidney's own edge lies beside its confident core."""
    radius = max(round(BOUNDARY_MM / layout.pixel_mm), 1)
    for component in list(find_components(logits[0], layout)):
        kidney, tumour, cyst = (logits[channel][component.box] for channel in (0, 1, -1))
        core = component.inside & (kidney > CORE_FRACTION * component.confidence)
        retained = ndimage.binary_dilation(core, IN_PLANE, radius) | (tumour > 0) | (cyst > min_confidence)
        retained = ndimage.binary_fill_holes(retained, np.pad(IN_PLANE, ((1, 1), (0, 0), (0, 0))))
        kidney[component.inside & ~retained] = TRIMMED_LOGIT


def check_shape(component: Component, max_confidence: float) -> str | None:
    is_cap = component.areas_mm2.max() <= 2 * np.pi * MAX_POLE_RADIUS_MM * component.height_mm
    is_truncated = component.scan_end_count == 2 or (component.scan_end_count == 1 and is_cap)
    is_exempt = is_truncated and component.confidence >= MIN_RELATIVE_CONFIDENCE * max_confidence
    is_tall = component.height_mm >= MIN_KIDNEY_HEIGHT_MM
    return None if component.volume_ml >= MIN_KIDNEY_ML and (is_tall or is_exempt) else "implausible_shape"


def check_parenchyma(component: Component, logits: np.ndarray) -> str | None:
    is_parenchyma = np.max([component.get_values(mass) for mass in logits[1:]], axis=0) < 0
    return "isolated_mass" if not component.scan_end_count and is_parenchyma.mean() < MIN_PARENCHYMA_FRACTION else None


def check_location(component: Component, kidneys: list[Component], hu: np.ndarray) -> str | None:
    """A kidney that faces another may be small. One elsewhere, such as a graft, must be tall and confident."""
    if not kidneys:
        return None
    first, span = kidneys[0], component.box[0]
    distances_mm = [
        abs(component.points_mm[:, 2].mean() - kidney.points_mm[:, 2].mean())
        for kidney in kidneys
        if span.start < kidney.box[0].stop and kidney.box[0].start < span.stop
    ]
    if distances_mm and min(distances_mm) >= min(MIN_LATERAL_DISTANCE_MM, first.width_mm):
        return None
    if (component.get_values(hu) > BONE_HU).mean() > MAX_BONE_FRACTION + 2 * (first.get_values(hu) > BONE_HU).mean():
        return "high_attenuation"
    is_tall = component.height_mm >= min(MIN_ECTOPIC_HEIGHT_MM, first.height_mm / 2)
    return None if is_tall and component.confidence >= MIN_RELATIVE_CONFIDENCE * first.confidence else "extrarenal"
