"""A Swin block equivalent to timm's, with the same state dict and fewer operations. timm takes seconds to import."""

from functools import lru_cache

import torch
from torch import Tensor, nn
from torch.nn import functional


class Mlp(nn.Module):
    def __init__(self, embed_dim: int, hidden_dim: int) -> None:
        super().__init__()
        self.fc1, self.fc2 = nn.Linear(embed_dim, hidden_dim), nn.Linear(hidden_dim, embed_dim)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.fc2(functional.gelu(self.fc1(tokens)))


def partition_windows(grid: Tensor, window: int) -> Tensor:
    """(rows, columns) to (windows, tokens)."""
    return grid.view(grid.shape[0] // window, window, -1, window).transpose(1, 2).reshape(-1, window * window)


def compute_window_layout(
    rows: int, columns: int, window: int, shift: int, device: torch.device
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the permutation from grid order to window order, its inverse, and the shift's attention mask.

    Padding is the token after the last. The mask, (windows, 1, tokens, tokens), is -100 between tokens that the
    shift brought together from opposite edges.
    """
    token_count = rows * columns
    tokens = torch.arange(token_count, device=device).view(rows, columns).roll((-shift, -shift), (0, 1))
    tokens = functional.pad(
        tokens - token_count, [0, (window - columns % window) % window, 0, (window - rows % window) % window]
    )
    wrapped_rows = torch.arange(tokens.shape[0], device=device) >= tokens.shape[0] - shift
    wrapped_columns = torch.arange(tokens.shape[1], device=device) >= tokens.shape[1] - shift
    regions = partition_windows(2 * wrapped_rows[:, None] + wrapped_columns, window)
    order = partition_windows(tokens + token_count, window).flatten()
    return order, order.argsort()[:token_count], -100.0 * (regions[:, None, None] != regions[:, None, :, None])


# Created outside inference mode, or a later training step could not use them.
get_cached_window_layout = lru_cache(maxsize=256)(torch.inference_mode(False)(compute_window_layout))


class WindowAttention(nn.Module):
    """Within shifted windows of a (B, H, W, C) grid. Padding is never projected."""

    offsets: Tensor

    def __init__(self, embed_dim: int, num_heads: int, window: int, shift: int) -> None:
        super().__init__()
        self.num_heads, self.window, self.shift = num_heads, window, shift
        self.relative_position_bias_table = nn.Parameter(0.02 * torch.randn((2 * window - 1) ** 2, num_heads))
        self.qkv, self.proj = nn.Linear(embed_dim, 3 * embed_dim), nn.Linear(embed_dim, embed_dim)
        token_indices = (torch.arange(window)[:, None] * (2 * window - 1) + torch.arange(window)).flatten()
        self.register_buffer("offsets", token_indices[:, None] - token_indices + token_indices[-1], persistent=False)

    def forward(self, grid: Tensor) -> Tensor:
        batch, rows, columns, embed_dim = grid.shape
        if not torch.jit.is_scripting() and not torch.compiler.is_compiling() and not torch.jit.is_tracing():
            order, token_indices, mask = self.get_cached_layout(rows, columns, grid.device)
        else:
            order, token_indices, mask = compute_window_layout(rows, columns, self.window, self.shift, grid.device)
        tokens = grid.flatten(1, 2)
        if rows % self.window != 0 or columns % self.window != 0:
            tokens = functional.pad(tokens, [0, 0, 0, 1])
        qkv = (
            self.qkv(tokens)
            .index_select(1, order)
            .view(-1, self.window * self.window, 3, self.num_heads, embed_dim // self.num_heads)
        )
        query, key, value = qkv.permute(2, 0, 3, 1, 4).unbind(0)
        bias = self.relative_position_bias_table[self.offsets].permute(2, 0, 1).contiguous()[None]
        if self.shift != 0:
            bias = (bias + mask).to(query.dtype).repeat(batch, 1, 1, 1)
        attended = functional.scaled_dot_product_attention(query, key, value, bias.to(query.dtype))
        attended = attended.transpose(1, 2).reshape(batch, -1, embed_dim).index_select(1, token_indices)
        return self.proj(attended).view(batch, rows, columns, embed_dim)

    @torch.jit.unused
    def get_cached_layout(self, rows: int, columns: int, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
        return get_cached_window_layout(rows, columns, self.window, self.shift, device)


class SwinBlock(nn.Module):
    """On a CPU, an image that stochastic depth drops is never computed."""

    def __init__(self, embed_dim: int, num_heads: int, window: int, shift: int, drop_path: float) -> None:
        super().__init__()
        self.drop_path = drop_path
        self.norm1, self.attn = nn.LayerNorm(embed_dim), WindowAttention(embed_dim, num_heads, window, shift)
        self.norm2, self.mlp = nn.LayerNorm(embed_dim), Mlp(embed_dim, 4 * embed_dim)

    def forward(self, x: Tensor) -> Tensor:
        if not torch.jit.is_scripting() and self.training and self.drop_path > 0:
            return self.apply_stochastic_depth(x)
        x = x + self.attn(self.norm1(x))
        return x + self.mlp(self.norm2(x))

    @torch.jit.unused
    def apply_stochastic_depth(self, x: Tensor) -> Tensor:
        survival = 1 - self.drop_path
        for norm, branch in ((self.norm1, self.attn), (self.norm2, self.mlp)):
            survives = torch.rand(len(x), device=x.device) < survival
            if not x.is_cpu:  # Selecting the images would synchronise the device.
                x = x.addcmul(branch(norm(x)), survives.view(-1, 1, 1, 1).to(x.dtype), value=1 / survival)
            elif len(kept_indices := survives.nonzero()[:, 0]) == len(x):
                x = x.add(branch(norm(x)), alpha=1 / survival)
            elif len(kept_indices):
                x = x.index_add(
                    0, kept_indices, branch(norm(x.index_select(0, kept_indices))).to(x.dtype), alpha=1 / survival
                )
            else:  # Every parameter must get a gradient, or other ranks would wait for it.
                x = x + 0 * branch(norm(x[:1, :1, :1]))
        return x
