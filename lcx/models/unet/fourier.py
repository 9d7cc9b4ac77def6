"""The lowest wavenumbers of a real FFT over the grid's axes, which are a tensor's last."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from lcx.models.unet.grids import ByAxis, by_axis


def transformed_grid(grid: Sequence[int], padded: ByAxis) -> tuple[int, ...]:
    """A product of spectra is a circular convolution. With zeros up to twice the size, it is a plain one."""
    return tuple(2 * size if flag else size for size, flag in zip(grid, by_axis(padded, len(grid)), strict=True))


def lowest(modes: int, grid: Sequence[int]) -> list[int]:
    """The shape of the part of a real FFT whose wavenumbers are below `modes`."""
    return [min(2 * modes - 1, size) for size in grid[:-1]] + [min(modes, grid[-1] // 2 + 1)]


def truncated(spectrum: Tensor, shape: Sequence[int]) -> Tensor:
    """The part of a real FFT that has the lowest wavenumbers, and that shape."""
    low = spectrum[..., : shape[-1]]
    for axis in range(-len(shape), -1):
        kept = shape[axis]
        positive, _, negative = low.split([(kept + 1) // 2, low.shape[axis] - kept, kept // 2], dim=axis)
        low = torch.cat([positive, negative], dim=axis)
    return low


def spread(low: Tensor, shape: Sequence[int]) -> Tensor:
    """The lowest wavenumbers in their places in a real FFT of that shape, with zeros for the rest."""
    whole = F.pad(low, [0, shape[-1] - low.shape[-1]])
    for axis in range(-len(shape), -1):
        if missing := shape[axis] - low.shape[axis]:
            positive, negative = whole.tensor_split([(low.shape[axis] + 1) // 2], dim=axis)
            whole = torch.cat([F.pad(positive, [0, 0] * (-axis - 1) + [0, missing]), negative], dim=axis)
    return whole


def hermitian(low: Tensor, grid: Sequence[int]) -> Tensor:
    """The part of the `lowest` wavenumbers, or of all, that belongs to a real field on `grid`.

    A real FFT holds both a wave and its mirror image where the last wavenumber is 0 or the Nyquist frequency, and the
    two must be conjugates. If they are not, a CPU's inverse takes this part by itself, while cuFFT's is undefined.
    """
    if low.is_cpu:
        return low
    mirrored = low
    for axis in range(-len(grid), -1):
        mirrored = mirrored.flip(axis).roll(1, axis)
    has_mirror = 2 * torch.arange(low.shape[-1], device=low.device) % grid[-1] == 0
    return torch.where(has_mirror, (low + mirrored.conj()) / 2, low)
