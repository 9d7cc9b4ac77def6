"""Titans' rule in plain PyTorch, for devices that have no kernel of their own. The package explains the symbols.

Writing goes from chunk to chunk. Reading needs no order, so it takes all at once, as [batch, heads, chunks, tokens, n].
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from lcx.kernels.chunks import in_chunks, joined, products_between
from lcx.kernels.titans.state import TINY, Gates, State


class Coefficients(NamedTuple):
    """How much of W, of the incoming S and of each token's surprise is in M_t and in S_t: [..., t, 1 or chunk]."""

    W_in_M: Tensor
    S_in_M: Tensor
    u_in_M: Tensor
    S_in_S: Tensor
    u_in_S: Tensor


class Written(NamedTuple):
    """What writing leaves for reading. A list has a tensor for each layer, [batch, heads, chunks, ...]."""

    states: State  # at each chunk's start
    inputs: list[Tensor]
    errors: list[Tensor]  # divided by the excess


Write = Callable[[Tensor, Tensor, Coefficients, State, int], tuple[Written, State]]


def write_and_read(
    q: Tensor, k: Tensor, v: Tensor, gates: Gates, state: State, chunk: int, write: Write
) -> tuple[Tensor, State]:
    length = q.shape[1]
    q, k, v = (in_chunks(sequence, chunk) for sequence in (q, k, v))
    coeffs = _coefficients(*(in_chunks(gate[..., None], chunk) for gate in gates))
    written, state = write(k, v, Coefficients(*(each[..., -1:, :] for each in coeffs)), state, length // chunk)
    for layer, (W, S, X, E) in enumerate(zip(*written.states, written.inputs, written.errors, strict=True)):
        q = F.silu(q) if layer else q
        q = coeffs.W_in_M * (q @ W) + coeffs.S_in_M * (q @ S) - (q @ X.mT * coeffs.u_in_M) @ E
    return joined(q, length), state


def write(k: Tensor, v: Tensor, at_the_end: Coefficients, state: State, whole: int) -> tuple[Written, State]:
    """Write every chunk, by its last token's coefficients. Also returns the state after the first `whole` chunks."""
    states = [state]
    inputs = []
    errors = []
    for keys, values, *coeffs in zip(*(part.unbind(2) for part in (k, v, *at_the_end)), strict=True):
        X, E = _surprise(states[-1].weights, keys, values)
        states.append(_advance(states[-1], X, E, Coefficients(*coeffs)))
        inputs.append(X)
        errors.append(E)
    starts = State(_stacked([each.weights for each in states[:-1]]), _stacked([each.momenta for each in states[:-1]]))
    return Written(starts, _stacked(inputs), _stacked(errors)), states[whole]


def _stacked(by_chunk: list[list[Tensor]]) -> list[Tensor]:
    return [torch.stack(layer, 2) for layer in zip(*by_chunk, strict=True)]


def _coefficients(theta: Tensor, log_eta: Tensor, log_kept: Tensor) -> Coefficients:
    W_in_M, S_in_S = (logs.cumsum(-2).exp() for logs in (log_kept, log_eta))
    kept = products_between(log_kept)
    u_in_S = products_between(log_eta) * theta.mT
    return Coefficients(W_in_M, kept @ S_in_S, kept @ u_in_S, S_in_S, u_in_S)


def _surprise(weights: list[Tensor], k: Tensor, v: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    """Each layer's X and E. They are written out, since autograd is not available in inference mode."""
    inputs = [k]
    before_silu = []
    for matrix in weights[:-1]:
        before_silu.append(inputs[-1] @ matrix)
        inputs.append(F.silu(before_silu[-1]))
    errors = [2 * (inputs[-1] @ weights[-1] - v)]
    for matrix, before, after in zip(weights[:0:-1], before_silu[::-1], inputs[:0:-1], strict=True):
        errors.insert(0, errors[0] @ matrix.mT * (after + before.sigmoid() * (1 - after)))
    sizes = [error.square().sum(-1, keepdim=True) for error in errors]
    moved = sum(x.square().sum(-1, keepdim=True) * size for x, size in zip(inputs, sizes, strict=True))
    excess = (moved / (sizes[-1] + TINY)).clamp(min=1)
    return inputs, [error / excess for error in errors]


def _advance(state: State, inputs: list[Tensor], errors: list[Tensor], coeffs: Coefficients) -> State:
    layers = list(zip(*state, inputs, errors, strict=True))
    return State(
        [coeffs.W_in_M * W + coeffs.S_in_M * S - (X.mT * coeffs.u_in_M) @ E for W, S, X, E in layers],
        [coeffs.S_in_S * S - (X.mT * coeffs.u_in_S) @ E for _, S, X, E in layers],
    )
