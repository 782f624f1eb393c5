"""Split function and its uncertainty, for static and dynamic studies alike."""

import math
from abc import ABC, abstractmethod
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from custom_nets.analysis.result_types import SIDES, NotReportableError, SideValues
from custom_nets.nm.renogram.curves import compute_net_counts
from custom_nets.nm.renogram.kidney_position import find_low_kidney, find_missing_kidney_bed
from custom_nets.nm.renogram.quality_control import ALL_GROUPS, QualityControl
from custom_nets.nm.renogram.renal_study_check import SegmentedImage
from custom_nets.nm.renogram.rois import BACKGROUND_METHODS, select_background
from custom_nets.nm.renogram.split_function import (
    Z_95,
    Estimate,
    UncertainSplit,
    compute_split_function,
    estimate_net_counts,
)

BROAD_BEAM_ATTENUATION_PER_CM = 0.12
DELINEATION_ERROR_POINTS = 0.9  # At an even split: kidney ROIs differ between operators.
# A kidney that was not found is 0% only if its bed's counts are insignificant and its upper limit is below this.
MAX_ABSENT_PERCENT = 8.0
MIN_SIGNIFICANT_PERCENT = 2.0  # Scatter and the liver's edge give less.
MAX_REPORTED_LIMIT_PERCENT = 30.0
type Estimates = dict[str, Estimate]


class SplitMeasurement(ABC):
    """Subclasses provide the counts. `measure_split` returns the fields of `Renogram` that describe the split."""

    prefers_geometric_mean: bool
    background_spread_weight: float
    """The fraction of the spread between background methods that enters the standard error."""

    def __init__(self, segmented: SegmentedImage, quality: QualityControl) -> None:
        self.segmented, self.study, self.rois, self.quality = segmented, segmented.study, segmented.rois, quality
        self.values: dict[str, Any] = {"split_uncertainty_points": None}

    @property
    @abstractmethod
    def images(self) -> list[np.ndarray]:
        """The counts of the study's view, then those of the registered opposite view if there is one."""

    @abstractmethod
    def estimate_counts(self) -> Estimates:
        """Return the net counts in the study's view."""

    @abstractmethod
    def estimate_bed_counts(self, mask: np.ndarray, side: str) -> Estimate:
        """Return the renal counts in the region of `mask` that is labelled `side`."""

    @abstractmethod
    def describe_method(self, depth_correction: str | None) -> str:
        """Return the value of `split_function_method`."""

    @cached_property
    def estimates(self) -> Estimates:
        return self.estimate_counts()

    def estimate_opposite_counts(self) -> Estimates:
        if len(self.images) == 1:
            raise NotReportableError("The study has one view.")
        return {side: estimate_net_counts(self.images[1], roi) for side, roi in self.rois.items()}

    def estimate_geometric_means(self) -> Estimates:
        return {
            side: self.estimates[side].compute_geometric_mean(opposite)
            for side, opposite in self.estimate_opposite_counts().items()
        }

    def select_estimates(self) -> tuple[Estimates, str | None]:
        """Return the counts that define the split, and the name of their depth correction."""
        low_kidney = find_low_kidney(self.segmented)
        depths_cm = {side: getattr(self.study.metadata, f"{side}_depth_cm") for side in self.rois}
        estimates, cause, correction = self.estimates, "one_view", None
        if low_kidney and all(depths_cm.values()):
            cause, correction = "depths", "corrected for depth"
            estimates = {
                side: estimate.scale(math.exp(BROAD_BEAM_ATTENUATION_PER_CM * depths_cm[side]))
                for side, estimate in estimates.items()
            }
        with suppress(NotReportableError):
            if self.prefers_geometric_mean or low_kidney:
                estimates, cause, correction = self.estimate_geometric_means(), "two_views", "geometric mean"
        if low_kidney:
            groups = {"one_view": ("split", "patlak"), "two_views": ("patlak", "depth_formula"), "depths": ("patlak",)}[
                cause
            ]
            self.quality.add_flag("low_kidney", groups, cause=cause, side=low_kidney[0], offset_lengths=low_kidney[1])
        return estimates, correction

    def measure_split(self) -> dict[str, Any]:
        correction = None
        try:
            self.quality.require_reportable("split")
            estimates, correction = self.select_estimates()
            self.record_counts()
            self.quality.require_reportable("split")
            split = self.compute_split(estimates)
        except NotReportableError as reason:
            if "split" not in self.quality.suppressed:
                self.quality.add_flag("not_measurable", ALL_GROUPS, reason=str(reason))
            split = SideValues(reason=str(reason))
        if self.missing_side and all(flag.code != "side_not_found" for flag in self.quality.flags):
            self.quality.add_flag("side_not_found", cause="not_searched", side=self.missing_side)
        return self.values | {
            "split_function_percent": split,
            "split_function_method": self.describe_method(correction),
        }

    @property
    def missing_side(self) -> str | None:
        is_solitary = len(self.rois) == 1 and not self.study.metadata.transplant
        return next(side for side in SIDES if side not in self.rois) if is_solitary else None

    def compute_split(self, estimates: Estimates) -> SideValues:
        split, noise_points, background_points = compute_split_function(estimates)
        if self.missing_side:
            split, error_points = self.bound_missing_kidney(self.missing_side)
        elif len(estimates) == 1:
            return SideValues(reason="A single transplant has no split function.")
        else:
            self.quality.check_precision(noise_points, background_points)
            fraction = (split.left or 0) / 100
            delineation_points = DELINEATION_ERROR_POINTS * 2 * (fraction * (1 - fraction)) ** 0.5
            method_points = self.background_spread_weight * self.compare_backgrounds()
            error_points = math.hypot(noise_points, max(background_points, method_points), delineation_points)
        self.values["split_uncertainty_points"] = error_points
        if "split" in self.quality.suppressed:
            self.values["uncertain_split_percent"] = UncertainSplit.from_estimate(split.left or 0, error_points)
        self.quality.require_reportable("split")
        return split

    def compare_backgrounds(self) -> float:
        """Record the left percentage by each background method, and return their RMS difference from the selected."""
        left_percents = {}
        for method in BACKGROUND_METHODS:
            with suppress(NotReportableError):
                left_percents[method] = self.compute_plain_split(method).left or 0
        self.values["left_percent_by_background"] = left_percents
        selected = left_percents.get(self.study.metadata.background_method)
        differences = [percent - (selected or 0) for percent in left_percents.values() if percent != selected]
        return float(np.sqrt(np.mean(np.square(differences)))) if differences and selected is not None else 0.0

    def compute_plain_split(self, method: str) -> SideValues:
        """Return the split of the study's view from gross counts less one background ROI, without any fit."""
        estimates = {}
        for side, roi in self.rois.items():
            roi = select_background(roi, side, method, self.segmented.pixel_mm)
            estimates[side] = Estimate(float(compute_net_counts(self.images[0][None], roi)[0][0]), 0)
        return compute_split_function(estimates)[0]

    def bound_missing_kidney(self, side: str) -> tuple[SideValues, float]:
        """Return the split and its standard error from the counts in the expected bed of the kidney on `side`."""
        bed = find_missing_kidney_bed(self.segmented, side)
        if not bed.any():
            self.quality.add_flag("side_not_found", ("split",), cause="not_searched", side=side)
            self.quality.require_reportable("split")
        bed_counts = self.estimate_bed_counts(np.where(bed, SIDES[side], self.segmented.mask), side)
        (kidney,) = self.estimates.values()
        counts, error = max(bed_counts.value, 0), math.hypot(bed_counts.error, bed_counts.background_error)
        percent, limit_percent = (100 * value / (value + kidney.value) for value in (counts, counts + Z_95 * error))
        is_significant = counts > Z_95 * error and percent > MIN_SIGNIFICANT_PERCENT
        if limit_percent < MAX_ABSENT_PERCENT and not is_significant:
            percent = 0
        elif counts < error / 2:  # The counts cannot be negative, so their expected value is above 0.
            percent = 100 * error / 2 / (error / 2 + kidney.value)
        groups = ("split",) * (limit_percent > MAX_REPORTED_LIMIT_PERCENT)
        self.quality.add_flag("side_not_found", groups, cause="searched", side=side, upper_limit_percent=limit_percent)
        self.values |= {"missing_kidney_upper_limit_percent": limit_percent, "missing_kidney_bed": bed}
        self.values["net_counts"] = SideValues.from_function(
            lambda name: (bed_counts if name == side else kidney).value
        )
        left_percent = percent if side == "left" else 100 - percent
        return SideValues(left_percent, 100 - left_percent), (limit_percent - percent) / Z_95

    def record_counts(self) -> None:
        """Record each view's split, and the counts and areas from which it can be recomputed."""
        views = {"": (self.study.view, self.estimates)}
        with suppress(NotReportableError):
            views["opposite_"] = (
                self.study.opposite.view if self.study.opposite else "",
                self.estimate_opposite_counts(),
            )
        rows: dict[str, dict[str, float]] = {
            "roi_area_pixels": {side: roi.counting_mask.sum() for side, roi in self.rois.items()},
            "background_area_pixels": {side: roi.background.sum() for side, roi in self.rois.items()},
        }
        for (prefix, (view, estimates)), image in zip(views.items(), self.images, strict=False):
            rows[f"{prefix}gross_counts"] = gross = {
                side: image[roi.counting_mask].sum() for side, roi in self.rois.items()
            }
            rows[f"{prefix}background_counts"] = background = {
                side: gross[side] - compute_net_counts(image[None], roi)[0][0] for side, roi in self.rois.items()
            }
            rows[f"{prefix}net_counts"] = {side: estimate.value for side, estimate in estimates.items()}
            if not prefix:
                rows["residual_background_counts"] = {
                    side: gross[side] - background[side] - estimate.value for side, estimate in estimates.items()
                }
            with suppress(NotReportableError):
                if len(views) == len(estimates) == 2:
                    self.values[f"{view}_split_percent"] = compute_split_function(estimates)[0]
        for name, row in rows.items():
            self.values[name] = SideValues.from_values(
                {side: row.get(side, NotReportableError("No kidney was found.")) for side in SIDES}
            )
