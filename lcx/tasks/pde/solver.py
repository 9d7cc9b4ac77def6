"""A pseudo-spectral solver for forced two-dimensional turbulence, on a periodic square of side 2 pi.

    w_t + u w_x + v w_y = lap(w) / Re - drag w - f + beta v,    lap(psi) = -w,    (u, v) = (psi_y, -psi_x)

with f = kx cos(kx x) + ky cos(ky y). The signs are those of py2d. Fields are [..., x, y], in float64.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from lcx.tasks.pde.etdrk import ETDRK4, on_grid


@dataclass(frozen=True, kw_only=True)
class Flow:
    reynolds: float
    drag: float
    beta: float
    forcing: tuple[int, int]


class Solver(ETDRK4):
    """A state is the vorticity's real FFT. It keeps the wavenumbers below a third of the grid, so nothing aliases."""

    def __init__(self, flow: Flow, size: int, dt: float, device: str = "cpu") -> None:
        self.size = size
        kx = torch.fft.fftfreq(size, 1 / size, dtype=torch.float64, device=device).round()[:, None]
        ky = torch.fft.rfftfreq(size, 1 / size, dtype=torch.float64, device=device).round()
        self.squared = kx**2 + ky**2
        self.kept = (3 * kx.abs() < size) & (3 * ky < size)
        inverse = torch.where(self.squared > 0, 1 / self.squared, 0)
        self.to_velocity = torch.stack([1j * ky * inverse, -1j * kx * inverse])[:, None]
        # Basdevant's form of the advection, (v^2 - u^2)_xy + (uv)_xx - (uv)_yy, takes four transforms and not five.
        self.from_products = (torch.stack([kx * ky, kx**2 - ky**2]) * self.kept).to(torch.complex128)
        x = torch.arange(size, dtype=torch.float64, device=device) * (2 * math.pi / size)
        along_x, along_y = (k * torch.cos(k * x) for k in flow.forcing)
        self.force = self.to_state(-along_x[:, None] - along_y)
        super().__init__(-self.squared / flow.reynolds - flow.drag - 1j * flow.beta * kx * inverse, dt)

    def to_state(self, vorticity: Tensor) -> Tensor:
        return torch.fft.rfft2(vorticity) * self.kept

    def to_vorticity(self, state: Tensor, size: int | None = None) -> Tensor:
        """The vorticity on a coarser grid of `size`, without the wavenumbers that it cannot hold."""
        return on_grid(state, 2, self.size, size or self.size)

    def velocity(self, state: Tensor) -> Tensor:
        """The velocity's components, [2, batch, x, y]."""
        return torch.fft.irfft2(self.to_velocity * state, (self.size, self.size))

    def courant(self, state: Tensor) -> float:
        """The most cells that the flow crosses in a step."""
        return float(self.velocity(state).abs().max()) * self.dt * self.size / (2 * math.pi)

    def tendency(self, state: Tensor) -> Tensor:
        """The rate of change by advection and forcing, [batch, x, y]. The rest is linear, and is integrated exactly."""
        u, v = self.velocity(state)
        first, second = torch.fft.rfft2(torch.stack([(v * v).addcmul_(u, u, value=-1), u * v]))
        return torch.addcmul(self.force, self.from_products[0], first).addcmul_(self.from_products[1], second)
