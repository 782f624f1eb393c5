"""Checks of a study and its mask. Each raises a flag, and may suppress groups of values."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import ndimage

from custom_nets.analysis.result_types import SIDES, Flag, NotReportableError
from custom_nets.nm.flag_messages import FLAGS
from custom_nets.nm.io.study import PlanarStudy
from custom_nets.nm.renogram.blood_pool_correction import SECOND_MINUTE_S
from custom_nets.nm.renogram.curves import Curve, Window
from custom_nets.nm.renogram.laterality_check import find_mislabelled_solitary_kidney, has_higher_anterior_counts
from custom_nets.nm.renogram.motion_correction import Shift
from custom_nets.nm.renogram.renal_study_check import SegmentedImage, find_non_renal_evidence
from custom_nets.nm.renogram.rois import UserROIs, find_body_mask

POOR_CONTRAST, NO_CONTRAST = 1.5, 1.15
FLAGGED_SHIFT_MM, REJECTION_SHIFT_MM = 6.0, 12.0
FLAGGED_ERROR_POINTS, REJECTION_ERROR_POINTS = 2.5, 8.0
KIDNEY_AREA_MM2 = (200.0, 25000.0)
LATEST_UPTAKE_IMAGE_S = 150.0
MAX_OUTSIDE_BODY_FRACTION = 0.3
ALL_GROUPS = ("split", "drainage", "input")
"""The groups of values that can be suppressed. `input` needs the whole input function: GFR and output efficiency."""


@dataclass
class QualityControl:
    flags: list[Flag] = field(default_factory=list)
    suppressed: dict[str, str] = field(default_factory=dict)
    """The reason, by group. `patlak` and `depth_formula` are suppressed if the kidneys differ in depth."""

    def add_flag(self, code: str, suppresses: tuple[str, ...] = (), **parameters: Any) -> None:
        self.flags.append(FLAGS.create_flag(code, **parameters))
        self.suppressed = dict.fromkeys(suppresses, self.flags[-1].message) | self.suppressed

    def require_reportable(self, *groups: str) -> None:
        for group in groups:
            if group in self.suppressed:
                raise NotReportableError(self.suppressed[group])

    def check_source(self, study: PlanarStudy) -> None:
        if not study.is_counts:
            self.add_flag("not_counts", ALL_GROUPS)
        for flag in study.flags:
            self.add_flag(flag.code, ("input",) if flag.code == "not_photopeak" else (), **flag.parameters)

    def check_organ_and_laterality(self, segmented: SegmentedImage) -> None:
        study, rois = segmented.study, segmented.rois
        if segmented.is_horseshoe:
            self.add_flag("horseshoe")
        if not rois or study.metadata.confirmed:
            return
        for failure in find_non_renal_evidence(segmented):
            self.add_flag(
                "not_renal", ALL_GROUPS * failure.suppresses_values, cause=failure.cause, **failure.parameters
            )
        if has_higher_anterior_counts(study, rois) and not segmented.is_horseshoe:
            self.add_flag("sides_in_doubt", ALL_GROUPS, cause="anterior_counts")
        if side := find_mislabelled_solitary_kidney(segmented.image, rois):
            self.add_flag("sides_in_doubt", ALL_GROUPS, cause="position", side=side)

    def check_static_time(self, study: PlanarStudy) -> None:
        """After excretion begins, counts measure retention and not function."""
        is_excreted = study.metadata.tracer not in (None, "dmsa") and study.source is not None
        is_early = study.after_injection_s is not None and study.after_injection_s <= LATEST_UPTAKE_IMAGE_S
        if study.metadata.tracer != "dmsa" and (study.is_late_view or (is_excreted and not is_early)):
            self.add_flag("late_image", ALL_GROUPS)

    def check_segmentation(self, segmented: SegmentedImage) -> None:
        study, image, rois = segmented.study, segmented.image, segmented.rois
        if not rois:
            self.add_flag("not_renal", ALL_GROUPS, cause="no_kidney")
            return
        if study.view == "anterior" and len(rois) == len(SIDES):
            self.add_flag("anterior_view")
        edge, contrasts = find_field_edge(study, segmented.mask), {}
        for side, roi in rois.items():
            contact_pixels = (roi.mask & edge).any(axis=0).sum() + (roi.mask & edge).any(axis=1).sum() - 1
            if contact_pixels > 0:
                is_truncated = bool(contact_pixels > 0.55 * roi.mask.sum() ** 0.5)
                self.add_flag("cut_by_edge", ("split", "input") * is_truncated, side=side)
            area_mm2 = roi.mask.sum() * np.prod(study.pixel_mm or np.nan)
            if area_mm2 < KIDNEY_AREA_MM2[0] or area_mm2 > KIDNEY_AREA_MM2[1]:
                self.add_flag("not_renal", cause="size", side=side, area_cm2=area_mm2 / 100)
            if not roi.background.any():
                self.add_flag("no_background", ALL_GROUPS, side=side)
                continue
            contrasts[side] = image[roi.mask].mean() / max(image[roi.background].mean(), 1e-9)
            if contrasts[side] < POOR_CONTRAST:
                self.add_flag("poor_contrast", side=side, ratio=contrasts[side])
        if contrasts and max(contrasts.values()) < NO_CONTRAST:
            self.add_flag("not_renal", ALL_GROUPS, cause="no_contrast")

    def check_user_backgrounds(self, segmented: SegmentedImage, user_rois: UserROIs) -> None:
        for side, roi in segmented.rois.items():
            if f"{side}_background" in user_rois and roi.background.any():
                is_outside = ~find_body_mask(segmented.image, segmented.mask, segmented.pixel_mm)[roi.background]
                if is_outside.mean() > MAX_OUTSIDE_BODY_FRACTION:
                    self.add_flag("background_outside_body", side=side, outside_percent=100 * is_outside.mean())

    def check_precision(self, noise_points: float, background_points: float) -> None:
        error_points = float(np.hypot(noise_points, background_points))
        is_rejected = error_points > REJECTION_ERROR_POINTS
        if error_points > FLAGGED_ERROR_POINTS and noise_points > background_points:
            self.add_flag("low_counts", ALL_GROUPS * is_rejected, error_points=error_points)
        elif error_points > FLAGGED_ERROR_POINTS:
            self.add_flag("uneven_background", ("split", "input") * is_rejected, error_points=error_points)

    def check_start(self, is_arrival_observed: bool, curves: dict[str, Curve]) -> None:
        """Renal counts rise in the first minutes. Otherwise the acquisition started late, or this is a blood pool."""
        first_cps, second_cps = (
            sum(curve.compute_mean(window, 0.3) for curve in curves.values()) for window in ((0, 30), SECOND_MINUTE_S)
        )
        if not is_arrival_observed and first_cps > 0.8 * second_cps:
            self.add_flag("missed_bolus", ALL_GROUPS, cause="kidneys_full")
        elif not is_arrival_observed:
            self.add_flag("missed_bolus", ("input",), cause="late_start")
        elif second_cps < 0.6 * first_cps:
            self.add_flag("not_renal", ALL_GROUPS, cause="no_uptake")

    def check_movement(self, shifts: tuple[Shift, ...], window_s: Window) -> None:
        """Shifts are corrected, but one before the end of `window_s` has blurred the image that was segmented."""
        sizes_mm = {shift.time_min: float(np.hypot(shift.down_mm, shift.right_mm)) for shift in shifts}
        if (shift_mm := max(sizes_mm.values(), default=0)) > FLAGGED_SHIFT_MM:
            is_early = any(mm > REJECTION_SHIFT_MM and 60 * time_min < window_s[1] for time_min, mm in sizes_mm.items())
            cause, time_min = "during_uptake" if is_early else "corrected", max(sizes_mm, key=sizes_mm.__getitem__)
            self.add_flag("movement", ALL_GROUPS * is_early, cause=cause, shift_mm=shift_mm, time_min=time_min)


def find_field_edge(study: PlanarStudy, mask: np.ndarray) -> np.ndarray:
    """Return the border of the bounding box of all counts, or of the image if it has no background counts."""
    has_counts = study.to_canonical(study.frames.max(axis=0) > 0)
    field_of_view = np.zeros_like(has_counts)
    field_of_view[(ndimage.find_objects(has_counts.view(np.uint8)) or [()])[0]] = True
    has_background = has_counts[field_of_view].mean() > 0.5 and not np.array_equal(has_counts, mask > 0)
    return ~ndimage.binary_erosion(field_of_view if has_background else np.ones_like(field_of_view))
