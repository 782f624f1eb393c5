"""Detecting and correcting translations, within a study and between two images, in canonical orientation."""

from dataclasses import dataclass

import cv2
import numpy as np

GRID_MM = 4.0
AROUND_KIDNEYS_MM = 60.0
MOTION_SEARCH_RADIUS_MM = 36.0
COMPARED_S = 60.0  # On each side of a shift. Over longer times the tracer distribution changes.
SETTLED_S = 50.0  # After the arrival. Until then it changes too fast.
REFERENCE_TIME_S = 120.0
MIN_SHIFT_MM = 2.0
MIN_CORRELATION, MIN_GAIN = 0.7, 1.35
PixelSize = tuple[float, float]


@dataclass(frozen=True)
class Match:
    shift_mm: np.ndarray
    """Along rows, then along columns."""
    correlation: float
    """The correlation after the shift."""
    gain: float
    """How many times greater the mismatch is without it."""


@dataclass(frozen=True)
class Shift:
    """A sudden movement, towards the patient's feet and right."""

    time_min: float
    down_mm: float
    right_mm: float


def resample_to_coarse_grid(images: np.ndarray, pixel_mm: PixelSize) -> np.ndarray:
    size = np.maximum(np.rint(np.multiply(images.shape[1:], pixel_mm) / GRID_MM), 1).astype(int)[::-1].tolist()
    method = cv2.INTER_AREA if max(pixel_mm) < GRID_MM else cv2.INTER_LINEAR
    return np.stack(
        [cv2.resize(np.ascontiguousarray(image, np.float32), size, interpolation=method) for image in images]
    )


def find_bounding_box(mask: np.ndarray, pixel_mm: PixelSize, margin_mm: float = AROUND_KIDNEYS_MM) -> tuple[slice, ...]:
    return tuple(
        slice(
            max(int((indices.min() * mm - margin_mm) / GRID_MM), 0), int((indices.max() * mm + margin_mm) / GRID_MM) + 1
        )
        for indices, mm in zip(np.nonzero(mask), pixel_mm, strict=True)
    )


def match_template(before: np.ndarray, after: np.ndarray, box: tuple[slice, ...], search_radius_mm: float) -> Match:
    """Locate `before[box]` in `after`. Both are on the grid of `resample_to_coarse_grid`."""
    radius = round(search_radius_mm / GRID_MM)
    first, second = (np.sqrt(np.maximum(cv2.GaussianBlur(image, (0, 0), 1.5), 0)) for image in (before, after))
    # Clip, so that a filling pelvis or bladder does not dominate the correlation.
    first, second = (
        np.minimum(image, np.sort(image[box], None)[int(0.93 * image[box].size)]) for image in (first, second)
    )
    search_box = tuple(slice(axis_slice.start, axis_slice.stop + 2 * radius) for axis_slice in box)
    scores = cv2.matchTemplate(np.pad(second, radius, mode="edge")[search_box], first[box], cv2.TM_CCOEFF_NORMED)
    best = np.array(np.unravel_index(scores.argmax(), scores.shape))
    if best.min() == 0 or best.max() == 2 * radius:
        return Match(np.zeros(2), 0, 0)
    row, column = best
    lines = scores[row - 1 : row + 2, column], scores[row, column - 1 : column + 2]
    offsets = [(high - low) / max(2 * (2 * top - low - high), 1e-9) for low, top, high in lines]  # A parabola's peak.
    peak = scores[row, column] + sum(
        (line[2] - line[0]) * offset / 4 for line, offset in zip(lines, offsets, strict=True)
    )
    gain = (1 - scores[radius, radius] + 1e-4) / (max(1 - peak, 0) + 1e-4)
    return Match(GRID_MM * (best + offsets - radius), float(peak), float(gain))


def shift_image(image: np.ndarray, shift_mm: np.ndarray, pixel_mm: PixelSize) -> np.ndarray:
    row_shift, column_shift = shift_mm / pixel_mm
    matrix = np.array([[1, 0, column_shift], [0, 1, row_shift]])
    image = np.ascontiguousarray(image, np.float32)
    return cv2.warpAffine(image, matrix, image.shape[::-1], borderMode=cv2.BORDER_REPLICATE)


def register_images(
    fixed: np.ndarray, moving: np.ndarray, mask: np.ndarray, pixel_mm: PixelSize, search_radius_mm: float
) -> Match:
    """Estimate the translation of `moving` relative to `fixed`, around the kidneys in `mask`."""
    before, after = resample_to_coarse_grid(np.stack([fixed, moving]), pixel_mm)
    return match_template(before, after, find_bounding_box(mask, pixel_mm, 25.0), search_radius_mm)


def detect_shifts(
    frames: np.ndarray, starts_s: np.ndarray, durations_s: np.ndarray, mask: np.ndarray, pixel_mm: PixelSize
) -> dict[int, np.ndarray]:
    """Return each shift in mm by the index of the first frame after it, from the minutes before and after."""
    box = find_bounding_box(mask, pixel_mm)
    totals = np.cumsum(np.pad(resample_to_coarse_grid(frames, pixel_mm), ((1, 0), (0, 0), (0, 0))), axis=0, dtype=float)
    recorded_s = np.concatenate([[0], np.cumsum(durations_s)])

    def match_across_frame(index: int) -> Match:
        first = min(int(np.searchsorted(recorded_s, recorded_s[index] - COMPARED_S - 1)), index - 1)
        last = min(int(np.searchsorted(recorded_s, recorded_s[index] + COMPARED_S - 1)), len(frames))
        before, after = (totals[index] - totals[first]), (totals[last] - totals[index])
        return match_template(before.astype(np.float32), after.astype(np.float32), box, MOTION_SEARCH_RADIUS_MM)

    matches = {
        index: match_across_frame(index)
        for index in range(1, len(frames))
        if starts_s[index] > SETTLED_S + COMPARED_S / 2
    }
    confident = {
        index: match
        for index, match in matches.items()
        if match.correlation > MIN_CORRELATION and match.gain > MIN_GAIN and np.hypot(*match.shift_mm) > MIN_SHIFT_MM
    }
    shifts: dict[int, np.ndarray] = {}
    for index in sorted(confident, key=lambda index: -np.hypot(*confident[index].shift_mm)):
        if all(abs(recorded_s[index] - recorded_s[other]) > COMPARED_S for other in shifts):
            shifts[index] = confident[index].shift_mm
    return dict(sorted(shifts.items()))


def correct_motion(
    frames: np.ndarray, starts_s: np.ndarray, shifts: dict[int, np.ndarray], pixel_mm: PixelSize
) -> np.ndarray:
    """Translate every frame to the patient's position at REFERENCE_TIME_S, where the mask applies."""
    if not shifts:
        return frames
    steps_mm = np.zeros((len(frames), 2))
    steps_mm[list(shifts)] = list(shifts.values())
    offsets_mm = np.cumsum(steps_mm, axis=0)
    offsets_mm -= offsets_mm[np.abs(starts_s - REFERENCE_TIME_S).argmin()]
    return np.stack([shift_image(frame, -offset, pixel_mm) for frame, offset in zip(frames, offsets_mm, strict=True)])
