"""Linear filters whose response is a learned, smooth function of the wavenumber."""

import math
from collections.abc import Sequence
from itertools import combinations_with_replacement

import torch
from torch import Tensor, nn

from lcx.models.unet.fourier import transformed_grid
from lcx.models.unet.grids import cropped, mirrored

GAIN = 10
"""Weights are stored divided by this. So few learn best at ten times the rate that suits the other emulators."""
KNOTS = 8


def stored(weights: Tensor) -> nn.Parameter:
    return nn.Parameter(weights / GAIN)


class Transform:
    """The FFT of fields [channels, batch, *grid]. An axis that is not periodic is mirrored, so nothing wraps around."""

    def __init__(self, grid: Sequence[int], wraps: Sequence[bool]) -> None:
        self.grid = list(grid)
        self.mirrored_axes = [not flag for flag in wraps]
        self.whole_grid = transformed_grid(grid, self.mirrored_axes)
        self.axes = tuple(range(-len(grid), 0))

    def to_spectrum(self, fields: Tensor) -> Tensor:
        return torch.fft.rfftn(mirrored(fields, self.mirrored_axes), dim=self.axes)

    def to_fields(self, spectrum: Tensor) -> Tensor:
        return cropped(torch.fft.irfftn(spectrum, self.whole_grid, self.axes), self.grid)

    def confined(self, change: Tensor, is_free: Tensor | None) -> Tensor:
        """The spectrum of a change, with the masked cells left out, and the mirror images made true to the domain."""
        if is_free is None and not any(self.mirrored_axes):
            return change
        fields = self.to_fields(change)
        return self.to_spectrum(fields if is_free is None else fields * is_free)


class Responses(nn.Module):
    """The responses of `count` filters, each a sum of common operators times a smooth gain by wavenumber.

    The operators are derivatives, in their spectral and their three-point forms, and inverse Laplacians. The real parts
    are even in the wavenumber and the imaginary parts odd, so a real field stays real.

    Args:
        count: The number of filters.
        transform: The FFT whose spectra they multiply.
        scale: The size of the first, random weights.
    """

    even_operators: Tensor
    odd_operators: Tensor
    bumps: Tensor

    def __init__(self, count: int, transform: Transform, scale: float = 1.0) -> None:
        super().__init__()
        waves, shares = _wavenumbers(transform)
        self.shape = waves.shape[1:]
        even, odd = _operators(waves.flatten(1), shares.flatten(1))
        self.register_buffer("even_operators", even, persistent=False)
        self.register_buffer("odd_operators", odd, persistent=False)
        self.register_buffer("bumps", _bumps(shares.flatten(1)), persistent=False)
        self.even = stored(0.2 * scale * torch.randn(count, len(even)))
        self.odd = stored(0.3 * scale * torch.randn(count, len(odd)))
        self.gains = stored(torch.zeros(count, KNOTS))

    @torch.no_grad()
    def start_as_constants(self, chosen: slice) -> None:
        """Makes the chosen filters double every wave."""
        self.odd[chosen] = 0
        self.even[chosen] = 0
        self.even[chosen, 0] = 2 / GAIN

    def forward(self) -> Tensor:
        """The complex responses, [count, 1, *spectrum]."""
        gains = GAIN * (1 + GAIN * self.gains @ self.bumps)
        responses = torch.complex(gains * (self.even @ self.even_operators), gains * (self.odd @ self.odd_operators))
        return responses.view(-1, 1, *self.shape)


def _wavenumbers(transform: Transform) -> tuple[Tensor, Tensor]:
    """Each mode's wavenumber, [axes, *spectrum]: in waves along the longest axis, and as a share of the highest."""
    *leading, last = transform.whole_grid
    by_axis = [*(torch.fft.fftfreq(size) for size in leading), torch.fft.rfftfreq(last)]
    shares = 2 * torch.stack(torch.meshgrid(by_axis, indexing="ij"))
    return shares * max(transform.grid) / 2, shares


def _operators(waves: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
    """The even and the odd operators, each [operators, modes], scaled to be of similar size on usual fields."""
    length = waves.norm(dim=0, keepdim=True)
    inverse = torch.where(length > 0, 1 / length, 0)
    pairs = combinations_with_replacement(shares, 2)
    even = [
        torch.ones_like(length),
        (length == 0).float(),
        2 * inverse,
        2 * inverse**2,
        3 * torch.stack([first * second for first, second in pairs]),
        1 - torch.cos(math.pi * shares),
        2 * shares**8,
    ]
    odd = [4 * shares, torch.sin(math.pi * shares), waves * inverse, 3 * waves * inverse**2]
    has_sign = shares.abs() < 1 - 1e-6  # the highest wave of an even axis is its own mirror image
    return torch.cat(even), torch.cat([operator * has_sign for operator in odd])


def _bumps(shares: Tensor) -> Tensor:
    """Overlapping bumps from the longest waves to the shortest, [KNOTS, modes]."""
    place = shares.abs().amax(0).sqrt() * (KNOTS - 1)
    return 0.3 * torch.exp(-((place - torch.arange(KNOTS)[:, None]) ** 2) / 2)
