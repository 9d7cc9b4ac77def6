"""The Gated DeltaNet block."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lcx.attention.base import head_size
from lcx.attention.convolution import CausalConvolution
from lcx.attention.mamba import initial_step_bias, stretched
from lcx.core.mixer import Context
from lcx.core.options import Auto, Count, ForFit, Positive
from lcx.kernels.delta import gated_delta_rule


class GatedDeltaNet(nn.Module):
    """The delta rule with Mamba-2's decay (Yang, Kautz and Hatamizadeh, ICLR 2025, arXiv 2412.06464).

    It has as many heads as the backbone, with keys of the backbone's head size and values `expand` times as large. The
    authors' keys fill three quarters of the width, and their convolution has no bias. The heads' first decay rates
    are theirs, unless `stretch` asks for them to be `stretched`.
    """

    def __init__(
        self, *, dim: int, heads: int, length: int = 1, conv: Count = 4, expand: Count = 2,
        stretch: ForFit[Positive | Auto] = 1.0,
    ) -> None:  # fmt: skip
        super().__init__()
        self.size = head_size(dim, heads)
        self.heads = heads
        self.splits = [2 * dim, expand * dim]
        self.qkv = nn.Linear(dim, sum(self.splits), bias=False)
        self.conv = CausalConvolution(sum(self.splits), conv)
        self.beta_proj = nn.Linear(dim, heads, bias=False)
        self.delta_proj = nn.Linear(dim, heads)
        self.A_log = nn.Parameter(stretched(16 * (1 - torch.rand(heads)), stretch, length).log())
        self.norm = nn.RMSNorm(expand * self.size, eps=1e-5)
        self.gate_proj = nn.Linear(dim, expand * dim, bias=False)
        self.out = nn.Linear(expand * dim, dim, bias=False)
        with torch.no_grad():
            self.delta_proj.bias.copy_(initial_step_bias(heads))

    def forward(self, x: Tensor, ctx: Context) -> Tensor:
        dtype = self.A_log.dtype  # the gates and the norm stay in float32 under autocast
        log_decay = -self.A_log.exp() * F.softplus(self.delta_proj(x).to(dtype))
        beta = self.beta_proj(x).to(dtype).sigmoid()
        if ctx.mask is not None:  # with no decay and no write, padding leaves the state as it is
            x, log_decay, beta = (each * ctx.mask[..., None] for each in (x, log_decay, beta))
        qk, v = F.silu(self.conv(self.qkv(x), ctx)).split(self.splits, dim=-1)
        q, k = unit_length(qk.unflatten(-1, (2, self.heads, self.size)).to(dtype)).unbind(2)
        y, state = gated_delta_rule(
            q * self.size**-0.5, k, v.unflatten(-1, (self.heads, -1)), log_decay, beta, state=ctx.recall(self)
        )
        ctx.keep(self, state)
        return self.out(self.norm(y.to(dtype)).flatten(2) * F.silu(self.gate_proj(x)))


def unit_length(x: Tensor) -> Tensor:
    return x * (x.square().sum(-1, keepdim=True) + 1e-6).rsqrt()
