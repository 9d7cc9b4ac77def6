"""What the Triton kernels of Mamba-2 and of the delta rule share: tiles of a chunk of tokens."""

import triton
import triton.language as tl
from torch import Tensor

from lcx.kernels.gpu import INF, Strided, dot, load_tile, strided


def by_head(*tensors: Tensor) -> list[Strided]:
    """From [batch, length, heads, n]."""
    return [strided(tensor.transpose(1, 2)) for tensor in tensors]


def stacked(states: Tensor) -> Strided:
    """With a head's chunks in the place of heads, and heads in the place of the batch."""
    return strided(states.flatten(0, 1))


@triton.jit
def decays(g: tl.tensor) -> tl.tensor:
    """exp(g[t] - g[i]) for i <= t. The upper triangle is masked before the exponential, where it would overflow."""
    row = tl.arange(0, g.shape[0])
    return tl.exp(tl.where(row[:, None] >= row[None, :], g[:, None] - g[None, :], -INF))


@triton.jit
def products(
    left: Strided, right: Strided, b: tl.tensor, h: tl.tensor, t: tl.tensor, length: tl.tensor,
    CHUNK: tl.constexpr, SIZE: tl.constexpr, SLICE: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """A chunk of `left` times the transpose of the same chunk of `right`."""
    sums = tl.full([CHUNK, CHUNK], 0, tl.float32)
    for first in range(0, SIZE, SLICE):
        rights = load_tile(right, b, h, t, length, SIZE, CHUNK, SLICE, first)
        sums = dot(load_tile(left, b, h, t, length, SIZE, CHUNK, SLICE, first), rights.T, sums)
    return sums
