"""The task on regression prompts."""

from typing import Annotated

import pandas as pd
import torch
from pydantic import Field
from torch import Tensor

from lcx.core.data import SplitName
from lcx.core.mixer import Context
from lcx.core.options import ForFit, Natural, NonNegative
from lcx.core.scorer import Scorer
from lcx.core.task import Task
from lcx.data.regression import Problems, Prompts, RegressionSpec
from lcx.models.regressor.base import LinearAttention
from lcx.tasks.robustness import theory
from lcx.tasks.robustness.risk import RiskScorer
from lcx.training.sampling import Loader


class RegressionRobustness(Task[LinearAttention, Prompts]):
    """Descend on the surrogate for a suffix of `train_length`, and take the exact worst case at each of `lengths`.

    The paper follows the gradient flow of the surrogate's mean. We descend on batches of prompts. The surrogate
    also picks the checkpoint, since the risk would let the long attacks in, and favour a layer that is half trained.
    """

    monitor = "val/surrogate"
    directions = RiskScorer.directions
    baseline_name = "the best layer that is trained without attacks"
    prediction_suffixes = (".csv",)

    def __init__(
        self,
        *,
        model: LinearAttention,
        spec: RegressionSpec,
        train_length: ForFit[Natural],
        lengths: Annotated[list[Natural], Field(min_length=1)],
        radius: NonNegative,
    ) -> None:
        super().__init__(model)
        self.spec = spec
        self.train_length = train_length
        self.lengths = sorted({0, *lengths})
        self.radius = radius
        by_length = (f"risk_at_{length}" for length in self.lengths)
        self.headline = ("risk", *by_length, "optimum_gap", "ascent_share", "ratio_pearson", "ratio_spearman")

    def loss(self, batch: Prompts, ctx: Context) -> Tensor:
        problems = batch.draw(self.model.matrix, self.train_length)
        return theory.surrogate(self.model.matrix, problems, self.train_length, self.radius).mean()

    def forward(self, batch: Prompts, ctx: Context) -> tuple[Tensor, Tensor]:
        """The surrogate, and the risks, [prompts, matrices, lengths], of the model and then each length's optimum."""
        own = self.model.matrix.detach().double()
        longest = batch.draw(own, max(self.train_length, *self.lengths))
        matrices = [own, *(theory.optimum(self.spec, length, self.radius).to(own) for length in self.lengths)]
        errors = [
            torch.stack(
                [theory.worst_error(each, self._cut(longest, length), length, self.radius) for each in matrices], 1
            )
            for length in self.lengths
        ]
        surrogate = theory.surrogate(own, self._cut(longest, self.train_length), self.train_length, self.radius)
        return surrogate, torch.stack(errors, 2).square() / 2

    def scorer(self, name: SplitName, split: Prompts) -> Scorer:
        return RiskScorer(name, split, self.model.matrix, self.lengths, self.train_length, self.radius)

    @torch.inference_mode()
    def predict(self, inputs: Prompts, batch_size: int) -> pd.DataFrame:
        risks = torch.cat([self(batch, Context())[1][:, 0].cpu() for batch in Loader.in_order(inputs, batch_size)])
        return pd.DataFrame(risks.numpy(), columns=[f"risk_at_{length}" for length in self.lengths])

    def _cut(self, problems: Problems, length: int) -> Problems:
        return problems._replace(
            x=problems.x[:, : self.spec.shots + length], y=problems.y[:, : self.spec.shots + length]
        )
