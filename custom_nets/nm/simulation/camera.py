"""A gamma camera model: attenuation, blur, scatter and a limited field."""

from dataclasses import dataclass

import cv2
import numpy as np

from custom_nets.nm.simulation.shapes import Rng

ATTENUATION_PER_MM = 0.012  # In tissue at 140 keV, with scatter.
FWHM_TO_SIGMA = 1 / 2.355


@dataclass(frozen=True, kw_only=True)
class Camera:
    matrix: int
    field_mm: float
    fwhm_mm: float
    """At the patient's skin."""
    scatter_fraction: float
    sensitive: np.ndarray
    """Which pixels count."""

    @property
    def pixel_mm(self) -> float:
        return self.field_mm / self.matrix

    def project_source(self, emitted: np.ndarray, depth_mm: float) -> np.ndarray:
        """The detected image of a source at one depth, which may be sampled finer than the matrix."""
        sigma_mm = FWHM_TO_SIGMA * (self.fwhm_mm + 0.045 * depth_mm)
        image = cv2.GaussianBlur(emitted.astype(np.float32), (0, 0), sigma_mm * len(emitted) / self.field_mm)
        coarse = cv2.GaussianBlur(self.bin_image(image, 32), (0, 0), 25 * 32 / self.field_mm)
        scatter = cv2.resize(coarse, (self.matrix, self.matrix), interpolation=cv2.INTER_LINEAR)
        image = (1 - self.scatter_fraction) * self.bin_image(image) + self.scatter_fraction * scatter
        return image * self.sensitive * compute_transmission(depth_mm)

    def bin_image(self, image: np.ndarray, size: int | None = None) -> np.ndarray:
        return cv2.resize(image, (size or self.matrix,) * 2, interpolation=cv2.INTER_AREA)


def compute_transmission(depth_mm: float) -> float:
    return float(np.exp(-ATTENUATION_PER_MM * depth_mm))


def sample_camera(rng: Rng, matrix: int, field_mm: float) -> Camera:
    rows, columns = np.abs(np.indices((matrix, matrix)) + 0.5 - matrix / 2) / matrix
    choice = rng.random()
    if choice < 0.07:
        sensitive = np.hypot(rows, columns) < rng.uniform(0.48, 0.56)
    else:
        half_height = rng.uniform(0.31, 0.42) if choice < 0.27 and field_mm > 450 else rng.uniform(0.45, 0.53)
        sensitive = (rows < half_height) & (columns < rng.uniform(0.44, 0.6))
    return Camera(
        matrix=matrix,
        field_mm=field_mm,
        fwhm_mm=rng.uniform(4.5, 11),
        scatter_fraction=rng.uniform(0.05, 0.3),
        sensitive=sensitive,
    )
