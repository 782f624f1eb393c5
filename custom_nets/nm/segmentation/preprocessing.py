"""Resizing, denoising and normalising scintigrams for the network."""

import cv2
import numpy as np

from custom_nets.analysis.image_ops import resize_image

SCALE_PERCENTILE = 98.5


def compute_letterbox(shape: tuple[int, ...], aspect: float, size: int) -> tuple[slice, slice]:
    """Return the slices of an undistorted, centred image in a square. `aspect` is pixel height over width."""
    extent = np.array([shape[0] * aspect, shape[1]])
    rows, columns = np.maximum(np.rint(extent * size / extent.max()), 1).astype(int).tolist()
    return slice((size - rows) // 2, (size + rows) // 2), slice((size - columns) // 2, (size + columns) // 2)


def resize_to_square(images: np.ndarray, aspect: float, size: int) -> np.ndarray:
    """Resize (N, rows, columns) to (N, size, size)."""
    square = np.zeros((len(images), size, size), dtype=np.float32)
    for image, target in zip(images, square[:, *compute_letterbox(images.shape[1:], aspect, size)], strict=True):
        target[:] = resize_image(np.ascontiguousarray(image, dtype=np.float32), target.shape)
    return square


def denoise_images(images: np.ndarray, sigma_fraction: float) -> np.ndarray:
    """Apply a Gaussian filter whose sigma is `sigma_fraction` of the image width."""
    return np.stack([cv2.GaussianBlur(image, (0, 0), sigma_fraction * image.shape[1]) for image in images])


def normalise_counts(images: np.ndarray) -> np.ndarray:
    """Scale to 0-1. The square root stabilises Poisson variance, and tanh compresses the bladder."""
    high_counts = np.percentile(images, SCALE_PERCENTILE, axis=(1, 2), keepdims=True)
    scale = np.maximum(np.maximum(high_counts, images.max(axis=(1, 2), keepdims=True) / 100), 1e-12)
    return np.tanh(np.sqrt(np.maximum(images, 0) / scale)).astype(np.float32)
