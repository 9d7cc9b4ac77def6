"""Fits of every model to its attempts: as they are, and resampled."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import logit

from lcx.metrics.horizon import Case, case_of, fit

CELLS_AT_ONCE = 2 * 10**6


def by_model(cells: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Each model's cells, in the order of the names. `cells` are those of `Observations`, with each run's `weight`."""
    return (own for _, own in cells.groupby("model"))


def masses(own: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return own.minutes.to_numpy(), (own.weight * own.wins).to_numpy(), (own.weight * (own.runs - own.wins)).to_numpy()


def fit_all(cells: pd.DataFrame, penalty: float) -> tuple[np.ndarray, list[Case]]:
    each = [masses(own) for own in by_model(cells)]
    lines = np.stack([fit(*own, penalty) for own in each])
    return lines, [case_of(*own, line) for own, line in zip(each, lines, strict=True)]


def resample(cells: pd.DataFrame, penalty: float, draws: int, random: np.random.Generator) -> np.ndarray:
    """The lines that are fitted to bootstrap draws, [draws, models, 2].

    Families are drawn, then tasks in each, the same for all models, and then each model's runs.

    As in METR's code, a run keeps its weight, and the weights are not scaled again. A model that only succeeds in a
    draw has the line (inf, 0) there, and one that only fails (-inf, 0).
    """
    task, _ = pd.factorize(cells.task)
    family = pd.factorize(cells.family.groupby(task).first())[0]
    cells = cells.assign(task=task)
    at_once = max(1, CELLS_AT_ONCE // len(family))
    parts = []
    for first in range(0, draws, at_once):
        times = times_drawn(family, min(at_once, draws - first), random)
        lines = []
        for own in by_model(cells):
            runs = times[:, own.task] * own.runs.to_numpy()
            weight = own.weight.to_numpy()
            wins = random.binomial(runs, (own.wins / own.runs).to_numpy())
            line = fit(own.minutes.to_numpy(), weight * wins, weight * (runs - wins), penalty)
            succeeds = wins.any(1)
            fails = (wins < runs).any(1)
            line[succeeds & ~fails] = np.inf, 0
            line[fails & ~succeeds] = -np.inf, 0
            lines.append(line)
        parts.append(np.stack(lines, 1))
    return np.concatenate(parts)


def times_drawn(family: np.ndarray, draws: int, random: np.random.Generator) -> np.ndarray:
    """How often each task is drawn, [draws, tasks]. A family that is drawn twice has its tasks drawn twice over."""
    sizes = np.bincount(family)
    of_family = random.multinomial(len(sizes), np.full(len(sizes), 1 / len(sizes)), draws)
    times = np.empty((draws, len(family)), int)
    starts = sizes.cumsum() - sizes
    order = np.argsort(family, kind="stable")
    for size in np.unique(sizes):
        alike = sizes == size
        times[:, order[starts[alike, None] + np.arange(size)]] = random.multinomial(
            of_family[:, alike] * size, np.full(size, 1 / size)
        )
    return times


def log_horizons(lines: np.ndarray, chance: float) -> np.ndarray:
    """Log2 of the horizons of the lines of `resample`: infinite for one outcome only, and NaN where none is known."""
    a, b = np.moveaxis(lines, -1, 0)
    return np.where(np.isinf(a), a, (logit(chance) - a) / np.where(b < 0, b, np.nan))


def interval(drawn: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The 95% percentile interval over the first axis, with no draw left out.

    A draw that is NaN could lie anywhere, so it counts against both ends. An end that the draws do not bound is
    infinite, as both are with fewer than 39 draws.
    """
    rank = (len(drawn) + 1) // 40
    is_unknown = np.isnan(drawn)
    if not rank:
        return np.full(drawn.shape[1:], -np.inf), np.full(drawn.shape[1:], np.inf)
    low = np.sort(np.where(is_unknown, -np.inf, drawn), axis=0)[rank - 1]
    high = np.sort(np.where(is_unknown, np.inf, drawn), axis=0)[-rank]
    return low, high
