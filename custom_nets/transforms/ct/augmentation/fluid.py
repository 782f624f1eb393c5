"""Simulating fluid and oral contrast around the kidney. Neither changes the label."""

import torch

from custom_nets.transforms.ct.augmentation.base import CropBatch, RandCropTransformd


class RandFillOrgand(RandCropTransformd):
    """Fills some of the fluid away from the kidney with contrast, as in a stomach, a loop of bowel or a bladder."""

    def augment(self, crops: CropBatch) -> None:
        smooth = crops.blur(crops.hu, 1.5)
        is_fluid = (smooth > -15) & (smooth < crops.sample_uniform(30, 60)) & (crops.dilate(crops.kidney, 3.2) < 0.1)
        filling = crops.compute_opening(is_fluid & (crops.sample_field(60) > -0.3), 3.2) * crops.loss_masks[0]
        added_hu = crops.sample_log_uniform(50, 350) * (1 + 0.12 * crops.sample_field(20))
        crops.hu = crops.hu + (3 * crops.blur(filling, 2.4) - 1).clamp(0, 1) * added_hu


class RandAddFluidd(RandCropTransformd):
    """Replaces fat with fluid: around the organs, as in ascites or a lean patient, or in the sinus, as in urine."""

    def augment(self, crops: CropBatch) -> None:
        uniform, in_sinus = crops.sample_uniform, crops.sample_bernoulli(0.35)
        in_body = (6 * crops.blur(crops.hu > -40, 11) - 0.7).clamp(0, 1)
        region = torch.where(
            in_sinus,
            crops.blur(crops.find_sinus(), 1.2),
            (crops.sample_field(64) + uniform(0.3, 1.5)).clamp(0, 1) * in_body,
        )
        fluid_hu = torch.where(in_sinus, uniform(0, 22), uniform(-45, 22)) + crops.sample_noise() * uniform(3, 11)
        crops.hu = crops.hu + region * (fluid_hu - crops.hu).clamp(min=0) * (1 - crops.kidney)
