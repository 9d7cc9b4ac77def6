"""How well the curves predict families of tasks that they were not fitted to."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import log_expit, logit

from lcx.core.item_scores import ItemScores
from lcx.metrics.horizon import fit
from lcx.tasks.horizon.bootstrap import by_model, masses

FOLDS = 5


class LogLoss(NamedTuple):
    """Weighted means over the held-out attempts."""

    curve: float
    success_rate: float
    """The loss of the baseline, which guesses a model's overall success rate for every task."""
    by_family: ItemScores
    """The parts of `curve`."""


def cross_validated(cells: pd.DataFrame, penalty: float) -> LogLoss | None:
    """The loss with each fifth of the families held out in turn. `cells` have each run's `weight`."""
    folds = pd.factorize(cells.family, sort=True)[0] % FOLDS == np.arange(FOLDS)[:, None]
    return _log_loss(cells, folds, penalty)


def tested(seen: pd.DataFrame, test: pd.DataFrame, penalty: float) -> LogLoss | None:
    """The loss on the cells of `test`, of curves that are fitted to those of `seen`."""
    cells = pd.concat([seen, test])
    return _log_loss(cells, np.arange(len(cells))[None] >= len(seen), penalty)


def _log_loss(cells: pd.DataFrame, folds: np.ndarray, penalty: float) -> LogLoss | None:
    """The loss on the cells that each fit holds out, for which `folds` is True, [folds, cells].

    A model whose other cells show one outcome only has no fit. It is then in neither loss, whatever the penalty.
    """
    losses = np.zeros(2)
    cell_losses = np.zeros(len(cells))
    cell_masses = np.zeros(len(cells))
    for own in by_model(cells.reset_index(drop=True)):
        lengths, wins, fails = masses(own)
        held = folds[:, own.index]
        for fold, (a, b) in zip(held, fit(lengths, wins * ~held, fails * ~held, penalty), strict=True):
            if np.isfinite(a):
                plain = np.full(fold.sum(), logit(wins[~fold].sum() / (wins + fails)[~fold].sum()))
                logits = np.stack([a + b * np.log2(lengths[fold]), plain])
                each = -(log_expit(logits) * wins[fold] + log_expit(-logits) * fails[fold])
                losses += each.sum(1)
                cell_losses[own.index[fold]] = each[0]
                cell_masses[own.index[fold]] = (wins + fails)[fold]
    if not (mass := cell_masses.sum()):
        return None
    is_held = folds.any(0)
    families = pd.factorize(cells.family)[0][is_held]
    by_family = ItemScores.of_sums(cell_losses[is_held], cell_masses[is_held], groups=families)
    return LogLoss(losses[0] / mass, losses[1] / mass, by_family)
