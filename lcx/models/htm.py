"""The Hybrid Transformer-Mamba: Mamba over the whole sequence, then attention inside short pieces of it.

From Zhang, Zhou, Du and Wang, "Enhancing the Maximum Effective Window for Long-Term Time Series Forecasting",
NeurIPS 2025. The pieces share one encoder. The interval split really separates them, as the paper describes; the
authors' 2024 code joins them again before attention.
"""

from dataclasses import replace
from typing import Literal

from torch import Tensor, nn

from lcx.attention.mamba import Mamba
from lcx.core.block import Block
from lcx.core.mixer import Context
from lcx.models.dropout import Dropout
from lcx.models.encoder import TokenBatchNorm

Split = Literal["block", "interval"]


class LongRange(Block):
    """One causal Mamba layer over all tokens of [batch, length, dim]."""

    def __init__(self, dim: int, dropout: float) -> None:
        super().__init__()
        self.mamba = Mamba(dim=dim)
        self.dropout = Dropout(dropout)
        self.norm = TokenBatchNorm(dim)

    def forward(self, x: Tensor, ctx: Context) -> Tensor:
        return self.norm(x + self.dropout(self.mamba(x, ctx)))


class InPieces(nn.Module):
    """Runs any encoder on each of `pieces` parts of the sequence alone: runs of tokens, or every k-th token.

    Each part counts its own positions from 0, so that a mixer's window spans as many tokens under either split.
    """

    def __init__(self, encoder: nn.Module, pieces: int, split: Split) -> None:
        super().__init__()
        self.encoder = encoder
        self.pieces = pieces
        self.by_interval = split == "interval"

    def forward(self, x: Tensor, ctx: Context) -> Tensor:
        ctx = replace(ctx, positions=None, mask=None if ctx.mask is None else self.split(ctx.mask))
        return self.merge(self.encoder(self.split(x), ctx))

    def split(self, x: Tensor) -> Tensor:
        """[batch, length, ...] to [batch * pieces, length / pieces, ...]."""
        if self.by_interval:
            return x.unflatten(1, (-1, self.pieces)).transpose(1, 2).flatten(0, 1)
        return x.unflatten(1, (self.pieces, -1)).flatten(0, 1)

    def merge(self, x: Tensor) -> Tensor:
        x = x.unflatten(0, (-1, self.pieces))
        return (x.transpose(1, 2) if self.by_interval else x).flatten(1, 2)
