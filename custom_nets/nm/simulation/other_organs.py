"""Studies of other organs, which must get no split function."""

from dataclasses import replace

import numpy as np

from custom_nets.nm.io.study import OPPOSITE, PlanarStudy
from custom_nets.nm.simulation.anatomy import sample_trunk, sample_viscera
from custom_nets.nm.simulation.camera import sample_camera
from custom_nets.nm.simulation.kinetics import normalise_to_reference_time, simulate_compartment
from custom_nets.nm.simulation.phantom import Phantom, Source
from custom_nets.nm.simulation.protocols import PHASES
from custom_nets.nm.simulation.shapes import Canvas, Rng, compute_smooth_step, sample_log_uniform

ORGANS = ("liver", "gallbladder", "thyroid", "lungs", "liver and spleen")
PATIENT_STREAM = (7, 8)
SECONDS = np.arange(6001) + 0.5
BODY_DEPTH_MM = 210.0
Parts = dict[str, tuple[np.ndarray, float, np.ndarray | float]]
"""Each part's thickness, its depth from the back as a fraction of the body's, and its activity over time."""


def sample_centred_canvas(rng: Rng, field_mm: float, level_mm: float) -> Canvas:
    coordinates = ((np.arange(128, dtype=np.float32) + 0.5) / 128 - 0.5) * field_mm
    x, y = np.meshgrid(
        coordinates + rng.normal(0, 0.04) * field_mm, coordinates + rng.normal(0, 0.06) * field_mm + level_mm
    )
    return Canvas(x, y, field_mm).apply_random_warp(rng, rng.uniform(0, 3), 60)


def sample_abdomen(rng: Rng, canvas: Canvas, organ: str) -> Parts:
    girth = rng.uniform(0.8, 1.3)
    organs = sample_trunk(rng, canvas, girth, False) | sample_viscera(rng, canvas, girth, 230)
    levels: dict[str, np.ndarray | float]
    if organ == "liver":
        blood = normalise_to_reference_time(
            np.minimum(SECONDS / 10, 1) * (np.exp(-SECONDS / 200) + 0.3 * np.exp(-SECONDS / 1500))
        )
        liver = sample_log_uniform(rng, 3, 20) * normalise_to_reference_time(
            simulate_compartment(blood, rng.uniform(600, 3000))
        )
        bile = np.cumsum(liver * (SECONDS > 400)) / 1500
        levels = {"body": blood, "heart": 4 * blood, "spleen": 2 * blood, "liver": liver + 2 * blood}
        levels |= {"gallbladder": rng.uniform(0, 3) * bile, "bowel": rng.uniform(0, 0.5) * bile}
    elif organ == "gallbladder":
        levels = {"body": 1, "liver": sample_log_uniform(rng, 2, 40), "gallbladder": sample_log_uniform(rng, 20, 200)}
        levels["bowel"] = sample_log_uniform(rng, 1, 40)
    else:
        levels = {"body": 1, "liver": (liver_level := sample_log_uniform(rng, 15, 60)), "bones": rng.uniform(0, 3)}
        levels["spleen"] = liver_level * sample_log_uniform(rng, 0.3, 1.3)
    return {
        name: (organs[name].thickness, organs[name].depth, level) for name, level in levels.items() if name in organs
    }


def sample_neck(rng: Rng, canvas: Canvas) -> Parts:
    length = sample_log_uniform(rng, 38, 75)
    lobe_offset, width = length * rng.uniform(0.28, 0.42), length * rng.uniform(0.19, 0.28)
    gland = rng.uniform(0, 0.5) * canvas.draw_ellipsoid(0, 0.25 * length, lobe_offset, 0.16 * length)
    for sign in (-1, 1):
        lobe = canvas.draw_ellipsoid(
            sign * lobe_offset, rng.normal(0, 3), width, length * rng.uniform(0.4, 0.55), sign * 12
        )
        gland = np.maximum(gland, rng.uniform(0.7, 1) * lobe)
    salivary = sum(canvas.draw_ellipsoid(sign * x, y, 12, 16) for sign in (-1, 1) for x, y in ((32, -65), (55, -105)))
    body = np.maximum(canvas.draw_ellipsoid(0, -60, 68, 260), canvas.draw_ellipsoid(0, 200, 220, 140))
    level = sample_log_uniform(rng, 3, 40)
    return {"body": (body, 0.7, 1), "gland": (gland, 0.9, level), "salivary": (np.asarray(salivary), 0.85, 3)}


def sample_chest(rng: Rng, canvas: Canvas) -> Parts:
    width, height = rng.uniform(50, 68), rng.uniform(120, 170)
    lungs = np.zeros_like(canvas.x)
    for sign in (-1, 1):
        lung = canvas.draw_ellipsoid(sign * (width + rng.uniform(4, 16)), 40, width, height, -sign * 8)
        lungs += rng.uniform(0.6, 1) * lung * compute_smooth_step(rng.uniform(70, 110) - canvas.y, 15)
    lungs *= 1 - rng.uniform(0.2, 0.9) * canvas.draw_ellipsoid(-25, 60, 60, 50)
    lungs *= np.exp(rng.uniform(0, 0.35) * canvas.sample_noise(rng, 50))
    return {
        "body": (canvas.draw_ellipsoid(0, 0, 180, 700), 0.4, 1),
        "lungs": (lungs, 0.5, sample_log_uniform(rng, 20, 100)),
    }


def sample_non_renal_phantom(rng: Rng, organ: str) -> Phantom:
    size = rng.uniform(0.55, 0.85) if rng.random() < 0.2 else rng.uniform(0.9, 1.08)
    field_mm = rng.uniform(150, 420) if organ == "thyroid" else rng.uniform(360, 600)
    canvas = sample_centred_canvas(rng, field_mm, 0 if organ in ("thyroid", "lungs") else -50)
    parts = (
        {"thyroid": sample_neck, "lungs": sample_chest}[organ](rng, canvas) if organ in ("thyroid", "lungs") else None
    )
    camera = sample_camera(rng, int(rng.choice([64, 128])) if organ == "liver" else 128, field_mm * size)
    rate = 0.3 * (camera.pixel_mm / 3.3) ** 2 * rng.lognormal(0, 0.5)
    sources = {
        name: Source(rate * thickness, depth * BODY_DEPTH_MM * size, level * np.ones_like(SECONDS))
        for name, (thickness, depth, level) in (parts or sample_abdomen(rng, canvas, organ)).items()
    }
    return Phantom(
        camera=camera,
        sources=sources,
        body_depth_mm=BODY_DEPTH_MM * size,
        size=size,
        coverage=np.zeros((2, camera.matrix, camera.matrix), np.float32),
        uptake={},
    )


def simulate_non_renal_study(seed: int, organ: str) -> PlanarStudy:
    """The study has no metadata, as from a header that names neither tracer nor body part."""
    rng = np.random.default_rng([seed, *PATIENT_STREAM])
    phantom = sample_non_renal_phantom(rng, organ)
    phases = PHASES[str(rng.choice(["paper", "100x60"])) if organ == "liver" else "static"]
    durations_s = np.concatenate([np.full(count, duration_s) for count, duration_s in phases])
    starts_s = np.cumsum(durations_s) - durations_s

    def acquire_view(view: str) -> PlanarStudy:
        frames = rng.poisson(phantom.compute_expected_counts(view, starts_s, starts_s + durations_s)).astype(np.float32)
        study = PlanarStudy(
            frames=frames,
            view=view,
            left_on_left=view == "posterior",
            starts_s=starts_s,
            durations_s=durations_s,
            pixel_mm=(phantom.camera.pixel_mm,) * 2,
        )
        return replace(study, frames=study.to_canonical(frames))

    is_posterior = rng.random() < {"thyroid": 0, "gallbladder": 0.1, "liver": 0.3}.get(organ, 0.8)
    study = acquire_view("posterior" if is_posterior else "anterior")
    return replace(study, opposite=acquire_view(OPPOSITE[study.view])) if is_posterior and rng.random() < 0.6 else study
