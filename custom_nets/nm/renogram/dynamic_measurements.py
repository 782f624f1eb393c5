"""The measurements of a dynamic study."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from custom_nets.analysis.result_types import NotReportableError, SideValues
from custom_nets.nm.renogram import auxiliary_images, drainage
from custom_nets.nm.renogram.blood_pool_correction import SECOND_MINUTE_S, Uptake
from custom_nets.nm.renogram.curves import Curve, compute_net_counts
from custom_nets.nm.renogram.dynamic_curves import ABSOLUTE_MARGIN_MM, DynamicStudy
from custom_nets.nm.renogram.dynamic_split import DynamicSplit
from custom_nets.nm.renogram.gfr import GFR, WINDOW_S, compute_gates_gfr
from custom_nets.nm.renogram.quality_control import QualityControl
from custom_nets.nm.renogram.renal_study_check import SegmentedImage
from custom_nets.nm.renogram.result import Renogram
from custom_nets.nm.renogram.rois import KidneyROI
from custom_nets.nm.renogram.split_function import Estimate, compute_split_function, fit_patlak

DISAGREEMENT_POINTS = 7.0
MAX_PATLAK_ERROR_POINTS = 8.0
TYPICAL_RECOVERY, RECOVERY_SPREAD = 1.3, 0.2  # All counts over those within the margin. It depends on scatter.
MAX_INJECTION_SITE_PERCENT = 3.0
MAX_DRAINAGE_ERROR = 0.12  # Of a kidney's early counts.


class DynamicMeasurements:
    def __init__(self, dynamic: DynamicStudy, segmented: SegmentedImage, quality: QualityControl) -> None:
        self.dynamic, self.study, self.quality = dynamic, dynamic.study, quality
        self.window_s = self.study.metadata.uptake_window_s
        self.split = DynamicSplit(dynamic, segmented, quality)

    def estimate_uptakes(self, rois: dict[str, KidneyROI]) -> dict[str, Uptake]:
        return {side: self.dynamic.estimate_uptake(roi) for side, roi in rois.items()}

    @cached_property
    def drainage_uptakes(self) -> dict[str, Uptake]:
        return self.estimate_uptakes(self.dynamic.drainage_rois)

    def measure_renogram(self) -> Renogram:
        dynamic, furosemide_min = self.dynamic, self.dynamic.furosemide_min
        self.quality.check_movement(dynamic.shifts, self.window_s)
        self.check_input()
        split_values = self.split.measure_split()
        # The other methods compare two kidneys.
        split = (
            split_values["split_function_percent"]
            if len(dynamic.rois) != 1
            else SideValues(reason="One kidney was found.")
        )
        patlak, r_squared = self.compute_patlak_split(split)
        with suppress(NotReportableError):  # The study may end before its second minute does.
            self.check_drainage()
        post_void_image, end_s = None, float(dynamic.starts_s[-1] + dynamic.durations_s[-1])
        with suppress(NotReportableError):
            post_void_image = self.post_void_rates if dynamic.rois else None
        return Renogram(
            **split_values,
            geometric_split_percent=self.compute_geometric_split(split),
            patlak_split_percent=patlak,
            patlak_r_squared=r_squared,
            time_to_peak_min=self.measure_curves(drainage.compute_time_to_peak_min),
            half_time_min=self.measure_curves(drainage.compute_half_time_min),
            ratio_20min_to_peak=self.measure_curves(drainage.compute_ratio_to_peak, 1200),
            nora_20min=self.measure_curves(drainage.compute_nora, 1200),
            output_efficiency_20min_percent=self.measure_each_side(
                partial(self.compute_output_efficiency, time_s=1200)
            ),
            output_efficiency_30min_percent=self.measure_each_side(
                partial(self.compute_output_efficiency, time_s=1800)
            ),
            diuretic_half_time_min=self.measure_curves(drainage.compute_diuretic_half_time_min, furosemide_min),
            diuretic_washout_10min_percent=self.measure_curves(
                drainage.compute_diuretic_washout_percent, furosemide_min
            ),
            cortical_time_to_peak_min=self.measure_cortices(drainage.compute_time_to_peak_min),
            cortical_ratio_20min_to_peak=self.measure_cortices(drainage.compute_ratio_to_peak, 1200),
            post_void_nora=self.measure_each_side(self.compute_post_void_nora),
            post_void_residual_percent=self.measure_each_side(self.compute_residual_percent),
            gfr_ml_min=self.estimate_gfr(),
            nora_end=self.measure_curves(drainage.compute_nora, end_s),
            ratio_end_to_peak=self.measure_curves(drainage.compute_ratio_to_peak, end_s),
            cortical_ratio_end_to_peak=self.measure_cortices(drainage.compute_ratio_to_peak, end_s),
            output_efficiency_end_percent=self.measure_each_side(partial(self.compute_output_efficiency, time_s=end_s)),
            diuretic_washout_end_percent=self.measure_curves(
                drainage.compute_diuretic_washout_percent, furosemide_min, end_s
            ),
            second_minute_cps=self.measure_curves(drainage.compute_preceding_minute_mean, SECOND_MINUTE_S[1]),
            peak_cps=self.measure_curves(drainage.compute_peak_cps),
            minute_20_cps=self.measure_curves(drainage.compute_preceding_minute_mean, 1200),
            last_minute_cps=self.measure_curves(drainage.compute_preceding_minute_mean, end_s),
            end_min=end_s / 60,
            injection_site=dynamic.injection_site,
            time_zero_s=dynamic.arrival.time_s,
            furosemide_min=furosemide_min,
            shifts=dynamic.shifts,
            flags=tuple(self.quality.flags),
            rois=dynamic.rois,
            drainage_rois=dynamic.drainage_rois,
            cortices=dynamic.cortices,
            heart=dynamic.heart,
            registered_frames=dynamic.frames,
            post_void_image=post_void_image,
            curves=self.compute_curves(),
            references=dynamic.references,
        )

    def compute_curves(self) -> dict[str, Curve]:
        curves = {side: self.dynamic.compute_net_curve(roi) for side, roi in self.dynamic.drainage_rois.items()}
        with suppress(NotReportableError):
            curves = {side: uptake.curve for side, uptake in self.drainage_uptakes.items()}
        curves |= {f"{side}_cortex": self.compute_cortex_curve(side) for side in self.dynamic.cortices}
        with suppress(NotReportableError):
            curves["heart"] = self.get_heart_curve()
        return curves

    def check_input(self) -> None:
        dynamic = self.dynamic
        if dynamic.injection_site.any() and dynamic.injection_site_percent > MAX_INJECTION_SITE_PERCENT:
            self.quality.add_flag("extravasation", ("input",), field_percent=dynamic.injection_site_percent)
        elif dynamic.injection_site.any():
            self.quality.add_flag("injection_site")
        if "split" not in self.quality.suppressed:
            with suppress(NotReportableError):
                curves = {side: dynamic.compute_net_curve(roi) for side, roi in dynamic.rois.items()}
                self.quality.check_start(dynamic.arrival.is_observed, curves)

    def check_drainage(self) -> None:
        if "drainage" in self.quality.suppressed:
            return
        for side, uptake in self.drainage_uptakes.items():
            error = np.hypot(uptake.background_error_cps, uptake.curve.compute_standard_error(SECOND_MINUTE_S))
            if error > MAX_DRAINAGE_ERROR * uptake.curve.compute_mean(SECOND_MINUTE_S):
                self.quality.add_flag("faint_curve", side=side)

    def measure_each_side(self, measure: Callable[[str], float], group: str = "drainage") -> SideValues:
        def measure_side(side: str) -> float:
            self.quality.require_reportable(group)
            if side not in self.drainage_uptakes:
                raise NotReportableError("No kidney was found.")
            if (curve := self.drainage_uptakes[side].curve).compute_mean(
                SECOND_MINUTE_S
            ) < 5 * curve.compute_standard_error(SECOND_MINUTE_S):
                raise NotReportableError("The curve is not significantly above noise.")
            return measure(side)

        return SideValues.from_function(measure_side)

    def measure_curves(self, measure: Callable[..., float], *arguments: float | None) -> SideValues:
        return self.measure_each_side(lambda side: measure(self.drainage_uptakes[side].curve, *arguments))

    def measure_cortices(self, measure: Callable[..., float], *arguments: float) -> SideValues:
        return self.measure_each_side(lambda side: measure(self.compute_cortex_curve(side), *arguments))

    def compute_cortex_curve(self, side: str) -> Curve:
        return self.dynamic.compute_net_curve(
            replace(self.dynamic.drainage_rois[side], counting_mask=self.dynamic.cortices[side])
        )

    def get_heart_curve(self) -> Curve:
        if self.dynamic.heart is None or self.dynamic.blood is None:
            raise NotReportableError("The heart is out of view.")
        return self.dynamic.blood

    def compute_output_efficiency(self, side: str, time_s: float) -> float:
        self.quality.require_reportable("input")
        return drainage.compute_output_efficiency_percent(self.drainage_uptakes[side], self.get_heart_curve(), time_s)

    @cached_property
    def post_void_rates(self) -> np.ndarray:
        return auxiliary_images.compute_post_void_rates(self.dynamic)

    def compute_post_void_cps(self, side: str) -> float:
        return max(float(compute_net_counts(self.post_void_rates[None], self.dynamic.drainage_rois[side])[0][0]), 0)

    def compute_post_void_nora(self, side: str) -> float:
        return self.compute_post_void_cps(side) / self.drainage_uptakes[side].curve.compute_mean(SECOND_MINUTE_S)

    def compute_residual_percent(self, side: str) -> float:
        curve, after = self.drainage_uptakes[side].curve, self.compute_post_void_cps(side)
        last = drainage.compute_preceding_minute_mean(curve, curve.end_s)
        if last < 0.1 * curve.smooth_cps.max():
            raise NotReportableError("The kidney had emptied before voiding.")
        return 100 * after / last

    def compute_geometric_split(self, split: SideValues) -> SideValues:
        try:
            if split.left is None:
                raise NotReportableError(split.reason)
            return compute_split_function(self.split.estimate_geometric_means())[0]
        except NotReportableError as reason:
            return SideValues(reason=str(reason))

    def compute_patlak_split(self, split: SideValues) -> tuple[SideValues, SideValues]:
        def fit_side(side: str) -> tuple[Estimate, float]:
            return fit_patlak(
                self.dynamic.compute_net_curve(self.dynamic.rois[side]), self.get_heart_curve(), self.window_s
            )

        r_squared = self.measure_each_side(lambda side: fit_side(side)[1], group="split")
        try:
            if split.left is None:
                raise NotReportableError(split.reason)
            self.quality.require_reportable("patlak")
            patlak, error, _ = compute_split_function({side: fit_side(side)[0] for side in self.split.uptakes})
            if error > MAX_PATLAK_ERROR_POINTS:
                raise NotReportableError(f"The standard error of the slopes' split is {error:.0f} points.")
        except NotReportableError as reason:
            return SideValues(reason=str(reason)), r_squared
        if (difference_points := abs((patlak.left or 0) - split.left)) > max(DISAGREEMENT_POINTS, 2.5 * error):
            self.quality.add_flag("methods_disagree", difference_points=difference_points)
        return patlak, r_squared

    def compute_absolute_curves(self) -> dict[str, Curve]:
        """Scale the curves by the counts that blur and scatter spread beyond the margin, estimated from a wide ROI."""
        wide_uptakes = self.estimate_uptakes(
            self.dynamic.build_expanded_rois(self.dynamic.drainage_mask, ABSOLUTE_MARGIN_MM)
        ).values()
        near_cps = max(sum(uptake.curve.compute_mean(WINDOW_S) for uptake in self.split.uptakes.values()), 1e-9)
        ratio = sum(uptake.curve.compute_mean(WINDOW_S) for uptake in wide_uptakes) / near_cps
        variance = (
            sum(
                uptake.background_error_cps**2 + uptake.curve.compute_standard_error(WINDOW_S) ** 2
                for uptake in wide_uptakes
            )
            / near_cps**2
        )
        ratio = TYPICAL_RECOVERY + (ratio - TYPICAL_RECOVERY) * RECOVERY_SPREAD**2 / (RECOVERY_SPREAD**2 + variance)
        return {
            side: replace(uptake.curve, cps=uptake.curve.cps * max(ratio, 1))
            for side, uptake in self.split.uptakes.items()
        }

    def estimate_gfr(self) -> GFR:
        try:
            gfr = compute_gates_gfr(self.compute_absolute_curves, self.study.metadata, self.study.view)
            self.quality.require_reportable("split", "input")
            if not (self.study.metadata.left_depth_cm and self.study.metadata.right_depth_cm):
                self.quality.require_reportable("depth_formula")
        except NotReportableError as reason:
            return GFR(reason=self.quality.suppressed.get("split", str(reason)))
        return gfr
