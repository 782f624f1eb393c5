"""ROIs and time-activity curves of a dynamic study."""

from functools import cached_property

import numpy as np
from scipy import ndimage

from custom_nets.analysis.result_types import SIDES
from custom_nets.errors import InputError
from custom_nets.nm.frame_timing import compute_overlap_fractions, sum_frames
from custom_nets.nm.io.study import PlanarStudy
from custom_nets.nm.renogram import drainage_rois
from custom_nets.nm.renogram.blood_pool_correction import SECOND_MINUTE_S, Background, Uptake, separate_uptake
from custom_nets.nm.renogram.curves import Curve, Window, compute_net_counts, create_curve, estimate_background_error
from custom_nets.nm.renogram.motion_correction import Shift, correct_motion, detect_shifts
from custom_nets.nm.renogram.rois import (
    MARGIN_MM,
    KidneyROI,
    UserROIs,
    build_kidney_rois,
    estimate_body_scale,
    find_body_mask,
    find_heart_roi,
)

LATE_WINDOWS_S = ((300.0, 600.0), (600.0, 1200.0), (1200.0, 2400.0))
DRAINAGE_MARGIN_MM = 9.0  # Wider than for split function, since counts move from the parenchyma to the edge.
ABSOLUTE_MARGIN_MM = 30.0  # With the scattered counts.
CLEAR_MM, NEIGHBOUR_MM = 15.0, 45.0
POOL_FRACTION = 0.03  # Of the body's pixels.


class DynamicStudy:
    """Frames are motion-corrected and in canonical orientation. Times are relative to bolus arrival."""

    def __init__(
        self,
        study: PlanarStudy,
        mask: np.ndarray,
        image: np.ndarray,
        pixel_mm: tuple[float, float],
        user_rois: UserROIs,
    ) -> None:
        if study.starts_s is None or study.durations_s is None:
            raise InputError(
                f"{study.source or 'The study'} does not specify the durations of its {len(study.frames)} frames. "
                "Specify them in seconds, such as --frame-durations 10 or --frame-durations 30x2,60x20."
            )
        self.study, self.mask, self.image, self.pixel_mm = study, mask, image, pixel_mm
        self.user_rois, self.references = user_rois, np.zeros(mask.shape, dtype=bool)
        """The blood pool and tissue pixels that were used for reference curves."""
        frames, self.durations_s = study.to_canonical(study.frames), study.durations_s
        self.arrival = study.arrival
        self.injection_site = study.to_canonical(study.injection_site) & (mask == 0)
        self.starts_s = study.starts_s - self.arrival.time_s
        self.steps_mm = detect_shifts(frames, self.starts_s, self.durations_s, mask, pixel_mm) if mask.any() else {}
        self.frames = correct_motion(frames, self.starts_s, self.steps_mm, pixel_mm)
        if self.late_images and not user_rois.keys() & {"left_system", "right_system"}:
            self.mask = drainage_rois.add_lower_moieties(mask, self.late_images[-1], pixel_mm)

    @property
    def shifts(self) -> tuple[Shift, ...]:
        return tuple(Shift(self.starts_s[index] / 60, *mm) for index, mm in self.steps_mm.items())

    @property
    def injection_site_percent(self) -> float:
        """The site's counts above the surrounding tissue in the third minute, as a percentage of the field's."""
        rate = self.compute_mean_rate((120, 180))
        excess_cps = (rate[self.injection_site] - np.median(rate[self.trunk | self.injection_site])).clip(0).sum()
        return float(100 * excess_cps / max(rate.sum(), 1e-9))

    @property
    def furosemide_min(self) -> float | None:
        on_camera_s = self.study.furosemide_after_start_s
        return self.study.metadata.furosemide_min if on_camera_s is None else (on_camera_s - self.arrival.time_s) / 60

    def compute_mean_rate(self, window_s: Window) -> np.ndarray:
        """The mean count rate of each pixel. The frame of the arrival is taken to start with it."""
        ends_s = self.starts_s + self.durations_s
        starts_s = np.where(ends_s > 2, np.maximum(self.starts_s, 0), self.starts_s)
        weights = compute_overlap_fractions(starts_s, ends_s - starts_s, window_s)
        return sum_frames(self.frames, weights) / max(weights @ (ends_s - starts_s), 1e-9)

    @cached_property
    def late_images(self) -> list[np.ndarray]:
        """Count rate increases since the second minute, in which the liver and spleen are negative."""
        early = self.compute_mean_rate(SECOND_MINUTE_S)
        return [image - early for window in LATE_WINDOWS_S if (image := self.compute_mean_rate(window)).any()]

    @cached_property
    def urine(self) -> np.ndarray:
        """Pixels that are excluded from every background ROI."""
        late = [drainage_rois.smooth_image(image, self.pixel_mm) for image in self.late_images[-1:] if self.mask.any()]
        return np.any(
            [self.drainage_mask > 0, *(drainage_rois.find_bladder(image, self.drainage_mask) for image in late)], axis=0
        )

    @cached_property
    def drainage_mask(self) -> np.ndarray:
        """The kidneys with their collecting systems."""
        if not self.mask.any():
            return self.mask
        drainage_mask = drainage_rois.add_collecting_systems(self.mask, self.late_images, self.pixel_mm)
        for side, label in SIDES.items():
            if (system := self.user_rois.get(f"{side}_system")) is not None and label in self.mask:
                drainage_mask[drainage_mask == label] = 0
                drainage_mask[(self.mask == label) | (system & (self.mask == 0))] = label
        return drainage_mask

    @cached_property
    def rois(self) -> dict[str, KidneyROI]:
        return self.build_rois(self.mask)

    def build_rois(self, mask: np.ndarray, margin_mm: float = MARGIN_MM) -> dict[str, KidneyROI]:
        excluded, method = self.urine | self.injection_site, self.study.metadata.background_method
        return build_kidney_rois(mask, self.image, self.pixel_mm, margin_mm, excluded, self.user_rois, method)

    def build_expanded_rois(self, mask: np.ndarray, margin_mm: float) -> dict[str, KidneyROI]:
        margin_mm *= estimate_body_scale(self.mask, self.pixel_mm) ** 0.5
        return self.build_rois(mask, margin_mm)

    @cached_property
    def drainage_rois(self) -> dict[str, KidneyROI]:
        return self.build_expanded_rois(self.drainage_mask, DRAINAGE_MARGIN_MM)

    @cached_property
    def cortices(self) -> dict[str, np.ndarray]:
        early, late = self.compute_mean_rate(SECOND_MINUTE_S), self.compute_mean_rate((300, np.inf))
        return {
            side: drainage_rois.find_cortex(self.mask == SIDES[side], early, late, self.pixel_mm) for side in self.rois
        }

    @cached_property
    def heart(self) -> np.ndarray | None:
        if not self.mask.any():
            return None
        if (user_rois := self.user_rois.get("heart")) is not None:
            return user_rois if user_rois.any() else None
        early, later = (self.compute_mean_rate(window) * ~self.injection_site for window in ((0, 30), SECOND_MINUTE_S))
        return find_heart_roi(early, later, self.mask, self.pixel_mm)

    def create_curve(self, counts: np.ndarray, variance: np.ndarray) -> Curve:
        return create_curve(counts, variance, self.starts_s, self.durations_s, not self.study.decay_corrected)

    @cached_property
    def trunk(self) -> np.ndarray:
        """The body without the pixels near the kidneys, bladder and injection site."""
        distance_mm = ndimage.distance_transform_edt(~(self.urine | self.injection_site), self.pixel_mm)
        clear_mm = CLEAR_MM * estimate_body_scale(self.mask, self.pixel_mm) ** 0.5
        return find_body_mask(self.image, self.mask, self.pixel_mm) & (distance_mm > clear_mm)

    def compute_difference_curve(self, high_mask: np.ndarray, low_mask: np.ndarray) -> Curve | None:
        """Return the curve of `high_mask` less that of `low_mask` over the same area, or None if it is within noise."""
        if not high_mask.any() or not low_mask.any():
            return None
        self.references |= high_mask | low_mask
        curve = self.compute_net_curve(
            KidneyROI(high_mask, high_mask, low_mask, np.full(low_mask.sum(), 1 / low_mask.sum()), low_mask, 0)
        )
        weights = compute_overlap_fractions(self.starts_s, self.durations_s, SECOND_MINUTE_S)
        return curve if weights @ curve.cps > 10 * np.sqrt(weights**2 @ curve.variance) else None

    @cached_property
    def blood(self) -> Curve | None:
        """The curve of the heart, or else of the largest first-pass pool, less the interstitial activity."""
        trunk, early = self.trunk, self.first_minute
        if not trunk.any():
            return None
        later = ndimage.gaussian_filter(self.compute_mean_rate((120, np.inf)), 8 / np.array(self.pixel_mm))
        first_pass = ndimage.gaussian_filter(self.compute_mean_rate((0, 20)), 8 / np.array(self.pixel_mm)) - early
        pool = trunk & (first_pass >= np.quantile(first_pass[trunk], 1 - POOL_FRACTION))
        low, high = np.quantile(early[trunk], [0.35, 0.65])
        tissue, retention = trunk & (early >= low) & (early <= high), later / (early + 1e-9)
        tissue &= retention <= np.quantile(retention[tissue], 0.7) if tissue.any() else False  # Without urine or bile.
        return self.compute_difference_curve(pool if self.heart is None else self.heart, tissue)

    def compute_net_curve(self, roi: KidneyROI) -> Curve:
        return self.create_curve(*compute_net_counts(self.frames, roi))

    @cached_property
    def first_minute(self) -> np.ndarray:
        return ndimage.gaussian_filter(self.compute_mean_rate((20, 70)), 8 / np.array(self.pixel_mm))

    def compute_neighbour_curve(self, roi: KidneyROI) -> Curve | None:
        """Return the curve of the most active organ adjacent to `roi`, less that of the least active tissue there."""
        distance_mm = ndimage.distance_transform_edt(~roi.mask, self.pixel_mm)
        band = self.trunk & (distance_mm < NEIGHBOUR_MM * estimate_body_scale(self.mask, self.pixel_mm))
        if not band.any():
            return None
        low, high = np.quantile(self.first_minute[band], [0.4, 0.85])
        return self.compute_difference_curve(band & (self.first_minute >= high), band & (self.first_minute <= low))

    def estimate_uptake(self, roi: KidneyROI) -> Uptake:
        rate = self.compute_mean_rate(SECOND_MINUTE_S)[None]
        background_cps = rate[0, roi.counting_mask].sum() - compute_net_counts(rate, roi)[0][0]
        background = Background(
            background_cps, estimate_background_error(rate, roi)[0], self.compute_neighbour_curve(roi)
        )
        if self.study.metadata.background_method != "perirenal":  # A department's own method is not refined.
            return separate_uptake(self.compute_net_curve(roi), None, background, 0)
        has_early_furosemide = self.furosemide_min is not None and self.furosemide_min < 2
        return separate_uptake(
            self.compute_net_curve(roi), self.blood, background, 130 if has_early_furosemide else 170
        )
