"""The regression task."""

from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lcx.core.data import Split, SplitName
from lcx.core.mixer import Context
from lcx.core.task import Scorer, Selection, Task
from lcx.data.export import write_csv
from lcx.data.regression import Problems, Prompts, RegressionSpec
from lcx.models.regressor.base import Regressor
from lcx.tasks.regression.scoring import RegressionScorer
from lcx.training.sampling import Loader


class Regression(Task):
    """Learn, over many prompts, to infer each prompt's own linear map from its pairs."""

    model: Regressor
    selection = Selection("val/loss", "minimize")
    headline = ("loss", "loss_margin", "theory", "online_descent", "least_squares", "gain")
    prediction_suffixes = (".csv",)
    passes_once = True

    def __init__(self, *, model: Regressor, spec: RegressionSpec) -> None:
        super().__init__(model)
        self.spec = spec

    def loss(self, batch: Prompts) -> Tensor:
        problems, ctx = self._draw(batch), Context()
        return (self.model(*problems[:3], ctx) - problems.target).square().mean() / 2 + sum(ctx.losses.values())

    def forward(self, batch: Prompts) -> tuple[Problems, Tensor]:
        problems = self._draw(batch)
        return problems, self.model(*problems[:3], Context(measures=self.measures))

    def scorer(self, name: SplitName, split: Split) -> Scorer:
        return RegressionScorer(
            name, self.spec, self.model, lambda count: self._draw(split[torch.arange(min(count, len(split)))])
        )

    @torch.inference_mode()
    def write_predictions(self, inputs: Split, output: Path, batch_size: int) -> None:
        pairs = [
            (guess.cpu(), problems.target.cpu()) for problems, guess in map(self, Loader.in_order(inputs, batch_size))
        ]
        prediction, target = map(np.concatenate, zip(*pairs, strict=True))
        write_csv(pd.DataFrame({"prediction": prediction, "target": target}), output)

    def _draw(self, batch: Prompts) -> Problems:
        return batch.draw(torch.empty(0, device=self.device, dtype=cast(torch.dtype, self.dtype)))
