"""Adding small lesions to the kidney of a training crop, as real data has few of them."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from custom_nets.transforms.ct.augmentation.base import (
    UNENHANCED_HU,
    CropBatch,
    RandCropTransformd,
    compute_masked_mean,
    convert_to_hu,
)

MIN_PARENCHYMA_MM2 = 300.0
BONE_HU = 240.0
PATCH_DIAMETERS = 1.75  # The edge length of a tumour patch, in diameters of its tumour.


def sample_lesion_offsets_mm(crops: CropBatch) -> tuple[Tensor, Tensor]:
    """Return each pixel's x and y from a random point of parenchyma, on rotated and slightly stretched axes.

    The point lies more often at the kidney's surface, from which a lesion bulges.
    """
    surface = (1 - crops.blur(crops.kidney, 3.2)).clamp(0, 1) * crops.sample_bernoulli(0.6) + 0.02
    weights = ((crops.parenchyma * crops.loss_masks[0] > 0.9) * surface).amax(1, keepdim=True)
    race = weights / -crops.sample_uniform(1e-9, 1 - 1e-6, weights.shape[1:]).log()  # Weighted sampling by argmax.
    index, (rows, columns) = race.flatten(1).argmax(1).view(-1, 1, 1, 1), weights.shape[2:]
    y = (torch.arange(rows, device=index.device)[:, None] - index // columns) * crops.pixel_mm + crops.sample_normal(
        2.5
    )
    x = (torch.arange(columns, device=index.device) - index % columns) * crops.pixel_mm + crops.sample_normal(2.5)
    angle, stretch = crops.sample_uniform(0, 2 * math.pi), crops.sample_normal(0.07).exp()
    return (x * angle.cos() - y * angle.sin()) * stretch, (x * angle.sin() + y * angle.cos()) / stretch


def insert_lesion(crops: CropBatch, fractions: Tensor, lesion_hu: Tensor) -> Tensor:
    """Blend the lesion in, sparing other lesions and bone, and return its label."""
    has_kidney = crops.compute_area_mm2(crops.parenchyma * crops.loss_masks[0]) > MIN_PARENCHYMA_MM2
    is_bone = (crops.hu > BONE_HU) * (1 - crops.kidney)
    fractions = fractions * has_kidney * (1 - crops.tumour) * (1 - crops.cyst) * (1 - is_bone)
    crops.hu = crops.hu + crops.blur(fractions, crops.sample_uniform(0.4, 1.5)) * (lesion_hu - crops.hu)
    crops.kidney = torch.maximum(crops.kidney, fractions)
    crops.loss_masks = [torch.maximum(mask, (fractions > 0.1).float()) for mask in crops.loss_masks]
    return fractions


class RandPasteTumourd(RandCropTransformd):
    """Pastes a real tumour, scaled into `across_mm` and matched to the kidney's enhancement.

    This is TumorCP (Yang et al., MICCAI 2021). Unenhanced crops and those that show a tumour are left unchanged.
    """

    def __init__(self, prob: float, across_mm: tuple[float, float] = (11.0, 45.0)) -> None:
        super().__init__(prob)
        self.across_mm = across_mm

    def augment(self, crops: CropBatch) -> None:
        source_diameter_mm, source_kidney_hu = crops.tensors["tumour_patch_scale"].split(1, 1)
        zoom = (crops.sample_log_uniform(*self.across_mm) / source_diameter_mm).clamp(0.35, 1.15)
        grid = torch.cat(sample_lesion_offsets_mm(crops), 1) / (zoom * source_diameter_mm * PATCH_DIAMETERS / 2)
        fine_grid = functional.interpolate(grid, scale_factor=2.0, mode="bilinear").permute(0, 2, 3, 1)
        patch = functional.grid_sample(crops.tensors["tumour_patch"] / 255, fine_grid, align_corners=False)
        intensity, fractions = functional.avg_pool2d(patch, 2).split(1, 1)
        enhancement_hu = compute_masked_mean(crops.hu, crops.parenchyma) - UNENHANCED_HU
        gain = (enhancement_hu / (source_kidney_hu - UNENHANCED_HU).clamp(min=30)).clamp(0.4, 1.8)
        hu = convert_to_hu(intensity)
        hu = hu + (hu - UNENHANCED_HU).clamp(min=0) * (gain * crops.sample_uniform(0.6, 1.15) - 1)
        hu = hu + crops.sample_noise() * crops.sample_uniform(0, 12) * (1.15 - zoom)  # Shrinking averaged its noise.
        is_eligible = crops.is_enhanced & (crops.compute_area_mm2(crops.tumour) < 1)
        crops.tumour = torch.maximum(crops.tumour, insert_lesion(crops, fractions * is_eligible, hu))


class RandDrawCystd(RandCropTransformd):
    """Adds up to three round, homogeneous masses of fluid. Small ones are brighter, by partial volume."""

    def augment(self, crops: CropBatch) -> None:
        for probability in (1.0, 0.35, 0.15):
            radius_mm = crops.sample_log_uniform(3, 16) * (
                1 + crops.sample_uniform(0.5, 1.8) * crops.sample_bernoulli(0.2)
            )
            depth_mm = radius_mm * (1 + 0.03 * crops.sample_field(11)) - torch.hypot(*sample_lesion_offsets_mm(crops))
            fractions = (depth_mm / crops.pixel_mm + 0.5).clamp(0, 1) * crops.sample_bernoulli(probability)
            hu = crops.sample_uniform(-4, 22) + crops.sample_uniform(0, 45) / radius_mm
            hu = torch.minimum(hu, compute_masked_mean(crops.hu, crops.parenchyma) - crops.sample_uniform(16, 32))
            hu = hu + crops.sample_noise() * crops.sample_uniform(3, 12)
            crops.cyst = torch.maximum(crops.cyst, insert_lesion(crops, fractions, hu))
