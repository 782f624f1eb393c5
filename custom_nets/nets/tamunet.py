"""TAMUNet (Open Journal of Radiology, 2025, doi 10.4236/ojrad.2025.152007).

A VGG16 encoder, triplet attention on the four skips and a depthwise-separable decoder.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from custom_nets.errors import InputError
from custom_nets.nets.optimized.winograd import Conv3x3
from custom_nets.nets.pretrained import ImageNetInput, download_weights
from custom_nets.nets.triplet_attention import TripletAttention

VGG16_CHANNELS = (64, 128, 256, 512, 512)
VGG16_DEPTHS = (2, 2, 3, 3, 3)


def build_conv_unit(in_channels: int, channels: int, separable: bool) -> nn.Sequential:
    if separable:
        return nn.Sequential(
            nn.Conv2d(in_channels, in_channels, 3, padding=1, groups=in_channels, bias=False),
            nn.Conv2d(in_channels, channels, 1, bias=False),
            nn.BatchNorm2d(channels),
            nn.ReLU(inplace=True),
        )
    conv = Conv3x3(in_channels, channels)
    nn.init.kaiming_normal_(
        conv.weight, nonlinearity="relu"
    )  # Without normalisation, the default makes activations vanish.
    return nn.Sequential(conv, nn.ReLU(inplace=True))


def build_conv_stack(in_channels: int, channels: int, depth: int, separable: bool) -> list[nn.Module]:
    return [build_conv_unit(channels if index else in_channels, channels, separable) for index in range(depth)]


class DecoderStage(nn.Module):
    def __init__(self, deep_channels: int, skip_channels: int, channels: int, attention: bool, separable: bool) -> None:
        super().__init__()
        self.attention = TripletAttention() if attention else nn.Identity()
        self.convs = nn.Sequential(*build_conv_stack(deep_channels + skip_channels, channels, 2, separable))

    def forward(self, deep: Tensor, skip: Tensor) -> Tensor:
        deep = functional.interpolate(deep, scale_factor=2.0, mode="bilinear", align_corners=True)
        return self.convs(torch.cat([self.attention(skip), deep], dim=1))


class TAMUNet(nn.Module):
    """(B, 1, H, W) greyscale images in 0-1 to (B, classes, H, W) logits. H and W are multiples of 16.

    The defaults are the paper's network. `encoder_channels` other than VGG16's, or a separable encoder,
    cannot take pretrained weights.
    """

    def __init__(
        self,
        out_channels: int = 3,
        attention: bool = True,
        separable_decoder: bool = True,
        separable_encoder: bool = False,
        encoder_channels: Sequence[int] = VGG16_CHANNELS,
        decoder_channels: Sequence[int] = (512, 256, 128, 64),
    ) -> None:
        super().__init__()
        self.is_vgg16 = not separable_encoder and tuple(encoder_channels) == VGG16_CHANNELS
        self.input = ImageNetInput(size_multiple=16)
        self.encoder = nn.ModuleList(
            nn.Sequential(
                nn.MaxPool2d(2) if stage else nn.Identity(),
                *build_conv_stack(encoder_channels[stage - 1] if stage else 3, channels, depth, separable_encoder),
            )
            for stage, (channels, depth) in enumerate(zip(encoder_channels, VGG16_DEPTHS, strict=True))
        )
        deep_channels = [encoder_channels[-1], *decoder_channels[:-1]]
        self.decoder = nn.ModuleList(
            DecoderStage(deep, skip, channels, attention, separable_decoder)
            for deep, skip, channels in zip(deep_channels, encoder_channels[-2::-1], decoder_channels, strict=True)
        )
        self.head = nn.Conv2d(decoder_channels[-1], out_channels, 1)

    def forward(self, image: Tensor) -> Tensor:
        features = self.input(image)
        skips: list[Tensor] = []
        for stage in self.encoder:
            features = stage(features)
            skips.append(features)
        for index, stage in enumerate(self.decoder):
            features = stage(features, skips[-2 - index])
        return self.head(features)

    def load_pretrained(self) -> None:
        """Download ImageNet weights into the encoder."""
        if not self.is_vgg16:
            raise InputError("This encoder is not VGG16, so it has no pretrained weights. Pass --pretrained false.")
        weights = download_weights("vgg16.tv_in1k")
        layers = sorted({int(key.split(".")[1]) for key in weights if key.startswith("features.")})
        convolutions = [weights[f"features.{layer}.{name}"] for layer in layers for name in ("weight", "bias")]
        self.encoder.load_state_dict(dict(zip(self.encoder.state_dict(), convolutions, strict=True)))
