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
        self.block_size = block_size
        self.trains_alone = trains_alone
        self.q_map = nn.Parameter(torch.randn(heads, size, 2 * size) * size**-0.5)
        self.k_map = nn.Parameter(torch.randn(heads, 3 * size, 2 * size) * 0.02)

    def forward(
        self, q: Tensor, k: Tensor, positions: Tensor, is_real: Tensor, allowed: Tensor, *, looks_ahead: bool
    ) -> Tensor:
        """Each row's log-probabilities over its allowed blocks, [batch, heads, n, n].

        Args:
            q, k: Not yet rotated, [batch, heads, length, head size].
            positions, is_real: [batch or 1, length]. Padding comes last.
            allowed: [batch or 1, 1, n, n].
            looks_ahead: Pool each block's queries, as the paper does. Otherwise a row of scores depends on no token
                after the first of its block.
        """
        real = in_blocks(is_real[:, None, :, None], self.block_size)
        q, k = (in_blocks(part.to(self.q_map.dtype), self.block_size) * real for part in (q, k))
        count = real.sum(3).clamp(min=1)
        filled = k.where(real, k[:, :, :, :1])  # a block's first key stands in for padding, and moves no extreme
        gate_k = torch.cat([filled.amax(3), filled.amin(3), k.sum(3) / count], dim=-1) @ self.k_map
        gate_q = (q.sum(3) / count if looks_ahead else q[:, :, :, 0]) @ self.q_map

        pairs = q.shape[-1]
        frequencies = 10_000 ** -(torch.arange(pairs, dtype=torch.float64, device=q.device) / pairs)
        angles = positions[:, None, :: self.block_size, None] * frequencies
        logits = rotate(gate_q, angles) @ rotate(gate_k, angles).mT
        if not looks_ahead:
            # The diagonal's later keys would reach the other scores through the softmax.
            first_key = k[:, :, :, 0].repeat(1, 1, 1, 3) @ self.k_map
            logits = logits.diagonal_scatter((gate_q * first_key).sum(-1).to(logits.dtype), dim1=-2, dim2=-1)
        # Finite, since the loss multiplies it by zero.
        return (logits.to(self.q_map.dtype) * (2 * pairs) ** -0.5).masked_fill(~allowed, -1e30).log_softmax(-1)


def distillation_loss(log_scores: Tensor, target: Tensor) -> Tensor:
    """KL(target || scores), as a mean over the rows that hold a real query, so that it does not shrink with length."""
    return F.kl_div(log_scores, target, reduction="sum") / target.sum().clamp(min=1)
