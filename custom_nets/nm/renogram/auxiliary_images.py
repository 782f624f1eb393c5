"""Counts in the opposite view and in the post-void image."""

import cv2
import numpy as np

from custom_nets.analysis.result_types import NotReportableError
from custom_nets.nm.renogram.curves import TC99M_HALF_LIFE_S
from custom_nets.nm.renogram.dynamic_curves import DynamicStudy
from custom_nets.nm.renogram.motion_correction import PixelSize, register_images, shift_image

OPPOSITE_SEARCH_RADIUS_MM, POST_VOID_SEARCH_RADIUS_MM = 40.0, 100.0
MIN_CORRELATION = 0.6
MIN_OPPOSITE_SHIFT_MM = 3.0  # Depth alone makes two views differ by less.


def register_opposite_view(
    image: np.ndarray, opposite: np.ndarray, mask: np.ndarray, pixel_mm: PixelSize
) -> np.ndarray:
    """Register `opposite` to `image`, since a single detector may have acquired the views consecutively."""
    match = register_images(image, opposite, mask, pixel_mm, OPPOSITE_SEARCH_RADIUS_MM)
    is_displaced = (
        match.correlation > MIN_CORRELATION and match.gain > 1.3 and np.hypot(*match.shift_mm) > MIN_OPPOSITE_SHIFT_MM
    )
    return shift_image(opposite, -match.shift_mm, pixel_mm) if is_displaced else opposite


def compute_post_void_rates(dynamic: DynamicStudy) -> np.ndarray:
    """Return each pixel's count rate, registered to the mask and decay-corrected like the curves."""
    late, study = dynamic.study.post_void, dynamic.study
    if late is None or late.starts_s is None or late.durations_s is None:
        raise NotReportableError("The study has no timed static image after its last frame.")
    image = late.to_canonical(late.frames[0]).astype(np.float32)
    if late.pixel_mm != study.pixel_mm or image.shape != dynamic.mask.shape:
        if not late.pixel_mm or not study.pixel_mm:
            raise NotReportableError("The late image has another matrix, and the pixel sizes are unknown.")
        image = resample_to_grid(image, np.divide(late.pixel_mm, study.pixel_mm), dynamic.mask.shape)
    end_s = dynamic.starts_s[-1] + dynamic.durations_s[-1]
    match = register_images(
        dynamic.compute_mean_rate((end_s - 180, end_s)),
        image,
        dynamic.drainage_mask,
        dynamic.pixel_mm,
        POST_VOID_SEARCH_RADIUS_MM,
    )
    if match.correlation < MIN_CORRELATION:
        raise NotReportableError("The late image cannot be registered to the dynamic series.")
    image = shift_image(image, -match.shift_mm, dynamic.pixel_mm)
    time_s = late.starts_s[0] + late.durations_s[0] / 2 - dynamic.arrival.time_s
    # A camera that corrects for decay does so to the start of each series.
    decay = 2 ** ((late.starts_s[0] if late.decay_corrected else time_s) / TC99M_HALF_LIFE_S)
    return image * decay / late.durations_s[0]


def resample_to_grid(image: np.ndarray, zoom: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resample about the image centre, preserving counts."""
    scaled = cv2.resize(image, None, fx=zoom[1], fy=zoom[0], interpolation=cv2.INTER_AREA) / zoom.prod()
    centre = (np.array(scaled.shape[::-1]) - 1) / 2
    return cv2.getRectSubPix(scaled.astype(np.float32), shape[::-1], centre.tolist())
