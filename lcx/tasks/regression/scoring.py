"""A regressor's loss beside those that theory gives, and what it has learned."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from torch import Tensor
from torch.nn import functional as F

from lcx.core.data import SplitName
from lcx.core.item_scores import ItemScores
from lcx.core.metrics import Directions
from lcx.core.mixer import Context
from lcx.core.scorer import Scorer
from lcx.data.regression import Problems, Prompts, RegressionSpec
from lcx.models.regressor.base import LeastSquares, LinearAttention, Regressor
from lcx.models.regressor.selective import Selective
from lcx.tasks.regression import figures, theory

ALIGNED_PROMPTS = 64
ALIGNED_LENGTHS = 12
RIVALS: dict[str, Callable[[Tensor, Tensor, Tensor], Tensor]] = {
    "loss": theory.best_linear_attention,
    "online_descent": theory.online_descent,
    "least_squares": lambda *prompt: LeastSquares()(*prompt, Context()),
}


class RegressionScorer(Scorer[Prompts, tuple[Problems, Tensor]]):
    directions: ClassVar[Directions] = {"loss_margin": None, "gain": None, "off_diagonal": None}

    def __init__(
        self, name: SplitName, spec: RegressionSpec, model: Regressor, first: Callable[[int], Problems]
    ) -> None:
        """`first` gives so many of the split's first prompts."""
        self.name = name
        self.spec = spec
        self.model = model
        self.first = first
        self.rivals = RIVALS if self._is_standard() else {"least_squares": RIVALS["least_squares"]}
        self.losses: defaultdict[str, list[Tensor]] = defaultdict(list)

    def add(self, batch: Prompts, output: tuple[Problems, Tensor]) -> None:
        problems = Problems(*(each.cpu().double() for each in output[0]))
        own = output[1].cpu().double()
        guesses = {f"{self.name}/loss": own}
        if self.name == "test":
            guesses |= {f"baseline/{name}": rival(*problems[:3]) for name, rival in self.rivals.items()}
        for key, guess in guesses.items():
            self.losses[key].append((guess - problems.target).square() / 2)

    def finish(self) -> dict[str, float]:
        metrics = {key: float(torch.cat(parts).mean()) for key, parts in self.losses.items()}
        own = torch.cat(self.losses[f"{self.name}/loss"])
        shape = (self.spec.dim, self.spec.shots)
        metrics[f"{self.name}/loss_margin"] = 1.96 * float(own.std(correction=0)) / math.sqrt(len(own))
        if (matrix := self._matrix()) is not None:
            metrics[f"{self.name}/gain"] = float(matrix.diagonal().mean())
            metrics[f"{self.name}/off_diagonal"] = float(np.abs(matrix * (1 - np.eye(*matrix.shape))).max())
        if self.name == "test" and self._is_standard():
            metrics["baseline/theory"] = theory.selective_loss(*shape)
            metrics["baseline/linear_attention_theory"] = theory.linear_attention_loss(*shape)
            if matrix is not None:
                metrics["baseline/gain"] = self._best_gain()
        return metrics

    def item_scores(self) -> dict[str, ItemScores]:
        return {"loss": ItemScores(torch.cat(self.losses[f"{self.name}/loss"]).numpy())}

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"alignment": self._alignments}

    @cached_property
    def _alignments(self) -> pd.DataFrame:
        problems = self.first(ALIGNED_PROMPTS)
        lengths = np.unique(np.geomspace(1, self.spec.shots, ALIGNED_LENGTHS).round().astype(int))
        predictors = {
            "model": lambda *prompt: self.model(*prompt, Context()),
            "linear_attention": RIVALS["loss"],
            "least_squares": RIVALS["least_squares"],
        }
        columns = {name: [alignment(each, problems, pairs) for pairs in lengths] for name, each in predictors.items()}
        return pd.DataFrame({"pairs": lengths, **columns})

    def figures(self) -> dict[str, Figure]:
        drawn = {"alignment": figures.alignment(self._alignments)}
        if self._is_standard():
            drawn["loss"] = figures.loss(self.spec.dim, self.spec.shots, self.finish())
        if (matrix := self._matrix()) is not None:
            drawn["matrix"] = figures.matrix(matrix, self._best_gain() if self._is_standard() else None)
        return drawn

    def _is_standard(self) -> bool:
        return set(self.spec.variances) == {1}

    def _matrix(self) -> np.ndarray | None:
        if isinstance(self.model, Selective | LinearAttention):
            matrix = self.model.product if isinstance(self.model, Selective) else self.model.matrix
            return matrix.detach().cpu().double().numpy()
        return None

    def _best_gain(self) -> float:
        dim = self.spec.dim
        shots = self.spec.shots
        return theory.selective_gain(dim, shots) if isinstance(self.model, Selective) else shots / (shots + dim + 1)


@torch.no_grad()
def alignment(predict: Callable[[Tensor, Tensor, Tensor], Tensor], problems: Problems, pairs: int) -> float:
    """The mean cosine between the true weights and those that a model holds after the first `pairs`.

    Its weights are what it answers to each axis as a query, less its answer to the opposite. For the selective layer
    that is the direction of C'h, its state as the query reads it.
    """
    x = problems.x[:, :pairs]
    y = problems.y[:, :pairs]
    axes = torch.eye(problems.x.shape[2]).to(problems.x)
    held = [predict(x, y, axis.expand(len(x), -1)) - predict(x, y, -axis.expand(len(x), -1)) for axis in axes]
    return float(F.cosine_similarity(torch.stack(held, 1), problems.weights).mean())
