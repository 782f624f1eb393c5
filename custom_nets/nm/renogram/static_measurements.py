"""The measurements of a static study, such as DMSA."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from custom_nets.analysis.result_types import NotReportableError, SideValues
from custom_nets.nm.renogram.auxiliary_images import register_opposite_view
from custom_nets.nm.renogram.quality_control import QualityControl
from custom_nets.nm.renogram.renal_study_check import SegmentedImage
from custom_nets.nm.renogram.result import Renogram
from custom_nets.nm.renogram.rois import KidneyROI, build_kidney_rois
from custom_nets.nm.renogram.split_function import Estimate, estimate_net_counts
from custom_nets.nm.renogram.split_measurement import Estimates, SplitMeasurement


class StaticSplit(SplitMeasurement):
    background_spread_weight = 1.0
    prefers_geometric_mean = True

    def describe_method(self, depth_correction: str | None) -> str:
        if depth_correction == "geometric mean":
            return "geometric mean of both views"
        return ", ".join(filter(None, [f"{self.study.view} counts", depth_correction]))

    @cached_property
    def images(self) -> list[np.ndarray]:
        study, segmented = self.study, self.segmented
        image = study.to_canonical(study.frames.sum(axis=0, dtype=float))
        if study.opposite is None or study.opposite.frames.shape[1:] != image.shape:
            return [image]
        opposite = study.opposite.to_canonical(study.opposite.frames.sum(axis=0, dtype=float))
        return [
            image,
            register_opposite_view(image, opposite, segmented.mask, segmented.pixel_mm) if self.rois else opposite,
        ]

    def estimate_counts(self) -> Estimates:
        return {side: estimate_net_counts(self.images[0], roi) for side, roi in self.rois.items()}

    def estimate_bed_counts(self, mask: np.ndarray, side: str) -> Estimate:
        return estimate_net_counts(
            self.images[0], build_kidney_rois(mask, self.images[0], self.segmented.pixel_mm)[side]
        )


def compute_long_axis_positions_mm(mask: np.ndarray, pixel_mm: tuple[float, float]) -> np.ndarray:
    """Return each pixel's coordinate along the long axis of `mask`, increasing towards the head."""
    points = np.argwhere(mask) * pixel_mm
    axis = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[2][0]
    return np.moveaxis(np.indices(mask.shape), 0, -1) * pixel_mm @ (axis if axis[0] < 0 else -axis)


def measure_static(segmented: SegmentedImage, quality: QualityControl) -> Renogram:
    study, rois, pixel_mm = segmented.study, segmented.rois, segmented.pixel_mm
    quality.check_static_time(study)
    split = StaticSplit(segmented, quality)
    split_values, image = split.measure_split(), split.images[0]

    def measure_length_mm(roi: KidneyROI) -> float:
        if not study.pixel_mm:
            raise NotReportableError("The pixel size is unknown.")
        return float(np.ptp(compute_long_axis_positions_mm(roi.mask, pixel_mm)[roi.mask]))

    def measure_upper_half_percent(roi: KidneyROI) -> float:
        positions_mm = compute_long_axis_positions_mm(roi.mask, pixel_mm)
        middle = (positions_mm[roi.mask].min() + positions_mm[roi.mask].max()) / 2
        upper = np.clip((positions_mm - middle) / min(pixel_mm) + 0.5, 0, 1)[roi.counting_mask]
        net = image[roi.counting_mask] - image[roi.background] @ roi.weights
        if net.sum() < 10 * np.sqrt(image[roi.counting_mask].sum()) + 1e-9:
            raise NotReportableError("The kidney has too few counts to divide.")
        return float(np.clip(100 * (upper @ net) / net.sum(), 0, 100))

    def measure_each_side(measure: Callable[[KidneyROI], float]) -> SideValues:
        def measure_side(side: str) -> float:
            quality.require_reportable("drainage")  # This group is suppressed only together with all others.
            if side not in rois:
                raise NotReportableError("No kidney was found.")
            return measure(rois[side])

        return SideValues.from_function(measure_side)

    return Renogram(
        **split_values,
        length_mm=measure_each_side(measure_length_mm),
        upper_half_percent=measure_each_side(measure_upper_half_percent),
        flags=tuple(quality.flags),
        rois=rois,
        registered_frames=np.stack(split.images),
    )
