"""Drawing organs as seen from behind, on a grid in adult millimetres."""

import cv2
import numpy as np

Rng = np.random.Generator


def sample_log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def sample_smooth_noise(rng: Rng, size: int, knots: int) -> np.ndarray:
    """A (size, size) field of about unit variance that varies over size / knots pixels."""
    coarse = rng.standard_normal((knots, knots), dtype=np.float32)
    return cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC)


def compute_ellipsoid_thickness(radius2: np.ndarray, power: float = 0.5) -> np.ndarray:
    """An ellipsoid's thickness, from the squared distance to its centre in radii. A low power is flatter."""
    return np.maximum(1 - radius2, 0) ** np.float32(power)


def compute_smooth_step(distance: np.ndarray, width: float) -> np.ndarray:
    """0 well below zero, 1 well above."""
    return 0.5 + 0.5 * np.tanh(distance / np.float32(width))


class Canvas:
    """`x` grows towards the patient's right and `y` towards the feet, from the spine between the kidneys."""

    def __init__(self, x: np.ndarray, y: np.ndarray, field_mm: float) -> None:
        self.x, self.y, self.field_mm, self.size = x, y, field_mm, len(x)

    def sample_noise(self, rng: Rng, scale_mm: float) -> np.ndarray:
        return sample_smooth_noise(rng, self.size, round(self.field_mm / scale_mm) + 2)

    def apply_random_warp(self, rng: Rng, size_mm: float, scale_mm: float) -> Canvas:
        x, y = (axis + size_mm * self.sample_noise(rng, scale_mm) for axis in (self.x, self.y))
        return Canvas(x, y, self.field_mm)

    def to_local_coordinates(
        self, x: float, y: float, half_width: float, half_length: float, tilt_deg: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Coordinates across and along a shape, in its radii. A positive tilt leans its top to the right."""
        cos, sin = float(np.cos(np.radians(tilt_deg))), float(np.sin(np.radians(tilt_deg)))
        dx, dy = self.x - float(x), self.y - float(y)
        return (dx * cos + dy * sin) / float(half_width), (dy * cos - dx * sin) / float(half_length)

    def draw_ellipsoid(
        self, x: float, y: float, half_width: float, half_length: float, tilt_deg: float = 0, power: float = 0.5
    ) -> np.ndarray:
        across, along = self.to_local_coordinates(x, y, half_width, half_length, tilt_deg)
        return compute_ellipsoid_thickness(across**2 + along**2, power)

    def draw_tube(self, start: tuple[float, float], end: tuple[float, float], radius: float) -> np.ndarray:
        (x0, y0), (x1, y1) = map(float, start), map(float, end)
        dx, dy = x1 - x0, y1 - y0
        along = np.clip(((self.x - x0) * dx + (self.y - y0) * dy) / (dx**2 + dy**2), 0, 1)
        return compute_ellipsoid_thickness(
            ((self.x - x0 - along * dx) ** 2 + (self.y - y0 - along * dy) ** 2) / float(radius) ** 2
        )
