"""Inputs that the CPU's cases and the GPU's share."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from lcx.kernels.delta import gated_delta_rule
from lcx.kernels.titans import Gates, State, write_and_read

Rule = Callable[..., Tensor]


def sparse_blocks(heads: int, blocks: int, sparsity: float, device: str) -> Tensor:
    """For each head, the diagonal and random blocks below it, so that this share of the triangle is dropped."""
    scores = (torch.rand(heads, blocks, blocks, device=device) + 1 + torch.eye(blocks, device=device)).tril()
    kept = scores.flatten(1).topk(round((1 - sparsity) * blocks * (blocks + 1) / 2)).indices
    return torch.zeros_like(scores, dtype=torch.bool).flatten(1).scatter(1, kept, True).view(1, heads, blocks, blocks)


def memory_rules(batch: int, length: int, heads: int, d: int, device: str) -> dict[str, tuple[Rule, list[Tensor]]]:
    """The delta rule and Titans', by name: a function of inputs and a back end that gives the reads, and the inputs."""
    with torch.device(device):
        q, k, v = F.normalize(torch.randn(3, batch, length, heads, d), dim=-1)
        gates = torch.rand(3, batch, length, heads)
        weights = [torch.randn(batch, heads, *shape) / d for shape in ((d, 2 * d), (2 * d, d))]

    def delta(*inputs: Tensor, backend: str) -> Tensor:
        return gated_delta_rule(*inputs, backend=backend)[0]

    def titans(q: Tensor, k: Tensor, v: Tensor, *others: Tensor, backend: str) -> Tensor:
        state = State([*others[3:]], [torch.zeros_like(matrix) for matrix in others[3:]])
        return write_and_read(q, k, v, Gates(*others[:3]), state, 16, backend=backend)[0]

    return {
        "gated delta rule": (delta, [q, k, v, -gates[0] / 10, gates[1]]),
        "Titans' rule": (titans, [q, k, v, gates[0] / 64, -1 - gates[1], -gates[2] / 1000, *weights]),
    }


def scan_inputs(batch: int, length: int, width: int, device: str, size: int = 16) -> list[Tensor]:
    with torch.device(device):
        x, (B, C) = torch.randn(batch, length, width), torch.randn(2, batch, length, size)
        return [x, torch.rand_like(x) / 10, -torch.arange(1.0, size + 1).repeat(width, 1), B, C, torch.ones(width)]
