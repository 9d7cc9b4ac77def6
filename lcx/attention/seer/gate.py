"""The gate that scores blocks, and the loss that it learns from."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lcx.attention.positions import rotate
from lcx.attention.seer.blocks import in_blocks


class Gate(nn.Module):
    """Pools each block, maps it for each head as in the paper's Eq. 1, and compares queries with keys.

    It is twice as wide as a head, and has a RoPE of its own, so that it knows of distance under any position scheme.
    """

    def __init__(self, heads: int, size: int, block_size: int, *, trains_alone: bool) -> None:
        super().__init__()
        self.block_size, self.trains_alone = block_size, trains_alone
        self.q_map = nn.Parameter(torch.randn(heads, size, 2 * size) * size**-0.5)
        self.k_map = nn.Parameter(torch.randn(heads, 3 * size, 2 * size) * 0.02)

    def forward(self, q: Tensor, k: Tensor, positions: Tensor, is_real: Tensor, allowed: Tensor) -> Tensor:
        """From unrotated q and k, each row's log-probabilities over its allowed blocks: [batch, heads, n, n]."""
        real = in_blocks(is_real[:, None, :, None], self.block_size)
        q, k = (in_blocks(part.to(self.q_map.dtype), self.block_size) * real for part in (q, k))
        count = real.sum(3).clamp(min=1)
        filled = k.where(real, k[:, :, :, :1])  # a block's first key stands in for padding, and moves no extreme
        pooled_k = torch.cat([filled.amax(3), filled.amin(3), k.sum(3) / count], dim=-1)
        pairs = q.shape[-1]
        frequencies = 10_000 ** -(torch.arange(pairs, dtype=torch.float64, device=q.device) / pairs)
        angles = positions[:, None, :: self.block_size, None] * frequencies
        logits = rotate(q.sum(3) / count @ self.q_map, angles) @ rotate(pooled_k @ self.k_map, angles).mT
        # Finite, since the loss multiplies it by zero.
        return (logits.to(self.q_map.dtype) * (2 * pairs) ** -0.5).masked_fill(~allowed, -1e30).log_softmax(-1)


def distillation_loss(log_scores: Tensor, target: Tensor) -> Tensor:
    """KL(target || scores), as a mean over the rows that hold a real query, so that it does not shrink with length."""
    return F.kl_div(log_scores, target, reduction="sum") / target.sum().clamp(min=1)
