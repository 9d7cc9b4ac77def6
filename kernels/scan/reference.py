"""The selective scan as its definition reads, one step at a time."""

import torch
from torch import Tensor


def selective_scan(
    x: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, h: Tensor
) -> tuple[Tensor, Tensor]:
    outputs = [x[:, :0]]
    # Indexing by step would give every slice a full-size gradient, and so a backward pass quadratic in length.
    for x_t, delta_t, B_t, C_t in zip(x.unbind(1), delta.unbind(1), B.unbind(1), C.unbind(1), strict=True):
        h = torch.exp(delta_t[..., None] * A) * h + (delta_t * x_t)[..., None] * B_t[:, None]
        outputs.append((h * C_t[:, None]).sum(-1)[:, None])
    return torch.cat(outputs, dim=1) + D * x, h
