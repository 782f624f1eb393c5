"""Greyscale images with coloured contours."""

from collections.abc import Sequence

import cv2
import numpy as np

from custom_nets.io.raster_images import PALETTE

Colour = tuple[int, int, int]
CLASS_COLOURS: dict[int, Colour] = dict(enumerate(PALETTE[1:], start=1))
BACKGROUND_COLOUR, HEART_COLOUR = (80, 200, 120), (230, 70, 110)


def render_overlay(
    intensity: np.ndarray,
    regions: Sequence[tuple[np.ndarray, Colour, int]],
    aspect: float,
    edge_pixels: int,
    smooth: bool = False,
) -> np.ndarray:
    """Return an RGB image whose longer edge is `edge_pixels`.

    `intensity` is in 0 to 1, and each of `regions` is a mask on its grid, a colour and a line width.
    """
    extent = np.array([intensity.shape[1], intensity.shape[0] * aspect])
    size = np.maximum(np.rint(extent * edge_pixels / extent.max()), 1).astype(int).tolist()
    is_downscaled = size[0] < intensity.shape[1]
    interpolation = cv2.INTER_AREA if is_downscaled else cv2.INTER_LINEAR if smooth else cv2.INTER_NEAREST_EXACT
    scaled = cv2.resize(
        np.ascontiguousarray(255 * np.clip(intensity, 0, 1), dtype=np.uint8), size, interpolation=interpolation
    )
    rgb = cv2.cvtColor(scaled, cv2.COLOR_GRAY2RGB)
    for region, colour, width in regions:
        scaled_region = (
            cv2.resize(np.ascontiguousarray(region, dtype=np.uint8) * np.uint8(255), size, interpolation=interpolation)
            > 127
        )
        contours, _ = cv2.findContours(scaled_region.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(rgb, contours, -1, colour, width)
    return rgb


def get_class_regions(mask: np.ndarray, width: int) -> list[tuple[np.ndarray, Colour, int]]:
    return [(region, colour, width) for label, colour in CLASS_COLOURS.items() if (region := mask == label).any()]
