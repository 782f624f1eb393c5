"""An ensemble that averages the logits of its networks."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from custom_nets.errors import InputError


class MeanLogits(nn.Module):
    def __init__(self, networks: Sequence[nn.Module]) -> None:
        super().__init__()
        self.networks = nn.ModuleList(networks)

    def forward(self, image: Tensor) -> Tensor:
        logits = [network(image).float() for network in self.networks]
        if len({member_logits.shape for member_logits in logits}) > 1:
            raise InputError("These bundles have different classes, so they cannot form an ensemble.")
        return torch.stack(logits).mean(0)
