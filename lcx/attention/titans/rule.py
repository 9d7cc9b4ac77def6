"""The memory's learning rule, a chunk of tokens at a time.

The memory M is an MLP. Token t's surprise u_t is the gradient of |M(k_t) - v_t|^2, and for each weight matrix

    S_t = eta_t S_(t-1) - theta_t u_t        M_t = (1 - alpha_t) M_(t-1) + S_t

Within a chunk, every u_t is taken at the chunk's first weights W, so it is a product X_t^T Delta_t of a layer's input
and error, and M_t is a weighted sum of W, the incoming momentum S and those products. No token needs its own weights.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F


class State(NamedTuple):
    """The memory's weights and their momenta, for each layer: [batch, heads, inputs, outputs]."""

    weights: list[Tensor]
    momenta: list[Tensor]


class Gates(NamedTuple):
    """Each token's step size, momentum and forgetting, [batch, heads, length]."""

    theta: Tensor
    log_eta: Tensor
    log_kept: Tensor  # of 1 - alpha


class Coefficients(NamedTuple):
    """How much of W, of the incoming S and of each token's surprise is in M_t and in S_t: [..., t, 1 or chunk]."""

    W_in_M: Tensor
    S_in_M: Tensor
    u_in_M: Tensor
    S_in_S: Tensor
    u_in_S: Tensor


def retrieve(weights: list[Tensor], q: Tensor) -> Tensor:
    """Read M(q), and write nothing."""
    for matrix in weights[:-1]:
        q = F.silu(q @ matrix)
    return q @ weights[-1]


def write_and_read(q: Tensor, k: Tensor, v: Tensor, gates: Gates, state: State, chunk: int) -> tuple[Tensor, State]:
    """M_t(q_t) for [batch, heads, length, d], and the state after the last whole chunk."""
    length = q.shape[2]
    q, k, v = (F.pad(part, (0, 0, 0, -length % chunk)).unflatten(2, (-1, chunk)) for part in (q, k, v))
    coeffs = _coefficients(Gates(*(F.pad(gate, (0, -length % chunk)).unflatten(2, (-1, chunk)) for gate in gates)))

    states = [state]
    surprises = []
    by_chunk = (part.unbind(2) for part in (k, v, *(each[..., -1:, :] for each in coeffs)))
    for keys, values, *at_the_end in zip(*by_chunk, strict=True):
        surprises.append(_surprise(states[-1].weights, keys, values))
        states.append(_advance(states[-1], surprises[-1], Coefficients(*at_the_end)))

    for layer in range(len(state.weights)):  # reading needs no order, so all chunks go at once
        W = torch.stack([start.weights[layer] for start in states[:-1]], 2)
        S = torch.stack([start.momenta[layer] for start in states[:-1]], 2)
        X, Delta = (torch.stack(part, 2) for part in zip(*(surprise[layer] for surprise in surprises), strict=True))
        q = F.silu(q) if layer else q
        q = coeffs.W_in_M * (q @ W) + coeffs.S_in_M * (q @ S) - (q @ X.mT * coeffs.u_in_M) @ Delta
    return q.flatten(2, 3)[:, :, :length], states[length // chunk]


def _coefficients(gates: Gates) -> Coefficients:
    W_in_M, S_in_S = (logs.cumsum(-1).exp()[..., None] for logs in (gates.log_kept, gates.log_eta))
    kept = _products_between(gates.log_kept)
    u_in_S = _products_between(gates.log_eta) * gates.theta[..., None, :]
    return Coefficients(W_in_M, kept @ S_in_S, kept @ u_in_S, S_in_S, u_in_S)


def _products_between(logs: Tensor) -> Tensor:
    """[t, i] is the product of the gates after i up to t, or 0 for i > t. Each is summed anew, and loses no digits."""
    size = logs.shape[-1]
    return logs[..., None].expand(*logs.shape, size).tril(-1).cumsum(-2).exp().tril()


def _surprise(weights: list[Tensor], k: Tensor, v: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Each layer's X and Delta. They are written out, since autograd is not available in inference mode."""
    inputs = [k]
    before_silu = []
    for matrix in weights[:-1]:
        before_silu.append(inputs[-1] @ matrix)
        inputs.append(F.silu(before_silu[-1]))
    errors = [2 * (inputs[-1] @ weights[-1] - v)]
    for matrix, before, after in zip(weights[:0:-1], before_silu[::-1], inputs[:0:-1], strict=True):
        errors.insert(0, errors[0] @ matrix.mT * (after + before.sigmoid() * (1 - after)))
    # Our own guard against divergence: where a step would move M(k) further than it does in a linear memory with a unit
    # key, it is cut back to that.
    sizes = [error.square().sum(-1, keepdim=True) for error in errors]
    moved = sum(x.square().sum(-1, keepdim=True) * size for x, size in zip(inputs, sizes, strict=True))
    excess = (moved / (sizes[-1] + 1e-12)).clamp(min=1)
    return [(x, error / excess) for x, error in zip(inputs, errors, strict=True)]


def _advance(state: State, surprise: list[tuple[Tensor, Tensor]], coeffs: Coefficients) -> State:
    layers = list(zip(state.weights, state.momenta, surprise, strict=True))
    return State(
        [coeffs.W_in_M * W + coeffs.S_in_M * S - (X.mT * coeffs.u_in_M) @ Delta for W, S, (X, Delta) in layers],
        [coeffs.S_in_S * S - (X.mT * coeffs.u_in_S) @ Delta for _, S, (X, Delta) in layers],
    )
