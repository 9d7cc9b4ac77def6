"""The best that one layer can do on standard normal inputs of `dim` entries, with `shots` pairs.

A loss is half the mean squared error, so that predicting 0 costs dim / 2. The selective layer's forms are our own
derivation from the setting of Jiang et al. (NeurIPS 2025), and give the paper's tables.
"""

import torch
from torch import Tensor


def decay(shots: int) -> float:
    return 2 ** (-1 / shots)


def selective_gain(dim: int, shots: int) -> float:
    """The beta of C'B = beta I."""
    alpha = decay(shots)
    return alpha / 2 / (alpha**2 / 4 + (dim + 1) * 3 * alpha**2 * (1 - alpha) / (4 * (1 + alpha)))


def selective_loss(dim: int, shots: int) -> float:
    return dim / 2 * (1 - decay(shots) / 2 * selective_gain(dim, shots))


def linear_attention_loss(dim: int, shots: int) -> float:
    return dim * (dim + 1) / (2 * (shots + dim + 1))


def online_descent(x: Tensor, y: Tensor, query: Tensor) -> Tensor:
    """What the trained selective layer predicts: it keeps a moving average of y x, which the query decays once more."""
    shots, dim = x.shape[1:]
    alpha = decay(shots)
    gain = selective_gain(dim, shots)
    estimate = torch.zeros_like(query)
    for pair in range(shots):
        estimate = estimate.lerp(gain * y[:, pair, None] * x[:, pair], 1 - alpha)
    return alpha * (estimate * query).sum(-1)


def best_linear_attention(x: Tensor, y: Tensor, query: Tensor) -> Tensor:
    return ((x * y[..., None]).sum(1) * query).sum(-1) / (sum(x.shape[1:]) + 1)
