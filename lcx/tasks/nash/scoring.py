"""The games' errors and gaps. Each is a median over draws, since now and then a feature is fitted to a point or two."""

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from torch import Tensor

from lcx.core.data import SplitName
from lcx.core.item_scores import ItemScores
from lcx.core.scorer import Scorer
from lcx.tasks.nash import figures
from lcx.tasks.nash.data import GameBatch, GameSpec
from lcx.tasks.nash.solutions import Solutions


class GameScorer(Scorer[GameBatch, Tensor]):
    def __init__(self, name: SplitName, spec: GameSpec, solutions: Solutions, beta: float) -> None:
        self.name = name
        self.spec = spec
        self.solutions = solutions
        self.chosen = solutions.place(beta)
        self.errors: list[Tensor] = []

    def add(self, batch: GameBatch, output: Tensor) -> None:
        self.errors.append(output)

    def finish(self) -> dict[str, float]:
        worst = self._medians(torch.cat(self.errors).amax(-1))
        descent = self.solutions.descent[:, self.chosen].cpu()
        metrics = {
            f"{self.name}/nash_gap_start": np.median(descent[:, 0].numpy()),
            f"{self.name}/nash_gap_descended": np.median(descent.amin(1).numpy()),
            f"{self.name}/nash_gap_solved": self.solutions.solved_gaps[:, self.chosen].max(),
        }
        for split, place in {self.name: self.chosen, **({"baseline": 0} if self.name == "test" else {})}.items():
            metrics[f"{split}/score_error_worst"] = worst[:, place].mean()
            for offset, error in zip(self.spec.offsets, worst[:, place], strict=True):
                metrics[f"{split}/score_error_worst_at_{offset:g}"] = error
        return {key: float(value) for key, value in metrics.items()}

    def item_scores(self) -> dict[str, ItemScores]:
        worst = _linearised(torch.cat(self.errors).amax(-1)[:, self.chosen].view(-1, self.spec.draws))
        descent = self.solutions.descent[:, self.chosen]
        values = {
            "score_error_worst": worst.mean(0),
            **{f"score_error_worst_at_{at:g}": each for at, each in zip(self.spec.offsets, worst, strict=True)},
            "nash_gap_start": _linearised(descent[None, :, 0])[0],
            "nash_gap_descended": _linearised(descent.amin(1)[None])[0],
        }
        return {name: ItemScores(each) for name, each in values.items()}

    def tables(self) -> dict[str, pd.DataFrame]:
        solutions = self.solutions
        errors = torch.cat(self.errors)
        axes = {"offset": self.spec.offsets, "beta": solutions.betas.tolist(), "iteration": solutions.checks.tolist()}
        by_beta = {
            "score_error_worst": errors.amax(-1),
            **{f"score_error_class_{player}": each for player, each in enumerate(errors.unbind(-1))},
            "nash_gap_descended": solutions.descent.amin(-1),
            "nash_gap_solved": solutions.solved_gaps,
        }

        def table(columns: dict[str, Tensor], *keys: str) -> pd.DataFrame:
            index = pd.MultiIndex.from_product([axes[key] for key in keys], names=keys)
            return pd.DataFrame(
                {key: self._medians(each).ravel() for key, each in columns.items()}, index
            ).reset_index()

        return {"by_beta": table(by_beta, "offset", "beta"), "descent": table({"nash_gap": solutions.descent}, *axes)}

    def figures(self) -> dict[str, Figure]:
        tables = self.tables()
        return {
            "nash_gap": figures.gaps(tables["descent"], tables["by_beta"]),
            "score_error": figures.errors(tables["by_beta"], self.spec.counts),
        }

    def _medians(self, by_game: Tensor) -> np.ndarray:
        """The medians over draws, [offsets, ...]."""
        return np.median(by_game.unflatten(0, (-1, self.spec.draws)).cpu().numpy(), axis=1)


def _linearised(rows: Tensor) -> np.ndarray:
    """Values whose mean in each row is the row's median, and varies as that does.

    A draw moves a median by its side alone, over twice the density there. The quartiles stand in for the density.
    """
    values = rows.cpu().double().numpy()
    low, median, high = np.quantile(values, [0.25, 0.5, 0.75], axis=1, keepdims=True)
    sides = np.sign(values - median)
    return median + (high - low) * (sides - sides.mean(1, keepdims=True))
