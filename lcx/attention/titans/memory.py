"""The neural memory as a layer: projections and gates around the learning rule."""

import itertools
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lcx.attention.base import head_size
from lcx.attention.convolution import CausalConvolution
from lcx.core.mixer import Context
from lcx.kernels.titans import Gates, State, write_and_read

SHUT = -1e4  # the logit of a gate that is shut


class ChunkCache(NamedTuple):
    """The state at the last chunk border, and the tokens since then, which the next call goes over again."""

    state: State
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
        self.size = size = head_size(dim, heads)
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
        return self.output(self.write_and_read(x, ctx), x)

    def write_and_read(self, x: Tensor, ctx: Context) -> Tensor:
        """What each token reads once it is written, [batch, length, heads, head size]."""
        dtype = self.norm.weight.dtype  # the state stays in float32 under autocast
        qkv = F.silu(self.conv(self.qkv(x), ctx)).to(dtype)
        gates = self.gates(x).to(dtype)
        past = ctx.recall(self)
        if is_mid_chunk := past is not None and past.qkv.shape[1]:
            qkv = torch.cat([past.qkv, qkv], 1)
            gates = torch.cat([past.gates, gates], 1)
        qk, v = self.split_heads(qkv).split([2 * self.heads, self.heads], dim=2)
        q, k = F.normalize(qk, dim=-1).chunk(2, dim=2)
        read, state = write_and_read(q, k, v, self._gates(gates), self.state(x, ctx), self.chunk)
        if ctx.cache is not None:
            border = qkv.shape[1] // self.chunk * self.chunk
            ctx.keep(self, ChunkCache(state, qkv[:, border:].clone(), gates[:, border:].clone()))
        return read[:, -x.shape[1] :] if is_mid_chunk else read

    def output(self, read: Tensor, x: Tensor) -> Tensor:
        return self.out(self.merge_heads(read) * F.silu(self.gate(x)))

    def state(self, x: Tensor, ctx: Context) -> State:
        """The weights and momenta at the last chunk border, or those that a sequence starts with."""
        if (past := ctx.recall(self)) is not None:
            return past.state
        weights = [matrix.repeat(len(x), 1, 1, 1) for matrix in self.first_weights]
        return State(weights, [torch.zeros_like(matrix) for matrix in weights])

    def split_heads(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (-1, self.size))

    def merge_heads(self, read: Tensor) -> Tensor:
        return self.norm(read.to(self.norm.weight.dtype)).flatten(2)

    def _gates(self, logits: Tensor) -> Gates:
        theta, eta, alpha = logits.chunk(3, dim=-1)
        eta = eta if self.momentum else torch.full_like(eta, SHUT)
        alpha = alpha if self.forgetting else torch.full_like(alpha, SHUT)
        limit = self.step * (-eta).sigmoid() / (2 * self.chunk)
        return Gates(theta.sigmoid() * limit, F.logsigmoid(eta), F.logsigmoid(-alpha))
