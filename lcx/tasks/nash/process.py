"""The Ornstein-Uhlenbeck process that noises the samples, x_t = exp(-t) x_0 + sigma(t) noise, and its reverse."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

FIRST_TIME = 0.05
LAST_TIME = 3.0
TIMES = torch.linspace(FIRST_TIME, LAST_TIME, 20, dtype=torch.float64)
TIME_STEP = float(TIMES[1] - TIMES[0])
REVERSE_STEPS = 300


def sigma(time: Tensor) -> Tensor:
    return (1 - (-2 * time).exp()).sqrt()


def gaussian_score(x: Tensor, time: Tensor, mean: float, deviation: float) -> Tensor:
    return -(x - (-time).exp() * mean) / ((-2 * time).exp() * deviation**2 + sigma(time) ** 2)


def sample(score: Callable[[Tensor, Tensor], Tensor], count: int, random: torch.Generator) -> Tensor:
    """Samples by the exponential integrator, from a standard normal at the last time down to the first."""
    step = (LAST_TIME - FIRST_TIME) / REVERSE_STEPS
    x = torch.randn(count, dtype=torch.float64, generator=random)
    for time in torch.linspace(LAST_TIME, FIRST_TIME + step, REVERSE_STEPS, dtype=torch.float64):
        noise = torch.randn(count, dtype=torch.float64, generator=random)
        x = math.exp(step) * x + 2 * math.expm1(step) * score(x, time) + math.sqrt(math.expm1(2 * step)) * noise
    return x
