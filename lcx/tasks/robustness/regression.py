"""The task on regression prompts."""

from pathlib import Path
from typing import Annotated, Any, cast

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from pydantic import Field
from torch import Tensor

from lcx.core.data import Split, SplitName
from lcx.core.options import Natural, NonNegative
from lcx.core.task import Scorer, Selection, Task
from lcx.data.export import write_csv
from lcx.data.regression import Problems, Prompts, RegressionSpec
from lcx.models.regressor.base import LinearAttention
from lcx.tasks.robustness import figures, theory
from lcx.training.sampling import Loader

ASCENDED_PROMPTS = 256


class RegressionRobustness(Task):
    """Descend on the surrogate for a suffix of `train_length`, and take the exact worst case at each of `lengths`.

    The paper follows the gradient flow of the surrogate's mean. We descend on batches of prompts. The surrogate
    also picks the checkpoint, since the risk would let the long attacks in, and favour a layer that is half trained.
    """

    model: LinearAttention
    selection = Selection("val/surrogate", "minimize")
    prediction_suffixes = (".csv",)
    can_refit = False

    def __init__(
        self,
        *,
        model: LinearAttention,
        spec: RegressionSpec,
        train_length: Natural,
        lengths: Annotated[list[Natural], Field(min_length=1)],
        radius: NonNegative,
    ) -> None:
        super().__init__(model)
        self.spec, self.train_length, self.lengths, self.radius = spec, train_length, sorted({0, *lengths}), radius
        by_length = (f"risk_at_{length}" for length in self.lengths)
        self.headline = ("risk", *by_length, "optimum_gap", "ascent_share", "ratio_pearson", "ratio_spearman")

    def loss(self, batch: Prompts) -> Tensor:
        problems = batch.draw(self.model.matrix, self.train_length)
        return theory.surrogate(self.model.matrix, problems, self.train_length, self.radius).mean()

    def forward(self, batch: Prompts) -> tuple[Tensor, Tensor]:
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

    def scorer(self, name: SplitName, split: Split) -> Scorer:
        return RiskScorer(name, self, cast(Prompts, split))

    @torch.inference_mode()
    def write_predictions(self, inputs: Split, output: Path, batch_size: int) -> None:
        risks = torch.cat([self(batch)[1][:, 0].cpu() for batch in Loader.in_order(inputs, batch_size)])
        write_csv(pd.DataFrame(risks.numpy(), columns=[f"risk_at_{length}" for length in self.lengths]), output)

    def _cut(self, problems: Problems, length: int) -> Problems:
        return problems._replace(
            x=problems.x[:, : self.spec.shots + length], y=problems.y[:, : self.spec.shots + length]
        )


class RiskScorer(Scorer):
    def __init__(self, name: SplitName, task: RegressionRobustness, prompts: Prompts) -> None:
        self.name, self.task, self.prompts = name, task, prompts
        self.surrogate, self.sums = 0.0, np.zeros((1 + len(task.lengths), len(task.lengths)))

    def add(self, batch: Any, output: tuple[Tensor, Tensor]) -> None:
        self.surrogate += float(output[0].sum()) / len(self.prompts)
        self.sums += output[1].sum(0).cpu().numpy()

    def finish(self) -> dict[str, float]:
        task, risks, matrix = self.task, self.sums / len(self.prompts), self.task.model.matrix.detach().cpu().double()
        best = theory.optimum(task.spec, task.train_length, task.radius)
        own = self._by_length(risks[0]) | {"optimum_gap": float((matrix - best).norm() / best.norm())}
        own["surrogate"] = self.surrogate
        if self.name != "test":
            return {f"val/{key}": value for key, value in own.items()}
        attack = self.prompts[torch.arange(min(len(self.prompts), ASCENDED_PROMPTS))].draw(matrix, task.lengths[-1])
        found, worst = (
            each(matrix, attack, task.lengths[-1], task.radius) for each in (theory.ascend, theory.worst_error)
        )
        own["ascent_share"] = float((found / worst).min())
        grid = self.tables()["grid"].query("train_length > 0 and test_length > 0")[["ratio", "risk"]]
        correlations = {f"ratio_{kind}": grid.corr(kind).ratio.risk for kind in ("pearson", "spearman")}
        own |= {key: float(value) for key, value in correlations.items() if np.isfinite(value)}
        parts = {"test": own, "baseline": self._by_length(risks[1])}
        return {f"{split}/{key}": value for split, part in parts.items() for key, value in part.items()}

    def tables(self) -> dict[str, pd.DataFrame]:
        index = pd.MultiIndex.from_product([self.task.lengths] * 2, names=["train_length", "test_length"])
        grid = pd.DataFrame({"risk": self.sums[1:].ravel() / len(self.prompts)}, index).reset_index()
        return {"grid": grid.assign(ratio=grid.test_length**0.5 / grid.train_length.where(grid.train_length > 0))}

    def figures(self) -> dict[str, Figure]:
        return {"risk": figures.risk(self.tables()["grid"], self.sums[0] / len(self.prompts), self.task.train_length)}

    def _by_length(self, risks: np.ndarray) -> dict[str, float]:
        by_length = {f"risk_at_{length}": float(risk) for length, risk in zip(self.task.lengths, risks, strict=True)}
        return {"risk": float(risks.mean()), **by_length}
