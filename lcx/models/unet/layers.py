"""The UNet's layers. Features are [batch, channels, *grid]."""

import math
from collections.abc import Callable, Sequence
from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lcx.core.block import Block
from lcx.core.mixer import Context
from lcx.models.dropout import Dropout
from lcx.models.unet.fourier import hermitian, lowest, spread, transformed_grid
from lcx.models.unet.grids import ByAxis, by_axis, cropped, resampled

GROUPS = 8
CONVOLUTIONS: dict[int, Callable[..., nn.Module]] = {1: nn.Conv1d, 2: nn.Conv2d, 3: nn.Conv3d}


def pointwise(dimensions: int, inputs: int, outputs: int) -> nn.Module:
    return CONVOLUTIONS[dimensions](inputs, outputs, 1)


def norm(channels: int) -> nn.GroupNorm:
    return nn.GroupNorm(math.gcd(GROUPS, max(1, channels // 2), channels), channels)


class Convolution(nn.Module):
    """Three cells wide. It wraps around each periodic axis, and pads any other with zeros."""

    def __init__(self, dimensions: int, inputs: int, outputs: int, periodic: ByAxis) -> None:
        super().__init__()
        wraps = by_axis(periodic, dimensions)
        self.wrapped_cells = [int(flag) for flag in reversed(wraps) for _ in range(2)]
        self.linear = CONVOLUTIONS[dimensions](inputs, outputs, 3, padding=tuple(int(not flag) for flag in wraps))

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(F.pad(x, self.wrapped_cells, "circular") if any(self.wrapped_cells) else x)


class PositionOffsets(nn.Module):
    """A learned offset for each place along each axis, without which a convolution cannot learn a fixed forcing.

    On a finer grid they are interpolated.
    """

    def __init__(self, channels: int, grid: Sequence[int], wraps: Sequence[bool]) -> None:
        super().__init__()
        self.wraps = wraps
        self.no_weight_decay = ("rows", "columns", "planes")[: len(grid)]
        for axis, name in enumerate(self.no_weight_decay):
            shape = [size if other == axis else 1 for other, size in enumerate(grid)]
            self.register_parameter(name, nn.Parameter(torch.zeros(channels, *shape)))

    def forward(self, x: Tensor) -> Tensor:
        offsets = reduce(torch.add, (getattr(self, name) for name in self.no_weight_decay))
        return x + resampled(offsets[None], x.shape[2:], self.wraps)


class FourierFilter(nn.Module):
    """One complex weight for each channel and each of the lowest `modes` wavenumbers of an axis."""

    def __init__(self, channels: int, grid: Sequence[int], modes: int, padded: ByAxis = False) -> None:
        super().__init__()
        self.grid = transformed_grid(grid, padded)
        self.weight = nn.Parameter(0.02 * torch.randn(channels, *lowest(modes, self.grid), 2))

    def forward(self, x: Tensor) -> Tensor:
        axes = tuple(range(2, x.ndim))
        spectrum = torch.fft.rfftn(x.to(self.weight.dtype), self.grid, axes)
        weight = spread(hermitian(torch.view_as_complex(self.weight), self.grid), spectrum.shape[2:])
        return cropped(torch.fft.irfftn(spectrum * weight, self.grid, axes), x.shape[2:]).to(x.dtype)


class ResidualBlock(Block):
    """Two convolutions, with a Fourier filter beside the first. The embedding scales and shifts what lies between."""

    def __init__(
        self,
        width: int,
        grid: Sequence[int],
        *,
        periodic: ByAxis,
        modes: int,
        embedding: int,
        dropout: float,
        pads_fourier: ByAxis,
    ) -> None:
        super().__init__()
        dimensions = len(grid)
        self.first = nn.Sequential(norm(width), nn.SiLU(), Convolution(dimensions, width, width, periodic))
        self.fourier = FourierFilter(width, grid, modes, pads_fourier) if modes else None
        self.norm = norm(width)
        self.modulation = nn.Linear(embedding, 2 * width)
        self.second = nn.Sequential(nn.SiLU(), Dropout(dropout), Convolution(dimensions, width, width, periodic))

    def forward(self, x: Tensor, embedding: Tensor) -> Tensor:
        h = self.first(x)
        h = h if self.fourier is None else h + self.fourier(h)
        scale, shift = self.modulation(embedding).view(len(x), -1, *[1] * (x.ndim - 2)).chunk(2, dim=1)
        return x + self.second(torch.addcmul(shift, self.norm(h), 1 + scale))


class MixingBlock(Block):
    """The mixer, over the grid's cells in row order."""

    def __init__(self, mixer: nn.Module, dim: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(dim)
        self.mixer = mixer

    def forward(self, x: Tensor, ctx: Context) -> Tensor:
        return x + self.mixer(self.norm(x.flatten(2).mT), ctx).mT.unflatten(2, x.shape[2:])
