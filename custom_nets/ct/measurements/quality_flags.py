"""Quality flags of a CT and its segmentation."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from custom_nets.analysis.result_types import SIDES, Flag
from custom_nets.ct.measurements.flag_messages import FLAGS
from custom_nets.ct.measurements.kidney_components import KidneyComponent
from custom_nets.ct.measurements.kidney_shape import KidneyShape
from custom_nets.ct.segmentation.candidates import Candidate, QCMetadata
from custom_nets.io.grid import Grid

MIN_KIDNEY_ML = 1.0
MAX_NORMAL_KIDNEY_ML = 500.0
MIN_VIEW_DICE = 0.85
MIN_SOLIDITY = 0.45
MAX_LENGTH_MM = 180.0
MAX_END_FRACTION = 0.6  # Of the largest cross-section. A pole tapers.
MAX_POLE_CANDIDATE_ML, MAX_SMALL_CANDIDATE_ML = 3.0, 0.5
MIN_SLICE_COUNT = 10  # With fewer, even a pole ends in a step.


def find_grid_flags(grid: Grid) -> Iterator[Flag]:
    if grid.positions is not None:
        steps_mm = (np.diff(grid.positions) * grid.spacing_mm[2]).round(3)
        yield FLAGS.create_flag("uneven_spacing", min_step_mm=steps_mm.min(), max_step_mm=steps_mm.max())


def find_side_flags(components: list[KidneyComponent]) -> Iterator[Flag]:
    for side in SIDES:
        volumes_ml = [component.kidney_ml for component in components if component.side == side]
        if sum(volumes_ml) < MIN_KIDNEY_ML:
            yield FLAGS.create_flag("side_not_found", side=side)
        if (component_count := sum(volume_ml >= MIN_KIDNEY_ML for volume_ml in volumes_ml)) > 1:
            yield FLAGS.create_flag("several_pieces", side=side, component_count=component_count)
        if sum(volumes_ml) > MAX_NORMAL_KIDNEY_ML:
            yield FLAGS.create_flag("unusual_size", side=side, volume_ml=round(sum(volumes_ml), 1))


def has_flat_end(component: KidneyComponent) -> bool:
    areas = component.grid.to_canonical(component.inside).sum(axis=(1, 2))
    is_measurable = not component.is_truncated and len(areas) >= MIN_SLICE_COUNT
    return is_measurable and areas[[0, -1]].max() > MAX_END_FRACTION * areas.max()


def find_shape_flag(component: KidneyComponent, shape: KidneyShape) -> Flag | None:
    create_flag = partial(FLAGS.create_flag, "odd_shape", side=component.location)
    if component.side and shape.solidity < MIN_SOLIDITY:
        return create_flag(cause="low_solidity", solidity=round(shape.solidity, 2))
    if component.side and (length_mm := np.ptp(shape.poles_mm)) > MAX_LENGTH_MM:
        return create_flag(cause="too_long", length_mm=round(length_mm))
    return create_flag(cause="flat_end") if has_flat_end(component) else None


def find_component_flags(component: KidneyComponent, shape: KidneyShape | None) -> Iterator[Flag]:
    if component.is_truncated:
        yield FLAGS.create_flag("cut_off", side=component.location)
    if shape and (flag := find_shape_flag(component, shape)):
        yield flag
    if shape is None and component.volume_ml - component.parenchyma.volume_ml >= MIN_KIDNEY_ML:
        yield FLAGS.create_flag("lone_mass")


def needs_flag(candidate: Candidate) -> bool:
    """Most scans have a small candidate, often a flat one at a pole. It is listed without a flag."""
    max_volume_ml = MAX_POLE_CANDIDATE_ML if candidate.reason_code == "flat" else MAX_SMALL_CANDIDATE_ML
    return candidate.volume_ml is None or candidate.volume_ml > max_volume_ml


def find_qc_flags(qc_metadata: QCMetadata) -> Iterator[Flag]:
    if qc_metadata.view_dice is not None and qc_metadata.view_dice < MIN_VIEW_DICE:
        yield FLAGS.create_flag("views_disagree", view_dice=round(qc_metadata.view_dice, 4))
    for kind in ("tumour", "kidney"):
        if count := sum(candidate.kind == kind and needs_flag(candidate) for candidate in qc_metadata.candidates):
            yield FLAGS.create_flag(f"{kind}_candidate", count=count)
