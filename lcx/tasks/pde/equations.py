"""Pseudo-spectral solvers on periodic domains, in float64. A state is the real FFT of [batch, channels, *grid]."""

import math

import torch
from torch import Tensor

from lcx.tasks.pde.etdrk import ETDRK4


class Convection(ETDRK4):
    """u_t + u u_x = viscosity u_xx - hyperviscosity u_xxxx, on a line of some length.

    With no hyperviscosity it is Burgers' equation, and with -1 and 1 Kuramoto and Sivashinsky's. Products keep only the
    wavenumbers below a third of the grid, so they do not alias.
    """

    def __init__(
        self, *, length: float, viscosity: float, hyperviscosity: float, size: int, dt: float, device: str = "cpu"
    ) -> None:
        self.size = size
        waves = torch.arange(size // 2 + 1, dtype=torch.float64, device=device)
        k = waves * (2 * math.pi / length)
        self.from_square = -0.5j * k * (3 * waves < size)
        super().__init__(-viscosity * k**2 - hyperviscosity * k**4, dt)

    def tendency(self, state: Tensor) -> Tensor:
        return self.from_square * torch.fft.rfft(torch.fft.irfft(state, self.size).square())


class GrayScott(ETDRK4):
    """u_t = D_u lap(u) - u v^2 + feed (1 - u) and v_t = D_v lap(v) + u v^2 - (feed + kill) v, on a square.

    `feed` and `kill` have a value for each trajectory of the batch.
    """

    def __init__(
        self, *, length: float, diffusivities: tuple[float, float], feed: Tensor, kill: Tensor, size: int, dt: float
    ) -> None:
        self.size = size
        self.feed = feed.view(-1, 1, 1)
        self.removal = (feed + kill).view(-1, 1, 1)
        kx = 2 * math.pi * torch.fft.fftfreq(size, length / size, dtype=torch.float64, device=feed.device)
        squared = kx[:, None] ** 2 + kx[: size // 2 + 1] ** 2
        super().__init__(torch.stack([-diffusivity * squared for diffusivity in diffusivities]), dt)

    def tendency(self, state: Tensor) -> Tensor:
        u, v = torch.fft.irfft2(state, (self.size, self.size)).unbind(1)
        reaction = u * v * v
        return torch.fft.rfft2(torch.stack([self.feed * (1 - u) - reaction, reaction - self.removal * v], dim=1))
