"""Network architectures. Each returns logits."""

from custom_nets.nets.optimized.precision import move_to_device
from custom_nets.nets.pst_unet import PSTUNet
from custom_nets.nets.tamunet import TAMUNet
from custom_nets.nets.threshold import Threshold

__all__ = ["PSTUNet", "TAMUNet", "Threshold", "move_to_device"]
