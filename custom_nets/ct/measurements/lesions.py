"""The measurements of one tumour or cyst, with an estimate of its R.E.N.A.L. score (Kutikov and Uzzo, J Urol 2009)."""

from dataclasses import dataclass, replace

import numpy as np

from custom_nets.ct.io.scan import CTScan
from custom_nets.ct.measurements.diameters import compute_axial_diameter_mm, remove_spurs
from custom_nets.ct.measurements.kidney_components import KidneyComponent, Region
from custom_nets.ct.measurements.kidney_shape import KidneyShape
from custom_nets.ct.voxel_geometry import compute_longest_diameter_mm, find_central_voxel

MAX_KIDNEY_WIDTH_MM = 130.0  # From side to side, on the midline. A pelvic kidney is narrower, and a horseshoe wider.
ENDOPHYTIC_PERCENT = 5.0  # A voxelised contour is not exact, so less than this counts as none.
MIN_ONE_SIDED_FRACTION = 0.65  # Of a mass that is called anterior or posterior.


@dataclass(frozen=True, kw_only=True)
class RenalScore:
    """Each component gives 1 to 3 points."""

    total: int
    radius: int
    exophytic: int
    nearness: int
    anterior: str
    """a, p or x."""
    location: int


@dataclass(frozen=True, kw_only=True)
class Lesion:
    """Diameters run between voxel centres, and exclude thin spurs. `reason` says why a value is None."""

    lesion_id: str | None = None
    """Identifies it within its case, also after a correction of the mask. See `assign_lesion_ids`."""
    side: str | None
    """None if its kidney lies across the midline, or the orientation is uncertain."""
    volume_ml: float
    longest_diameter_mm: float
    axial_diameter_mm: float
    mean_hu: float
    sd_hu: float
    voxel: tuple[int, ...]
    """A voxel near its centre, on the scan's grid."""
    exophytic_percent: float | None = None
    sinus_distance_mm: float | None = None
    position_percent: float | None = None
    """Of its centre: 0 at the lower pole and 100 at the upper."""
    renal_score: RenalScore | None = None
    reason: str | None = None


def measure_lesion(scan: CTScan, mass: Region, component: KidneyComponent, shape: KidneyShape | None) -> Lesion:
    mean_hu, sd_hu = mass.compute_hu_mean_and_sd(scan)
    without_spurs = remove_spurs(mass)
    lesion = Lesion(
        side=component.side,
        volume_ml=mass.volume_ml,
        longest_diameter_mm=compute_longest_diameter_mm(without_spurs.surface_mm),
        axial_diameter_mm=compute_axial_diameter_mm(without_spurs),
        mean_hu=mean_hu,
        sd_hu=sd_hu,
        voxel=find_central_voxel(mass.voxels),
    )
    if component.orientation_mismatch:
        return replace(lesion, reason="The scan's orientation is uncertain.")
    if shape is None:
        return replace(lesion, reason="It touches no kidney of a measurable shape.")
    if component.side is None and np.ptp(component.parenchyma.surface_mm[:, 0]) > MAX_KIDNEY_WIDTH_MM:
        return replace(lesion, reason="A horseshoe kidney has no single hull, sinus or axis.")
    points_mm = mass.sample_points_mm(5000)
    lesion = replace(lesion, exophytic_percent=100 * float((shape.compute_depth_mm(points_mm) < 0).mean()))
    if len(shape.sinus_mm):
        lesion = replace(lesion, sinus_distance_mm=float(shape.sinus_tree.query(mass.surface_mm)[0].min()))
    if component.is_truncated:
        return replace(lesion, reason="The scan cuts off its kidney.")
    lesion = replace(
        lesion, position_percent=100 * float(np.clip(shape.compute_axial_position(points_mm).mean(), 0, 1))
    )
    if not len(shape.sinus_mm):
        return replace(lesion, reason="Its kidney's segmentation shows no sinus.")
    return replace(lesion, renal_score=compute_renal_score(lesion, points_mm, shape))


def compute_renal_score(lesion: Lesion, points_mm: np.ndarray, shape: KidneyShape) -> RenalScore:
    assert lesion.exophytic_percent is not None and lesion.sinus_distance_mm is not None
    positions, (lower, upper) = shape.compute_axial_position(points_mm), shape.polar_lines
    interpolar = ((positions > lower) & (positions < upper)).mean()
    crosses_middle = positions.min() < (lower + upper) / 2 < positions.max()
    points = {
        "radius": 1 + (lesion.longest_diameter_mm > 40) + (lesion.longest_diameter_mm >= 70),
        "exophytic": 1 + (lesion.exophytic_percent < 50) + (lesion.exophytic_percent < ENDOPHYTIC_PERCENT),
        "nearness": 1 + (lesion.sinus_distance_mm < 7) + (lesion.sinus_distance_mm <= 4),
        "location": 3 if interpolar > 0.5 or crosses_middle else 2 if interpolar else 1,
    }
    anterior_fraction = ((points_mm - shape.centre_mm) @ shape.anterior_normal > 0).mean()
    anterior = (
        "a"
        if anterior_fraction >= MIN_ONE_SIDED_FRACTION
        else "p"
        if anterior_fraction <= 1 - MIN_ONE_SIDED_FRACTION
        else "x"
    )
    return RenalScore(total=sum(points.values()), anterior=anterior, **points)
