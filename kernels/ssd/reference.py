"""Mamba-2's scan as its definition reads, one step at a time and with no chunks."""

import torch
from torch import Tensor


def chunked_scan(
    x: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, h: Tensor
) -> tuple[Tensor, Tensor]:
    B, C = (shared.repeat_interleave(x.shape[2] // shared.shape[2], dim=2) for shared in (B, C))
    outputs = [x[:, :0]]
    for x_t, delta_t, B_t, C_t in zip(x.unbind(1), delta.unbind(1), B.unbind(1), C.unbind(1), strict=True):
        h = torch.exp(delta_t * A)[..., None, None] * h + B_t[..., None] * (delta_t[..., None] * x_t)[..., None, :]
        outputs.append((h * C_t[..., None]).sum(2)[:, None])
    return torch.cat(outputs, dim=1) + D[:, None] * x, h
