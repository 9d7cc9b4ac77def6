"""The risk at each length of suffix, beside that of each length's optimum."""

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from torch import Tensor

from lcx.core.data import SplitName
from lcx.core.metrics import Directions
from lcx.core.scorer import Scorer
from lcx.data.regression import Prompts
from lcx.tasks.robustness import figures, theory

if TYPE_CHECKING:
    from lcx.tasks.robustness.regression import RegressionRobustness

ASCENDED_PROMPTS = 256


class RiskScorer(Scorer[Prompts, tuple[Tensor, Tensor]]):
    directions: ClassVar[Directions] = {"ascent_share": None, "ratio_*": None}

    def __init__(self, name: SplitName, task: "RegressionRobustness", prompts: Prompts) -> None:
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
