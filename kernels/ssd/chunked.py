"""Mamba-2's scan in plain PyTorch, for devices that have no kernel of their own. The package explains the formulas.

All chunks are worked on at once, as [batch, heads, chunks, steps, ...]. Only the state goes from chunk to chunk.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from lcx.kernels import ssd
from lcx.kernels.chunks import in_chunks, joined, products_between
from lcx.kernels.inputs import without_autocast

CHUNK = ssd.CHUNK["chunked"]


class _Terms(NamedTuple):
    """What both passes need of each chunk."""

    u: Tensor
    B: Tensor
    C: Tensor
    M: Tensor
    from_start: Tensor  # exp(g), [..., steps, 1]
    to_end: Tensor  # exp(G - g), [..., steps, 1]
    whole: Tensor  # exp(G), [..., 1, 1]


def forward(
    x: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, state: Tensor,
    y: Tensor, final: Tensor, checkpoints: Tensor,
) -> None:  # fmt: skip
    u, B, C, M, from_start, to_end, whole = _terms(x, delta, A, B, C)
    gains = B.mT @ (to_end * u)
    for index in range(checkpoints.shape[2]):
        checkpoints[:, :, index] = state
        state = torch.addcmul(gains[:, :, index], whole[:, :, index], state)
    final.copy_(state)
    mixed = (C @ B.mT * M) @ u + from_start * (C @ checkpoints)
    y.copy_(joined(mixed, x.shape[1])).addcmul_(x, D[:, None])


def backward(
    x: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, checkpoints: Tensor,
    dy: Tensor, dfinal: Tensor,
) -> list[Tensor]:  # fmt: skip
    groups = B.shape[2]
    with without_autocast(x):  # a backward pass may be started under it
        u, B, C, M, from_start, to_end, whole = _terms(x, delta, A, B, C)
        upstream = _in_chunks(dy)
        gains = C.mT @ (from_start * upstream)
        dends = torch.empty_like(checkpoints)  # dh' of each chunk
        dstate = dfinal
        for index in reversed(range(checkpoints.shape[2])):
            dends[:, :, index] = dstate
            dstate = torch.addcmul(gains[:, :, index], whole[:, :, index], dstate)

        scores = C @ B.mT
        W = upstream @ u.mT * M
        du_by_state = to_end * (B @ dends)
        dC_by_state = from_start * (upstream @ checkpoints.mT)
        du = joined((scores * M).mT @ upstream + du_by_state, x.shape[1])
        dC = joined(W @ B + dC_by_state, x.shape[1])
        dB = joined(W.mT @ C + to_end * (u @ dends.mT), x.shape[1])

    dexponents = _sums_before(W * scores).tril().sum(-2)
    dexponents += (C * dC_by_state).sum(-1).flip(-1).cumsum(-1).flip(-1)
    dexponents += _sums_before((u * du_by_state).sum(-1))
    dexponents += (whole * checkpoints * dends).sum((-1, -2))[..., None]
    dexponents = joined(dexponents[..., None], x.shape[1])[..., 0]
    dx = du * delta[..., None] + dy * D[:, None]
    ddelta = (du * x).sum(-1) + dexponents * A
    dA = (dexponents * delta).sum((0, 1))
    dB, dC = (by_head.unflatten(2, (groups, -1)).sum(3) for by_head in (dB, dC))
    return [gradient.contiguous() for gradient in (dx, ddelta, dA, dB, dC, (dy * x).sum((0, 1, 3)), dstate)]


def _terms(x: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor) -> _Terms:
    B, C = (_in_chunks(shared.repeat_interleave(x.shape[2] // shared.shape[2], 2)) for shared in (B, C))
    exponents = _in_chunks((delta * A)[..., None])
    M = products_between(exponents)
    from_start = exponents.cumsum(-2).exp()
    return _Terms(_in_chunks(delta[..., None] * x), B, C, M, from_start, M[..., -1:, :].mT, from_start[..., -1:, :])


def _sums_before(terms: Tensor) -> Tensor:
    """For each place along the last axis, the sum of the terms before it."""
    return F.pad(terms, (1, 0))[..., :-1].cumsum(-1)


def _in_chunks(sequence: Tensor) -> Tensor:
    """The steps of zeros at the end do nothing."""
    return in_chunks(sequence, min(sequence.shape[1], CHUNK))
