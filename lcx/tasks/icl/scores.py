"""Scores of an order that need no true label. Higher is better, and the unit is bits.

`log_p` is [probes, labels], the natural logarithms of probabilities that add up to 1 over the labels.
"""

import math
from typing import Literal

import numpy as np
from scipy.stats import entropy

Expectation = Literal["entropy", "kl"]


def icd_ovi(log_p: np.ndarray, log_prior: np.ndarray, labels: np.ndarray, tau: float, form: Expectation) -> float:
    """He et al., NeurIPS 2025: what a probe's text tells of its label, beyond what a prompt with no texts does.

    Below `tau` the probe's own label is doubted, and the expectation over labels takes its place. The paper does not
    make that expectation's weights clear to us: `entropy` is H(prior) - H(p), and `kl` is KL(p || prior).
    """
    p = np.exp(log_p)
    information = (log_p - log_prior) / math.log(2)
    own = information[np.arange(len(labels)), labels]
    by_entropy = entropy(np.exp(log_prior), base=2) - entropy(p, base=2, axis=1)
    return float(np.where(own >= tau, own, by_entropy if form == "entropy" else (p * information).sum(1)).mean())


def global_entropy(log_p: np.ndarray) -> float:
    """Lu et al., "Fantastically Ordered Prompts and Where to Find Them", ACL 2022: of the predictions' histogram."""
    return float(entropy(np.sort(np.bincount(log_p.argmax(1), minlength=log_p.shape[1])), base=2))


def local_entropy(log_p: np.ndarray) -> float:
    """Lu et al. again: the mean entropy of a prediction."""
    return float(entropy(np.exp(log_p), base=2, axis=1).mean())


def pdo(log_p: np.ndarray) -> float:
    """Xu et al., "In-Context Example Ordering Guided by Label Distributions", 2024: -KL(mean prediction || uniform)."""
    return float(entropy(np.exp(log_p).mean(0), base=2) - math.log2(log_p.shape[1]))


BASELINES = {"global_entropy": global_entropy, "local_entropy": local_entropy, "pdo": pdo}
