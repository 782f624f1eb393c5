"""Turning a teacher's probabilities into labels, with the uncertain pixels ignored."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from custom_nets.ct.io.scan import WINDOW_HU
from custom_nets.ct.segmentation.lesion_classification import MIN_CYST_CONTRAST_HU

CLASS_BITS = 3  # Of a label byte. The next three bits ignore kidney, tumour and cyst.
SCAN_CLASSES = ("normal", "cyst", "stone", "tumour", "no_tumour")
UNCERTAIN_RANGE = (0.2, 0.7)  # A pixel is certain if all variants lie below it, or all above.
MIN_CONFIDENCE = 0.87  # The mean probability of an accepted component.
MIN_KIDNEY_PIXELS, MIN_KIDNEY_SLICES = 400, 3
MIN_CYST_CONTRAST = MIN_CYST_CONTRAST_HU / (WINDOW_HU[1] - WINDOW_HU[0])
MIN_MASS_PIXELS = 15
NEARBY_SLICES, NEARBY_PIXELS = 6, 12


@dataclass(frozen=True)
class PseudoLabels:
    path: Path
    """A (slices, rows, columns) array of label bytes."""
    class_areas_mm2: list[list[float]]
    is_usable: list[bool]


def dilate(mask: Tensor, radius: int) -> Tensor:
    return functional.max_pool2d(mask.float(), 2 * radius + 1, 1, radius) > 0


def erode(mask: Tensor, radius: int) -> Tensor:
    return ~dilate(~mask, radius)


def select_kidneys(kidney: Tensor) -> Tensor:
    """Return the large and confident 3D components of (slices, 1, rows, columns) probabilities."""
    probabilities = kidney[:, 0].cpu().numpy()
    components, count = ndimage.label(probabilities > 0.5)
    is_accepted = np.zeros(count + 1, dtype=bool)
    for number, box in enumerate(ndimage.find_objects(components), start=1):
        values = probabilities[box][components[box] == number]
        is_large = len(values) >= MIN_KIDNEY_PIXELS and box[0].stop - box[0].start >= min(
            MIN_KIDNEY_SLICES, len(kidney)
        )
        is_accepted[number] = is_large and values.mean() > MIN_CONFIDENCE
    return torch.from_numpy(is_accepted[components])[:, None].to(kidney.device)


def apply_scan_class(variants: Tensor, intensity: Tensor, scan_class: str | None) -> Tensor:
    """Return the (variants, slices, 3, rows, columns) probabilities that `scan_class` allows."""
    kidney, tumour, cyst = variants.split(1, 2)
    if scan_class not in (None, "tumour"):
        tumour, cyst = 0 * tumour, (tumour + cyst).clamp(max=1) * (scan_class != "normal")
    # Unenhanced parenchyma is nearly as dark as fluid, so a cyst must be clearly darker than it.
    is_cyst = cyst.mean(0) > 0.5
    interior, parenchyma = erode(is_cyst, 1), erode((kidney.mean(0) > 0.5) & ~is_cyst, 1)
    cyst_intensity = (intensity * interior).sum((1, 2, 3), keepdim=True) / interior.sum((1, 2, 3), keepdim=True)
    is_isodense = cyst_intensity > intensity[parenchyma].nanmedian() - MIN_CYST_CONTRAST
    return torch.cat([kidney, tumour, cyst * ~is_isodense], 2)


def derive_labels(variants: Tensor, intensity: Tensor, scan_class: str | None) -> tuple[Tensor, Tensor, Tensor]:
    """Return probabilities and ignore masks, each (slices, 3, rows, columns), and whether each slice is usable.

    Args:
        variants: The teacher's probabilities under each test-time augmentation, for consecutive slices of one patient.
        intensity: The slices, (slices, 1, rows, columns) in 0-1.
        scan_class: One of SCAN_CLASSES, which overrules the teacher's class of a mass.
    """
    variants = apply_scan_class(variants, intensity, scan_class)
    mean, is_possible = variants.mean(0), variants.amax(0) > UNCERTAIN_RANGE[0]
    accepted = select_kidneys(mean[:, :1])
    near_accepted = dilate(accepted, 1)
    probabilities = mean * near_accepted
    is_uncertain = is_possible & ((variants.amin(0) < UNCERTAIN_RANGE[1]) | ~near_accepted)
    ignore = dilate(erode(is_uncertain, 1), 3)  # The erosion spares ordinary edges.
    # Far from the accepted kidneys, an uncertain region is another organ.
    nearby = functional.max_pool1d(accepted.float().flatten(1).T, 2 * NEARBY_SLICES + 1, 1, NEARBY_SLICES).T
    ignore &= dilate(nearby.reshape(accepted.shape), NEARBY_PIXELS)
    ignore[:, 1:] |= is_uncertain[:, 1:] & near_accepted
    is_labelled = probabilities > 0.5
    if scan_class == "tumour":
        ignore[:, 1:] = ignore.any(1, keepdim=True)
    elif scan_class != "cyst":  # A dilated collecting system looks like a cyst.
        ignore[:, ::2] |= dilate(is_labelled[:, 2:], 2)
    # A kidney that the teacher misses in all slices must not be learnt as background.
    for half, ignore_half in zip(accepted.chunk(2, -1), ignore.chunk(2, -1), strict=True):
        ignore_half |= half.sum() < MIN_KIDNEY_PIXELS // 4
    if scan_class not in (None, "tumour"):
        ignore[:, 1] = False
    areas, uncertain_area = is_labelled.sum((2, 3)), (ignore & is_possible)[:, 0].sum((1, 2))
    is_usable = uncertain_area <= 0.6 * areas[:, 0]
    if scan_class in ("tumour", "cyst"):  # Where the teacher misses the mass, its absence is not learnt.
        channel = 1 if scan_class == "tumour" else 2
        ignore[:, channel:] |= (areas[:, channel] < MIN_MASS_PIXELS).view(-1, 1, 1, 1)
        is_usable &= (areas[:, 1] >= MIN_MASS_PIXELS) | (scan_class == "cyst")
    return probabilities, ignore, is_usable | (scan_class not in (None, "tumour"))


def encode_labels(probabilities: Tensor, ignore: Tensor, size: tuple[int, ...]) -> np.ndarray:
    """Return (slices, *size) label bytes."""
    fine = functional.interpolate(torch.cat([probabilities, ignore.float()], 1), size, mode="bilinear")
    mass_probability, mass_index = fine[:, 1:3].max(1)
    codes = (fine[:, 0] > 0.5) * torch.where(mass_probability > 0.5, 2 + mass_index, 1)
    for channel in range(3):
        codes += (fine[:, 3 + channel] > 0.5) * (4 << channel)
    return codes.to(torch.uint8).cpu().numpy()
