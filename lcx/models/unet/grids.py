"""Moving fields, [batch, channels, *grid], between grids of one to three axes."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

ByAxis = bool | Sequence[bool]
"""One flag for all the grid's axes, or one for each."""


def by_axis(flags: ByAxis, dimensions: int) -> list[bool]:
    return [flags] * dimensions if isinstance(flags, bool) else list(flags)


def pool(x: Tensor, ratio: int) -> Tensor:
    """Means over blocks of `ratio` cells an axis. Where it does not divide an axis, the last block is smaller."""
    if ratio == 1:
        return x
    if x.ndim < 5:
        return (F.avg_pool1d if x.ndim == 3 else F.avg_pool2d)(x, ratio, ceil_mode=True)
    # On a GPU, the gradient of avg_pool3d does not repeat exactly.
    planes = pool(x.flatten(1, 2), ratio).unflatten(1, x.shape[1:3])
    return F.avg_pool2d(planes.flatten(3), (ratio, 1), ceil_mode=True).unflatten(3, planes.shape[3:])


def enlarge(x: Tensor, grid: Sequence[int]) -> Tensor:
    """Upsamples by repeating cells, which treats the edges of a periodic domain as it does the middle."""
    return F.interpolate(x, tuple(grid), mode="nearest-exact")


def cropped(x: Tensor, grid: Sequence[int]) -> Tensor:
    """The first cells along each axis, up to the size of `grid`."""
    return x if list(x.shape[2:]) == list(grid) else x[:, :, *map(slice, grid)]


def mirrored(x: Tensor, axes: Sequence[bool]) -> Tensor:
    """The field followed by its mirror image along each chosen axis, which makes it periodic with no jump."""
    for axis, is_chosen in enumerate(axes, start=2):
        if is_chosen:
            x = torch.cat([x, x.flip(axis)], dim=axis)
    return x


def resampled(x: Tensor, grid: Sequence[int], wraps: Sequence[bool]) -> Tensor:
    """The field on another grid of the same domain, with the waves that both grids hold.

    On a periodic axis the first cells coincide. On any other the edges do, and the waves are cosines.
    """
    for axis, (size, is_periodic) in enumerate(zip(grid, wraps, strict=True), start=2):
        if size != x.shape[axis]:
            x = _resampled_last_axis(x.movedim(axis, -1), size, is_periodic).movedim(-1, axis)
    return x


def _resampled_last_axis(x: Tensor, size: int, is_periodic: bool) -> Tensor:
    whole = x if is_periodic else torch.cat([x, x.flip(-1)], dim=-1)
    before = whole.shape[-1]
    after = size if is_periodic else 2 * size
    waves = torch.fft.rfft(whole, norm="forward")[..., : (min(before, after) + 1) // 2]
    if not is_periodic:  # the first cell's centre lies half a cell from the edge
        wavenumbers = torch.arange(waves.shape[-1], device=x.device, dtype=x.dtype)
        waves = waves * torch.exp(1j * math.pi * (1 / after - 1 / before) * wavenumbers)
    return torch.fft.irfft(waves, after, norm="forward")[..., :size]
