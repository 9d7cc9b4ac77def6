"""What the pseudo-spectral solvers share: the time step, and the way from Fourier modes to a coarser grid."""

import itertools
import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor

CONTOUR_POINTS = 32


class ETDRK4(ABC):
    """The scheme of Cox and Matthews (2002), with its coefficients as means over a contour (Kassam and Trefethen,
    2005). It solves `state_t = linear * state + tendency(state)`, where a state is a real FFT in complex128."""

    def __init__(self, linear: Tensor, dt: float) -> None:
        self.dt = dt
        turns = (torch.arange(CONTOUR_POINTS, dtype=torch.float64, device=linear.device) + 0.5) / CONTOUR_POINTS
        z = dt * linear[..., None] + torch.exp(2j * math.pi * turns)
        self.decay = torch.exp(dt * linear)
        self.half_decay = torch.exp(dt * linear / 2)
        self.half_gain = dt * (((z / 2).exp() - 1) / z).mean(-1)
        numerators = (
            -4 - z + z.exp() * (4 - 3 * z + z**2),
            2 * (2 + z + z.exp() * (z - 2)),
            -4 - 3 * z - z**2 + z.exp() * (4 - z),
        )
        self.gains = [dt * (numerator / z**3).mean(-1) for numerator in numerators]

    @abstractmethod
    def tendency(self, state: Tensor) -> Tensor:
        """The part of the rate of change that is not integrated exactly, as a new tensor."""

    def step(self, state: Tensor) -> Tensor:
        halfway = self.half_decay * state
        at_start = self.tendency(state)
        at_first = self.tendency(first := torch.addcmul(halfway, self.half_gain, at_start))
        at_second = self.tendency(halfway.addcmul_(self.half_gain, at_first))
        at_end = self.tendency(first.mul_(self.half_decay).addcmul_(self.half_gain, 2 * at_second - at_start))
        ahead = (self.decay * state).addcmul_(self.gains[0], at_start).addcmul_(self.gains[1], at_first.add_(at_second))
        return ahead.addcmul_(self.gains[2], at_end)

    def advance(self, state: Tensor, steps: int) -> Tensor:
        for _ in range(steps):
            state = self.step(state)
        return state


def on_grid(state: Tensor, dimensions: int, solved_size: int, size: int) -> Tensor:
    """The field of a state on `size` cells an axis, without the wavenumbers that so few cannot hold."""
    most = (size - 1) // 2
    coarse = state.new_zeros(*state.shape[:-dimensions], *[size] * (dimensions - 1), size // 2 + 1)
    for rows in itertools.product((slice(most + 1), slice(-most, None)), repeat=dimensions - 1):
        corner = (*[slice(None)] * (state.ndim - dimensions), *rows, slice(most + 1))
        coarse[corner] = state[corner]
    return torch.fft.irfftn(coarse, [size] * dimensions) * (size / solved_size) ** dimensions
