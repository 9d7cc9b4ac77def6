"""Correcting a model's scores of the labels, and weighing several classifiers, on a few labelled texts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

MIN_SCALE = 0.05
OFFSET_SPREAD = 0.5
"""The standard deviation of the prior on a label's own offset, in nats."""
WEIGHT_SPREAD = 0.5
"""The same for a classifier's weight, so that a few lucky texts cannot move it far."""


@dataclass(frozen=True)
class Calibration:
    """The calibrated logits are `scale * (log_p + offsets)`.

    A prompt favours some labels whatever the text (Zhao et al., "Calibrate Before Use", ICML 2021). The fit starts from
    taking away each label's mean score, as batch calibration does (Zhou et al., ICLR 2024). The rows' labels then set
    the scale, how much of that mean to put back, and an offset for each label, all under normal priors.
    """

    scale: float
    offsets: list[float]

    @classmethod
    def none(cls, classes: int) -> Self:
        return cls(1.0, [0.0] * classes)

    @classmethod
    def fit(cls, log_p: np.ndarray, labels: np.ndarray) -> Self:
        """From the log-probabilities of some rows, [rows, labels], and their true labels."""
        classes = log_p.shape[1]
        mean = log_p.mean(0) - log_p.mean()
        centred = log_p - mean
        start = np.concatenate([[1, 0], np.zeros(classes)])
        spreads = np.concatenate([[1, OFFSET_SPREAD], np.full(classes, OFFSET_SPREAD)])

        def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
            total, slopes = _log_loss(values[0] * centred + values[1] * mean + values[2:], labels)
            gradient = np.concatenate([[(slopes * centred).sum(), (slopes * mean).sum()], slopes.sum(0)])
            distances = (values - start) / spreads
            return total + distances @ distances / 2, gradient + distances / spreads

        bounds = [(MIN_SCALE, None), *[(None, None)] * (1 + classes)]
        scale, put_back, *own = minimize(loss, start, jac=True, bounds=bounds).x
        return cls(float(scale), ((put_back * mean + own) / scale - mean).tolist())

    def __call__(self, log_p: np.ndarray) -> np.ndarray:
        """The calibrated log-probabilities, [texts, labels]."""
        return log_softmax(self.scale * (log_p + self.offsets), 1)


def fit_weights(scores: Sequence[np.ndarray], labels: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """The weights, none negative, under which a sum of classifiers' logits has the least log loss.

    Args:
        scores: Each classifier's logits, [texts, labels].
        labels: The true ones.
        expected: The centre of the prior on each weight.
    """
    stacked = np.stack(scores)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        total, slopes = _log_loss(np.tensordot(weights, stacked, 1), labels)
        distances = (weights - expected) / WEIGHT_SPREAD
        return total + distances @ distances / 2, (stacked * slopes).sum((1, 2)) + distances / WEIGHT_SPREAD

    return minimize(loss, expected, jac=True, bounds=[(0, None)] * len(scores)).x


def _log_loss(logits: np.ndarray, labels: np.ndarray) -> tuple[float, np.ndarray]:
    """The sum over the rows, and its gradient by the logits."""
    log_p = log_softmax(logits, 1)
    rows = np.arange(len(labels))
    slopes = np.exp(log_p)
    slopes[rows, labels] -= 1
    return -log_p[rows, labels].sum(), slopes
