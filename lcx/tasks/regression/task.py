"""The regression task."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lcx.core.data import SplitName
from lcx.core.mixer import Context
from lcx.core.scorer import Scorer
from lcx.core.task import Task
from lcx.data.regression import Problems, Prompts, RegressionSpec
from lcx.models.regressor.base import Regressor
from lcx.tasks.regression.scoring import RegressionScorer
from lcx.training.sampling import Loader


class Regression(Task[Regressor, Prompts]):
    """Learn, over many prompts, to infer each prompt's own linear map from its pairs."""

    monitor = "val/loss"
    directions = RegressionScorer.directions
    headline = ("loss", "loss_margin", "theory", "online_descent", "least_squares", "gain")
    baseline_name = "optimal linear attention"
    prediction_suffixes = (".csv",)
    passes_once = True

    def __init__(self, *, model: Regressor, spec: RegressionSpec) -> None:
        super().__init__(model)
        self.spec = spec

    def loss(self, batch: Prompts, ctx: Context) -> Tensor:
        problems = self._draw(batch)
        return (self.model(*problems[:3], ctx) - problems.target).square().mean() / 2

    def forward(self, batch: Prompts, ctx: Context) -> tuple[Problems, Tensor]:
        problems = self._draw(batch)
        return problems, self.model(*problems[:3], ctx)

    def scorer(self, name: SplitName, split: Prompts) -> Scorer:
        return RegressionScorer(
            name, self.spec, self.model, lambda count: self._draw(split[torch.arange(min(count, len(split)))])
        )

    @torch.inference_mode()
    def predict(self, inputs: Prompts, batch_size: int) -> pd.DataFrame:
        outputs = (self(batch, Context()) for batch in Loader.in_order(inputs, batch_size))
        pairs = [(guess.cpu(), problems.target.cpu()) for problems, guess in outputs]
        prediction, target = map(np.concatenate, zip(*pairs, strict=True))
        return pd.DataFrame({"prediction": prediction, "target": target})

    def _draw(self, batch: Prompts) -> Problems:
        return batch.draw(torch.empty(0, device=self.device, dtype=self.float_dtype))
