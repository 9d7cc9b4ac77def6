"""The classical Runge-Kutta scheme, for states of [channels, batch, ...]."""

from collections.abc import Callable

import torch
from torch import Tensor

Rate = Callable[[Tensor], Tensor]
Stages = tuple[Tensor, Tensor, Tensor, Tensor]

MAX_STIFFNESS = 2.5
"""The scheme is stable while the step times the rate's largest eigenvalue is below about 2.8."""


def runge_kutta(rate: Rate, state: Tensor, step: float) -> Tensor:
    """The state one `step` later, under d state / dt = rate(state)."""
    return _advanced(state, _stages(rate, state, step), step)


def guarded_runge_kutta(rate: Rate, state: Tensor, step: float) -> Tensor:
    """The same, but a sample for which the step is nearly unstable takes two of half the length.

    The second and third stages are the rate at two nearby states. How far they differ estimates the largest eigenvalue,
    as in Hairer and Wanner, "Solving Ordinary Differential Equations II", section IV.2.
    """
    stages = _stages(rate, state, step)
    first, second, third, _ = stages
    whole = _advanced(state, stages, step)
    is_stiff = 2 * _norm(third - second) > MAX_STIFFNESS * _norm(second - first)
    if not is_stiff.any():
        return whole
    halves = runge_kutta(rate, runge_kutta(rate, state, step / 2), step / 2)
    return torch.where(is_stiff, halves, whole)


def _stages(rate: Rate, state: Tensor, step: float) -> Stages:
    first = rate(state)
    second = rate(state.add(first, alpha=step / 2))
    third = rate(state.add(second, alpha=step / 2))
    fourth = rate(state.add(third, alpha=step))
    return first, second, third, fourth


def _advanced(state: Tensor, stages: Stages, step: float) -> Tensor:
    first, second, third, fourth = stages
    return state.add((first + fourth).add(second + third, alpha=2), alpha=step / 6)


def _norm(values: Tensor) -> Tensor:
    """Each sample's length, [1, batch, 1, ...]."""
    return torch.linalg.vector_norm(values, dim=(0, *range(2, values.ndim)), keepdim=True)
