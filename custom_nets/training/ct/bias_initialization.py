"""The initial output bias of a CT network."""

from torch import nn

from custom_nets.nets.pst_unet import BACKGROUND_LOGIT
from custom_nets.training.trainer import Trainer


class BackgroundBiasInitializer:
    """Gives another CT network the output bias that PST-UNet starts with. Weights that are loaded replace it.

    Without it, a network spends its first thousand steps on learning that most of a scan is background.
    """

    def attach(self, trainer: Trainer) -> None:
        layers = [layer for layer in trainer.network.modules() if isinstance(layer, nn.Conv2d | nn.Conv3d)]
        if layers and layers[-1].out_channels in (2, 3) and layers[-1].bias is not None:
            nn.init.constant_(layers[-1].bias, BACKGROUND_LOGIT)
