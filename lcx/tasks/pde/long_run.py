"""The training data's statistics, against which long rollouts are judged."""

import itertools
from typing import NamedTuple

import torch
from torch import Tensor

from lcx.tasks.pde.items import EvaluationItems
from lcx.tasks.pde.masks import free_mean
from lcx.tasks.pde.physics import Averages, Physics

MOST_TREND = 2  # the factor by which stationary data may differ between its trajectories' first and last thirds
BAND = 5  # standard deviations of the true energy, within which a rollout is stable
CELLS_AT_ONCE = 2**16


class LongRunStatistics(NamedTuple):
    averages: Averages
    band: tuple[float, float]
    is_stationary: bool


def true_statistics(items: EvaluationItems, physics: Physics) -> LongRunStatistics:
    averages = Averages(physics)
    pairs = items.training_pairs()
    times: list[float] = []
    energies = []
    motions = []
    together = max(1, CELLS_AT_ONCE // torch.Size(physics.spec.grid).numel())
    while some := list(itertools.islice(pairs, together)):
        times += [time for time, _, _ in some]
        before, after = torch.stack([pair for _, pair, _ in some]).unbind(1)
        masks = [mask for _, _, mask in some if mask is not None]
        mask = torch.cat(masks) if masks else None
        energies.append(averages.add(after, before, mask))
        motions.append(free_mean((after - before).square(), mask).mean(1))
    spread, mean = torch.std_mean(torch.cat(energies), correction=0)
    has_trend = any(_has_trend(torch.tensor(times), torch.cat(values)) for values in (energies, motions))
    return LongRunStatistics(averages, (float(mean - BAND * spread), float(mean + BAND * spread)), not has_trend)


def _has_trend(times: Tensor, values: Tensor) -> bool:
    """Whether a positive quantity is far larger, or far smaller, late in the trajectories than early."""
    early = values[times < 1 / 3].median()
    late = values[times >= 2 / 3].median()
    return bool(early > MOST_TREND * late or late > MOST_TREND * early)
