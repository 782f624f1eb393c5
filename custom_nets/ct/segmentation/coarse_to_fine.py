"""Running the network only where there may be kidney: a few whole slices first, then crops around their foreground."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from custom_nets.analysis.image_ops import select_seeded_components
from custom_nets.ct.segmentation.resampling import BACKGROUND_LOGIT, SliceLayout, compute_padded_span

COARSE_STEP_MM = 25.0  # Less than the minimum height of a kidney that post-processing retains.
MARGIN_SLICES = 2  # Post-processing looks one slice past a component, and may bridge one more.
MARGIN_MM, MIN_MARGIN_MM = 14.0, 6.0  # Between the foreground and the edge of its crop: as planned, and as accepted.
MAX_DEPTH = 255
Crop = tuple[slice, slice]


@dataclass(frozen=True)
class CoarsePass:
    """The kidney logits of a few whole slices, mirrored and at a smaller scale."""

    indices: np.ndarray
    logits: np.ndarray

    def compute_dice(self, kidney_logits: np.ndarray) -> float | None:
        """Against `kidney_logits` of all slices. A coarse component that touches no kidney is not counted."""
        fine = kidney_logits[self.indices] > 0
        coarse = np.stack([select_seeded_components(*pair) for pair in zip(self.logits > 0, fine, strict=True)])
        return 2 * float((coarse & fine).sum() / (coarse.sum() + fine.sum())) if fine.any() else None


class CoarseToFineSearch:
    """The coarse pass covers the whole scan, so it meets a kidney wherever it lies.

    Each component that reaches `seed_logit` is followed to its ends. `infer_crops` takes a stack of crops. A crop is
    at least `min_crop_mm` wide, as the network needs the surroundings to tell a kidney from the spleen.
    """

    def __init__(
        self,
        infer_crops: Callable[[np.ndarray], np.ndarray],
        slices: np.ndarray,
        layout: SliceLayout,
        min_crop_mm: float,
        seed_logit: float,
    ) -> None:
        self.infer_crops, self.slices, self.layout = infer_crops, slices, layout
        self.min_crop_mm, self.seed_logit = min_crop_mm, seed_logit
        self.foreground = np.zeros(slices.shape, dtype=bool)
        self.depths = np.zeros(slices.shape, dtype=np.uint8)
        """How far inside its crop each pixel was inferred."""

    def count_pixels(self, length_mm: float) -> int:
        return round(length_mm / self.layout.pixel_mm)

    def run(self, coarse_pass: CoarsePass, region_count: int) -> np.ndarray:
        """Return (regions, slices, rows, columns) logits, with BACKGROUND_LOGIT where nothing was inferred."""
        self.logits = np.full((region_count, *self.slices.shape), BACKGROUND_LOGIT, dtype=np.float32)
        for index, plane in zip(coarse_pass.indices, coarse_pass.logits, strict=True):
            self.add_foreground(index, plane)
        while pending := self.find_pending_crops():
            for size in sorted({get_crop_size(crop) for _, crop in pending}):
                self.merge_crops([(index, crop) for index, crop in pending if get_crop_size(crop) == size])
        return self.logits

    def add_foreground(self, index: int, kidney_logits: np.ndarray) -> None:
        self.foreground[index] |= select_seeded_components(kidney_logits > 0, kidney_logits >= self.seed_logit)

    def find_pending_crops(self) -> list[tuple[int, Crop]]:
        """Return a crop for the foreground, in its slice or one nearby, that has not been inferred with a margin."""
        pending = []
        has_foreground = self.foreground.any(axis=(1, 2))
        for index in np.flatnonzero(ndimage.binary_dilation(has_foreground, iterations=MARGIN_SLICES)).tolist():
            nearby = self.foreground[max(index - MARGIN_SLICES, 0) : index + MARGIN_SLICES + 1].max(axis=0)
            if (missing := nearby & (self.depths[index] <= self.count_pixels(MIN_MARGIN_MM))).any():
                pending += [(index, crop) for crop in self.plan_crops(nearby, missing)]
        return pending

    def plan_crops(self, foreground: np.ndarray, missing: np.ndarray) -> list[Crop]:
        """Return one crop for each group of components with a `missing` part, or one for all if that is no larger."""
        kernel = np.ones((self.count_pixels(MARGIN_MM) + 1,) * 2, np.uint8)
        groups = cv2.connectedComponents(cv2.dilate(foreground.view(np.uint8), kernel))[1]
        masks = [foreground & (groups == number) for number in np.unique(groups[missing])]
        *separate, joint = map(self.fit_crop, [*masks, np.any(masks, axis=0)])
        separate_area = sum(math.prod(get_crop_size(crop)) for crop in separate)
        return separate if separate_area < math.prod(get_crop_size(joint)) else [joint]

    def fit_crop(self, mask: np.ndarray) -> Crop:
        sizes = self.count_pixels(MARGIN_MM) + 1, self.layout.size_multiple, self.count_pixels(self.min_crop_mm)
        return compute_padded_span(mask.any(axis=1), *sizes), compute_padded_span(mask.any(axis=0), *sizes)

    def merge_crops(self, crops: list[tuple[int, Crop]]) -> None:
        """Where crops overlap, a pixel takes its logits from the one that shows more of its surroundings."""
        results = self.infer_crops(np.stack([self.slices[index, *crop] for index, crop in crops]))
        for (index, crop), logits in zip(crops, results.swapaxes(0, 1), strict=True):
            depths = np.minimum.outer(*map(compute_depths, crop, self.slices.shape[1:], strict=True))
            np.copyto(self.logits[:, index, *crop], logits, where=depths >= self.depths[index, *crop])
            np.maximum(self.depths[index, *crop], depths, out=self.depths[index, *crop])
            self.add_foreground(index, self.logits[0, index])


def get_crop_size(crop: Crop) -> tuple[int, ...]:
    return tuple(span.stop - span.start for span in crop)


def compute_depths(span: slice, length: int) -> np.ndarray:
    """Return each pixel's distance from the ends of `span`, from 1. An end of the slice itself truncates nothing."""
    indices = np.arange(span.start, span.stop)
    start, stop = span.start or -MAX_DEPTH, span.stop if span.stop < length else length + MAX_DEPTH
    return np.minimum(indices - start + 1, stop - indices).clip(max=MAX_DEPTH).astype(np.uint8)
