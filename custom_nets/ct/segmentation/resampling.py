"""Axial slices as the network sees them, and the way back from its logits to the scan's grid."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy import special

from custom_nets.analysis.image_ops import resize_image
from custom_nets.ct.io.scan import WINDOW_HU, CTScan
from custom_nets.io.grid import Grid

BODY_INTENSITY = 0.08  # About -50 HU: between fat and muscle.
BODY_HU = -300
FAT_HU = -30
MAX_CYST_HU = 70
BODY_MARGIN_MM = 10.0
BACKGROUND_LOGIT = -20.0


@dataclass(frozen=True, kw_only=True)
class SliceLayout:
    """Where the network's slices lie in the scan's canonical orientation."""

    positions_mm: np.ndarray
    size: tuple[int, int]
    """Rows and columns of a whole resampled slice."""
    box: tuple[slice, slice]
    """The part of it that the network sees, before padding at the bottom and right."""
    pixel_mm: float
    size_multiple: int
    body_pixels: np.ndarray
    """The area of the body in each slice, fat included."""

    @property
    def is_volume(self) -> bool:
        return len(self.positions_mm) > 1

    @cached_property
    def steps_mm(self) -> np.ndarray:
        """The thickness that each slice stands for."""
        return np.gradient(self.positions_mm) if self.is_volume else np.zeros(1)

    def get_scan_voxel(self, network_index: tuple[int, ...], grid: Grid) -> tuple[int, ...]:
        """The voxel of the scan at a slice, row and column of the network's."""
        shape = np.array(grid.shape)[grid.canonical_axes]
        pixel = (np.add(network_index[1:], [span.start for span in self.box]) + 0.5) * shape[1:] / self.size
        index = np.abs(grid.slice_positions_mm - self.positions_mm[network_index[0]]).argmin()
        return grid.to_native_index(np.minimum([index, *pixel.astype(int)], shape - 1))


def normalise_hu(hu: np.ndarray) -> np.ndarray:
    return (hu.astype(np.float32, copy=False) - WINDOW_HU[0]) / (WINDOW_HU[1] - WINDOW_HU[0])


def apply_window(hu: np.ndarray) -> np.ndarray:
    """Return intensities in 0-1."""
    return np.clip(normalise_hu(hu), 0, 1)


def denormalise_to_hu(intensity: np.ndarray) -> np.ndarray:
    """The inverse of `normalise_hu`."""
    return (intensity * (WINDOW_HU[1] - WINDOW_HU[0]) + WINDOW_HU[0]).astype(np.float32, copy=False)


def select_spaced_indices(positions_mm: np.ndarray, step_mm: float) -> np.ndarray:
    """Slices at most `step_mm` apart where the scan allows, with the first and the last."""
    indices = [0]
    while indices[-1] < len(positions_mm) - 1:
        farthest = np.searchsorted(positions_mm, positions_mm[indices[-1]] + step_mm * 1.01, side="right") - 1
        indices.append(max(int(farthest), indices[-1] + 1))
    return np.array(indices)


def compute_padded_span(is_filled: np.ndarray | np.bool, margin: int, multiple: int, min_length: int = 0) -> slice:
    """Return the span of the true entries with `margin`, widened towards a `multiple` as far as there is room."""
    indices, length = np.flatnonzero(is_filled), is_filled.size
    start, stop = (int(indices[0]) - margin, int(indices[-1]) + 1 + margin) if len(indices) else (0, length)
    size = max(stop - start, min_length)
    size = min(size + -size % multiple, length)
    start = int(np.clip((start + stop - size) // 2, 0, length - size))
    return slice(start, start + size)


def find_body_box(slices: np.ndarray, pixel_mm: float, size_multiple: int) -> tuple[slice, slice]:
    """The box around all tissue, without the thin couch, widened towards a multiple of `size_multiple`."""
    tissue = np.zeros(slices.shape[1:], dtype=bool)
    for image in slices:
        tissue |= cv2.erode((image > BODY_INTENSITY).view(np.uint8), np.ones((4, 4), np.uint8)) > 0
    margin = round(BODY_MARGIN_MM / pixel_mm)
    rows, columns = (compute_padded_span(tissue.any(axis=axis), margin, size_multiple) for axis in (1, 0))
    return rows, columns


def prepare_network_slices(
    hu: np.ndarray, positions_mm: np.ndarray, spacing_mm: np.ndarray, pixel_mm: float, size_multiple: int
) -> tuple[np.ndarray, SliceLayout]:
    """Canonical slices with pixels of `spacing_mm`, windowed, resampled and cropped to the body."""
    rows, columns = np.maximum(np.rint(spacing_mm * hu.shape[1:] / pixel_mm), 1).astype(int).tolist()
    slices = np.stack([resize_image(apply_window(plane), (rows, columns)) for plane in hu])
    box = find_body_box(slices, pixel_mm, size_multiple)
    cropped = slices[:, box[0], box[1]]
    padding = [(0, 0), *((0, -size % size_multiple) for size in cropped.shape[1:])]
    return np.pad(cropped, padding), SliceLayout(
        body_pixels=(hu[:, ::4, ::4] > BODY_HU).mean(axis=(1, 2)) * rows * columns,
        positions_mm=positions_mm,
        size=(rows, columns),
        box=box,
        pixel_mm=pixel_mm,
        size_multiple=size_multiple,
    )


def convert_logits_to_mask(logits: np.ndarray, layout: SliceLayout, scan: CTScan) -> np.ndarray:
    """Logits of kidney with its masses, of tumour and perhaps of cyst to a mask on the scan's grid.

    Logits are interpolated, not classes, so contours are finer than the network's pixels. Fat is no kidney, though
    it may be part of a mass, and enhanced tissue is no cyst.
    """
    mask = np.zeros(scan.hu.shape, dtype=np.uint8, order="F" if scan.hu.flags.f_contiguous else "C")
    canonical_mask, hu = scan.grid.to_canonical(mask), scan.grid.to_canonical(scan.hu)
    for region, fine in upsample_logits(logits, layout, scan.grid, min_logit=0):
        inside = fine[0] > 0
        smooth = cv2.blur(np.ascontiguousarray(hu[region], dtype=np.float32), (3, 3))[inside]
        masses = fine[1:, inside]
        classes = np.where(masses.max(axis=0) > 0, 2 + masses.argmax(axis=0), smooth > FAT_HU)
        canonical_mask[region][inside] = np.where((classes == 3) & (smooth > MAX_CYST_HU), 1, classes)
    return mask


def convert_logits_to_probabilities(logits: np.ndarray, layout: SliceLayout, grid: Grid) -> np.ndarray:
    """On the scan's grid, with the regions on a fourth axis, from 0 to 255."""
    probabilities = np.zeros((*grid.shape, len(logits)), dtype=np.uint8, order="F")
    for region, fine in upsample_logits(logits, layout, grid, min_logit=float(special.logit(0.5 / 255))):
        grid.to_canonical(probabilities)[region] = np.rint(255 * special.expit(fine)).transpose(1, 2, 0)
    return probabilities


def upsample_logits(
    logits: np.ndarray, layout: SliceLayout, grid: Grid, min_logit: float
) -> Iterator[tuple[tuple, np.ndarray]]:
    """The part of each canonical slice where a kidney's logit exceeds `min_logit`, as (regions, rows, columns)."""
    network_indices = np.interp(grid.slice_positions_mm, layout.positions_mm, np.arange(len(layout.positions_mm)))
    size = tuple(np.array(grid.shape)[grid.canonical_axes[1:]].tolist())
    logits = logits[..., : layout.box[0].stop - layout.box[0].start, : layout.box[1].stop - layout.box[1].start]
    foreground = logits[0] > min_logit
    coarse = np.full(layout.size, BACKGROUND_LOGIT, dtype=np.float32)
    coarse[layout.box] = foreground.any(axis=0)
    covered = resize_image(np.maximum(coarse, 0), size) > 0
    box = (compute_padded_span(covered.any(axis=1), 1, 1), compute_padded_span(covered.any(axis=0), 1, 1))

    def upsample_plane(plane: np.ndarray) -> np.ndarray:
        coarse[layout.box] = plane
        return resize_image(coarse, size)[box]

    has_foreground = foreground.any(axis=(1, 2))
    for index, network_index in enumerate(network_indices):
        lower, upper, weight = int(network_index), int(np.ceil(network_index)), np.float32(network_index % 1)
        if has_foreground[lower] or has_foreground[upper]:
            planes = (1 - weight) * logits[:, lower] + weight * logits[:, upper]
            yield (index, *box), np.stack([upsample_plane(plane) for plane in planes])
