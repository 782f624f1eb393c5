"""PST-UNet's fusion block: each encoder's tokens attend to a summary of the other's."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from custom_nets.nets.optimized.swin_block import Mlp


class SummaryAttention(nn.Module):
    """One transformer layer over a branch's tokens and one extra token that summarises the other branch."""

    def __init__(self, embed_dim: int, other_embed_dim: int, num_heads: int, head_dim: int, mlp_dim: int) -> None:
        super().__init__()
        self.num_heads = num_heads
        self.summary_norm = nn.LayerNorm(other_embed_dim)
        self.summary = nn.Linear(other_embed_dim, embed_dim)
        self.attention_norm = nn.LayerNorm(embed_dim)
        self.qkv = nn.Linear(embed_dim, 3 * num_heads * head_dim, bias=False)
        self.projection = nn.Linear(num_heads * head_dim, embed_dim)
        self.mlp_norm = nn.LayerNorm(embed_dim)
        self.mlp = Mlp(embed_dim, mlp_dim)

    def forward(self, grid: Tensor, other: Tensor) -> Tensor:
        """Both are (B, H, W, C), and may differ in H, W and C."""
        tokens = grid.flatten(1, 2)
        summary = self.summary(self.summary_norm(other).mean((1, 2))).unsqueeze(1)
        qkv = self.qkv(self.attention_norm(torch.cat([summary.to(tokens.dtype), tokens], dim=1)))
        query, key, value = qkv.unflatten(2, (3, self.num_heads, -1)).permute(2, 0, 3, 1, 4).unbind(0)
        attended = functional.scaled_dot_product_attention(query[:, :, 1:], key, value)
        tokens = tokens + self.projection(attended.transpose(1, 2).flatten(2))
        return (tokens + self.mlp(self.mlp_norm(tokens))).view_as(grid)


class TokenExchange(nn.Module):
    def __init__(self, fine_embed_dim: int, coarse_embed_dim: int) -> None:
        super().__init__()
        self.fine = SummaryAttention(fine_embed_dim, coarse_embed_dim, num_heads=1, head_dim=64, mlp_dim=256)
        self.coarse = SummaryAttention(coarse_embed_dim, fine_embed_dim, num_heads=3, head_dim=32, mlp_dim=128)

    def forward(self, fine: Tensor, coarse: Tensor) -> tuple[Tensor, Tensor]:
        return self.fine(fine, coarse), self.coarse(coarse, fine)
