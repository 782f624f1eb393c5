"""Using one of MONAI's own inferers on a stack of planes."""

from dataclasses import dataclass
from typing import Any

from monai.inferers import Inferer, SliceInferer
from monai.utils import convert_to_tensor
from torch import Tensor, nn

from custom_nets.transforms.inferer import PlaneInferer, VolumeInferer, require_finite


@dataclass
class InfererAdapter(Inferer):
    """Gives `inferer` the interface of `PlaneInferer`, in float32.

    A `SliceInferer`, or any inferer of a 3D network, gets (1, 1, planes, H, W). Any other gets batches of (1, H, W).
    """

    inferer: Inferer

    def __call__(self, inputs: Tensor, network: Any, *args: Any, **kwargs: Any) -> Tensor:
        if isinstance(self.inferer, SliceInferer) or any(isinstance(module, nn.Conv3d) for module in network.modules()):
            return require_finite(self.inferer(convert_to_tensor(inputs)[:, None], network).float().cpu())
        return PlaneInferer(amp=False)(inputs, lambda planes: self.inferer(planes, network))


def adapt_inferer(inferer: Inferer) -> Inferer:
    return inferer if isinstance(inferer, PlaneInferer | VolumeInferer) else InfererAdapter(inferer)
