"""The memory's state and gates, and the state as one tensor for the kernels."""

import itertools
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

TINY = 1e-12  # keeps the excess finite for a token that does not surprise


class State(NamedTuple):
    """The memory's weights and their momenta, for each layer: [batch, heads, inputs, outputs]."""

    weights: list[Tensor]
    momenta: list[Tensor]


class Gates(NamedTuple):
    """Each token's step size, momentum and forgetting, [batch, length, heads]."""

    theta: Tensor
    log_eta: Tensor
    log_kept: Tensor  # of 1 - alpha


def retrieve(weights: list[Tensor], q: Tensor) -> Tensor:
    """M(q) for [batch, length, heads, d], with nothing written."""
    x = q.transpose(1, 2)
    for matrix in weights[:-1]:
        x = F.silu(x @ matrix)
    return (x @ weights[-1]).transpose(1, 2)


def packed(state: State) -> Tensor:
    """[batch, heads, 2, numbers]: the weights and the momenta, each layer after layer and row after row."""
    return torch.cat([matrix.flatten(2) for matrix in (*state.weights, *state.momenta)], 2).unflatten(2, (2, -1))


def unpacked(numbers: Tensor, sizes: list[int]) -> State:
    """Views of what `packed` gave, which may have gained axes in front. `sizes` are the widths of the MLP."""
    shapes = 2 * list(itertools.pairwise(sizes))
    pieces = numbers.flatten(-2).split([inputs * outputs for inputs, outputs in shapes], -1)
    matrices = [piece.unflatten(-1, shape) for piece, shape in zip(pieces, shapes, strict=True)]
    return State(matrices[: len(sizes) - 1], matrices[len(sizes) - 1 :])
