"""The risk at each length of suffix, beside that of each length's optimum."""

from typing import ClassVar

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from torch import Tensor

from lcx.core.data import SplitName
from lcx.core.item_scores import ItemScores
from lcx.core.metrics import Directions
from lcx.core.scorer import Scorer
from lcx.data.regression import Prompts
from lcx.tasks.robustness import figures, theory

ASCENDED_PROMPTS = 256


class RiskScorer(Scorer[Prompts, tuple[Tensor, Tensor]]):
    """Scores a layer's `matrix`, which was trained against suffixes of `train_length`, at each of `lengths`."""

    directions: ClassVar[Directions] = {"ascent_share": None, "ratio_*": None}

    def __init__(
        self, name: SplitName, prompts: Prompts, matrix: Tensor, lengths: list[int], train_length: int, radius: float
    ) -> None:
        self.name = name
        self.prompts = prompts
        self.matrix = matrix
        self.lengths = lengths
        self.train_length = train_length
        self.radius = radius
        self.surrogate = 0.0
        self.sums = np.zeros((1 + len(lengths), len(lengths)))
        self.own_risks: list[np.ndarray] = []

    def add(self, batch: Prompts, output: tuple[Tensor, Tensor]) -> None:
        self.surrogate += float(output[0].sum()) / len(self.prompts)
        self.sums += output[1].sum(0).cpu().numpy()
        if self.keeps_items:
            self.own_risks.append(output[1][:, 0].cpu().numpy().copy())

    def finish(self) -> dict[str, float]:
        risks = self.sums / len(self.prompts)
        matrix = self.matrix.detach().cpu().double()
        best = theory.optimum(self.prompts.spec, self.train_length, self.radius)
        metrics = self._by_length(risks[0]) | {"optimum_gap": float((matrix - best).norm() / best.norm())}
        metrics["surrogate"] = self.surrogate
        if self.name == "test":
            longest = self.lengths[-1]
            attack = self.prompts[torch.arange(min(len(self.prompts), ASCENDED_PROMPTS))].draw(matrix, longest)
            found = theory.ascend(matrix, attack, longest, self.radius)
            metrics["ascent_share"] = float((found / theory.worst_error(matrix, attack, longest, self.radius)).min())
            grid = self.tables()["grid"].query("train_length > 0 and test_length > 0")[["ratio", "risk"]]
            correlations = {f"ratio_{kind}": grid.corr(kind).ratio.risk for kind in ("pearson", "spearman")}
            metrics |= {key: float(value) for key, value in correlations.items() if np.isfinite(value)}
        parts = {self.name: metrics, "baseline": self._by_length(risks[1]) if self.name == "test" else {}}
        return {f"{split}/{key}": value for split, part in parts.items() for key, value in part.items()}

    def item_scores(self) -> dict[str, ItemScores]:
        risks = np.concatenate(self.own_risks)
        by_length = {f"risk_at_{length}": ItemScores(each) for length, each in zip(self.lengths, risks.T, strict=True)}
        return {"risk": ItemScores(risks.mean(1)), **by_length}

    def tables(self) -> dict[str, pd.DataFrame]:
        index = pd.MultiIndex.from_product([self.lengths] * 2, names=["train_length", "test_length"])
        grid = pd.DataFrame({"risk": self.sums[1:].ravel() / len(self.prompts)}, index).reset_index()
        return {"grid": grid.assign(ratio=grid.test_length**0.5 / grid.train_length.where(grid.train_length > 0))}

    def figures(self) -> dict[str, Figure]:
        return {"risk": figures.risk(self.tables()["grid"], self.sums[0] / len(self.prompts), self.train_length)}

    def _by_length(self, risks: np.ndarray) -> dict[str, float]:
        by_length = {f"risk_at_{length}": float(risk) for length, risk in zip(self.lengths, risks, strict=True)}
        return {"risk": float(risks.mean()), **by_length}
