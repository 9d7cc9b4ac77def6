"""The Mamba-1 block."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lcx.attention.convolution import CausalConvolution
from lcx.core.mixer import Context
from lcx.core.options import Auto, Count, ForFit, Positive
from lcx.kernels.scan import selective_scan_with_state


class Mamba(nn.Module):
    """A gated, selective state-space layer (Gu and Dao, 2023, arXiv 2312.00752). It is causal by construction.

    As in the authors' code, and unlike in the paper, the input term is delta * B and not the exact zero-order hold.
    The first decay rates are the authors', `stretched` for the training length.
    """

    no_weight_decay = ("A_log",)

    def __init__(
        self, *, dim: int, length: int = 1, state: Count = 16, conv: Count = 4, expand: Count = 2,
        stretch: ForFit[Positive | Auto] = "auto",
    ) -> None:  # fmt: skip
        super().__init__()
        width = expand * dim
        rank = math.ceil(dim / 16)
        self.splits = [rank, state, state]
        self.x_proj = nn.Linear(dim, width, bias=False)
        self.gate_proj = nn.Linear(dim, width, bias=False)
        self.conv = CausalConvolution(width, conv)
        self.select = nn.Linear(width, sum(self.splits), bias=False)
        self.delta_proj = nn.Linear(rank, width)
        self.A_log = nn.Parameter(stretched(torch.arange(1.0, state + 1), stretch, length).log().repeat(width, 1))
        self.D = nn.Parameter(torch.ones(width))
        self.out = nn.Linear(width, dim, bias=False)
        with torch.no_grad():
            self.delta_proj.bias.copy_(initial_step_bias(width))

    def forward(self, x: Tensor, ctx: Context) -> Tensor:
        if ctx.mask is not None:
            x = x * ctx.mask[..., None]
        values = F.silu(self.conv(self.x_proj(x), ctx))
        low_rank_delta, B, C = self.select(values).split(self.splits, dim=-1)
        delta = F.softplus(self.delta_proj(low_rank_delta))
        if ctx.mask is not None:
            delta = delta * ctx.mask[..., None]  # a step of zero leaves the state as it is
        y, state = selective_scan_with_state(values, delta, -self.A_log.exp(), B, C, self.D, state=ctx.recall(self))
        ctx.keep(self, state)
        return self.out(y * F.silu(self.gate_proj(x)))


def stretched(rates: Tensor, stretch: float | Auto, length: int) -> Tensor:
    """Decay rates with the first divided by `stretch`, the last as it is, and those between in geometric steps.

    The authors' rates mostly forget within a few dozen tokens, and so get no gradient from further back. With `auto`,
    which is the training length, some of the state spans a whole sequence from the start, and some stays local.
    """
    return rates / (length if stretch == "auto" else stretch) ** torch.linspace(1, 0, len(rates))


def initial_step_bias(count: int) -> Tensor:
    """Biases whose softplus is log-uniform between 0.001 and 0.1."""
    return torch.empty(count).uniform_(math.log(1e-3), math.log(1e-1)).exp().expm1().log()
