"""The Mamba-2 block."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lcx.attention.base import head_size
from lcx.attention.convolution import CausalConvolution
from lcx.attention.mamba import initial_step_bias, stretched
from lcx.core.mixer import Context
from lcx.core.options import Auto, Count, ForFit, Positive
from lcx.kernels.ssd import chunked_scan


class Mamba2(nn.Module):
    """Mamba with one decay for each head, which makes its scan matrix products (Dao and Gu, 2024, arXiv 2405.21060).

    It has as many heads as the backbone, where the paper fixes their size at 64, and half of the paper's state.
    The heads' first decay rates are the authors', unless `stretch` asks for them to be `stretched`.
    """

    def __init__(
        self, *, dim: int, heads: int, length: int = 1, state: Count = 64, conv: Count = 4, expand: Count = 2,
        stretch: ForFit[Positive | Auto] = 1.0,
    ) -> None:  # fmt: skip
        super().__init__()
        width = expand * head_size(dim, heads) * heads
        self.splits = [width, state, state]
        self.x_proj = nn.Linear(dim, sum(self.splits), bias=False)
        self.gate_proj = nn.Linear(dim, width, bias=False)
        self.delta_proj = nn.Linear(dim, heads)
        self.conv = CausalConvolution(sum(self.splits), conv)
        self.A_log = nn.Parameter(stretched(torch.empty(heads).uniform_(1, 16), stretch, length).log())
        self.D = nn.Parameter(torch.ones(heads))
        self.norm = nn.RMSNorm(width, eps=1e-5)
        self.out = nn.Linear(width, dim, bias=False)
        with torch.no_grad():
            self.delta_proj.bias.copy_(initial_step_bias(heads))

    def forward(self, x: Tensor, ctx: Context) -> Tensor:
        delta = F.softplus(self.delta_proj(x))
        if ctx.mask is not None:
            x = x * ctx.mask[..., None]
            delta = delta * ctx.mask[..., None]  # a step of zero leaves the state as it is
        values, B, C = F.silu(self.conv(self.x_proj(x), ctx)).split(self.splits, dim=-1)
        by_head = values.unflatten(-1, (len(self.D), -1))
        y, state = chunked_scan(
            by_head, delta, -self.A_log.exp(), B[:, :, None], C[:, :, None], self.D, state=ctx.recall(self)
        )
        ctx.keep(self, state)
        return self.out(self.norm((y.flatten(2) * F.silu(self.gate_proj(x))).to(self.D.dtype)))
