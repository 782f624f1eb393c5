"""From the network's logits to a planar mask."""

import numpy as np
from scipy import ndimage, special

from custom_nets.analysis.image_ops import resize_image
from custom_nets.nm.segmentation.preprocessing import compute_letterbox

MIN_KIDNEY_FRACTION = 0.0005  # Of the image's area.
MIN_CONFIDENCE = 0.8  # For the 75th percentile of a kidney's probabilities.
MIN_POLE_CONFIDENCE = 0.65  # Lower, since it is adjacent to a confident kidney.
MINOR_COMPONENT_FRACTION = 0.3
MAX_POLE_OFFSET = 0.6  # Horizontal, in widths of the kidney.
MIN_FRAGMENT_LEVEL = 0.3  # From the background to the kidneys' 75th percentile.
MIN_FRAGMENT_CONTRAST = 5.0  # Of the kidneys over the background. With less, the spleen could pass.
MAX_SCARRED_LENGTH_RATIO = 1.5  # To the other kidney's length.


def convert_logits_to_probabilities(logits: np.ndarray, shape: tuple[int, ...], aspect: float) -> np.ndarray:
    """Convert (3, key frames, size, size) logits to (3, rows, columns) probabilities in canonical orientation."""
    averaged = logits.mean(axis=1)[:, *compute_letterbox(shape, aspect, logits.shape[-1])]
    return special.softmax(np.stack([resize_image(np.ascontiguousarray(plane), shape) for plane in averaged]), axis=0)


def convert_logits_to_mask(logits: np.ndarray, shape: tuple[int, int], aspect: float) -> np.ndarray:
    """Convert (3, key frames, size, size) logits to a canonical mask with at most one kidney a side."""
    probability = convert_logits_to_probabilities(logits, shape, aspect)
    mask = np.where(probability[0] < 0.5, probability[1:].argmax(axis=0) + 1, 0).astype(np.uint8)
    relabel_minor_components(mask)
    for label in (1, 2):
        components, count = ndimage.label(mask == label)
        mask[mask == label] = 0
        if count:
            largest = components == np.bincount(components.ravel(), probability[label].ravel())[1:].argmax() + 1
            kidney = ndimage.binary_fill_holes(largest | find_detached_pole(components, largest, probability[label]))
            if kidney.mean() >= MIN_KIDNEY_FRACTION and np.percentile(1 - probability[0][kidney], 75) >= MIN_CONFIDENCE:
                mask[kidney & (mask == 0)] = label
    return mask


def find_detached_pole(components: np.ndarray, largest: np.ndarray, probability: np.ndarray) -> np.ndarray:
    """Return confident components directly above or below `largest`: a pole beyond a scar, or a second moiety."""
    pole, (rows, columns) = np.zeros_like(largest), np.nonzero(largest)
    for number, (row_slice, column_slice) in enumerate(ndimage.find_objects(components), start=1):
        component, width = components == number, np.ptp(columns) + 1
        gap = max(row_slice.start - rows.max(), rows.min() - row_slice.stop)
        is_in_line = abs((column_slice.start + column_slice.stop) / 2 - columns.mean()) < MAX_POLE_OFFSET * width
        is_confident = (
            component.sum() > MINOR_COMPONENT_FRACTION * len(rows)
            and np.percentile(probability[component], 75) >= MIN_POLE_CONFIDENCE
        )
        if (
            is_confident
            and is_in_line
            and gap < width
            and max(row_slice.stop, rows.max()) - min(row_slice.start, rows.min()) < 3 * width
        ):
            pole |= component
    return pole


def add_cortical_fragments(mask: np.ndarray, image: np.ndarray) -> np.ndarray:
    """In a static image, add mostly unsegmented components of renal intensity that are in line with a kidney."""
    boxes = ndimage.find_objects(mask)
    if len(boxes) < 2 or None in boxes:
        return mask
    lengths = [rows.stop - rows.start for rows, _ in boxes]
    smooth = ndimage.gaussian_filter(image.astype(float), max(lengths) / 40)
    distance = ndimage.distance_transform_edt(mask == 0) / max(lengths)
    surrounding = smooth[(distance > 0.1) & (distance < 0.4)]
    level, background = np.percentile(smooth[mask > 0], 75), np.median(surrounding) if surrounding.size else np.inf
    if level < MIN_FRAGMENT_CONTRAST * background:
        return mask
    components, _ = ndimage.label(smooth > background + MIN_FRAGMENT_LEVEL * (level - background))
    result, max_area = mask.copy(), 0.6 * np.bincount(mask.ravel())[1:].max()
    for number, (rows, columns) in enumerate(ndimage.find_objects(components), start=1):
        fragment = components == number
        if not max_area / 10 < fragment.sum() < max_area or (mask[fragment] > 0).mean() > 0.8:
            continue
        for label, (kidney_rows, kidney_columns) in enumerate(boxes, start=1):
            length = max(rows.stop, kidney_rows.stop) - min(rows.start, kidney_rows.start)
            is_in_line = kidney_columns.start <= (columns.start + columns.stop) / 2 < kidney_columns.stop
            if is_in_line and length <= MAX_SCARRED_LENGTH_RATIO * lengths[2 - label]:
                result[fragment & (result == 0)] = label
    return result


def recover_pelvic_kidney(mask: np.ndarray, geometric_mean_mask: np.ndarray) -> np.ndarray:
    """Prefer `geometric_mean_mask` for a pelvic kidney. At normal height the anterior view only adds the liver."""
    for label, other in ((1, 2), (2, 1)):
        rows, other_rows = (np.nonzero(geometric_mean_mask == value)[0] for value in (label, other))
        is_low = len(rows) and len(other_rows) and rows.min() > other_rows.mean()
        if is_low and (mask == label).sum() < len(rows):
            return geometric_mean_mask
    return mask


def relabel_minor_components(mask: np.ndarray) -> None:
    """Give a connected component its majority label if the other label is under MINOR_COMPONENT_FRACTION of it."""
    components, count = ndimage.label(mask)
    for number in range(1, count + 1):
        sizes = np.bincount(mask[components == number], minlength=3)[1:]
        if sizes.min() < MINOR_COMPONENT_FRACTION * sizes.max():
            mask[components == number] = sizes.argmax() + 1
