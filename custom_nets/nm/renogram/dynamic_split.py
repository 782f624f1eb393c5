"""The counts of a dynamic study's uptake window."""

from functools import cached_property

import numpy as np

from custom_nets.analysis.result_types import NotReportableError
from custom_nets.nm.frame_timing import sum_frames
from custom_nets.nm.renogram.auxiliary_images import register_opposite_view
from custom_nets.nm.renogram.blood_pool_correction import Uptake
from custom_nets.nm.renogram.dynamic_curves import DynamicStudy
from custom_nets.nm.renogram.quality_control import QualityControl
from custom_nets.nm.renogram.renal_study_check import SegmentedImage
from custom_nets.nm.renogram.split_function import Estimate
from custom_nets.nm.renogram.split_measurement import Estimates, SplitMeasurement

MIN_OPPOSITE_SIGNAL_TO_NOISE = 10.0


class DynamicSplit(SplitMeasurement):
    background_spread_weight = 0.3  # The blood pool fit removes most of what separates the methods.
    prefers_geometric_mean = False

    def __init__(self, dynamic: DynamicStudy, segmented: SegmentedImage, quality: QualityControl) -> None:
        super().__init__(segmented, quality)
        self.dynamic, self.window_s = dynamic, dynamic.study.metadata.uptake_window_s
        self.duration_s = self.window_s[1] - self.window_s[0]

    def describe_method(self, depth_correction: str | None) -> str:
        return ", ".join(filter(None, [f"integral, {self.window_s[0]:g} to {self.window_s[1]:g} s", depth_correction]))

    @cached_property
    def uptakes(self) -> dict[str, Uptake]:
        return {side: self.dynamic.estimate_uptake(roi) for side, roi in self.rois.items()}

    @cached_property
    def images(self) -> list[np.ndarray]:
        """Corrected for decay, as the curves are."""
        dynamic, opposite = self.dynamic, self.study.opposite
        unit_curve = dynamic.create_curve(np.ones(len(dynamic.frames)), np.ones(len(dynamic.frames)))
        weights = self.duration_s * unit_curve.compute_weights(self.window_s) * unit_curve.cps
        image = sum_frames(dynamic.frames, weights)
        if opposite is None or opposite.frames.shape != dynamic.frames.shape:
            return [image]
        opposite_image = opposite.to_canonical(sum_frames(opposite.frames, weights))
        return [image, register_opposite_view(image, opposite_image, dynamic.mask, dynamic.pixel_mm)]

    def convert_to_counts(self, uptake: Uptake) -> Estimate:
        mean_cps, error_cps = (
            uptake.curve.compute_mean(self.window_s),
            uptake.curve.compute_standard_error(self.window_s),
        )
        return Estimate(mean_cps, error_cps, uptake.background_error_cps).scale(self.duration_s)

    def estimate_counts(self) -> Estimates:
        return {side: self.convert_to_counts(uptake) for side, uptake in self.uptakes.items()}

    def estimate_bed_counts(self, mask: np.ndarray, side: str) -> Estimate:
        return self.convert_to_counts(self.dynamic.estimate_uptake(self.dynamic.build_rois(mask)[side]))

    def estimate_opposite_counts(self) -> Estimates:
        estimates = super().estimate_opposite_counts()
        if any(estimate.value < MIN_OPPOSITE_SIGNAL_TO_NOISE * estimate.error for estimate in estimates.values()):
            raise NotReportableError("A kidney has too few counts in the opposite view.")
        return estimates
