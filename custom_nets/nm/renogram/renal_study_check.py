"""Checking that the masks are kidneys, since the network segments the likeliest pair in any image."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from custom_nets.nm.frame_timing import compute_overlap_fractions, sum_frames
from custom_nets.nm.horseshoe import find_upper_pole_columns
from custom_nets.nm.io.study import PlanarStudy
from custom_nets.nm.renogram.rois import KidneyROI

SMOOTHING_MM = 4.0
HIGH_UPTAKE_FRACTION = 0.5  # Of the way from the background to the most active kidney.
POOL_WINDOW_S, UPTAKE_WINDOW_S = (20.0, 70.0), (100.0, 200.0)
MAX_LENGTH_MM, MAX_AREA_CM2, LUNG_AREA_CM2 = 210.0, 115.0, 150.0
SPACING = (0.76, 1.75)  # Between the centres, in lengths. Lungs and thyroid lobes lie closer than kidneys.
MAX_EXTRARENAL_UPTAKE_CM2, LIVER_AREA_CM2 = 52.0, 90.0
MIN_ANTERIOR_LENGTH_MM = 70.0
MAX_AREA_RATIO = 1.6


@dataclass(frozen=True)
class QCFailure:
    cause: str
    """A cause of the flag `not_renal`."""
    suppresses_values: bool
    parameters: dict[str, str | float] = field(default_factory=dict)


@dataclass
class SegmentedImage:
    study: PlanarStudy
    image: np.ndarray
    mask: np.ndarray
    rois: dict[str, KidneyROI]
    pixel_mm: tuple[float, float]

    @cached_property
    def points_mm(self) -> list[np.ndarray]:
        return [np.argwhere(roi.mask) * self.pixel_mm for roi in self.rois.values()]

    @cached_property
    def lengths_mm(self) -> list[float]:
        """The major axis of the ellipse with the same second moments."""
        return [
            4 * float(np.linalg.norm(points - points.mean(axis=0), 2) / len(points) ** 0.5) for points in self.points_mm
        ]

    def compute_area_cm2(self, mask: np.ndarray) -> float:
        return float(mask.sum() * np.prod(self.pixel_mm)) / 100

    @cached_property
    def uptake(self) -> np.ndarray:
        """The smoothed image. In a dynamic study, the blood pool of the first minute is subtracted."""
        study, image = self.study, self.image
        if study.starts_s is not None and study.durations_s is not None and len(study.frames) > 1:
            times_s = study.starts_s - study.arrival.time_s
            fractions = [
                compute_overlap_fractions(times_s, study.durations_s, window)
                for window in (POOL_WINDOW_S, UPTAKE_WINDOW_S)
            ]
            if not all(weights.any() for weights in fractions):  # Too short to tell uptake from blood.
                return np.zeros(image.shape)
            pool, later = (
                study.to_canonical(sum_frames(study.frames, weights)) / (weights @ study.durations_s)
                for weights in fractions
            )
            image = later - 0.8 * pool
        return ndimage.gaussian_filter(image.astype(float), SMOOTHING_MM / np.array(self.pixel_mm))

    @cached_property
    def extrarenal_uptake_cm2(self) -> float:
        """The largest area outside the masks with similar uptake, ignoring the rows below them (the bladder)."""
        kidney_mask = self.mask > 0
        level = max(np.percentile(self.uptake[roi.mask], 75) for roi in self.rois.values())
        baseline = max(float(np.median(self.uptake[self.image > 0])), 0)
        if level <= 2 * baseline:
            return 0.0
        is_distant = ndimage.distance_transform_edt(~kidney_mask, self.pixel_mm) > 2 * SMOOTHING_MM
        high_uptake = (self.uptake > baseline + HIGH_UPTAKE_FRACTION * (level - baseline)) & is_distant
        high_uptake[np.nonzero(kidney_mask)[0].max() + 1 :] = False
        components, count = ndimage.label(high_uptake)
        return max((self.compute_area_cm2(components == number) for number in range(1, count + 1)), default=0.0)

    @cached_property
    def areas_cm2(self) -> list[float]:
        return [self.compute_area_cm2(roi.mask) for roi in self.rois.values()]

    @cached_property
    def spacing(self) -> float:
        """The distance between the centroids in kidney lengths, or NaN for a single kidney."""
        if len(self.points_mm) < 2:
            return np.nan
        left, right = (points.mean(axis=0) for points in self.points_mm)
        return float(np.linalg.norm(left - right)) / max(sum(self.lengths_mm) / 2, 1)

    @cached_property
    def is_horseshoe(self) -> bool:
        """A thyroid gland has the same shape, but is imaged from the front."""
        is_posterior = self.study.view == "posterior" or self.study.metadata.tracer is not None
        return is_posterior and len(self.rois) == 2 and find_upper_pole_columns(self.mask) is not None

    @property
    def is_kidney_pair(self) -> bool:
        return SPACING[0] <= self.spacing <= SPACING[1]

    def find_qc_failures(self) -> Iterator[QCFailure]:
        """`suppresses_values` is set for failures that overrule a header that names the kidneys."""
        largest_cm2, study = max(self.areas_cm2), self.study
        if largest_cm2 > MAX_AREA_CM2 or max(self.lengths_mm) > MAX_LENGTH_MM:
            like_lungs = largest_cm2 > LUNG_AREA_CM2 and self.spacing < SPACING[0]
            yield QCFailure("too_large", like_lungs, {"area_cm2": largest_cm2})
        if self.spacing < SPACING[0] and not self.is_horseshoe:
            yield QCFailure("too_close", False)
        if self.extrarenal_uptake_cm2 > MAX_EXTRARENAL_UPTAKE_CM2:
            like_liver = self.extrarenal_uptake_cm2 > max(LIVER_AREA_CM2, largest_cm2)
            yield QCFailure("extrarenal_uptake", like_liver, {"area_cm2": self.extrarenal_uptake_cm2})
        is_native_pair = self.is_kidney_pair and min(self.lengths_mm) >= MIN_ANTERIOR_LENGTH_MM
        if study.view == "anterior" and not study.metadata.transplant and not is_native_pair:
            yield QCFailure("anterior_unpaired", False)


def find_non_renal_evidence(segmented: SegmentedImage) -> list[QCFailure]:
    study, failures = segmented.study, list(segmented.find_qc_failures())
    other_organ = study.body_part.other
    is_named_renal = bool(study.body_part.renal or study.metadata.tracer or study.metadata.transplant)
    if other_organ and (failures or not study.body_part.renal):
        is_symmetric = max(segmented.areas_cm2) < MAX_AREA_RATIO * min(segmented.areas_cm2)
        is_typical_pair = study.view == "posterior" and segmented.is_kidney_pair and is_symmetric
        return [QCFailure("header", bool(failures) or not is_typical_pair, {"organ": other_organ}), *failures]
    return failures if is_named_renal else [replace(failure, suppresses_values=True) for failure in failures]
