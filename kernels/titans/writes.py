"""The writes of all chunks as one torch.library operator, which the Triton kernels fill in.

Writing is the part of the rule that goes from chunk to chunk, where plain PyTorch takes dozens of launches for each.
Reading stays a few batched matrix products over all chunks, which suit a GPU as they are.
"""

from typing import Any

import torch
from torch import Tensor

from lcx.kernels.backend import implementation
from lcx.kernels.titans.chunked import Coefficients, Written
from lcx.kernels.titans.state import State, packed, unpacked

PACKAGE = __name__.rpartition(".")[0]


def in_one_kernel(k: Tensor, v: Tensor, at_the_end: Coefficients, state: State, whole: int) -> tuple[Written, State]:
    """What `chunked.write` gives."""
    sizes = [k.shape[4], *(matrix.shape[3] for matrix in state.weights)]
    ends = torch.cat(at_the_end, -1).squeeze(3)
    states, X, E, shares, _ = _forward(k.contiguous(), v.contiguous(), ends, packed(state), len(sizes) - 1, sizes[1])
    inputs = [layer[..., :size] for layer, size in zip(X.unbind(3), sizes[:-1], strict=True)]
    errors = [layer[..., :size] * shares[..., None] for layer, size in zip(E.unbind(3), sizes[1:], strict=True)]
    final = states[:, :, whole].clone()  # or a cache would keep every chunk's state alive
    return Written(unpacked(states[:, :, :-1], sizes), inputs, errors), unpacked(final, sizes)


def _results(k: Tensor, _v: Tensor, _ends: Tensor, state: Tensor, depth: int, hidden: int) -> tuple[Tensor, ...]:
    batch, heads, chunks, chunk, d = k.shape
    X, E, Z = (k.new_zeros(batch, heads, chunks, depth, chunk, max(d, hidden)) for _ in range(3))
    return state.new_empty(batch, heads, chunks + 1, *state.shape[2:]), X, E, k.new_empty(k.shape[:4]), Z


@torch.library.custom_op("lcx::titans_writes", mutates_args=())
def _forward(
    k: Tensor, v: Tensor, ends: Tensor, state: Tensor, depth: int, hidden: int
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """From chunks of k and v, their last tokens' coefficients side by side, and a packed state.

    Returns the state before each chunk and after the last, X and E, 1 over each token's excess, and the hidden layers
    before SiLU. X, E and the last are [batch, heads, chunks, layers, tokens, the widest layer].
    """
    states, X, E, shares, Z = _results(k, v, ends, state, depth, hidden)
    states[:, :, 0] = state
    X[:, :, :, 0, :, : k.shape[4]] = k
    implementation(PACKAGE, "triton").forward(v, ends, states, X, Z, E, shares, hidden)
    return states, X, E, shares, Z


@torch.library.custom_op("lcx::titans_writes_backward", mutates_args=())
def _backward(saved: list[Tensor], upstream: list[Tensor], d: int, hidden: int) -> list[Tensor]:
    """The gradients of k, v, ends and the state. The kernel adds to those that it is given, so it gets copies."""
    ends, states, X, Z, E = saved
    dstates, dX, dE, dshares = (gradient.clone(memory_format=torch.contiguous_format) for gradient in upstream)
    dends, dZ = torch.empty_like(ends), torch.empty_like(Z)
    implementation(PACKAGE, "triton").backward(ends, states, X, Z, E, dends, dstates, dX, dZ, dE, dshares, d, hidden)
    gradients = dX[:, :, :, 0, :, :d], -dZ[:, :, :, -1, :, :d], dends, dstates[:, :, 0]
    return [gradient.clone(memory_format=torch.contiguous_format) for gradient in gradients]


def _gradients_like(saved: list[Tensor], _upstream: list[Tensor], d: int, _hidden: int) -> list[Tensor]:
    ends, states, X, *_ = saved
    tokens = *X.shape[:3], X.shape[4], d
    return [ends.new_empty(shape) for shape in (tokens, tokens, ends.shape, states[:, :, 0].shape)]


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    k, _, ends, _, _, hidden = inputs
    states, X, E, _, Z = output
    ctx.sizes = k.shape[4], hidden
    ctx.save_for_backward(ends, states, X, Z, E)
    ctx.mark_non_differentiable(Z)


def _differentiate(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
    return *_backward(list(ctx.saved_tensors), list(upstream[:4]), *ctx.sizes), None, None


_forward.register_fake(_results)
_backward.register_fake(_gradients_like)
_forward.register_autograd(_differentiate, setup_context=_save)
