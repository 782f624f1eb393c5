"""Triplet attention (Misra et al., "Rotate to Attend", WACV 2021)."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class AxisGate(nn.Module):
    """Weights in 0-1 for the plane that remains when one axis of a feature map is collapsed."""

    def __init__(self, axis: int) -> None:
        super().__init__()
        self.axis = axis
        self.conv = nn.Conv2d(2, 1, 7, padding=3, bias=False)
        self.norm = nn.BatchNorm2d(1, momentum=0.01)

    def forward(self, features: Tensor) -> Tensor:
        """(B, C, H, W) to the same shape with `axis` of length 1."""
        planes = torch.stack([self.pool_maximum(features), features.sum(self.axis) / features.shape[self.axis]], dim=1)
        return self.norm(self.conv(planes)).sigmoid().squeeze(1).unsqueeze(self.axis)

    def pool_maximum(self, features: Tensor) -> Tensor:
        if not features.requires_grad or self.axis == 1:
            return features.amax(self.axis)
        # Pooling saves the index of each maximum, so its backward pass is much cheaper than amax's.
        kernel = [features.shape[2], 1] if self.axis == 2 else [1, features.shape[3]]
        return functional.max_pool2d(features, kernel).squeeze(self.axis)


class TripletAttention(nn.Module):
    """The mean of the three gated copies of the input, computed with one multiplication."""

    def __init__(self) -> None:
        super().__init__()
        self.height_width = AxisGate(1)
        self.channel_width = AxisGate(2)
        self.channel_height = AxisGate(3)

    def forward(self, features: Tensor) -> Tensor:
        # Channels go last while the gates are broadcast, so the sum has the features' memory layout.
        height_width = self.height_width(features).permute(0, 2, 3, 1) / 3
        channel_width = self.channel_width(features).permute(0, 2, 3, 1).contiguous() / 3
        channel_height = self.channel_height(features).permute(0, 2, 3, 1).contiguous() / 3
        return features * (channel_width + channel_height + height_width).permute(0, 3, 1, 2)
