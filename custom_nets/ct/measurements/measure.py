"""All measurements of a CT and its mask: volumes, kidneys, tumours, cysts and quality flags."""

from dataclasses import dataclass, field, replace

import numpy as np

from custom_nets.analysis.result_types import SIDES, Flag
from custom_nets.ct.io.scan import CTScan
from custom_nets.ct.measurements.contrast_phase import estimate_contrast_phase
from custom_nets.ct.measurements.flag_messages import FLAGS
from custom_nets.ct.measurements.kidney_components import (
    MASS_CLASSES,
    KidneyComponent,
    find_kidney_components,
    find_masses,
)
from custom_nets.ct.measurements.kidney_shape import KidneyShape
from custom_nets.ct.measurements.lesions import Lesion, measure_lesion
from custom_nets.ct.measurements.orientation_check import find_orientation_mismatch
from custom_nets.ct.measurements.quality_flags import (
    MIN_KIDNEY_ML,
    find_component_flags,
    find_grid_flags,
    find_qc_flags,
    find_side_flags,
)
from custom_nets.ct.segmentation.candidates import Candidate, QCMetadata
from custom_nets.ct.voxel_geometry import compute_longest_diameter_mm, find_central_voxel

MIN_LESION_ML = 0.03  # 4 mm across.
MIN_SHAPE_VOXELS = 30


@dataclass(frozen=True)
class Volumes:
    """In ml. The kidneys' include their cysts and exclude their tumours. `reason` says why a value is None."""

    left_kidney: float | None = None
    right_kidney: float | None = None
    tumour: float | None = None
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class Kidney:
    """Of the parenchyma, without any mass. `reason` says why a value is None."""

    parenchyma_ml: float
    share_percent: float | None
    length_mm: float | None
    mean_hu: float
    voxel: tuple[int, ...]
    """A voxel near its centre, on the scan's grid."""
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class CTMeasurements:
    volume_ml: Volumes
    both_kidneys_ml: float | None = None
    kidneys: dict[str, Kidney] = field(default_factory=dict)
    """By side: left, right or midline."""
    tumours: tuple[Lesion, ...] = ()
    """Largest first, as the cysts are."""
    cysts: tuple[Lesion, ...] = ()
    candidates: tuple[Candidate, ...] = ()
    contrast_phase: str = "unknown"
    view_dice: float | None = None
    flags: tuple[Flag, ...] = ()


def measure_ct(scan: CTScan, mask: np.ndarray, qc_metadata: QCMetadata | None = None) -> CTMeasurements:
    qc_metadata = remove_resolved_candidates(qc_metadata or QCMetadata(), mask)
    if min(scan.grid.shape) == 1:
        volumes = Volumes(reason="A single slice has no volume.")
        return CTMeasurements(
            volume_ml=volumes, candidates=qc_metadata.candidates, flags=tuple(find_qc_flags(qc_metadata))
        )
    mismatch = find_orientation_mismatch(scan, mask)
    components = find_kidney_components(scan, mask, mismatch)
    shapes = {component: KidneyShape(scan, component) for component in components if has_shape(component)}
    flags = [flag for component in components for flag in find_component_flags(component, shapes.get(component))]
    kidney_ml = {
        side: float(sum(component.kidney_ml for component in components if component.side == side))
        for side in (*SIDES, None)
    }
    masses = {kind: find_masses(components, kind) for kind in MASS_CLASSES}
    volumes = Volumes(kidney_ml["left"], kidney_ml["right"], float(sum(mass.volume_ml for mass, _ in masses["tumour"])))
    if mismatch or kidney_ml[None] >= MIN_KIDNEY_ML:
        flag = FLAGS.create_flag("orientation", cause=mismatch) if mismatch else FLAGS.create_flag("across_midline")
        volumes = Volumes(None, None, volumes.tumour, flag.message)
        flags.insert(0, flag)
    else:
        flags += find_side_flags(components)
    tumours, cysts = (
        tuple(
            measure_lesion(scan, mass, component, shapes.get(component))
            for mass, component in pairs
            if mass.volume_ml >= MIN_LESION_ML
        )
        for pairs in masses.values()
    )
    phase = "unknown"
    if largest := max(shapes, key=lambda component: component.parenchyma.volume_ml, default=None):
        phase = estimate_contrast_phase(scan, largest, shapes[largest])
    if phase == "unenhanced":
        flags.append(FLAGS.create_flag("unenhanced"))
    return CTMeasurements(
        volume_ml=volumes,
        both_kidneys_ml=sum(kidney_ml.values()),
        kidneys={} if mismatch else measure_kidneys(scan, components),
        tumours=tumours,
        cysts=cysts,
        candidates=qc_metadata.candidates,
        contrast_phase=phase,
        view_dice=qc_metadata.view_dice,
        flags=tuple(dict.fromkeys([*flags, *find_qc_flags(qc_metadata), *find_grid_flags(scan.grid)])),
    )


def has_shape(component: KidneyComponent) -> bool:
    """Whether its parenchyma is a solid, and not a few voxels or a single slice."""
    voxels = component.parenchyma.voxels
    return (
        component.parenchyma.volume_ml >= MIN_KIDNEY_ML
        and len(voxels) >= MIN_SHAPE_VOXELS
        and np.linalg.matrix_rank(np.cov(voxels.T)) == 3
    )


def remove_resolved_candidates(qc_metadata: QCMetadata, mask: np.ndarray) -> QCMetadata:
    """Remove the candidates that the mask now contains."""
    classes = {"kidney": (1, 2, 3), "tumour": (2,), "cyst": (2, 3)}
    unresolved = (
        candidate for candidate in qc_metadata.candidates if mask[candidate.voxel] not in classes[candidate.kind]
    )
    return replace(qc_metadata, candidates=tuple(unresolved))


def measure_kidneys(scan: CTScan, components: list[KidneyComponent]) -> dict[str, Kidney]:
    kidneys, total_ml = {}, sum(component.parenchyma.volume_ml for component in components)
    is_any_truncated = any(
        component.is_truncated for component in components if component.parenchyma.volume_ml >= MIN_KIDNEY_ML
    )
    for side in (*SIDES, None):
        side_components = [
            component for component in components if component.side == side and component.parenchyma.volume_ml
        ]
        volumes_ml = [component.parenchyma.volume_ml for component in side_components]
        if sum(volumes_ml) < MIN_KIDNEY_ML:
            continue
        largest = side_components[int(np.argmax(volumes_ml))]
        kidneys[side or "midline"] = Kidney(
            parenchyma_ml=sum(volumes_ml),
            share_percent=None if is_any_truncated else 100 * sum(volumes_ml) / total_ml,
            length_mm=None if largest.is_truncated else compute_longest_diameter_mm(largest.parenchyma.surface_mm),
            mean_hu=float(
                np.average(
                    [component.parenchyma.compute_hu_mean_and_sd(scan)[0] for component in side_components],
                    weights=volumes_ml,
                )
            ),
            voxel=find_central_voxel(largest.parenchyma.voxels),
            reason="The scan cuts off a kidney." if is_any_truncated or largest.is_truncated else None,
        )
    return kidneys
