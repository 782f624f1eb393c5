"""A mask's connected kidneys, each with its side, and the masses in them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from custom_nets.ct.io.scan import CTScan
from custom_nets.ct.measurements.orientation_check import find_orientation_mismatch
from custom_nets.ct.segmentation.resampling import BODY_HU
from custom_nets.ct.surface_mesh import Structure
from custom_nets.ct.voxel_geometry import (
    Box,
    extract_surface,
    find_bounding_box,
    find_connected_components,
    get_voxel_indices,
)
from custom_nets.io.grid import Grid

BONE_HU = 200
MAX_ACROSS_MIDLINE = 0.2
MASS_CLASSES = {"tumour": 2, "cyst": 3}


@dataclass(frozen=True, eq=False)
class Region:
    box: Box
    inside: np.ndarray
    grid: Grid

    @cached_property
    def voxels(self) -> np.ndarray:
        return get_voxel_indices(self.inside, self.box)

    @cached_property
    def volume_ml(self) -> float:
        return float(self.inside.sum(axis=(0, 1)) @ self.grid.voxel_ml[self.box[2]])

    @cached_property
    def surface_mm(self) -> np.ndarray:
        return self.grid.to_world_mm(get_voxel_indices(extract_surface(self.inside), self.box))

    @property
    def is_truncated(self) -> bool:
        return any(
            span.start == 0 or span.stop == length for span, length in zip(self.box, self.grid.shape, strict=True)
        )

    def sample_points_mm(self, max_count: int) -> np.ndarray:
        """Return at most `max_count` RAS positions, distributed evenly by volume."""
        if len(voxels := self.voxels) > max_count or self.grid.positions is not None:
            cumulative_ml = np.cumsum(self.grid.voxel_ml[voxels[:, 2]])
            voxels = voxels[
                np.searchsorted(cumulative_ml, (np.arange(max_count) + 0.5) / max_count * cumulative_ml[-1])
            ]
        return self.grid.to_world_mm(voxels)

    def compute_hu_mean_and_sd(self, scan: CTScan) -> tuple[float, float]:
        hu, weights = scan.hu[self.box][self.inside].astype(float), self.grid.voxel_ml[self.voxels[:, 2]]
        mean = np.average(hu, weights=weights)
        return float(mean), float(np.sqrt(np.average((hu - mean) ** 2, weights=weights)))


@dataclass(frozen=True, eq=False)
class KidneyComponent(Region):
    """A kidney, or a fragment of one, with the masses that touch it."""

    classes: np.ndarray
    side: str | None
    """None if it lies across the midline, or if there is an `orientation_mismatch`."""
    orientation_mismatch: str | None = None
    """The code of a contradiction between the scan's header and its anatomy."""

    @cached_property
    def parenchyma(self) -> Region:
        return Region(self.box, self.classes == 1, self.grid)

    @cached_property
    def kidney_ml(self) -> float:
        """With its cysts and without its tumours."""
        return Region(self.box, self.inside & (self.classes != 2), self.grid).volume_ml

    @property
    def name(self) -> str:
        unsided = "kidney of unknown side" if self.orientation_mismatch else "kidney on the midline"
        return f"{self.side} kidney" if self.side else unsided

    @property
    def location(self) -> str:
        """left, right, midline or unknown."""
        return self.side or ("unknown" if self.orientation_mismatch else "midline")


def find_midline_mm(scan: CTScan, mask: np.ndarray, box: Box) -> float:
    """Return the RAS x of the spine at the level of `box`, or of the trunk's centre where no bone shows."""
    axis, steps = scan.grid.canonical_axes[0], np.maximum(np.rint(3 / scan.grid.spacing_mm), 1).astype(int)
    spans = [box[index] if index == axis else slice(0, None) for index in range(3)]
    level = tuple(slice(span.start, span.stop, step) for span, step in zip(spans, steps, strict=True))
    hu = scan.hu[level]
    bone = (hu > BONE_HU) & ~ndimage.maximum_filter(mask[level] > 0, 3)
    trunk = hu > BODY_HU
    voxels = np.argwhere(bone if bone.sum() > 0.005 * trunk.sum() else trunk | (not trunk.any()))
    return float(np.median(scan.grid.to_world_mm(steps * voxels + [span.start for span in level])[:, 0]))


def find_kidney_components(scan: CTScan, mask: np.ndarray, mismatch: str | None) -> list[KidneyComponent]:
    """Largest first. `mismatch` is the result of `find_orientation_mismatch`."""
    foreground_box, components = find_bounding_box(mask), []
    for box, inside in find_connected_components(mask[foreground_box] > 0, foreground_box):
        classes = mask[box] * inside
        kidney = inside & (classes != 2)
        points_mm = Region(box, kidney if kidney.any() else inside, scan.grid).sample_points_mm(20000)
        right_fraction = (points_mm[:, 0] > find_midline_mm(scan, mask, box)).mean()
        is_lateral = not MAX_ACROSS_MIDLINE <= right_fraction <= 1 - MAX_ACROSS_MIDLINE
        side = ("right" if right_fraction > 0.5 else "left") if is_lateral else None
        components.append(KidneyComponent(box, inside, scan.grid, classes, None if mismatch else side, mismatch))
    return sorted(components, key=lambda component: -component.volume_ml)


def find_masses(components: list[KidneyComponent], kind: str) -> list[tuple[Region, KidneyComponent]]:
    """Largest first, which is the order of their numbers."""
    masses = [
        (Region(box, inside, component.grid), component)
        for component in components
        for box, inside in find_connected_components(component.classes == MASS_CLASSES[kind], component.box)
    ]
    return sorted(masses, key=lambda pair: -pair[0].volume_ml)


def build_structures(scan: CTScan, mask: np.ndarray) -> list[Structure]:
    """Split the mask into the report's structures: each side's parenchyma, and each mass."""
    components = find_kidney_components(scan, mask, find_orientation_mismatch(scan, mask))
    sides: dict[str, Structure] = {}
    for component in components:
        if component.parenchyma.inside.any():
            structure = sides.setdefault(component.name, Structure(component.name.capitalize(), 1, []))
            structure.components.append((component.box, component.classes == 1))
    return [sides[name] for name in sorted(sides)] + [
        Structure(f"{kind.title()} {number}", label, [(region.box, region.inside)])
        for kind, label in MASS_CLASSES.items()
        for number, (region, _) in enumerate(find_masses(components, kind), start=1)
    ]
