"""The length of task at which a chance of success is reached, from a weighted logistic fit.

After Kwa, West et al., "Measuring AI Ability to Complete Long Software Tasks", NeurIPS 2025. A length may be minutes,
tokens or anything else that is positive. `wins` and `losses` are the summed weights of the attempts at each length,
and may have leading axes, for many fits at once.
"""

from typing import Literal

import numpy as np
from scipy.special import expit, logit

Case = Literal["fitted", "all_fail", "all_pass", "one_length", "rising", "separable", "extrapolated"]
WITHOUT_A_HORIZON = ("all_fail", "all_pass", "one_length", "rising")

MOST_STEPS = 200
LONGEST_STEP = 4.0
TOLERANCE = 1e-10


def fit(lengths: np.ndarray, wins: np.ndarray, losses: np.ndarray, penalty: float) -> np.ndarray:
    """[..., 2]: a and b of sigmoid(a + b log2 length), by Newton's method. NaN where one outcome never occurs.

    It minimises the weighted cross-entropy plus penalty b^2 / 2.
    """
    shape = wins.shape[:-1]
    centre = np.log2(lengths).mean()
    wins, losses = (each.reshape(-1, len(lengths)) for each in (wins, losses))
    x = np.log2(lengths) - centre
    totals = wins + losses
    going = np.flatnonzero(wins.any(1) & losses.any(1))
    lines = np.full((len(wins), 2), np.nan)
    powers = np.stack([x**0, x, x**2], 1)
    lines[going] = 0
    for _ in range(MOST_STEPS):
        if not len(going):
            break
        p = expit(lines[going] @ powers[:, :2].T)
        gradient = (totals[going] * p - wins[going]) @ powers[:, :2] + lines[going] * [0, penalty]
        hessian = ((totals[going] * p * (1 - p)) @ powers)[:, [[0, 1], [1, 2]]] + np.diag([0, penalty])
        step = (np.linalg.pinv(hessian, hermitian=True) @ gradient[..., None])[..., 0]
        reach = np.abs(step) @ [1, np.abs(x).max()]  # the most that a logit would move, which far out can overshoot
        lines[going] -= step / np.maximum(1, reach / (LONGEST_STEP + np.abs(lines[going]).sum(1)))[:, None]
        going = going[reach > TOLERANCE]
    lines[:, 0] -= lines[:, 1] * centre
    return lines.reshape(*shape, 2)


def horizon(lines: np.ndarray, chance: float) -> np.ndarray:
    """The length at which each of `lines`, [..., 2], gives `chance`. NaN where success does not fall with length."""
    a, b = np.moveaxis(lines, -1, 0)
    with np.errstate(over="ignore"):
        return 2 ** ((logit(chance) - a) / np.where(b < 0, b, np.nan))


def case_of(lengths: np.ndarray, wins: np.ndarray, losses: np.ndarray, line: np.ndarray) -> Case:
    """What, if anything, is amiss with one fit."""
    won, lost = lengths[wins > 0], lengths[losses > 0]
    if not (len(won) and len(lost)):
        return "all_pass" if len(won) else "all_fail"
    if lengths.min() == lengths.max():
        return "one_length"
    if line[1] > -TOLERANCE:
        return "rising"
    if not lengths.min() <= horizon(line, 0.5) <= lengths.max():
        return "extrapolated"
    return "separable" if won.max() <= lost.min() else "fitted"
