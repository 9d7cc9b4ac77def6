"""The neural memory as a layer: projections and gates around the learning rule."""

import itertools
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lcx.attention.base import head_size
from lcx.attention.convolution import CausalConvolution
from lcx.attention.titans import rule
from lcx.core.mixer import Context
from lcx.kernels.inputs import without_autocast

SHUT = -1e4  # the logit of a gate that is shut


class ChunkCache(NamedTuple):
    """The state at the last chunk border, and the tokens since then, which the next call goes over again."""

    state: rule.State
    qkv: Tensor
    gates: Tensor


class NeuralMemory(nn.Module):
    """Writes each token's key and value into an MLP for each head, and then reads its query.

    Our choices: the MLP is twice as wide as a head, with SiLU, no biases and no skip connection. Its first weights are
    learned, and the last layer's start small, so that a read shows what was written. The step size is at most
    step * (1 - eta) / (2 chunk), since the stale gradients of a chunk add up.
    """

    def __init__(
        self, dim: int, heads: int, *, chunk: int, depth: int, conv: int, step: float, momentum: bool, forgetting: bool
    ) -> None:
        super().__init__()
        self.heads = heads
        self.chunk = chunk
        self.step = step
        self.momentum = momentum
        self.forgetting = forgetting
        size = head_size(dim, heads)
        self.qkv = nn.Linear(dim, 3 * dim, bias=False)
        self.conv = CausalConvolution(3 * dim, conv)
        self.gates = nn.Linear(dim, 3 * heads)
        shapes = list(itertools.pairwise([size, *[2 * size] * (depth - 1), size]))
        spreads = [(2 / inputs) ** 0.5 for inputs, _ in shapes[:-1]] + [0.002]
        self.first_weights = nn.ParameterList(
            torch.randn(heads, *shape) * spread for shape, spread in zip(shapes, spreads, strict=True)
        )
        self.norm = nn.RMSNorm(size, eps=1e-6)
        self.gate = nn.Linear(dim, dim)
        self.out = nn.Linear(dim, dim, bias=False)
        with torch.no_grad():  # theta at half of its limit, eta at 0.5, and alpha at 0.001
            self.gates.bias.copy_(torch.tensor([0.0, 0.0, -7.0]).repeat_interleave(heads))

    def forward(self, x: Tensor, ctx: Context) -> Tensor:
        dtype = self.norm.weight.dtype  # the state stays in float32 under autocast
        qkv = F.silu(self.conv(self.qkv(x), ctx)).to(dtype)
        gates = self.gates(x).to(dtype)
        if (past := ctx.recall(self)) is not None:
            qkv = torch.cat([past.qkv, qkv], 1)
            gates = torch.cat([past.gates, gates], 1)
        q, k, v = (self.split_heads(part) for part in qkv.chunk(3, dim=-1))
        with without_autocast(x):
            read, state = rule.write_and_read(
                F.normalize(q, dim=-1), F.normalize(k, dim=-1), v, self._gates(gates), self.state(x, ctx), self.chunk
            )
        if ctx.cache is not None:
            border = qkv.shape[1] // self.chunk * self.chunk
            ctx.keep(self, ChunkCache(state, qkv[:, border:].clone(), gates[:, border:].clone()))
        return self.out(self.merge_heads(read[:, :, -x.shape[1] :]) * F.silu(self.gate(x)))

    def state(self, x: Tensor, ctx: Context) -> rule.State:
        """The weights and momenta at the last chunk border, or those that a sequence starts with."""
        if (past := ctx.recall(self)) is not None:
            return past.state
        weights = [matrix.repeat(len(x), 1, 1, 1) for matrix in self.first_weights]
        return rule.State(weights, [torch.zeros_like(matrix) for matrix in weights])

    def split_heads(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def merge_heads(self, read: Tensor) -> Tensor:
        return self.norm(read.to(self.norm.weight.dtype)).transpose(1, 2).flatten(2)

    def _gates(self, logits: Tensor) -> rule.Gates:
        theta, eta, alpha = logits.mT.chunk(3, dim=1)
        eta = eta if self.momentum else torch.full_like(eta, SHUT)
        alpha = alpha if self.forgetting else torch.full_like(alpha, SHUT)
        limit = self.step * (-eta).sigmoid() / (2 * self.chunk)
        return rule.Gates(theta.sigmoid() * limit, F.logsigmoid(eta), F.logsigmoid(-alpha))
