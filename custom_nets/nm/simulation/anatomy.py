"""A random patient as seen from behind: the body, the kidneys, and the organs that resemble kidneys."""

from dataclasses import dataclass, replace

import numpy as np

from custom_nets.nm.simulation.kidney import Kidney, apply_disease, sample_kidney
from custom_nets.nm.simulation.shapes import (
    Canvas,
    Rng,
    compute_ellipsoid_thickness,
    compute_smooth_step,
    sample_log_uniform,
)

SIDES = {"left": -1, "right": 1}
ONE_KIDNEY_FRACTION = 0.27


@dataclass(frozen=True)
class Organ:
    thickness: np.ndarray
    """About 1 at its thickest."""
    depth: float
    """From the back, as a fraction of the body's depth."""


@dataclass(frozen=True, kw_only=True)
class Anatomy:
    organs: dict[str, Organ]
    kidneys: dict[str, Kidney]
    depth_mm: float
    """Of the body, from back to front, at adult size."""


def sample_body_canvas(rng: Rng, size: int, field_mm: float, transplant: bool) -> Canvas:
    """The camera's field over a patient who lies off centre and slightly rotated."""
    spine = 0.5 + float(np.clip(rng.normal(0, 0.035), -0.12, 0.12)) * min(1, field_mm / 350)
    max_offset = min(0.27, 0.5 - 60 / field_mm)
    level = (
        0.47
        + rng.triangular(-max_offset, -0.1 * max_offset, max_offset + 0.03)
        - (rng.uniform(110, 160) / field_mm if transplant else 0)
    )
    coordinates = (np.arange(size, dtype=np.float32) + 0.5) / size
    x, y = np.meshgrid((coordinates - spine) * field_mm, (coordinates - level) * field_mm)
    rotation = float(np.radians(rng.normal(0, 3)))
    return Canvas(x + rotation * y + rng.normal(0, 1.5e-4) * y**2, y - rotation * x, field_mm)


def sample_anatomy(rng: Rng, canvas: Canvas, transplant: bool, disease: str | None = None) -> Anatomy:
    is_idealised = rng.random() < 0.07
    girth = rng.uniform(0.78, 1.3)
    depth_mm = 210 * girth * rng.uniform(0.9, 1.1)
    bladder_y = rng.uniform(190, 270)
    organs = sample_trunk(rng, canvas if is_idealised else canvas.apply_random_warp(rng, 4, 110), girth, is_idealised)
    organs |= sample_viscera(
        rng, canvas if is_idealised else canvas.apply_random_warp(rng, rng.uniform(2, 8), 65), girth, bladder_y
    )
    shapes = canvas if is_idealised else canvas.apply_random_warp(rng, rng.uniform(0, 2.2), 45)
    kidneys = sample_native_kidneys(rng, shapes, girth, depth_mm, bladder_y, is_idealised)
    if transplant:
        natives = sum((kidney.parenchyma for kidney in kidneys.values()), np.zeros_like(canvas.x))
        organs["native kidneys"] = Organ(natives, 0.35)
        side = "right" if rng.random() < 0.65 else "left"
        centre = (SIDES[side] * rng.uniform(50, 95), bladder_y - rng.uniform(55, 110))
        depth = depth_mm - rng.uniform(35, 70)
        kidneys = {
            side: sample_kidney(
                rng, shapes, centre, rng.uniform(90, 135), rng.uniform(-45, 20), depth, bladder_y, is_idealised
            )
        }
    if disease == "horseshoe":
        kidneys = kidneys if transplant else sample_horseshoe_kidney(rng, shapes, depth_mm, bladder_y)
    elif disease:
        side = str(rng.choice(list(kidneys)))
        kidneys[side] = apply_disease(rng, shapes, kidneys[side], disease)
    if is_idealised:
        organs = {name: organ for name, organ in organs.items() if name == "body" or rng.random() < 0.5}
    return Anatomy(organs=organs, kidneys=kidneys, depth_mm=depth_mm)


def sample_native_kidneys(
    rng: Rng, canvas: Canvas, girth: float, depth_mm: float, bladder_y: float, is_idealised: bool
) -> dict[str, Kidney]:
    absent = rng.choice(list(SIDES), p=[0.55, 0.45]) if rng.random() < ONE_KIDNEY_FRACTION else None
    length_mm, offset_mm = rng.normal(108, 11), rng.normal(65, 8) * girth**0.5
    tilt_deg, depth = rng.triangular(-3, 19, 33), rng.uniform(0.27, 0.38) * depth_mm
    kidneys = {}
    for side, sign in SIDES.items():
        if side == absent:
            continue
        length = length_mm * (
            rng.uniform(0.55, 0.85) if rng.random() < 0.14 else rng.normal(1.07 if absent else 1, 0.06)
        )
        centre = (sign * max(offset_mm + rng.normal(0, 7), 0.3 * length + 3), sign * 5 + rng.normal(0, 12))
        tilt, kidney_depth = tilt_deg + rng.normal(0, 6), depth + rng.normal(0, 6)
        if (choice := rng.random()) < 0.025:  # In the pelvis.
            centre = (sign * rng.uniform(20, 60), bladder_y - rng.uniform(65, 120))
            length, tilt, kidney_depth = 0.85 * length, rng.uniform(-50, 50), rng.uniform(0.45, 0.6) * depth_mm
        elif choice < 0.07:  # Nephroptosis.
            centre, tilt = (centre[0], rng.uniform(25, 70)), tilt + rng.normal(0, 12)
        kidneys[side] = sample_kidney(rng, canvas, centre, length, tilt, kidney_depth, bladder_y, is_idealised)
    return kidneys


def sample_horseshoe_kidney(rng: Rng, canvas: Canvas, depth_mm: float, bladder_y: float) -> dict[str, Kidney]:
    """Low kidneys whose lower poles meet in front of the spine. Each owns the isthmus up to the midline."""
    level, length = rng.uniform(5, 55), rng.normal(105, 10)
    kidneys, poles = {}, []
    for side, sign in SIDES.items():
        centre, tilt = (sign * rng.uniform(42, 62), level + rng.normal(0, 8)), rng.uniform(5, 28)
        kidney_length, depth = length * rng.normal(1, 0.07), rng.uniform(0.33, 0.45) * depth_mm
        kidneys[side] = sample_kidney(rng, canvas, centre, kidney_length, -tilt, depth, bladder_y, False)
        pole_offset = 0.33 * kidney_length
        poles.append(
            (
                centre[0] - sign * pole_offset * np.sin(np.radians(tilt)),
                centre[1] + pole_offset * np.cos(np.radians(tilt)),
            )
        )
    middle, radius = (0.0, (poles[0][1] + poles[1][1]) / 2 + rng.uniform(0, 15)), rng.uniform(10, 20)
    isthmus = np.maximum(*(canvas.draw_tube(pole, middle, radius) for pole in poles))
    isthmus_uptake = rng.uniform(0.2, 0.7)
    for side, kidney in kidneys.items():
        is_ipsilateral = SIDES[side] * canvas.x > 0
        parenchyma = np.maximum(kidney.parenchyma, isthmus_uptake * isthmus) * is_ipsilateral
        kidneys[side] = replace(kidney, mask=(kidney.mask | (isthmus > 0)) & is_ipsilateral, parenchyma=parenchyma)
    return kidneys


def sample_trunk(rng: Rng, canvas: Canvas, girth: float, is_idealised: bool) -> dict[str, Organ]:
    x, y = canvas.x, canvas.y
    half_width = 160 * girth * (1 + rng.uniform(-0.16, 0.05) * np.exp(-(((y - rng.uniform(20, 90)) / 110) ** 2)))
    body = compute_ellipsoid_thickness(
        (x / half_width) ** 2, rng.uniform(0.02, 0.5) if is_idealised else rng.uniform(0.4, 1.1)
    )
    if is_idealised:
        if rng.random() < 0.6:
            body = canvas.draw_ellipsoid(
                0, rng.uniform(0, 60), 170 * girth, rng.uniform(200, 330), power=rng.uniform(0.02, 0.5)
            )
        return {"body": Organ(body, 0.4)}
    body *= 1 - 0.85 * compute_smooth_step(-y - 340, 20) * compute_smooth_step(np.abs(x) - 65, 15)  # Neck and head.
    body *= 1 - 0.8 * compute_smooth_step(y - 310, 25) * np.exp(-((x / 22) ** 2))  # Between the legs.
    arms = rng.random() < 0.35
    for sign in (-1, 1) if arms else ():
        hand = (sign * (160 * girth + rng.uniform(35, 200)), rng.uniform(-100, 250))
        body = np.maximum(body, rng.uniform(0.25, 0.6) * canvas.draw_tube((sign * 160 * girth, -290), hand, 40))
    body *= np.exp(
        rng.uniform(0.03, 0.2) * canvas.sample_noise(rng, 55) + rng.normal(-0.1, 0.12) * np.clip(y / 150, -1.5, 1.5)
    )
    for _ in range(
        rng.integers(3)
    ):  # Cold spots: gas, a full stomach, a cyst or a non-functioning hydronephrotic kidney.
        (spot_x, spot_y), (across, along) = rng.normal(-15, 60, 2), rng.uniform(20, 65, 2)
        spot = canvas.draw_ellipsoid(spot_x, spot_y, across, along, rng.normal(0, 30))
        body *= 1 - rng.uniform(0.1, 0.55) * spot
    bones = np.exp(-((x / 22) ** 2)) * compute_smooth_step(190 - y, 20) + 0.7 * np.exp(
        -(((np.abs(x) - 55) / 28) ** 2) - ((y - 155) / 35) ** 2
    )
    return {"body": Organ(body, 0.4), "bones": Organ(bones, 0.25)}


def sample_viscera(rng: Rng, canvas: Canvas, girth: float, bladder_y: float) -> dict[str, Organ]:
    width = girth**0.7
    dome_y = rng.normal(-135, 20)  # The diaphragm.
    liver = canvas.draw_ellipsoid(
        rng.normal(72, 10) * width,
        dome_y + rng.uniform(48, 70),
        rng.uniform(58, 85) * width,
        rng.uniform(55, 90),
        rng.normal(0, 15),
    )
    left_lobe = canvas.draw_ellipsoid(
        rng.normal(10, 15), dome_y + 40, rng.uniform(50, 90), rng.uniform(25, 45), rng.normal(-10, 10)
    )
    liver = np.maximum(liver, rng.uniform(0.15, 0.6) * left_lobe)
    if rng.random() < 0.5:  # A long right lobe, down beside or over the renal bed.
        lobe = canvas.draw_ellipsoid(
            rng.uniform(80, 122) * width,
            dome_y + rng.uniform(85, 140),
            rng.uniform(26, 50),
            rng.uniform(60, 110),
            rng.normal(-5, 10),
        )
        liver = (liver**3 + (rng.uniform(0.5, 1) * lobe) ** 3) ** (1 / 3)
    liver *= np.exp(rng.uniform(0, 0.15) * canvas.sample_noise(rng, 40))
    spleen_mm = rng.uniform(130, 190) if rng.random() < 0.1 else rng.uniform(65, 125)
    spleen_centre = (-rng.uniform(78, 118) * width, min(dome_y + 0.42 * spleen_mm + rng.uniform(-5, 35), -42))
    spleen = canvas.draw_ellipsoid(
        *spleen_centre, spleen_mm * rng.uniform(0.22, 0.36), spleen_mm / 2, rng.uniform(10, 60)
    )
    heart_centre = (rng.normal(-22, 10), dome_y - rng.uniform(15, 50))
    heart = canvas.draw_ellipsoid(*heart_centre, rng.uniform(48, 75), rng.uniform(38, 58), rng.normal(-20, 15), 0.8)
    heart = heart + 0.6 * canvas.draw_ellipsoid(0, dome_y - 100, 32, 65)
    lungs = sum(
        canvas.draw_ellipsoid(sign * 78 * width, dome_y - rng.uniform(75, 105), 60 * width, 115) for sign in (-1, 1)
    )
    bifurcation = (rng.normal(-3, 5), rng.uniform(75, 120))
    vessels = canvas.draw_tube((-12, dome_y - 60), bifurcation, rng.uniform(10, 15)) + 0.7 * canvas.draw_tube(
        (16, dome_y), (bifurcation[0] + 14, bifurcation[1]), 13
    )
    for sign in (-1, 1):
        vessels = np.maximum(
            vessels,
            0.75
            * canvas.draw_tube(bifurcation, (sign * rng.uniform(65, 105), bifurcation[1] + 190), rng.uniform(8, 13)),
        )
    bowel = canvas.draw_ellipsoid(rng.normal(-15, 25), rng.uniform(40, 110), 110 * width, 90) * np.clip(
        canvas.sample_noise(rng, 35), 0, 2
    )
    organs = {
        "liver": Organ(liver, rng.uniform(0.4, 0.55)),
        "spleen": Organ(spleen, rng.uniform(0.25, 0.4)),
        "heart": Organ(heart, rng.uniform(0.55, 0.65)),
        "lungs": Organ(np.asarray(lungs), 0.4),
        "vessels": Organ(vessels, 0.5),
        "bowel": Organ(bowel, 0.6),
        "gallbladder": Organ(
            canvas.draw_ellipsoid(rng.normal(65, 15), dome_y + rng.uniform(90, 130), 16, 26, rng.normal(0, 30)), 0.75
        ),
        "bladder": Organ(
            canvas.draw_ellipsoid(
                rng.normal(0, 6), bladder_y + 15, sample_log_uniform(rng, 24, 55), sample_log_uniform(rng, 18, 48)
            ),
            0.65,
        ),
    }
    if rng.random() < 0.1:
        site_centre = (rng.choice([-1, 1]) * (160 * girth + rng.uniform(-10, 60)), rng.uniform(-150, 150))
        organs["injection site"] = Organ(
            canvas.draw_ellipsoid(*site_centre, rng.uniform(5, 14), rng.uniform(6, 35)), 0.5
        )
    if rng.random() < 0.04:
        del organs["spleen"]
    return organs
