"""Inputs that the CPU's cases and the GPU's share."""

import torch
from torch import Tensor


def sparse_blocks(heads: int, blocks: int, sparsity: float, device: str) -> Tensor:
    """For each head, the diagonal and random blocks below it, so that this share of the triangle is dropped."""
    scores = (torch.rand(heads, blocks, blocks, device=device) + 1 + torch.eye(blocks, device=device)).tril()
    kept = scores.flatten(1).topk(round((1 - sparsity) * blocks * (blocks + 1) / 2)).indices
    return torch.zeros_like(scores, dtype=torch.bool).flatten(1).scatter(1, kept, True).view(1, heads, blocks, blocks)


def scan_inputs(batch: int, length: int, width: int, device: str, size: int = 16) -> list[Tensor]:
    with torch.device(device):
        x, (B, C) = torch.randn(batch, length, width), torch.randn(2, batch, length, size)
        return [x, torch.rand_like(x) / 10, -torch.arange(1.0, size + 1).repeat(width, 1), B, C, torch.ones(width)]
