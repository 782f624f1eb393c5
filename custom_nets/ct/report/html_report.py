"""The HTML report of a CT: a slice stack, and three planes through each finding, in radiological orientation."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from custom_nets.ct.io.scan import WINDOW_HU, CTScan
from custom_nets.ct.measurements.measure import CTMeasurements
from custom_nets.ct.segmentation.resampling import select_spaced_indices
from custom_nets.ct.voxel_geometry import find_bounding_box
from custom_nets.report.html_rendering import write_page
from custom_nets.report.overlays import get_class_regions, render_overlay
from custom_nets.results.case_result import CaseResult

DISPLAY_HU = (-160.0, 260.0)
KIDNEY_FIELD_MM, MIN_LESION_FIELD_MM = 300.0, 150.0
MAX_DISPLAYED = 20  # Of each of tumours, cysts and candidates.
MIN_SCORED_CYST_MM = 40  # The R.E.N.A.L. score plans surgery, which a smaller cyst does not need.
NEAR_STEP_MM, FAR_STEP_MM = 3.0, 20.0
MAX_NEAR_SLICES = 100
RING_COLOUR, RING_FRACTION = (255, 235, 0), 0.14
PLANES = (("Axial", ("R", "L")), ("Coronal", ("R", "L")), ("Sagittal", ("A", "P")))


@dataclass(frozen=True)
class Plane:
    title: str
    sides: tuple[str, str]
    image: np.ndarray


def render_slice(
    scan: CTScan, hu: np.ndarray, classes: np.ndarray, aspect: float, size_px: int, line_width_px: int = 1
) -> np.ndarray:
    low, high = WINDOW_HU if scan.is_raster_image else DISPLAY_HU
    regions = get_class_regions(np.ascontiguousarray(classes), line_width_px)
    return render_overlay(
        (hu.astype(np.float32, order="C") - low) / (high - low), regions, aspect, size_px, smooth=True
    )


def render_orthogonal_planes(scan: CTScan, mask: np.ndarray, voxel: tuple[int, ...], field_mm: float) -> list[Plane]:
    """Render squares centred on `voxel`. They are sampled at even steps, so uneven slices keep their positions."""
    grid = scan.grid
    hu, classes, centre = grid.to_canonical(scan.hu), grid.to_canonical(mask), grid.to_canonical_index(voxel)
    offsets_mm = np.linspace(
        -field_mm / 2, field_mm / 2, round(field_mm / max(grid.canonical_spacing_mm[1:].min(), 0.7))
    )
    positions_mm = grid.slice_positions_mm
    heights = np.interp(positions_mm[centre[0]] - offsets_mm, positions_mm, np.arange(len(hu)), left=-1, right=-1)
    across = (centre[axis] + offsets_mm / grid.canonical_spacing_mm[axis] for axis in (1, 2))
    slices, rows, columns = (np.rint(indices).astype(int) for indices in (heights, *across))
    sections = [
        (centre[0], rows[:, None], columns),
        (slices[:, None], centre[1], columns),
        (slices[:, None], rows, centre[2]),
    ]
    planes = []
    for (title, sides), section in zip(PLANES, sections[: 3 if len(hu) > 1 else 1], strict=False):
        indices = np.broadcast_arrays(*section)
        within = np.all([(index >= 0) & (index < end) for index, end in zip(indices, hu.shape, strict=True)], axis=0)
        sample = tuple(index * within for index in indices)
        planes.append(
            Plane(
                title,
                sides,
                render_slice(scan, np.where(within, hu[sample], -1000), classes[sample] * within, 1, 480, 2),
            )
        )
    return planes


def draw_location_rings(planes: list[Plane]) -> list[Plane]:
    """A candidate has no contour, so a ring marks its location."""
    for plane in planes:
        size_px = len(plane.image)
        cv2.circle(
            plane.image, (size_px // 2, size_px // 2), round(RING_FRACTION * size_px), RING_COLOUR, 1, cv2.LINE_AA
        )
    return planes


def render_slice_stack(scan: CTScan, mask: np.ndarray) -> tuple[list[Plane], int]:
    """Return slices from head to foot, more closely spaced near the mask, and the index of the initial one."""
    grid = scan.grid
    hu, classes, positions_mm = grid.to_canonical(scan.hu), grid.to_canonical(mask), grid.slice_positions_mm
    box = find_bounding_box(classes)
    near = np.arange(max(box[0].start - 2, 0), min(box[0].stop + 2, len(hu)))
    step_mm = max(NEAR_STEP_MM, np.ptp(positions_mm[near]) / MAX_NEAR_SLICES)
    displayed = np.union1d(
        near[select_spaced_indices(positions_mm[near], step_mm)], select_spaced_indices(positions_mm, FAR_STEP_MM)
    )
    aspect, planes = grid.canonical_spacing_mm[1] / grid.canonical_spacing_mm[2], []
    for index in displayed[::-1]:
        number = grid.to_native_index(np.array([index, 0, 0]))[grid.canonical_axes[0]]
        title = f"Slice {number}, counted from 0" if len(hu) > 1 else "Slice"
        planes.append(Plane(title, PLANES[0][1], render_slice(scan, hu[index], classes[index], aspect, 600)))
    largest_index = np.argmax([np.count_nonzero(classes[index, *box[1:]]) for index in displayed[::-1]])
    return planes, int(largest_index) if classes[displayed[::-1][largest_index]].any() else len(displayed) // 2


def write_ct_report(
    path: Path, scan: CTScan, mask: np.ndarray, measurements: CTMeasurements, result: CaseResult
) -> None:
    def number_findings(kind: str, findings: tuple) -> dict[str, Any]:
        return {f"{kind} {number}": finding for number, finding in enumerate(findings, start=1)}

    tumours, cysts = number_findings("Tumour", measurements.tumours), number_findings("Cyst", measurements.cysts)
    candidates, views = number_findings("Candidate", measurements.candidates), {}
    for name, lesion in [*list(tumours.items())[:MAX_DISPLAYED], *list(cysts.items())[:MAX_DISPLAYED]]:
        field_mm = max(MIN_LESION_FIELD_MM, 1.6 * lesion.longest_diameter_mm)
        views[name] = render_orthogonal_planes(scan, mask, lesion.voxel, field_mm)
    for name, candidate in list(candidates.items())[:MAX_DISPLAYED]:
        field_mm = KIDNEY_FIELD_MM if candidate.kind == "kidney" else MIN_LESION_FIELD_MM
        views[name] = draw_location_rings(render_orthogonal_planes(scan, mask, candidate.voxel, field_mm))
    for side, kidney in measurements.kidneys.items():
        views[f"{side.title()} kidney"] = render_orthogonal_planes(scan, mask, kidney.voxel, KIDNEY_FIELD_MM)
    stack, initial_index = render_slice_stack(scan, mask)
    write_page(
        path,
        "ct/report/page.html",
        result=result,
        measurements=measurements,
        scan=scan,
        lesions=tumours | cysts,
        cysts=cysts,
        min_scored_cyst_mm=MIN_SCORED_CYST_MM,
        candidates=candidates,
        views=views,
        stack=stack,
        initial_index=initial_index,
        script=(Path(__file__).parent / "scroll.js").read_text(encoding="utf-8"),
    )
