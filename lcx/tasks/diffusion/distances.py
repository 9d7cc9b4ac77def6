"""Distances between two sets of points, each [points, features]."""

import math

import torch
from torch import Tensor

NEIGHBOURS = 5


def frechet(first: Tensor, second: Tensor) -> float:
    """The squared Fréchet distance between the Gaussians with these sets' means and covariances.

    With covariances A'A and B'B, the trace of the root of their product is the sum of the singular values of AB'. That
    stays exact when a set has fewer points than features, where a matrix square root does not.
    """
    a, b = (torch.linalg.qr((x - x.mean(0)) / math.sqrt(len(x) - 1), mode="r").R for x in (first, second))
    spread = a.square().sum() + b.square().sum() - 2 * torch.linalg.svdvals(a @ b.T).sum()
    return float((first.mean(0) - second.mean(0)).square().sum() + spread.clamp(min=0))


def missing_spread(points: Tensor, real: Tensor) -> float:
    """The share of the standard deviation of `real` that `points` lack: 0 if they vary as much, and 1 if not at all."""
    own, wanted = (float(x.var(0).sum().sqrt()) for x in (points, real))
    return 1 - own / wanted if own < wanted else 0.0


def coverage(points: Tensor, by: Tensor) -> float:
    """The share of `points` that are as near to one of `by` as its fifth neighbour is (Kynkäänniemi et al., 2019).

    Of drawn images by real ones it is precision, and the other way round, recall.
    """
    among, across = (torch.cdist(x, by, compute_mode="donot_use_mm_for_euclid_dist") for x in (by, points))
    radii = among.kthvalue(min(NEIGHBOURS + 1, len(by)), dim=0).values
    return float((across <= radii).any(1).double().mean())
