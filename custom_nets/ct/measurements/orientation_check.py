"""Checking a CT's header against the anatomy. A scan stored rotated or mirrored would swap its sides."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from custom_nets.ct.io.scan import CTScan
from custom_nets.ct.segmentation.resampling import BODY_HU, select_spaced_indices

COARSE_MM, STEP_MM = 4.0, 8.0
BONE_HU, TISSUE_HU = 180, (20, 220)
MIN_TRUNK_MM, MAX_HEAD_WIDTH_MM = 150.0, 220.0
SPINE_MM = 12.0
MAX_SPINE_IN_FRONT = 0.06  # Of the trunk's depth, from its centre.
MIN_LUNG = 0.18  # Of the back half of a slice.
MIN_KIDNEY_HEIGHT_MM = 55.0
MAX_REVERSED_TILT_DEG = 7.0
LIVER_LEVELS_MM = (-25.0, 50.0)  # From the kidneys' tops.
MAX_LEFT_TO_RIGHT = 1.7


@dataclass
class Trunk:
    """Subsampled slices, in the canonical orientation by the header."""

    hu: np.ndarray
    kidneys: np.ndarray
    levels_mm: np.ndarray
    pixel_mm: np.ndarray

    @classmethod
    def from_scan(cls, scan: CTScan, mask: np.ndarray) -> Trunk:
        grid = scan.grid
        rows, columns = steps = np.maximum(np.rint(COARSE_MM / grid.canonical_spacing_mm[1:]), 1).astype(int)
        slice_indices = select_spaced_indices(grid.slice_positions_mm, STEP_MM)
        hu, classes = (grid.to_canonical(array)[:, ::rows, ::columns][slice_indices] for array in (scan.hu, mask))
        return cls(hu, classes > 0, grid.slice_positions_mm[slice_indices], steps * grid.canonical_spacing_mm[1:])

    @cached_property
    def body(self) -> np.ndarray:
        """The mask of the body, with the gas in it, and without the table."""
        solid = ndimage.binary_opening(self.hu > BODY_HU, np.ones((1, 5, 5)))
        return np.stack([ndimage.binary_fill_holes(plane) for plane in solid])

    @cached_property
    def kidney_slices(self) -> np.ndarray:
        """The slices through the kidneys, or all."""
        return np.logical_or(self.kidneys.any(axis=(1, 2)), not self.kidneys.any())

    @cached_property
    def section_mm(self) -> np.ndarray:
        return np.argwhere(self.body[self.kidney_slices].mean(axis=0) > 0.5) * self.pixel_mm

    @cached_property
    def spine_mm(self) -> np.ndarray | None:
        """The position at which bone persists from slice to slice, as contrast in the bowel does not."""
        bone = (self.hu > BONE_HU) & self.body & ~ndimage.binary_dilation(self.kidneys, np.ones((1, 3, 3)))
        density = ndimage.gaussian_filter(bone[self.kidney_slices].astype(np.float32), (0, *(SPINE_MM / self.pixel_mm)))
        persistent = np.quantile(density, 0.25, axis=0)
        return self.pixel_mm * np.argwhere(persistent == persistent.max())[0] if persistent.max() > 0.1 else None

    def is_spine_anterior(self) -> bool:
        """Of the trunk's centre. In a scan cropped to the kidneys that centre is unknown."""
        rows_mm, depth_mm = self.section_mm[:, 0], np.ptp(self.section_mm[:, 0])
        is_cropped = self.body[self.kidney_slices][:, [0, -1]].mean(axis=(0, 2)).min() > 0.3
        anterior_offset_mm = 0 if self.spine_mm is None else rows_mm.mean() - self.spine_mm[0]
        return bool(not is_cropped and anterior_offset_mm > MAX_SPINE_IN_FRONT * depth_mm)

    def are_lungs_inferior(self) -> bool:
        back = slice(round(self.section_mm[:, 0].mean() / self.pixel_mm[0]), None)
        gas = ((self.hu < BODY_HU) & self.body)[:, back].sum(axis=(1, 2)) / (self.body[:, back].sum(axis=(1, 2)) + 1)
        below = self.levels_mm < self.levels_mm[self.kidney_slices].mean()
        return bool(self.kidneys.any() and gas[below].max(initial=0) > max(MIN_LUNG, 2 * gas[~below].max()))

    def is_kidney_tilt_reversed(self) -> bool:
        """An upper pole lies further back and nearer to the spine than the lower one."""
        labels, count = ndimage.label(self.kidneys)
        tilts = []
        for number in range(1, count + 1):
            voxels = np.argwhere(labels == number)
            heights_mm, positions_mm = self.levels_mm[voxels[:, 0]], voxels[:, 1:] * self.pixel_mm
            if np.ptp(heights_mm) >= MIN_KIDNEY_HEIGHT_MM:
                backwards, leftwards = np.polyfit(heights_mm, positions_mm, 1)[0]
                inwards = leftwards * np.sign(self.section_mm[:, 1].mean() - positions_mm[:, 1].mean())
                tilts.append(np.degrees(np.arctan([backwards, inwards])))
        return len(tilts) == 2 and bool(np.mean(tilts, axis=0).max() < 0 and np.mean(tilts) < -MAX_REVERSED_TILT_DEG)

    def is_liver_left(self) -> bool:
        """By the solid tissue on each side, well away from the spine."""
        above_mm = self.levels_mm - self.levels_mm[self.kidney_slices].max()
        slab = (above_mm > LIVER_LEVELS_MM[0]) & (above_mm < LIVER_LEVELS_MM[1])
        if not self.kidneys.any() or above_mm.max() < 15:
            return False
        smooth = ndimage.uniform_filter(self.hu[slab].astype(np.float32), (1, 2, 2))
        tissue = (smooth > TISSUE_HU[0]) & (smooth < TISSUE_HU[1]) & ~self.kidneys[slab]
        solid = ndimage.binary_opening(tissue, np.ones((1, 7, 7))).sum(axis=(0, 1))
        offsets_mm = np.arange(len(solid)) * self.pixel_mm[1] - self.section_mm[:, 1].mean()
        left, right = solid[offsets_mm > 30].sum(), solid[offsets_mm < -30].sum()
        return bool(left > MAX_LEFT_TO_RIGHT * right and left > 0.08 * self.body[slab].sum())


def find_orientation_mismatch(scan: CTScan, mask: np.ndarray) -> str | None:
    """Return the code of the first finding that contradicts the header's orientation, or None."""
    if scan.confirmed or min(scan.grid.shape) == 1:
        return None
    trunk = Trunk.from_scan(scan, mask)
    min_width_mm = MIN_TRUNK_MM if trunk.kidneys.any() else MAX_HEAD_WIDTH_MM
    if not len(trunk.section_mm) or np.ptp(trunk.section_mm[:, 1]) < min_width_mm:
        return None
    checks = {
        "spine_anterior": trunk.is_spine_anterior,
        "lungs_inferior": trunk.are_lungs_inferior,
        "kidney_tilt_reversed": trunk.is_kidney_tilt_reversed,
        "liver_left": trunk.is_liver_left,
    }
    return next((code for code, check in checks.items() if check()), None)
