"""Titans' rule as its definition reads: one token at a time, each with weights of its own."""

import torch
from torch import Tensor

from lcx.kernels.titans.state import TINY, Gates, State, retrieve


def write_and_read(q: Tensor, k: Tensor, v: Tensor, gates: Gates, state: State, chunk: int) -> tuple[Tensor, State]:
    weights, momenta = state
    reads = [v[:, :0]]
    by_token = (tensor.unbind(1) for tensor in (q, k, v, *(gate[..., None, None] for gate in gates)))
    for t, (q_t, k_t, v_t, theta, log_eta, log_kept) in enumerate(zip(*by_token, strict=True)):
        surprise = _surprise(state.weights, k_t, v_t)
        momenta = [log_eta.exp() * S - theta * u for S, u in zip(momenta, surprise, strict=True)]
        weights = [log_kept.exp() * W + S for W, S in zip(weights, momenta, strict=True)]
        reads.append(retrieve(weights, q_t[:, None]))
        if (t + 1) % chunk == 0:
            state = State(weights, momenta)
    return torch.cat(reads, 1), state


def _surprise(weights: list[Tensor], k: Tensor, v: Tensor) -> list[Tensor]:
    """The gradient of |M(k) - v|^2 by the chain rule, since autograd is not available in inference mode."""
    inputs = [k[:, :, None]]
    slopes = []
    for matrix in weights[:-1]:
        z = inputs[-1] @ matrix
        inputs.append(z * z.sigmoid())
        slopes.append(z.sigmoid() * (1 + z * (1 - z.sigmoid())))
    error = last_error = 2 * (inputs[-1] @ weights[-1] - v[:, :, None])
    gradients: list[Tensor] = []
    for layer in reversed(range(len(weights))):
        gradients.insert(0, inputs[layer].mT * error)
        if layer:
            error = error @ weights[layer].mT * slopes[layer - 1]
    excess = sum(_squared(gradient) for gradient in gradients) / (_squared(last_error) + TINY)
    return [gradient / excess.clamp(min=1) for gradient in gradients]


def _squared(matrix: Tensor) -> Tensor:
    return matrix.square().sum((2, 3), keepdim=True)
