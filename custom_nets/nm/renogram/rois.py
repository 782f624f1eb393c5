"""Kidney, background and heart ROIs, in canonical orientation."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
from scipy import ndimage
from scipy.spatial import distance

from custom_nets.analysis.result_types import SIDES
from custom_nets.errors import InputError
from custom_nets.nm.io.overrides import BackgroundMethod

MARGIN_MM = 4.0  # Around the mask, for the counts that the camera blurs outwards.
RING_GAP_MM = 1.0
RING_WIDTH_MM = 7.0
TYPICAL_KIDNEY_MM2 = 4600.0
HEART_RADIUS_MM = 22.0
BACKGROUND_METHODS = get_args(BackgroundMethod)
SECTORS_DEG = {"lateral": (-50, 50), "subrenal": (35, 105)}  # About the centroid: 0 is lateral and 90 is caudal.
UserROIs = Mapping[str, np.ndarray]
"""User-defined ROIs: `heart`, and `_system` or `_background` after a side."""


@dataclass(frozen=True)
class KidneyROI:
    mask: np.ndarray
    counting_mask: np.ndarray
    """The mask with its margin."""
    background: np.ndarray
    weights: np.ndarray
    """Of the background's pixels, summing to 1, or all 0 if no background is subtracted."""
    ring: np.ndarray
    """The perirenal ring, from which each method selects its background."""
    unevenness: float
    """The coefficient of variation of the smoothed counts along the perirenal ring."""


def get_pixel_size_mm(mask: np.ndarray, header_pixel_mm: tuple[float, float] | None) -> tuple[float, float]:
    """Return `header_pixel_mm`, or an estimate from the larger kidney that is used for margins only."""
    pixels = max(int((mask == label).sum()) for label in SIDES.values())
    return header_pixel_mm or ((TYPICAL_KIDNEY_MM2 / max(pixels, 1)) ** 0.5,) * 2


def find_body_mask(image: np.ndarray, mask: np.ndarray, pixel_mm: tuple[float, float]) -> np.ndarray:
    """Return the patient's silhouette, or the whole image if it has no background counts."""
    smooth = ndimage.gaussian_filter(image, 5 / np.array(pixel_mm))
    distance_mm = ndimage.distance_transform_edt(mask == 0, pixel_mm)
    surrounding = smooth[(distance_mm > 15) & (distance_mm < 45)]
    trunk_level = float(np.median(surrounding)) if surrounding.size else 0.0
    is_sensitive = np.logical_and.outer(image.any(axis=1), image.any(axis=0))
    return (smooth >= 0.2 * trunk_level) & (is_sensitive | (trunk_level < 0.5))


def build_kidney_rois(
    mask: np.ndarray,
    image: np.ndarray,
    pixel_mm: tuple[float, float],
    margin_mm: float = MARGIN_MM,
    excluded: np.ndarray | None = None,
    user_rois: UserROIs | None = None,
    method: str = "perirenal",
) -> dict[str, KidneyROI]:
    """Build an ROI for each side in `mask`. The background omits kidneys, `excluded` and pixels outside the body.

    A user-defined background replaces the ring, as far as it lies outside the margin.
    """
    distances = {
        side: ndimage.distance_transform_edt(mask != label, pixel_mm)
        for side, label in SIDES.items()
        if (mask == label).any()
    }
    if not distances:
        return {}
    nearest_mm = np.min(list(distances.values()), axis=0)
    pixel = max(pixel_mm) * 1.001
    margin = max(margin_mm, pixel)
    inner_radius_mm = margin + RING_GAP_MM
    usable = (nearest_mm > inner_radius_mm) & find_body_mask(image, mask, pixel_mm)
    if excluded is not None and excluded[mask == 0].any():
        usable &= ndimage.distance_transform_edt(~excluded, pixel_mm) > MARGIN_MM
    rois, assigned = {}, np.zeros(mask.shape, dtype=bool)
    for side, distance_mm in distances.items():
        counting_mask = (distance_mm <= margin) & (distance_mm == nearest_mm) & ~assigned
        assigned |= counting_mask
        ring = usable & (distance_mm <= inner_radius_mm + max(RING_WIDTH_MM, pixel))
        is_user_defined = False
        if (user_background := (user_rois or {}).get(f"{side}_background")) is not None:
            if (user_background := user_background & (nearest_mm > margin)).any():
                ring, is_user_defined = user_background, True
            elif margin_mm == MARGIN_MM:
                raise InputError(f"The {side} background must lie outside the kidneys and their margins.")
        if not ring.any():  # The collecting system may surround it.
            ring = usable & (distance_mm <= distance_mm[usable].min(initial=np.inf) + RING_WIDTH_MM)
        rois[side] = KidneyROI(
            distance_mm == 0,
            counting_mask,
            ring,
            compute_background_weights(counting_mask, ring, pixel_mm),
            ring,
            compute_unevenness(image, ring, pixel_mm),
        )
        if method != "perirenal" and not is_user_defined:
            rois[side] = select_background(rois[side], side, method, pixel_mm)
    return rois


def select_background(roi: KidneyROI, side: str, method: str, pixel_mm: tuple[float, float]) -> KidneyROI:
    """Return `roi` with the background of `method`. A sector is an unweighted mean, as in manual processing."""
    if method == "none":
        return replace(roi, background=roi.ring, weights=np.zeros(roi.ring.sum()))
    if method == "perirenal":
        weights = compute_background_weights(roi.counting_mask, roi.ring, pixel_mm)
        return replace(roi, background=roi.ring, weights=weights)
    offsets_mm = (np.moveaxis(np.indices(roi.mask.shape), 0, -1) - np.argwhere(roi.mask).mean(axis=0)) * pixel_mm
    angles_deg = np.degrees(np.arctan2(offsets_mm[..., 0], offsets_mm[..., 1] * (1 if side == "right" else -1)))
    sector = roi.ring & (angles_deg >= SECTORS_DEG[method][0]) & (angles_deg <= SECTORS_DEG[method][1])
    return replace(roi, background=sector, weights=np.ones(sector.sum()) / max(sector.sum(), 1))


def compute_background_weights(
    counting_mask: np.ndarray, ring: np.ndarray, pixel_mm: tuple[float, float]
) -> np.ndarray:
    """Each kidney pixel takes its background from the nearest part of the ring, by inverse cubed distance.

    So the liver at a pole counts for the pole alone, and a gap in the ring is bridged by its ends.
    """
    if not ring.any():
        return np.zeros(0)
    kidney_points_mm = np.argwhere(counting_mask)[:: 1 + counting_mask.sum() // 500] * pixel_mm
    weights = distance.cdist(kidney_points_mm, np.argwhere(ring) * pixel_mm) ** -3
    return (weights / weights.sum(axis=1, keepdims=True)).mean(axis=0)


def compute_unevenness(image: np.ndarray, ring: np.ndarray, pixel_mm: tuple[float, float]) -> float:
    if not image[ring].any():
        return 0.0
    counts, area = (
        ndimage.gaussian_filter(plane, 8 / np.array(pixel_mm))[ring] for plane in (image * ring, ring.astype(float))
    )
    return float((counts / area).std() / (counts / area).mean())


def find_heart_roi(
    early: np.ndarray, later: np.ndarray, mask: np.ndarray, pixel_mm: tuple[float, float]
) -> np.ndarray | None:
    """Return a disc above the kidneys whose count rate peaks in the first pass, or None.

    `early` and `later` are count rates in the first pass and in the second minute.
    """
    rows = np.nonzero(mask)[0]
    length_mm = 108 * estimate_body_scale(mask, pixel_mm)
    radius_mm = max(HEART_RADIUS_MM * length_mm / 108, 1.5 * max(pixel_mm))
    y_mm, x_mm = np.indices(mask.shape) * np.array(pixel_mm)[:, None, None]
    profile = later.sum(axis=0)
    centre_mm = (profile * x_mm[0]).sum() / max(profile.sum(), 1e-9)
    above = (y_mm < rows.min() * pixel_mm[0] - 0.45 * length_mm) & (np.abs(x_mm - centre_mm) < 0.65 * length_mm)
    if not above.any():
        return None
    decrease = ndimage.gaussian_filter(early - 0.5 * later, radius_mm / 2 / np.array(pixel_mm))
    peak = np.unravel_index(np.where(above, decrease, -np.inf).argmax(), mask.shape)
    disc = above & (np.hypot(y_mm - y_mm[peak], x_mm - x_mm[peak]) <= radius_mm) & ((early + later) > 0)
    trunk_level = np.median(later[(later > 0) & (mask == 0)]) if later[mask == 0].any() else 0
    is_blood_pool = (
        disc.any() and early[disc].mean() > 1.1 * later[disc].mean() and later[disc].mean() > 1.3 * trunk_level
    )
    return disc if is_blood_pool else None


def estimate_body_scale(mask: np.ndarray, pixel_mm: tuple[float, float]) -> float:
    """Return the linear scale of the larger kidney, which is 1 for an adult."""
    area_mm2 = max((mask == label).sum() for label in SIDES.values()) * np.prod(pixel_mm)
    return float(np.clip(np.sqrt(area_mm2 / TYPICAL_KIDNEY_MM2), 0.45, 1.15))
