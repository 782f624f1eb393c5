"""Running a network over a stack of planes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from monai.inferers import Inferer, SlidingWindowInferer
from monai.utils import convert_to_tensor
from torch import Tensor

from custom_nets.nets.optimized.precision import use_precision

PIXELS_PER_BATCH = {"cpu": 210_000, "cuda": 2_000_000}
Network = Callable[..., Tensor]


@dataclass
class PlaneInferer(Inferer):
    """(1, planes, H, W) to (1, classes, planes, H, W) float32 logits on the CPU."""

    amp: bool = True
    exact: bool = False

    def __call__(self, inputs: Tensor, network: Network, *args: Any, **kwargs: Any) -> Tensor:
        planes = convert_to_tensor(inputs)[0, :, None]
        batch_size = max(1, PIXELS_PER_BATCH.get(planes.device.type, 1) // planes[0].numel())
        with use_precision(planes.device, self.amp, self.exact):
            logits = torch.cat([network(batch).float().cpu() for batch in planes.split(batch_size)])
        return require_finite(logits).transpose(0, 1)[None]


class VolumeInferer(Inferer):
    """As `PlaneInferer`, for a 3D network in a sliding window."""

    def __init__(self, window: Sequence[int], amp: bool = True, exact: bool = False) -> None:
        self.amp, self.exact = amp, exact
        self.windows = SlidingWindowInferer(window, overlap=0.25, mode="gaussian", device="cpu")

    def __call__(self, inputs: Tensor, network: Network, *args: Any, **kwargs: Any) -> Tensor:
        with use_precision(inputs.device, self.amp, self.exact):
            logits = self.windows(convert_to_tensor(inputs)[:, None], lambda patches: network(patches).float())
        assert isinstance(logits, Tensor)
        return require_finite(logits)


def require_finite(logits: Tensor) -> Tensor:
    if not logits.isfinite().all():
        raise FloatingPointError("The network's output is not a number. Its weights may be damaged.")
    return logits
