"""Simulating other contrast phases, as nearly all of KiTS is late arterial."""

import torch
from torch import Tensor

from custom_nets.transforms.ct.augmentation.base import (
    UNENHANCED_HU,
    CropBatch,
    RandCropTransformd,
    compute_masked_mean,
)

BONE_HU = 250.0
MIN_UNENHANCED_TUMOUR_MM2 = 1000.0  # The section of a tumour of 36 mm.
MIN_CYST_CONTRAST_HU = 14.0


def find_bone(crops: CropBatch) -> Tensor:
    """High attenuation away from the kidney with what it encloses, such as a vertebra's marrow."""
    is_dense = (crops.hu > BONE_HU) & (crops.dilate(crops.kidney, 4.8) < 0.1)
    return (2.5 * crops.blur(crops.compute_closing(is_dense, 6.4), 1.2)).clamp(max=1) * (1 - crops.kidney)


def ignore_invisible_lesions(crops: CropBatch, is_unenhanced: Tensor) -> None:
    """To demand a lesion that does not show would teach false positives."""
    is_small = crops.compute_area_mm2(crops.tumour) < MIN_UNENHANCED_TUMOUR_MM2
    crops.ignore(1, is_unenhanced & is_small & (crops.dilate(crops.tumour, 1.6) > 0))
    contrast_hu = compute_masked_mean(crops.hu, crops.parenchyma) - compute_masked_mean(crops.hu, crops.cyst)
    crops.ignore(2, (contrast_hu < MIN_CYST_CONTRAST_HU) & (crops.dilate(crops.cyst, 1.6) > 0))


class RandUnenhancedd(RandCropTransformd):
    """Removes the contrast, and retains noise, bone and the position of each edge.

    An edge pixel mixes the darkest and the brightest tissue near it. The mix is retained while each of the two loses
    its enhancement, as merely clipping the values would move the edge outwards.
    """

    def augment(self, crops: CropBatch) -> None:
        uniform, is_enhanced, smooth = crops.sample_uniform, crops.is_enhanced, crops.blur(crops.hu, 0.7)
        kidney_hu, organ_hu, residual = uniform(20, 42), uniform(38, 64), uniform(0, 0.06)

        def remove_contrast(hu: Tensor, kidney: Tensor) -> Tensor:
            others = UNENHANCED_HU + (organ_hu - UNENHANCED_HU) * ((hu - UNENHANCED_HU) / 45).clamp(0, 1)
            others = others - 12 * ((hu - 120) / 120).clamp(0, 1)
            return torch.minimum(hu, torch.lerp(others, kidney_hu + residual * (hu - 100), kidney))

        darkest, brightest = crops.erode(smooth, 1.6), crops.dilate(smooth, 1.6)
        hu = torch.lerp(
            remove_contrast(darkest, crops.kidney),
            remove_contrast(brightest, crops.dilate(crops.kidney, 1.6)),
            (smooth - darkest) / (brightest - darkest + 1e-3),
        )
        hu = hu + (crops.hu - smooth).clamp(-30, 30) / (1 + ((brightest - darkest) / 70) ** 2)
        hu = hu + crops.sample_noise() * uniform(2, 11) * crops.compute_tissue_weight()
        crops.hu = torch.where(is_enhanced, torch.lerp(hu, crops.hu, find_bone(crops)), crops.hu)
        ignore_invisible_lesions(crops, is_enhanced)


class RandFadeContrastd(RandCropTransformd):
    """Retains a fraction of the enhancement, as in a poor injection, a failing kidney or a flattened export."""

    def augment(self, crops: CropBatch) -> None:
        fraction = crops.sample_uniform(0.12, 0.7)
        retained = fraction * (1 - crops.sample_uniform(0, 0.5) * crops.kidney)
        retained = torch.maximum(retained, find_bone(crops) * crops.sample_bernoulli(0.5))
        crops.hu = crops.hu - (crops.hu - UNENHANCED_HU).clamp(min=0) * (1 - retained) * crops.is_enhanced
        ignore_invisible_lesions(crops, fraction < 0.25)


class RandLatePhased(RandCropTransformd):
    """Nephrographic and excretory phases: cortex and medulla even out, vessels fade, and the urine opacifies."""

    def __init__(self, prob: float = 1.0, urine_prob: float = 0.5) -> None:
        super().__init__(prob)
        self.urine_prob = urine_prob

    def augment(self, crops: CropBatch) -> None:
        uniform, parenchyma, smooth = crops.sample_uniform, crops.parenchyma, crops.blur(crops.hu, 0.9)
        enhancement = (smooth - UNENHANCED_HU).clamp(min=0)
        interior = crops.erode(parenchyma, 1.6) * (enhancement / 15).clamp(max=1)
        local_mean = crops.blur(enhancement * interior, 7) / crops.blur(interior, 7).clamp(min=1e-3)
        evened = enhancement + uniform(0.6, 1.15) * crops.blur(interior, 0.8) * (local_mean - enhancement)
        gain = (uniform(50, 160) / compute_masked_mean(enhancement, interior).clamp(min=1)).clamp(0.35, 1.4)
        masses = (crops.kidney - parenchyma) * enhancement * (gain * uniform(0.6, 1.1)).clamp(max=1)
        others = torch.lerp(
            torch.minimum(enhancement, 0.25 * enhancement + uniform(20, 80)), enhancement, find_bone(crops)
        )
        hu = crops.hu - enhancement + parenchyma * evened * gain + masses + (1 - crops.kidney) * others
        urine = crops.find_sinus() * (smooth > uniform(-90, 0)) * (crops.sample_field(8) > uniform(-1, 0.8))
        hu = hu + uniform(150, 900) * crops.blur(urine, uniform(0.5, 1.3)) * crops.sample_bernoulli(self.urine_prob)
        crops.hu = torch.where(crops.is_enhanced, hu, crops.hu)


class RandEnhancementd(RandCropTransformd):
    """More or less contrast in the same phase, unevenly between and within the kidney, its tumour and other organs."""

    def augment(self, crops: CropBatch) -> None:
        uniform, kidney = crops.sample_uniform, crops.kidney
        gain = 1 + crops.sample_normal(0.14) * crops.parenchyma + crops.sample_normal(0.13) * crops.tumour
        gain = gain * uniform(0.7, 1.3) * (uniform(0, 0.3) * crops.sample_field(60) * (1 - kidney)).exp()
        gain = gain * (uniform(0, 0.25) * crops.sample_field(45) * kidney * crops.sample_bernoulli(0.3)).exp()
        crops.hu = crops.hu + (crops.hu - UNENHANCED_HU).clamp(min=0) * (gain - 1)
