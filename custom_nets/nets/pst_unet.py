"""PST-UNet: two Swin encoders fused at each stage, a Swin decoder and a full-resolution module.

It is DS-TransUNet (Lin et al., arXiv 2106.06716) with GELU in place of every ReLU.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from custom_nets.nets.fusion import TokenExchange
from custom_nets.nets.optimized.winograd import Conv3x3
from custom_nets.nets.pretrained import ImageNetInput, download_weights
from custom_nets.nets.swin import SwinEncoder, build_swin_blocks

ACTIVATIONS = {"gelu": nn.GELU, "relu": nn.ReLU}
NORMS: dict[str, Callable[[int], nn.Module]] = {
    "group": lambda channels: nn.GroupNorm(min(32, channels), channels),
    "batch": nn.BatchNorm2d,
}


@dataclass(frozen=True)
class ConvolutionFactory:
    """Builds convolution units with the network's activation and normalisation."""

    activation: str
    norm: str

    def build_block(self, in_channels: int, channels: int, kernel: Literal[1, 3] = 3) -> nn.Sequential:
        conv = Conv3x3(in_channels, channels) if kernel == 3 else nn.Conv2d(in_channels, channels, 1)
        return nn.Sequential(conv, ACTIVATIONS[self.activation]())

    def build_normalised_block(self, in_channels: int, channels: int) -> nn.Sequential:
        conv, activation = self.build_block(in_channels, channels)
        return nn.Sequential(conv, NORMS[self.norm](channels), activation)


def upsample_2x(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0)


BACKGROUND_LOGIT = -3.0  # The initial bias of the output heads, because most of a slice is background.


class FusionStage(nn.Module):
    def __init__(
        self, fine_embed_dim: int, coarse_embed_dim: int, channels: int, exchange: bool, convs: ConvolutionFactory
    ) -> None:
        super().__init__()
        self.exchange = TokenExchange(fine_embed_dim, coarse_embed_dim) if exchange else None
        self.merge = nn.Sequential(
            convs.build_normalised_block(fine_embed_dim + coarse_embed_dim, channels),
            convs.build_normalised_block(channels, channels),
        )

    def forward(self, fine: Tensor, coarse: Tensor) -> Tensor:
        """(B, H, W, C) and (B, H/2, W/2, C') to (B, channels, H, W)."""
        if self.exchange is not None:
            fine, coarse = self.exchange(fine, coarse)
        return self.merge(torch.cat([fine.permute(0, 3, 1, 2), upsample_2x(coarse.permute(0, 3, 1, 2))], dim=1))


class SwinDecoderStage(nn.Module):
    def __init__(
        self, deep_channels: int, channels: int, window: int, merges_skip_first: bool, convs: ConvolutionFactory
    ) -> None:
        super().__init__()
        self.merges_skip_first = merges_skip_first
        self.reduce = convs.build_normalised_block(deep_channels, channels)
        self.blocks = build_swin_blocks(channels, max(1, channels // 64), window, drop_paths=(0.0, 0.2))
        self.deep = convs.build_block(channels, channels // 2, kernel=1)
        self.skip = convs.build_block(channels, channels // 2, kernel=1)
        self.merge = convs.build_block(channels, channels)

    def forward(self, deep: Tensor, skip: Tensor) -> Tensor:
        deep = self.reduce(upsample_2x(deep))
        if self.merges_skip_first:
            return self.apply_attention(self.merge_skip(deep, skip))
        return self.merge_skip(self.apply_attention(deep), skip)

    def apply_attention(self, features: Tensor) -> Tensor:
        return self.blocks(features.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)

    def merge_skip(self, deep: Tensor, skip: Tensor) -> Tensor:
        return self.merge(torch.cat([self.skip(skip), self.deep(deep)], dim=1))


class FullResolutionModule(nn.Module):
    """The paper's SSM: takes the decoder from a quarter of the image's size to its full size."""

    def __init__(self, deep_channels: int, channels: int, kernel: int, convs: ConvolutionFactory) -> None:
        super().__init__()
        self.full_skip = nn.Conv2d(3, channels, kernel, padding=kernel // 2)
        self.half_skip = nn.Sequential(
            nn.MaxPool2d(2),
            convs.build_normalised_block(channels, 2 * channels),
            convs.build_normalised_block(2 * channels, 2 * channels),
        )
        self.half_up, self.half_merge = (
            convs.build_normalised_block(deep_channels, 2 * channels),
            convs.build_block(4 * channels, 2 * channels),
        )
        self.full_up, self.full_merge = (
            convs.build_normalised_block(2 * channels, channels),
            convs.build_block(2 * channels, channels),
        )

    def forward(self, image: Tensor, deep: Tensor) -> Tensor:
        full = self.full_skip(image)
        half = self.half_merge(torch.cat([self.half_skip(full), self.half_up(upsample_2x(deep))], dim=1))
        return self.full_merge(torch.cat([full, self.full_up(upsample_2x(half))], dim=1))


class PSTUNet(nn.Module):
    """(B, 1, H, W) greyscale images in 0-1 to (B, out_channels, H, W) logits, one sigmoid channel per region.

    In training mode the main, deep and shallow heads are stacked as (B, 3, out_channels, H, W).
    The defaults are the paper's sizes with DS-TransUNet's wiring. The paper's text has `skip_before_swin`, and a
    `full_resolution_kernel` of 3. There is one stage for each entry of `fused_channels`; with four,
    H and W are multiples of 64, and with three, of 32.
    """

    def __init__(
        self,
        out_channels: int = 2,
        fine_embed_dim: int = 128,
        fine_depths: Sequence[int] = (2, 2, 18, 2),
        fine_window: int = 7,
        fine_drop_path: float = 0.5,
        fine_weights: str = "swin_base_patch4_window7_224.ms_in22k",
        coarse_embed_dim: int = 96,
        coarse_depths: Sequence[int] = (2, 2, 6, 2),
        coarse_window: int = 7,
        coarse_drop_path: float = 0.2,
        coarse_weights: str = "swin_tiny_patch4_window7_224.ms_in1k",
        fused_channels: Sequence[int] = (128, 256, 512, 1024),
        full_resolution_channels: int = 32,
        activation: str = "gelu",
        norm: str = "group",
        fusion: bool = True,
        skip_before_swin: bool = False,
        full_resolution_kernel: int = 1,
    ) -> None:
        super().__init__()
        if activation not in ACTIVATIONS or norm not in NORMS:
            raise ValueError(f"Got {activation=} and {norm=}. Choose from {list(ACTIVATIONS)} and {list(NORMS)}.")
        convs = ConvolutionFactory(activation, norm)
        self.weight_names = (fine_weights, coarse_weights)
        self.input = ImageNetInput(size_multiple=4 << len(fused_channels))
        fine = SwinEncoder(4, fine_embed_dim, fine_depths, fine_window, fine_drop_path)
        coarse = SwinEncoder(8, coarse_embed_dim, coarse_depths, coarse_window, coarse_drop_path)
        self.encoder = nn.ModuleDict({"fine": fine, "coarse": coarse})
        self.fusion = nn.ModuleList(
            FusionStage(*stage_channels, fusion, convs)
            for stage_channels in zip(fine.stage_channels, coarse.stage_channels, fused_channels, strict=True)
        )
        self.decoder = nn.ModuleList(
            SwinDecoderStage(deep, channels, fine_window, skip_before_swin, convs)
            for deep, channels in zip(fused_channels[:0:-1], fused_channels[-2::-1], strict=True)
        )
        self.full_resolution = FullResolutionModule(
            fused_channels[0], full_resolution_channels, full_resolution_kernel, convs
        )
        self.head = nn.Conv2d(full_resolution_channels, out_channels, 1)
        self.deep_head = nn.Conv2d(fused_channels[-1], out_channels, 1)
        self.shallow_head = nn.Conv2d(fused_channels[0], out_channels, 1)
        for head in (self.head, self.deep_head, self.shallow_head):
            nn.init.constant_(head.get_parameter("bias"), BACKGROUND_LOGIT)

    def forward(self, image: Tensor) -> Tensor:
        image = self.input(image)
        fine, coarse = self.encoder["fine"](image), self.encoder["coarse"](image)
        fused: list[Tensor] = []
        for index, stage in enumerate(self.fusion):
            fused.append(stage(fine[index], coarse[index]))
        features = fused[-1]
        for index, stage in enumerate(self.decoder):
            features = stage(features, fused[-2 - index])
        logits = self.head(self.full_resolution(image, features))
        if not self.training:
            return logits
        deep = functional.interpolate(self.deep_head(fused[-1]), size=logits.shape[2:])
        shallow = functional.interpolate(self.shallow_head(features), size=logits.shape[2:])
        return torch.stack([logits, deep, shallow], dim=1)

    def load_pretrained(self) -> None:
        """Download ImageNet weights into both encoders."""
        for encoder, name in zip(self.encoder.values(), self.weight_names, strict=True):
            assert isinstance(encoder, SwinEncoder)
            encoder.load_timm_weights(download_weights(name))
