"""The contract of an in-context regressor, and the two plain ones."""

from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lcx.core.mixer import Context


class PromptShape(Protocol):
    @property
    def dim(self) -> int: ...

    @property
    def shots(self) -> int: ...


class Regressor(nn.Module):
    def forward(self, x: Tensor, y: Tensor, query: Tensor, ctx: Context) -> Tensor:
        """The query's label, [batch], from x, [batch, pairs, dim], y, [batch, pairs], and a query, [batch, dim]."""
        raise NotImplementedError


def as_tokens(x: Tensor, y: Tensor, query: Tensor) -> Tensor:
    """Each pair as (x, y), and then the query as (x, 0)."""
    return torch.cat([torch.cat([x, y[..., None]], -1), F.pad(query, (0, 1))[:, None]], 1)


class LinearAttention(Regressor):
    """One layer of it comes down to one matrix (Zhang, Frei and Bartlett, arXiv 2306.09927)."""

    def __init__(self, *, spec: PromptShape) -> None:
        super().__init__()
        self.matrix = nn.Parameter(0.1 * torch.randn(spec.dim, spec.dim))

    def forward(self, x: Tensor, y: Tensor, query: Tensor, ctx: Context) -> Tensor:
        return ((x * y[..., None]).mean(1) * (query @ self.matrix.T)).sum(-1)


class LeastSquares(Regressor):
    """Ordinary least squares. With fewer pairs than dimensions, it takes the solution of least norm."""

    def forward(self, x: Tensor, y: Tensor, query: Tensor, ctx: Context) -> Tensor:
        return (query[:, None].double() @ torch.linalg.pinv(x.double()) @ y[..., None].double()).flatten()
