"""The threshold baseline for scintigraphy."""

import torch
from torch import Tensor, nn
from torch.nn import functional

SHARPNESS = 25.0


class Threshold(nn.Module):
    """Pixels above an intensity threshold are kidney, of the side on which they lie from the image's centre of mass.

    `level` is its only parameter, and is fitted with the same loss as the networks' weights.
    """

    def __init__(self) -> None:
        super().__init__()
        self.level = nn.Parameter(torch.tensor(0.6))

    def forward(self, image: Tensor) -> Tensor:
        image = functional.avg_pool2d(image.float(), 3, stride=1, padding=1)
        columns = torch.arange(image.shape[-1], device=image.device)
        centre = (image * columns).sum((2, 3), keepdim=True) / image.sum((2, 3), keepdim=True).clamp(min=1e-6)
        kidney, on_left = SHARPNESS * (image - self.level), columns < centre
        return torch.cat([0 * kidney, kidney - SHARPNESS * ~on_left, kidney - SHARPNESS * on_left], dim=1)
