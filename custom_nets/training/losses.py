"""PST-UNet's boundary-weighted loss."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

BOUNDARY_WINDOW = 31
BOUNDARY_GAIN = 5
MIN_FOREGROUND_PIXELS = 10


def compute_boundary_weights(label: Tensor) -> Tensor:
    """1 far from an edge, and up to 6 where a pixel differs from its surroundings."""
    rows, columns = (
        ((indices[:, None] - indices).abs() <= BOUNDARY_WINDOW // 2).to(label.dtype) / BOUNDARY_WINDOW
        for indices in (torch.arange(length, device=label.device) for length in label.shape[-2:])
    )
    return 1 + BOUNDARY_GAIN * (rows @ label @ columns - label).abs()  # A zero-padded box mean.


class StructureLoss(nn.Module):
    """Weighted cross-entropy plus weighted IoU (Wei et al., F3Net, AAAI 2020), of (B, C, H, W) logits.

    With `pool_batch` the IoU is taken over the whole batch, so that empty slices do not outweigh the others. That lets
    a large lesion outweigh a small one, so `per_image_weight` adds the Dice loss of each image that shows the region.
    `region_weights` has one entry a channel.
    """

    def __init__(
        self,
        pool_batch: bool = False,
        per_image_weight: float = 0.0,
        region_weights: Sequence[float] = (1.0,),
        entropy_weight: float = 1.0,
    ) -> None:
        super().__init__()
        self.pool_batch, self.entropy_weight = pool_batch, entropy_weight
        self.per_image_weight, self.region_weights = per_image_weight, region_weights

    def forward(self, logits: Tensor, label: Tensor) -> Tensor:
        weights = compute_boundary_weights(label)
        entropy = functional.binary_cross_entropy_with_logits(logits, label, weights, reduction="none")
        probability = logits.sigmoid()
        # For labels of 0 and 1 this is the usual product. For soft ones it is largest at the label itself.
        total = (weights * (probability + label)).sum((2, 3))
        intersection = (total - (weights * (probability - label).abs()).sum((2, 3))) / 2
        is_present = label.sum((2, 3)) > MIN_FOREGROUND_PIXELS
        dice_losses = (is_present * (1 - 2 * intersection / (total + 1))).sum(0) / (is_present.sum(0) + 1)
        if self.pool_batch:
            total, intersection = total.sum(0, keepdim=True), intersection.sum(0, keepdim=True)
        losses = self.entropy_weight * (entropy.sum((2, 3)) / weights.sum((2, 3))).mean(0)
        losses = losses + (1 - (intersection + 1) / (total - intersection + 1)).mean(0)
        weighted = zip(losses + self.per_image_weight * dice_losses, itertools.cycle(self.region_weights))
        return torch.stack([loss * weight for loss, weight in weighted]).mean()
