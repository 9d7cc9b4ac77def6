"""The logistic fit, against scikit-learn and worked values."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from lcx.metrics.horizon import case_of, fit, horizon

LENGTHS = np.geomspace(0.1, 1000, 30)


def attempts(seed):
    random = np.random.default_rng(seed)
    chances = random.binomial(4, 1 / (1 + (LENGTHS / 10) ** 0.8)) / 4
    weights = random.dirichlet(np.ones(30))
    return weights * chances, weights * (1 - chances)


@pytest.mark.parametrize("penalty", [1e-5, 0.1])
def test_many_fits_at_once_are_scikit_learns(penalty):
    wins, losses = map(np.stack, zip(*map(attempts, range(3)), strict=True))
    for line, won, lost in zip(fit(LENGTHS, wins, losses, penalty), wins, losses, strict=True):
        peer = LogisticRegression(C=1 / penalty, tol=1e-12, solver="newton-cholesky")
        peer.fit(np.tile(np.log2(LENGTHS), 2)[:, None], np.repeat([1, 0], 30), np.concatenate([won, lost]))
        assert line == pytest.approx([peer.intercept_[0], peer.coef_[0, 0]], rel=1e-6)


def test_two_lengths_give_their_worked_values():
    line = fit(np.array([4.0, 64]), np.array([0.375, 0.125]), np.array([0.125, 0.375]), 0)
    assert (horizon(line, 0.5), line[1], horizon(line, 0.75)) == pytest.approx((16, -np.log(3) / 2, 4))


def test_another_unit_of_length_scales_the_horizon_under_any_penalty():
    minutes, seconds = (fit(LENGTHS * unit, *attempts(0), 0.1) for unit in (1, 60))
    assert horizon(seconds, 0.5) == pytest.approx(60 * horizon(minutes, 0.5))
    assert horizon(minutes, 0.8) / horizon(minutes, 0.5) == pytest.approx(2 ** (np.log(4) / minutes[1]))


@pytest.mark.parametrize("penalty", [0, 1e-5])
@pytest.mark.parametrize(
    ("lengths", "rates", "case"),
    [
        ([1, 4, 16, 64], [1, 0.7, 0.4, 0], "fitted"),
        ([1, 4, 16, 64], [0, 0, 0, 0], "all_fail"),
        ([1, 4, 16, 64], [1, 1, 1, 1], "all_pass"),
        ([1, 4, 16, 64], [1, 1, 0, 0], "separable"),
        ([1, 4, 16, 64], [0.2, 0.4, 0.6, 0.8], "rising"),
        ([1, 4, 16, 64], [0.7, 0.7, 0.7, 0.7], "rising"),
        ([1, 4, 16, 64], [0.9, 0.9, 0.8, 0.8], "extrapolated"),
        ([4, 4, 4, 4], [1, 0.5, 0.5, 0], "one_length"),
    ],
)
def test_each_odd_case_is_named(lengths, rates, case, penalty):
    masses = np.array(lengths, float), np.array(rates) / 4, (1 - np.array(rates)) / 4
    assert case_of(*masses, line := fit(*masses, penalty)) == case
    assert case != "separable" or 4 < horizon(line, 0.5) < 16
