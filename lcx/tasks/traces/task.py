"""The task of forecasting a head's next row of attention."""

from typing import Literal

import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from lcx.core.data import Split, SplitName
from lcx.core.mixer import Context
from lcx.core.options import ForFit, OpenFraction
from lcx.core.task import Task
from lcx.models.row_predictor import FILE, RowPredictor
from lcx.tasks.traces.data import Recordings, Samples
from lcx.tasks.traces.scoring import RecoveryScorer
from lcx.training.sampling import Loader


class RowForecasting(Task[RowPredictor, Split[Samples], Recordings]):
    monitor = "val/recovery"
    fastest_format = "tf32"
    directions = RecoveryScorer.directions
    headline = ("recovery",)
    baseline_name = "the mean of the recent rows of attention"
    prediction_suffixes = (".csv",)
    artifact_names = (FILE,)

    def __init__(
        self, *, model: RowPredictor, objective: ForFit[Literal["mse", "cross_entropy"]], keep: OpenFraction
    ) -> None:
        super().__init__(model)
        self.objective = objective
        self.keep = keep

    def loss(self, batch: Samples, ctx: Context) -> Tensor:
        forecast = self.model(batch.history) * self.model.gain
        following = batch.following
        if self.objective == "mse":
            return F.mse_loss(forecast, following.to(forecast) * self.model.gain)
        return F.cross_entropy(forecast, F.normalize(following, p=1, dim=1).to(forecast))

    def forward(self, batch: Samples, ctx: Context) -> Tensor:
        return self.model(batch.history)

    def scorer(self, name: SplitName, split: Recordings) -> RecoveryScorer:
        return RecoveryScorer(name, self.keep, split.shape)

    def artifacts(self) -> dict[str, str]:
        return {FILE: self.model.to_json()}

    @torch.no_grad()
    def predict(self, inputs: Recordings, batch_size: int) -> pd.DataFrame:
        """Each layer's recovery on the given text."""
        scorer = self.scorer("test", inputs)
        for batch in Loader.in_order(inputs, batch_size):
            scorer.add(batch, self(batch, Context()).cpu())
        return scorer.tables()["by_layer"]
