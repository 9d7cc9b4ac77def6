"""Fits of every model to its attempts: as they are, resampled, and with some families held out."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import log_expit, logit

from lcx.metrics.horizon import Case, case_of, fit

CELLS_AT_ONCE = 2 * 10**6
FOLDS = 5


def by_model(cells: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """`cells` are those of `Evidence`, with each run's `weight`. The models come in the order of their names."""
    return (own for _, own in cells.groupby("model"))


def masses(own: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return own.minutes.to_numpy(), (own.weight * own.wins).to_numpy(), (own.weight * (own.runs - own.wins)).to_numpy()


def fit_all(cells: pd.DataFrame, penalty: float) -> tuple[np.ndarray, list[Case]]:
    each = [masses(own) for own in by_model(cells)]
    lines = np.stack([fit(*own, penalty) for own in each])
    return lines, [case_of(*own, line) for own, line in zip(each, lines, strict=True)]


def resample(cells: pd.DataFrame, penalty: float, draws: int, random: np.random.Generator) -> np.ndarray:
    """[draws, models, 2]. Families are drawn, then tasks in each, the same for all models, and then each model's runs.

    As in METR's code, a run keeps its weight, and the weights are not scaled again.
    """
    task, _ = pd.factorize(cells.task)
    family = pd.factorize(cells.family.groupby(task).first())[0]
    cells, at_once, parts = cells.assign(task=task), max(1, CELLS_AT_ONCE // len(family)), []
    for first in range(0, draws, at_once):
        times, lines = times_drawn(family, min(at_once, draws - first), random), []
        for own in by_model(cells):
            runs, weight = times[:, own.task] * own.runs.to_numpy(), own.weight.to_numpy()
            wins = random.binomial(runs, (own.wins / own.runs).to_numpy())
            lines.append(fit(own.minutes.to_numpy(), weight * wins, weight * (runs - wins), penalty))
        parts.append(np.stack(lines, 1))
    return np.concatenate(parts)


def times_drawn(family: np.ndarray, draws: int, random: np.random.Generator) -> np.ndarray:
    """[draws, tasks], given each task's family. A family that is drawn twice has its tasks drawn twice over."""
    sizes = np.bincount(family)
    of_family = random.multinomial(len(sizes), np.full(len(sizes), 1 / len(sizes)), draws)
    times = np.empty((draws, len(family)), int)
    starts, order = sizes.cumsum() - sizes, np.argsort(family, kind="stable")
    for size in np.unique(sizes):
        alike = sizes == size
        times[:, order[starts[alike, None] + np.arange(size)]] = random.multinomial(
            of_family[:, alike] * size, np.full(size, 1 / size)
        )
    return times


def held_out_loss(cells: pd.DataFrame, penalty: float) -> tuple[float, float] | None:
    """The mean log loss on families that a fit has not seen, and that of a model's plain success rate.

    A fold whose other families show one outcome only has no fit, and is in neither.
    """
    folds = pd.factorize(cells.family, sort=True)[0] % FOLDS == np.arange(FOLDS)[:, None]
    losses, mass = np.zeros(2), 0.0
    for own in by_model(cells.reset_index(drop=True)):
        (lengths, wins, fails), held = masses(own), folds[:, own.index]
        for fold, (a, b) in zip(held, fit(lengths, wins * ~held, fails * ~held, penalty), strict=True):
            if np.isfinite(a):
                plain = np.full(fold.sum(), logit(wins[~fold].sum() / (wins + fails)[~fold].sum()))
                logits = np.stack([a + b * np.log2(lengths[fold]), plain])
                losses -= log_expit(logits) @ wins[fold] + log_expit(-logits) @ fails[fold]
                mass += (wins + fails)[fold].sum()
    return (losses[0] / mass, losses[1] / mass) if mass else None
