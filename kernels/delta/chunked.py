"""The gated delta rule in plain PyTorch, for devices that have no kernel of their own. The package has the formulas.

All chunks are worked on at once, as [batch, heads, chunks, tokens, ...]. Only the state goes from chunk to chunk.
"""

import torch
from torch import Tensor

from lcx.kernels.chunks import in_chunks, joined, products_between

CHUNK = 64


def gated_delta_rule(
    v: Tensor, q: Tensor, k: Tensor, log_decay: Tensor, beta: Tensor, h: Tensor
) -> tuple[Tensor, Tensor]:
    length = v.shape[1]
    sequences = v, q, k, log_decay[..., None], beta[..., None]
    v, q, k, log_decay, beta = (in_chunks(sequence, min(length, CHUNK)) for sequence in sequences)
    M = products_between(log_decay)
    a = log_decay.cumsum(-2).exp()
    A = (beta * (k @ k.mT) * M).tril(-1)
    solved = torch.linalg.solve_triangular(A, beta * torch.cat([v, a * k], -1), upper=False, unitriangular=True)
    from_values, from_state = solved.split([v.shape[-1], k.shape[-1]], -1)

    states = []
    corrections = []
    by_chunk = (part.unbind(2) for part in (from_values, from_state, a[..., -1:, :], k.mT * M[..., -1:, :]))
    for values, keys, decay, keys_at_the_end in zip(*by_chunk, strict=True):
        states.append(h)
        corrections.append(values - keys @ h)
        h = decay * h + keys_at_the_end @ corrections[-1]
    y = a * (q @ torch.stack(states, 2)) + (q @ k.mT * M) @ torch.stack(corrections, 2)
    return joined(y, length), h
