"""Titans' rule in Numba, with writing and reading fused. A job is one head of one batch row.

Tokens are columns here, so an activation is the transpose of its symbol in the package's docstring.
"""

import torch
from torch import Tensor

from lcx.kernels.columns import write_tokens
from lcx.kernels.cpu import Array, kernel, launch, share
from lcx.kernels.titans.cpu import gradients, steps


def forward(
    v: Tensor, q: Tensor, k: Tensor, theta: Tensor, log_eta: Tensor, log_kept: Tensor, state: Tensor,
    y: Tensor, final: Tensor, checkpoints: Tensor, chunk: int, depth: int, hidden: int,
) -> None:  # fmt: skip
    sequences = steps.Sequences(v, q, k, theta, log_eta, log_kept)
    launch(_forward, sequences, state, y, final, checkpoints, chunk, depth, hidden)


def backward(
    v: Tensor, q: Tensor, k: Tensor, theta: Tensor, log_eta: Tensor, log_kept: Tensor, checkpoints: Tensor,
    dy: Tensor, dfinal: Tensor, chunk: int, depth: int, hidden: int,
) -> list[Tensor]:  # fmt: skip
    sequences = steps.Sequences(v, q, k, theta, log_eta, log_kept)
    dsequences = steps.Sequences(*map(torch.empty_like, sequences))
    dstate = torch.empty_like(dfinal)
    launch(_backward, sequences, checkpoints, dy, dfinal, dsequences, dstate, chunk, depth, hidden)
    return [*dsequences, dstate]


@kernel
def _forward(
    worker: int, workers: int, sequences: steps.Sequences, state: Array, y: Array, final: Array, checkpoints: Array,
    chunk: int, depth: int, hidden: int,
) -> None:  # fmt: skip
    batch, length, heads, d = y.shape
    c = steps.allocate(chunk, depth, d, hidden, y)
    for job in share(worker, workers, batch * heads):
        b, head = divmod(job, heads)
        steps.load_state(state[b, head], c)
        for first in range(0, length, chunk):
            n = min(chunk, length - first)
            steps.store_state(c, checkpoints[b, head, first // chunk])
            steps.replay(c, sequences, b, head, first, n)
            write_tokens(c.U[depth], y[b, :, head], first, n, c.spare)
            if n == chunk:
                steps.advance(c, n)
        steps.store_state(c, final[b, head])


@kernel
def _backward(
    worker: int, workers: int, sequences: steps.Sequences, checkpoints: Array, dy: Array, dfinal: Array,
    dsequences: steps.Sequences, dstate: Array, chunk: int, depth: int, hidden: int,
) -> None:  # fmt: skip
    batch, length, heads, d = dy.shape
    c = steps.allocate(chunk, depth, d, hidden, dy)
    dc = steps.allocate(chunk, depth, d, hidden, dy)
    for job in share(worker, workers, batch * heads):
        b, head = divmod(job, heads)
        steps.load_state(dfinal[b, head], dc)
        for index in range(checkpoints.shape[2] - 1, -1, -1):
            first = index * chunk
            n = min(chunk, length - first)
            steps.load_state(checkpoints[b, head, index], c)
            steps.replay(c, sequences, b, head, first, n)
            gradients.differentiate(c, dc, sequences, dy, dsequences, b, head, first, n, n == chunk)
        steps.store_state(dc, dstate[b, head])
