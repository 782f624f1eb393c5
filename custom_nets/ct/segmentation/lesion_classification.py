"""Deciding for each mass, as a whole, whether it is a tumour, a cyst or a candidate."""

import numpy as np

from custom_nets.ct.measurements.contrast_phase import is_enhanced
from custom_nets.ct.segmentation.components import Component, ConfidenceThresholds, RejectedComponent, find_components
from custom_nets.ct.segmentation.resampling import BACKGROUND_LOGIT, SliceLayout
from custom_nets.ct.voxel_geometry import expand_box

MIN_MASS_ML = 0.1  # 6 mm across: under four of the network's pixels.
MIN_TUMOUR_ML = 0.3
FLUID_HU, UNENHANCED_FLUID_HU, SOLID_HU = 30.0, 20.0, 50.0
MIN_CYST_CONTRAST_HU = 12.0  # Below unenhanced parenchyma.
URINE_HU, MAX_URINE_FRACTION = 290.0, 0.3  # Near the top of the window that the network sees.
MAX_SOLID_FRACTION = 0.08
MINOR_FRACTION = 0.25  # A part of a mass below this takes the class of the rest.
MIN_HEIGHT_TO_WIDTH = 0.4


def classify_masses(
    logits: np.ndarray, hu: np.ndarray, layout: SliceLayout, thresholds: ConfidenceThresholds
) -> list[RejectedComponent]:
    """Modify `logits`. A rejected mass stays kidney, and so does a cyst if the network has no output for it."""
    kidney, tumour, *other_logits = logits
    cyst = other_logits[0] if other_logits else np.full_like(tumour, BACKGROUND_LOGIT)
    inside, mass = kidney > 0, np.maximum(tumour, cyst)
    parenchyma_hu = hu[inside & (mass < 0)]
    max_cyst_hu = np.inf
    if len(parenchyma_hu) and not is_enhanced(parenchyma_hu):
        max_cyst_hu = np.percentile(parenchyma_hu, 60) - MIN_CYST_CONTRAST_HU
    fluid_hu = FLUID_HU if np.isinf(max_cyst_hu) else min(UNENHANCED_FLUID_HU, max_cyst_hu)
    rejected = []
    for component in find_components(mass, layout, inside):
        solid_fraction = (component.get_values(tumour) > component.get_values(cyst)).mean()
        is_solid = solid_fraction > 1 - MINOR_FRACTION
        if layout.is_volume and is_fluid(component, hu, fluid_hu):
            if is_solid and component.confidence >= thresholds.tumour and component.volume_ml > MIN_MASS_ML:
                rejected.append(RejectedComponent(component, "tumour", "fluid_attenuation"))
            move_component(component, tumour, cyst)
        elif is_solid:
            move_component(component, cyst, tumour)
        elif solid_fraction < MINOR_FRACTION and not (component.get_values(tumour) > thresholds.tumour).any():
            move_component(component, tumour, cyst)
    near_tumour = np.zeros_like(inside)
    for kind, selected, other in (("tumour", tumour, cyst), ("cyst", cyst, tumour)):
        for component in find_components(selected, layout, inside & (selected >= other)):
            is_negligible = layout.is_volume and component.volume_ml < MIN_MASS_ML
            reason_code = (
                check_tumour(component, hu, thresholds.tumour)
                if kind == "tumour"
                else check_cyst(component, hu, thresholds.cyst, max_cyst_hu)
            )
            if is_negligible or reason_code:
                component.erase_from(selected)
            elif kind == "tumour":
                near_tumour[expand_box(component.box, (1, 1, 1))] = True
            if reason_code and not is_negligible:
                rejected.append(RejectedComponent(component, kind, reason_code))
    tumour[(tumour > 0) & ~near_tumour] = BACKGROUND_LOGIT  # Between the slices it could outweigh a cyst's edge.
    return rejected


def is_fluid(component: Component, hu: np.ndarray, max_hu: float) -> bool:
    """A cystic tumour has a wall or a solid part."""
    interior_hu = component.get_interior_values(hu)
    return bool(np.median(interior_hu) <= max_hu and (interior_hu > SOLID_HU).mean() <= MAX_SOLID_FRACTION)


def move_component(component: Component, source: np.ndarray, target: np.ndarray) -> None:
    """The logits just outside it move too, as they say where its edge lies."""
    box = expand_box(component.box, (1, 1, 1))
    moved = (source[box] <= 0) & (target[box] <= 0)
    moved[*(component.voxels - [span.start for span in box]).T] = True
    target[box][moved] = np.maximum(source[box], target[box])[moved]
    component.erase_from(source)


def is_flat(component: Component) -> bool:
    return not component.scan_end_count and component.height_mm < MIN_HEIGHT_TO_WIDTH * component.width_mm


def check_tumour(component: Component, hu: np.ndarray, min_confidence: float) -> str | None:
    """Return a reason code, or None."""
    is_volume = component.layout.is_volume
    if is_volume and is_flat(component):
        return "flat"
    if is_volume and (component.get_values(hu) > URINE_HU).mean() > MAX_URINE_FRACTION:
        return "excreted_contrast"
    if component.confidence < min_confidence:
        return "low_confidence"
    return "too_small" if is_volume and component.volume_ml < MIN_TUMOUR_ML else None


def check_cyst(component: Component, hu: np.ndarray, min_confidence: float, max_hu: float) -> str | None:
    """Return a reason code, or None."""
    if np.median(component.get_interior_values(hu)) > max_hu:
        return "isodense"
    return "low_confidence" if component.confidence < min_confidence else None
