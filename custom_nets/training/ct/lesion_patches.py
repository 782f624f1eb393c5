"""Real tumours, cut from the training slices so that they can be pasted into other kidneys."""

import cv2
import numpy as np

from custom_nets.analysis.image_ops import resize_image
from custom_nets.ct.segmentation.resampling import denormalise_to_hu
from custom_nets.transforms.ct.augmentation.lesion_synthesis import PATCH_DIAMETERS

PATCH_SIZE = 56
DIAMETER_RANGE_MM = (12.0, 75.0)
MIN_PARENCHYMA_MM2 = 250.0  # From which the enhancement is read.


def describe_tumour(intensity: np.ndarray, label: np.ndarray, pixel_mm: float) -> dict[str, float] | None:
    """Return None unless the slice has exactly one tumour, which is compact and can be scaled to a small one."""
    if not (is_tumour := label == 2).any():
        return None
    component_count, _, boxes, centres = cv2.connectedComponentsWithStats(is_tumour.view(np.uint8))
    diameter = 2 * float(np.sqrt(is_tumour.sum() / np.pi))
    if (
        component_count != 2
        or (label == 1).sum() * pixel_mm**2 < MIN_PARENCHYMA_MM2
        or not DIAMETER_RANGE_MM[0] < diameter * pixel_mm < DIAMETER_RANGE_MM[1]
        or boxes[1, 2:4].max() > 0.85 * PATCH_DIAMETERS * diameter
    ):
        return None
    return {
        "column": float(centres[1, 0]),
        "row": float(centres[1, 1]),
        "diameter": diameter,
        "diameter_mm": diameter * pixel_mm,
        "kidney_hu": float(denormalise_to_hu(intensity[label == 1] / 255).mean()),
    }


def extract_tumour_patch(
    planes: np.ndarray | None = None, tumour: dict[str, float] | None = None
) -> dict[str, np.ndarray]:
    """`tumour_patch` is uint8 intensity and tumour fraction. `tumour_patch_scale` is diameter_mm and kidney_hu.

    Without arguments the patch is empty.
    """
    patch, scale = np.zeros((2, PATCH_SIZE, PATCH_SIZE), np.uint8), [1.0, 0.0]
    if planes is not None and tumour:
        size, centre = (round(PATCH_DIAMETERS * tumour["diameter"]),) * 2, (tumour["column"], tumour["row"])
        for target, plane in zip(patch, (planes[0], np.uint8(255) * (planes[1] == 2)), strict=True):
            target[:] = resize_image(cv2.getRectSubPix(plane, size, centre), target.shape)
        scale = [tumour["diameter_mm"], tumour["kidney_hu"]]
    return {"tumour_patch": patch, "tumour_patch_scale": np.array(scale, np.float32).reshape(2, 1, 1)}
