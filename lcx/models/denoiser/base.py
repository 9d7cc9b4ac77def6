"""The contract of a denoiser, and how it is told the time and the class."""

from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lcx.core.mixer import Context

FREQUENCIES = 32


class ImageShape(Protocol):
    @property
    def shape(self) -> list[int]:
        """Channels, height and width."""

    @property
    def classes(self) -> list[str]: ...


class Denoiser(nn.Module):
    def forward(self, x: Tensor, time: Tensor, label: Tensor, ctx: Context) -> Tensor:
        """A guess of the clean image or of the noise in `x`, whichever the task trains it for, [batch, *shape].

        `time` is a step from 0 to 999. The label after the last class's means none.
        """
        raise NotImplementedError


class Conditioning(nn.Module):
    def __init__(self, classes: int, dim: int) -> None:
        super().__init__()
        self.frequencies: Tensor
        self.register_buffer("frequencies", torch.logspace(0, -4, FREQUENCIES), persistent=False)
        self.time = nn.Sequential(nn.Linear(2 * FREQUENCIES, dim), nn.SiLU(), nn.Linear(dim, dim))
        self.label = nn.Embedding(classes + 1, dim)

    def forward(self, time: Tensor, label: Tensor) -> Tensor:
        angles = time[:, None] * self.frequencies
        return F.silu(self.time(torch.cat([angles.cos(), angles.sin()], 1)) + self.label(label))


class AdaptiveNorm(nn.Module):
    """A layer norm of [batch, length, dim] whose scale and shift follow from the conditioning."""

    def __init__(self, dim: int, embedding: int) -> None:
        super().__init__()
        self.modulation = zeroed(nn.Linear(embedding, 2 * dim))

    def forward(self, x: Tensor, embedding: Tensor) -> Tensor:
        scale, shift = self.modulation(embedding)[:, None].chunk(2, dim=-1)
        return torch.addcmul(shift, F.layer_norm(x, x.shape[-1:]), 1 + scale)


def zeroed(module: nn.Module) -> nn.Module:
    for parameter in module.parameters():
        nn.init.zeros_(parameter)
    return module
