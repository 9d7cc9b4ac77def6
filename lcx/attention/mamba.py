"""The Mamba-1 block."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lcx.core.mixer import Context
from lcx.core.options import Count
from lcx.kernels.scan import selective_scan


class Mamba(nn.Module):
    """A gated, selective state-space layer (Gu and Dao, 2023, arXiv 2312.00752). It is causal by construction.

    As in the authors' code, and unlike in the paper, the input term is delta * B and not the exact zero-order hold.
    """

    no_weight_decay = ("A_log",)

    def __init__(self, *, dim: int, state: Count = 16, conv: Count = 4, expand: Count = 2) -> None:
        super().__init__()
        width, rank = expand * dim, math.ceil(dim / 16)
        self.splits = [rank, state, state]
        self.x_proj = nn.Linear(dim, width, bias=False)
        self.gate_proj = nn.Linear(dim, width, bias=False)
        self.conv = nn.Conv1d(width, width, conv, groups=width)
        self.select = nn.Linear(width, sum(self.splits), bias=False)
        self.delta_proj = nn.Linear(rank, width)
        self.A_log = nn.Parameter(torch.arange(1.0, state + 1).log().repeat(width, 1))
        self.D = nn.Parameter(torch.ones(width))
        self.out = nn.Linear(width, dim, bias=False)
        with torch.no_grad():
            delta = torch.empty(width).uniform_(math.log(1e-3), math.log(1e-1)).exp()
            self.delta_proj.bias.copy_(delta.expm1().log())  # the inverse of softplus

    def forward(self, x: Tensor, ctx: Context) -> Tensor:
        if ctx.mask is not None:
            x = x * ctx.mask[..., None]
        values = F.silu(self._convolve(self.x_proj(x)))
        low_rank_delta, B, C = self.select(values).split(self.splits, dim=-1)
        delta = F.softplus(self.delta_proj(low_rank_delta))
        if ctx.mask is not None:
            delta = delta * ctx.mask[..., None]  # a step of zero leaves the state as it is
        y = selective_scan(values, delta, -self.A_log.exp(), B, C, self.D)
        return self.out(y * F.silu(self.gate_proj(x)))

    def _convolve(self, x: Tensor) -> Tensor:
        """The causal depthwise convolution, as an image one row high: channels then stay last, with no copy."""
        image = F.pad(x, (0, 0, self.conv.kernel_size[0] - 1, 0))[:, None].permute(0, 3, 1, 2)
        convolved = F.conv2d(image, self.conv.weight[:, :, None], self.conv.bias, groups=self.conv.groups)
        return convolved.permute(0, 2, 3, 1).flatten(1, 2)
