"""One kidney's shape."""

from dataclasses import dataclass, replace

import numpy as np

from custom_nets.nm.simulation.shapes import Canvas, Rng, compute_ellipsoid_thickness, compute_smooth_step

DISEASES = ("dilated", "duplex", "horseshoe")


@dataclass(frozen=True, kw_only=True)
class Kidney:
    mask: np.ndarray
    """The silhouette of parenchyma and pelvis."""
    parenchyma: np.ndarray
    pelvis: np.ndarray
    ureter: np.ndarray
    dilated: bool
    depth_mm: float
    """From the back."""


def sample_kidney(
    rng: Rng,
    canvas: Canvas,
    centre: tuple[float, float],
    length_mm: float,
    tilt_deg: float,
    depth_mm: float,
    bladder_y: float,
    is_idealised: bool,
) -> Kidney:
    """The hilum faces the spine. With `is_idealised`, the kidney is a uniform ellipse."""
    medial = -1 if centre[0] > 0 else 1
    half_width = length_mm * rng.uniform(0.205, 0.31)
    across, along = canvas.to_local_coordinates(*centre, half_width, length_mm / 2, medial * tilt_deg)
    across = across * medial
    if not is_idealised:
        across = (across - rng.uniform(0, 0.38) * (along**2 - 0.3)) / (
            1 + rng.uniform(-0.2, 0.2) * np.clip(along, -1, 1)
        )
    radius2 = across**2 + np.abs(along) ** np.float32(2 if is_idealised else rng.uniform(1.9, 2.7))
    if not is_idealised:
        radius2 += rng.uniform(0, 0.09) * canvas.sample_noise(rng, 25)
        radius2 += rng.uniform(0, 0.6) * np.exp(-2.5 * (across - 1) ** 2 - 12 * along**2)
    if not is_idealised and rng.random() < 0.15:  # A cortical scar.
        angle = rng.uniform(0, 2 * np.pi)
        radius2 += rng.uniform(0.4, 1.2) * np.exp(-((across - np.cos(angle)) ** 2 + (along - np.sin(angle)) ** 2) / 0.2)
    parenchyma = compute_ellipsoid_thickness(
        radius2, rng.uniform(0.02, 0.5) if is_idealised else rng.uniform(0.3, 0.55)
    )
    dilated = not is_idealised and rng.random() < 0.18
    size = rng.uniform(1.2, 2.1) if dilated else rng.uniform(0.6, 1.05)
    pelvis = compute_ellipsoid_thickness(
        ((across - rng.uniform(0.25, 0.5)) / (0.42 * size)) ** 2 + ((along - 0.05) / (0.33 * size)) ** 2
    )
    mask = (radius2 < 1) | (pelvis > 0)
    if not is_idealised:
        parenchyma *= 1 - (rng.uniform(0.5, 1) if dilated else rng.uniform(0, 0.5)) * pelvis
        patchiness = rng.uniform(0.12, 0.4) if rng.random() < 0.25 else rng.uniform(0, 0.1)
        parenchyma *= np.exp(patchiness * canvas.sample_noise(rng, 20) + rng.normal(0, 0.13) * np.clip(along, -1, 1))
        pelvis = pelvis + rng.uniform(0, 0.5) * compute_ellipsoid_thickness(radius2 * 1.7) * np.clip(
            canvas.sample_noise(rng, 16), 0, 2
        )  # Calyces.
    exit_point = (centre[0] + medial * 0.8 * half_width, centre[1] + 0.15 * length_mm)
    ureter = canvas.draw_tube(
        exit_point, (-medial * rng.uniform(15, 40), bladder_y), rng.uniform(4, 11 if dilated else 6)
    )
    ureter *= np.exp(0.7 * canvas.sample_noise(rng, 40))
    return Kidney(mask=mask, parenchyma=parenchyma, pelvis=pelvis, ureter=ureter, dilated=dilated, depth_mm=depth_mm)


def apply_disease(rng: Rng, canvas: Canvas, kidney: Kidney, disease: str) -> Kidney:
    """With a pelvis that bulges from the hilum, or a poor upper moiety that retains urine. Both fill late."""
    if not kidney.mask.any():
        return kidney
    x, y = canvas.x[kidney.mask], canvas.y[kidney.mask]
    length, medial = np.ptp(y), -np.sign(x.mean())
    if disease == "dilated":
        centre = (x.mean() + medial * rng.uniform(0.15, 0.3) * length, y.mean() + rng.uniform(0, 0.15) * length)
        pelvis = canvas.draw_ellipsoid(*centre, rng.uniform(0.15, 0.24) * length, rng.uniform(0.22, 0.33) * length)
        return replace(kidney, pelvis=pelvis, dilated=True)
    upper = y < y.min() + 0.4 * length
    pelvis = canvas.draw_ellipsoid(x[upper].mean(), y[upper].mean(), *rng.uniform(0.17, 0.26, 2) * length)
    function_fraction = 1 - rng.uniform(0.6, 0.9) * compute_smooth_step(y[upper].max() - canvas.y, 5)
    return replace(kidney, parenchyma=kidney.parenchyma * function_fraction, pelvis=pelvis, dilated=True)
