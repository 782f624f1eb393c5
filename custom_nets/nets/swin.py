"""A Swin encoder (Liu et al., ICCV 2021), for images whose grid halves evenly at each stage."""

import re
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from custom_nets.errors import InputError
from custom_nets.nets.optimized.swin_block import SwinBlock

HEAD_DIM = 32


def build_swin_blocks(embed_dim: int, num_heads: int, window: int, drop_paths: Sequence[float]) -> nn.Sequential:
    """One block for each drop-path rate, alternately unshifted and shifted, on (B, H, W, C) tensors."""
    blocks = (
        SwinBlock(embed_dim, num_heads, window, window // 2 * (index % 2), rate)
        for index, rate in enumerate(drop_paths)
    )
    return nn.Sequential(*blocks)


class PatchMerging(nn.Module):
    """Each 2x2 patch of tokens is merged into one token with twice the channels."""

    def __init__(self, embed_dim: int) -> None:
        super().__init__()
        self.norm, self.reduction = nn.LayerNorm(4 * embed_dim), nn.Linear(4 * embed_dim, 2 * embed_dim, bias=False)

    def forward(self, grid: Tensor) -> Tensor:
        patches = grid.unflatten(2, (-1, 2)).unflatten(1, (-1, 2)).permute(0, 1, 3, 4, 2, 5)
        return self.reduction(self.norm(patches.flatten(3)))


class SwinStage(nn.Module):
    def __init__(self, embed_dim: int, window: int, drop_paths: Sequence[float], merge: bool) -> None:
        super().__init__()
        self.downsample = PatchMerging(embed_dim // 2) if merge else nn.Identity()
        self.blocks = build_swin_blocks(embed_dim, max(1, embed_dim // HEAD_DIM), window, drop_paths)
        self.output_norm = nn.LayerNorm(embed_dim)

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        tokens = self.blocks(self.downsample(tokens))
        return tokens, self.output_norm(tokens)


class SwinEncoder(nn.Module):
    """(B, 3, H, W) to one (B, h, w, C) map per stage. Each stage halves the grid and doubles the channels."""

    def __init__(self, patch: int, embed_dim: int, depths: Sequence[int], window: int, drop_path: float) -> None:
        super().__init__()
        self.stage_channels = [embed_dim << stage for stage in range(len(depths))]
        self.patch_embed = nn.ModuleDict(
            {"proj": nn.Conv2d(3, embed_dim, patch, patch), "norm": nn.LayerNorm(embed_dim)}
        )
        rates = torch.linspace(0, drop_path, sum(depths), device="cpu").split(list(depths))
        self.layers = nn.ModuleList(
            SwinStage(self.stage_channels[stage], window, rates[stage].tolist(), merge=stage > 0)
            for stage in range(len(depths))
        )

    def forward(self, image: Tensor) -> list[Tensor]:
        tokens = self.patch_embed["norm"](self.patch_embed["proj"](image).permute(0, 2, 3, 1))
        outputs: list[Tensor] = []
        for stage in self.layers:
            tokens, output = stage(tokens)
            outputs.append(output)
        return outputs

    def load_timm_weights(self, weights: dict[str, Tensor]) -> None:
        """Load a timm Swin of the same `embed_dim`, which may be deeper and have other patch and window sizes."""
        state = self.state_dict()
        for key, target in state.items():
            if "output_norm" in key:
                continue
            source = adapt_weight(key, weights[key], target) if key in weights else None
            if source is None or source.shape != target.shape:
                stage = re.sub(r"\.(weight|bias)$", "", key)
                raise InputError(f"The pretrained Swin does not fit this encoder at {stage}. Pass --pretrained false.")
            state[key] = source
        self.load_state_dict(state)


def adapt_weight(key: str, source: Tensor, target: Tensor) -> Tensor:
    if key == "patch_embed.proj.weight":
        # Upsampling the kernel is equivalent to embedding a downsampled image.
        factor = target.shape[-1] // source.shape[-1]
        return source.repeat_interleave(factor, 2).repeat_interleave(factor, 3) / factor**2
    if key.endswith("relative_position_bias_table"):
        # Each offset keeps its bias. New, longer offsets take that of the longest known.
        size, target_size = round(len(source) ** 0.5), round(len(target) ** 0.5)
        table = functional.pad(source.T.reshape(-1, size, size), [(target_size - size) // 2] * 4, mode="replicate")
        return table.flatten(1).T
    return source
