"""Selecting the summed images of a study with the highest kidney contrast."""

import cv2
import numpy as np

from custom_nets.nm.frame_timing import compute_overlap_fractions, sum_frames
from custom_nets.nm.io.study import PlanarStudy

UPTAKE_WINDOW_S = (60.0, 180.0)
"""After the arrival: the kidneys have filled, and little has reached the pelvis and bladder."""
CANDIDATE_WINDOWS_S = ((40.0, 130.0), (70.0, 160.0), (100.0, 190.0), (100.0, 220.0), (130.0, 250.0), (160.0, 280.0))


def compute_contrast(image: np.ndarray) -> float:
    """Return the 98th percentile above the trunk's median, in units of the trunk's Poisson noise."""
    coarse = cv2.resize(image, (32, 32), interpolation=cv2.INTER_AREA)
    trunk = float(np.median(coarse[coarse >= 0.3 * coarse.mean()]))
    return (float(np.percentile(coarse, 98)) - trunk) / max(trunk, 1e-6) ** 0.5


def select_key_frames(study: PlanarStudy, count: int) -> np.ndarray:
    """Up to `count` sums on the study's grid: the uptake phase first, then the windows of best contrast.

    An untimed or very short study gives the sum of its frames. A static one adds the geometric mean of its two
    views, in which a pelvic kidney is as bright as the other.
    """
    frames, starts_s, durations_s = study.frames, study.starts_s, study.durations_s
    if starts_s is not None and durations_s is not None and len(frames) > 1:
        times_s = starts_s - study.arrival.time_s
        uptake, *candidate_fractions = (
            compute_overlap_fractions(times_s, durations_s, window)
            for window in (UPTAKE_WINDOW_S, *CANDIDATE_WINDOWS_S)
        )
        if uptake @ durations_s >= 30:
            candidates = [
                sum_frames(frames, fractions)
                for fractions in candidate_fractions
                if count > 1 and fractions @ durations_s >= 60
            ]
            return np.stack(
                [sum_frames(frames, uptake), *sorted(candidates, key=compute_contrast, reverse=True)[: count - 1]]
            )
    image, opposite = frames.sum(axis=0, dtype=np.float32), study.opposite
    if count == 1 or len(frames) > 1 or opposite is None or opposite.frames.shape != frames.shape:
        return image[None]
    opposite_image = study.to_canonical(opposite.to_canonical(opposite.frames[0])).astype(np.float32)
    anterior, posterior = (cv2.GaussianBlur(view, (0, 0), 0.004 * len(image)) for view in (opposite_image, image))
    return np.stack([image, np.sqrt(anterior * posterior)])
