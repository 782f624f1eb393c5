"""Resampling single images, and selecting their connected components."""

import cv2
import numpy as np
from scipy import ndimage


def resize_image(image: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    shrinks = size[0] <= image.shape[0] and size[1] <= image.shape[1]
    return cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def select_seeded_components(mask: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Return the connected components of `mask` that contain a pixel of `seeds`."""
    labels, _ = ndimage.label(mask)
    return np.isin(labels, np.unique(labels[seeds & mask]))
