"""The UNet's layers. Features are [batch, channels, *grid]."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lcx.core.block import Block
from lcx.core.mixer import Context
from lcx.models.dropout import Dropout

GROUPS = 8


def pool(x: Tensor, ratio: int) -> Tensor:
    return x if ratio == 1 else (F.avg_pool1d if x.ndim == 3 else F.avg_pool2d)(x, ratio)


def enlarge(x: Tensor, grid: Sequence[int]) -> Tensor:
    """Upsamples by repeating cells, which treats the edges of a periodic domain as it does the middle."""
    return F.interpolate(x, tuple(grid), mode="nearest-exact")


def pointwise(dimensions: int, inputs: int, outputs: int) -> nn.Module:
    return (nn.Conv1d if dimensions == 1 else nn.Conv2d)(inputs, outputs, 1)


def norm(channels: int) -> nn.GroupNorm:
    return nn.GroupNorm(math.gcd(GROUPS, max(1, channels // 2), channels), channels)


class Convolution(nn.Module):
    """Three cells wide. It wraps around a periodic domain, and pads any other with zeros."""

    def __init__(self, dimensions: int, inputs: int, outputs: int, periodic: bool) -> None:
        super().__init__()
        self.periodic = periodic
        self.linear = (nn.Conv1d if dimensions == 1 else nn.Conv2d)(inputs, outputs, 3, padding=0 if periodic else 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(F.pad(x, [1, 1] * (x.ndim - 2), "circular") if self.periodic else x)


class PositionOffsets(nn.Module):
    """A learned offset for each row and each column, without which a convolution cannot learn a fixed forcing."""

    no_weight_decay = ("rows", "columns")

    def __init__(self, channels: int, grid: Sequence[int]) -> None:
        super().__init__()
        self.rows = nn.Parameter(torch.zeros(channels, grid[0], *[1] * (len(grid) - 1)))
        self.columns = nn.Parameter(torch.zeros(channels, 1, grid[1])) if len(grid) > 1 else None

    def forward(self, x: Tensor) -> Tensor:
        return x + (self.rows if self.columns is None else self.rows + self.columns)


class FourierFilter(nn.Module):
    """One complex weight for each channel and each of the lowest `modes` wavenumbers of an axis."""

    def __init__(self, channels: int, grid: Sequence[int], modes: int, padded: bool = False) -> None:
        super().__init__()
        self.grid = transformed_grid(grid, padded)
        self.weight = nn.Parameter(0.02 * torch.randn(channels, *lowest(modes, self.grid), 2))

    def forward(self, x: Tensor) -> Tensor:
        axes = tuple(range(2, x.ndim))
        spectrum = torch.fft.rfftn(x.to(self.weight.dtype), self.grid, axes)
        weight = spread(hermitian(torch.view_as_complex(self.weight), self.grid), spectrum.shape[2:])
        return cropped_like(torch.fft.irfftn(spectrum * weight, self.grid, axes), x)


def transformed_grid(grid: Sequence[int], padded: bool) -> tuple[int, ...]:
    """A product of spectra is a circular convolution. With zeros up to twice the size, it is a plain one."""
    return tuple(2 * size if padded else size for size in grid)


def cropped_like(output: Tensor, x: Tensor) -> Tensor:
    """`output` on the grid of `x`, and in its type."""
    return output[:, :, *(slice(size) for size in x.shape[2:])].to(x.dtype)


def lowest(modes: int, grid: Sequence[int]) -> list[int]:
    """The shape of the part of a real FFT whose wavenumbers are below `modes`."""
    return [min(2 * modes - 1, size) for size in grid[:-1]] + [min(modes, grid[-1] // 2 + 1)]


def hermitian(low: Tensor, grid: Sequence[int]) -> Tensor:
    """The part of the `lowest` wavenumbers that belongs to a real field on `grid`.

    A real FFT holds both a wave and its mirror image where the last wavenumber is 0 or the Nyquist frequency, and the
    two must be conjugates. If they are not, a CPU's inverse takes this part by itself, while cuFFT's is undefined.
    """
    if low.is_cpu:
        return low
    mirrored = low.flip(-2).roll(1, -2) if len(grid) == 2 else low
    has_mirror = 2 * torch.arange(low.shape[-1], device=low.device) % grid[-1] == 0
    return torch.where(has_mirror, (low + mirrored.conj()) / 2, low)


def spread(low: Tensor, shape: Sequence[int]) -> Tensor:
    """The lowest wavenumbers, which fill the last axes of `low`, in their places in a real FFT of that shape."""
    whole = F.pad(low, [0, shape[-1] - low.shape[-1]])
    if len(shape) == 1 or low.shape[-2] == shape[0]:
        return whole
    positive, negative = whole.tensor_split([(low.shape[-2] + 1) // 2], dim=-2)
    return torch.cat([F.pad(positive, [0, 0, 0, shape[0] - low.shape[-2]]), negative], dim=-2)


class ResidualBlock(Block):
    """Two convolutions, with a Fourier filter beside the first. The embedding scales and shifts what lies between."""

    def __init__(
        self,
        width: int,
        grid: Sequence[int],
        *,
        periodic: bool,
        modes: int,
        embedding: int,
        dropout: float,
        pads_fourier: bool,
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
