"""The item scores of metrics that are not means, against how those metrics really vary."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from lcx.core.item_scores import ItemScores
from lcx.tasks.diffusion.evaluator import PARTS, ImageEvaluator, ImageFeatures
from lcx.tasks.nash.scoring import _linearised
from lcx.tasks.routing.scoring import _auc_by_token


def variance_ratio(samples):
    """The variance of a mean as each sample's own scores estimate it, over the variance between the samples' means."""
    samples = np.asarray(samples)
    return samples.var(1, ddof=1).mean() / samples.shape[1] / samples.mean(1).var(ddof=1)


def test_the_area_under_the_roc_curve():
    is_divergent = np.arange(200) < 30
    draws = (np.random.default_rng(0).normal(size=(400, 200)) + is_divergent).round(1)  # with ties
    samples = [_auc_by_token(chances, is_divergent) for chances in draws]
    assert samples[0].mean() == pytest.approx(roc_auc_score(is_divergent, draws[0]))
    assert variance_ratio(samples) == pytest.approx(1, abs=0.2)


def test_the_median():
    draws = np.random.default_rng(0).lognormal(size=(2000, 41))
    samples = _linearised(torch.from_numpy(draws))
    assert samples.mean(1) == pytest.approx(np.median(draws, 1))
    assert 0.9 < variance_ratio(samples) < 1.6


def test_the_frechet_distance():
    """The jackknife is known to err on the side of too much variance (Efron and Stein, 1981)."""
    random = torch.Generator().manual_seed(0)
    evaluator = object.__new__(ImageEvaluator)
    labels = torch.zeros(32, dtype=torch.int64)
    vars(evaluator).update(labels=labels, classifier=None, spread_penalty=False, training=SimpleNamespace(counts=[1]))
    samples = []
    for _ in range(40):
        evaluator.real, drawn = torch.randn(2, 32, 4, generator=random, dtype=torch.float64)
        extracted = ImageFeatures(labels, drawn + 0.7, torch.zeros(32))
        whole, *without_each = (evaluator.by_class(extracted, 32, part).frechet[0] for part in (None, *range(PARTS)))
        samples.append(ItemScores.of_jackknife(whole, without_each).values)
    assert 0.7 < variance_ratio(samples) < 2
