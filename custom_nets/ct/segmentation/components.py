"""Connected components in the network's slices."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from custom_nets.ct.segmentation.resampling import BACKGROUND_LOGIT, SliceLayout
from custom_nets.ct.voxel_geometry import (
    Box,
    find_bounding_box,
    find_central_voxel,
    find_connected_components,
    get_voxel_indices,
)


@dataclass(frozen=True, eq=False)
class Component:
    box: Box
    inside: np.ndarray
    confidence: float
    """The 75th percentile of its logits."""
    layout: SliceLayout

    @cached_property
    def voxels(self) -> np.ndarray:
        return get_voxel_indices(self.inside, self.box)

    @cached_property
    def areas_mm2(self) -> np.ndarray:
        return self.inside.sum(axis=(1, 2)) * self.layout.pixel_mm**2

    @property
    def volume_ml(self) -> float:
        return float(self.areas_mm2 @ self.layout.steps_mm[self.box[0]]) / 1000

    @property
    def height_mm(self) -> float:
        return float(self.layout.steps_mm[self.box[0]].sum())

    @property
    def width_mm(self) -> float:
        """Of a disc as large as its largest section."""
        return 2 * float(np.sqrt(self.areas_mm2.max() / np.pi))

    @property
    def scan_end_count(self) -> int:
        """How many of the scan's two ends it reaches."""
        return (self.box[0].start == 0) + (self.box[0].stop == len(self.layout.positions_mm))

    @cached_property
    def points_mm(self) -> np.ndarray:
        return np.column_stack([self.layout.positions_mm[self.voxels[:, 0]], self.voxels[:, 1:] * self.layout.pixel_mm])

    @property
    def centre(self) -> tuple[int, ...]:
        return find_central_voxel(self.voxels)

    def get_values(self, array: np.ndarray) -> np.ndarray:
        return array[self.box][self.inside]

    def get_interior_values(self, array: np.ndarray) -> np.ndarray:
        """Without the boundary and its partial volume, as far as the component's size allows."""
        interior = self.inside
        for structure in (np.ones((1, 3, 3)), np.ones((3, 1, 1)), np.ones((1, 3, 3))):
            if (eroded := ndimage.binary_erosion(interior, structure)).sum() >= 6:
                interior = eroded
        return array[self.box][interior]

    def erase_from(self, logits: np.ndarray) -> None:
        logits[self.box][self.inside] = BACKGROUND_LOGIT


def find_components(logits: np.ndarray, layout: SliceLayout, within: np.ndarray | bool = True) -> Iterator[Component]:
    foreground = (logits > 0) & within
    outer = find_bounding_box(foreground)
    for box, inside in find_connected_components(foreground[outer], outer, corners_touch=False):
        yield Component(box, inside, float(np.percentile(logits[box][inside], 75)), layout)


@dataclass(frozen=True)
class ConfidenceThresholds:
    """The `Component.confidence` that each class needs. The scale of logits differs between networks."""

    kidney: float = 0.0
    tumour: float = 0.0
    cyst: float = 0.0


@dataclass(frozen=True)
class RejectedComponent:
    component: Component
    kind: str
    reason_code: str
