"""An exponential moving average of a network's weights."""

import torch
from torch import Tensor, nn


class WeightAverage:
    """Between epochs the network holds the average, so validation, saving and self-training all use it.

    Ignite's `EMAHandler` needs a second network for each of those, and two kernel launches a tensor and step.
    """

    def __init__(self, network: nn.Module, decay: float) -> None:
        self.decay = decay
        self.network_tensors = [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
        self.other_tensors: list[Tensor] = []
        """The average during an epoch, and the trained weights between epochs."""

    def activate_trained_weights(self) -> None:
        self.other_tensors = self.other_tensors or [tensor.clone() for tensor in self.network_tensors]
        self.swap_weights()

    def swap_weights(self) -> None:
        for active, other in zip(self.network_tensors, self.other_tensors, strict=True):
            values = active.clone()
            active.copy_(other)
            other.copy_(values)

    def update(self, step: int) -> None:
        """At first the average spans a tenth of the steps so far, so that a short run does not retain its start."""
        torch._foreach_lerp_(self.other_tensors, self.network_tensors, max(1 - self.decay, 10 / (step + 9)))

    def state_dict(self) -> dict[str, list[Tensor]]:
        return {"trained": self.other_tensors}

    def load_state_dict(self, state: dict[str, list[Tensor]]) -> None:
        """A state from before the first epoch is empty."""
        self.other_tensors = [
            torch.empty_like(tensor).copy_(stored)
            for tensor, stored in zip(self.network_tensors, state["trained"], strict=False)
        ]
