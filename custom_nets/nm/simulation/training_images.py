"""Single images of new anatomies, for training."""

from dataclasses import replace

import cv2
import numpy as np

from custom_nets.nm.simulation.other_organs import ORGANS, sample_non_renal_phantom
from custom_nets.nm.simulation.phantom import sample_phantom
from custom_nets.nm.simulation.protocols import sample_protocol
from custom_nets.nm.simulation.shapes import Rng, sample_log_uniform

NO_KIDNEY_FRACTION, OTHER_ORGAN_FRACTION = 0.02, 0.02
DISEASE_PROBABILITIES = {None: 0.78, "dilated": 0.09, "duplex": 0.09, "horseshoe": 0.04}
UNLIKE_KIDNEYS = [organ for organ in ORGANS if organ != "thyroid"]  # Its lobes could be a child's kidneys.


def sample_training_image(rng: Rng) -> tuple[np.ndarray, np.ndarray]:
    """Return a canonical image, and each pixel's fraction in the left and right kidney as (2, rows, columns)."""
    protocol = sample_protocol(rng, matrix=int(rng.choice([64, 128], p=[0.28, 0.72])))
    start_s, duration_s = (
        (0.0, sample_log_uniform(rng, 100, 600)) if protocol.tracer == "dmsa" else sample_time_window(rng)
    )
    disease = list(DISEASE_PROBABILITIES)[
        rng.choice(len(DISEASE_PROBABILITIES), p=list(DISEASE_PROBABILITIES.values()))
    ]
    phantom = sample_phantom(rng, protocol, int(start_s + duration_s) + 2, disease)
    if rng.random() < OTHER_ORGAN_FRACTION:
        phantom = sample_non_renal_phantom(rng, str(rng.choice(UNLIKE_KIDNEYS)))
    elif rng.random() < NO_KIDNEY_FRACTION:
        others = {
            name: source for name, source in phantom.sources.items() if not name.startswith(("left", "right", "native"))
        }
        phantom = replace(phantom, sources=others, coverage=0 * phantom.coverage)
    expected = phantom.compute_expected_counts(protocol.view, np.array([start_s]), np.array([start_s + duration_s]))
    counts = rng.poisson(expected[0]).astype(np.float32)
    return (simulate_viewer_export(counts, rng) if rng.random() < 0.3 else counts), phantom.coverage


def sample_time_window(rng: Rng) -> tuple[float, float]:
    """Mostly sums from the uptake phase. Also single frames, late frames and whole studies."""
    choice = rng.random()
    if choice < 0.45:
        return rng.uniform(40, 90), rng.uniform(55, 130)
    if choice < 0.75:
        return rng.uniform(60, 200), rng.uniform(60, 130)
    if choice < 0.85:
        return rng.uniform(50, 300), rng.uniform(10, 40)
    if choice < 0.95:
        return rng.uniform(200, 1300), sample_log_uniform(rng, 20, 180)
    return 0.0, sample_log_uniform(rng, 120, 1500)


def simulate_viewer_export(counts: np.ndarray, rng: Rng) -> np.ndarray:
    """As a viewer saves it: perhaps smoothed, with a window and a gamma, in 8 bits."""
    if rng.random() < 0.35:
        counts = cv2.GaussianBlur(counts, (0, 0), rng.uniform(0.4, 1.3))
    white = max(float(counts.max()), 1.0) * (rng.uniform(0.5, 1) if rng.random() < 0.4 else 1)
    black = rng.uniform(0, 0.06) if rng.random() < 0.25 else 0
    gamma = sample_log_uniform(rng, 0.6, 1.5) if rng.random() < 0.4 else 1
    return np.rint(255 * np.clip(counts / white - black, 0, 1) ** gamma).astype(np.float32)
