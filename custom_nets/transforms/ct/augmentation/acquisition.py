"""Simulating other scanners and exports."""

import torch

from custom_nets.ct.io.scan import WINDOW_HU
from custom_nets.transforms.ct.augmentation.base import CropBatch, RandCropTransformd


class RandScannerd(RandCropTransformd):
    """Calibration, noise, a softer or sharper kernel, a narrower display window and coarse quantisation."""

    def augment(self, crops: CropBatch) -> None:
        uniform, bernoulli, tissue = crops.sample_uniform, crops.sample_bernoulli, crops.compute_tissue_weight()
        noise = crops.blur(crops.sample_noise(), uniform(0.3, 1.0)) * uniform(3, 26) * bernoulli(0.45)
        hu = crops.hu + tissue * (crops.sample_normal(7) + noise)
        # Blurring before the window lets fat, which lies below the window, erode bright edges.
        hu = hu - (1 - tissue) * uniform(0, 30) * bernoulli(0.3)
        blur_weight = torch.where(bernoulli(0.7), 1, uniform(-0.8, 0)) * bernoulli(0.35)
        hu = torch.lerp(hu, crops.blur(hu, uniform(0.5, 1.7)), blur_weight)
        hu = hu + (hu - (WINDOW_HU[1] - 50)).clamp(min=0) * uniform(0, 2)
        step_hu = 0.1 + uniform(2, 8) * bernoulli(0.2)
        hu = ((hu - WINDOW_HU[0]) / step_hu).round() * step_hu + WINDOW_HU[0]
        crops.hu = hu.clamp(
            WINDOW_HU[0] + uniform(0, 35) * bernoulli(0.06), WINDOW_HU[1] - uniform(0, 100) * bernoulli(0.25)
        )
