"""Recognising a horseshoe kidney in a mask, and dividing it at the isthmus. Orientation is canonical."""

import numpy as np
from scipy import ndimage

from custom_nets.analysis.image_ops import select_seeded_components

MAX_GAP_FRACTION = 0.12  # Of the height. A fibrous isthmus takes up no tracer.
MIN_NOTCH_FRACTION = 0.35  # Of the height, between the upper poles.
MIN_WIDTH_TO_HEIGHT = 0.75
ISTHMUS_SEARCH_FRACTION = 0.12  # Of the distance between the upper poles, on each side of their midpoint.


def find_upper_pole_columns(mask: np.ndarray) -> tuple[float, float] | None:
    """Return the columns of the two limbs if the foreground has the shape of a U, else None."""
    if not mask.any():
        return None
    box = ndimage.find_objects((mask > 0).view(np.uint8))[0]
    shape = mask[box] > 0
    height, width = shape.shape
    gap = max(round(MAX_GAP_FRACTION * height), 1)
    shape = ndimage.binary_closing(np.pad(shape, gap), np.ones((1, gap + 1)))[gap:-gap, gap:-gap] | shape
    if width < max(MIN_WIDTH_TO_HEIGHT * height, 8) or not shape.any(axis=0).all():
        return None
    tops, bottoms = shape.argmax(axis=0), shape[::-1].argmax(axis=0)
    notch = width // 4 + int(tops[width // 4 : -width // 4].argmax())
    upper_notch, lower_notch = (edge[notch] - max(edge[:notch].min(), edge[notch:].min()) for edge in (tops, bottoms))
    is_connected = select_seeded_components(shape, shape & (np.arange(width) == 0))[:, -1].any()
    if not is_connected or upper_notch < max(MIN_NOTCH_FRACTION * height, 2 * lower_notch):
        return None
    columns = np.nonzero(shape[: tops[notch]])[1]
    return box[1].start + columns[columns < notch].mean(), box[1].start + columns[columns > notch].mean()


def divide_horseshoe(mask: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Relabel a horseshoe kidney at the column with the fewest counts near its midline. Return other masks as is."""
    if (poles := find_upper_pole_columns(mask)) is None:
        return mask
    columns = np.arange(mask.shape[1])
    radius = max(ISTHMUS_SEARCH_FRACTION * (poles[1] - poles[0]), 0.5)
    profile = ndimage.gaussian_filter1d((image * (mask > 0)).sum(axis=0, dtype=float), radius / 2)
    boundaries = np.flatnonzero(np.abs(columns - 0.5 - np.mean(poles)) <= radius)
    boundary = boundaries[(profile[boundaries - 1] + profile[boundaries]).argmin()]
    return ((mask > 0) * np.where(columns < boundary, 1, 2)).astype(np.uint8)
