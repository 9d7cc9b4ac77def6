"""The chosen order's accuracy, beside that of random orders."""

from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import binomtest

from lcx.core.data import SplitName
from lcx.core.item_scores import ItemScores
from lcx.core.metrics import Directions
from lcx.core.scorer import Scorer
from lcx.data.labelled.spec import LabelledSpec
from lcx.tasks.icl import figures
from lcx.tasks.icl.items import OrderSplit


class OrderResult(NamedTuple):
    log_p: np.ndarray
    """The labels' log-probabilities, [texts, labels]."""
    scores: dict[str, float]
    """A random order's scores, by the method that they serve."""


class OrderScorer(Scorer[Any, list[OrderResult]]):
    directions: ClassVar[Directions] = {
        "texts": None,
        "accuracy_std": None,
        "accuracy*": "higher",
        "correlation*": "higher",
        "majority": "higher",
    }

    def __init__(
        self, name: SplitName, split: OrderSplit, spec: LabelledSpec, method: str, costs: dict[str, int]
    ) -> None:
        self.name = name
        self.split = split
        self.spec = spec
        self.method = method
        self.costs = costs
        self.labels = np.array(split.examples.labels)
        self.rows: list[dict[str, Any]] = []

    def add(self, batch: Any, output: list[OrderResult]) -> None:
        for log_p, scores in output:
            if not self.rows:
                self.chosen = log_p
            self.rows.append(
                {
                    "order": "random" if self.rows else "chosen",
                    "accuracy": np.mean(log_p.argmax(1) == self.labels),
                    "log_loss": -log_p[np.arange(len(log_p)), self.labels].mean(),
                    **{"icd_ovi" if name == "hido" else name: score for name, score in scores.items()},
                }
            )

    def finish(self) -> dict[str, float]:
        right = int((self.chosen.argmax(1) == self.labels).sum())
        count = len(self.labels)
        low, high = binomtest(right, count).proportion_ci(method="wilson")
        own = {
            "accuracy": right / count,
            "accuracy_low": low,
            "accuracy_high": high,
            "log_loss": self.rows[0]["log_loss"],
        }
        own |= {"texts": count, "left_out": self.split.left_out}
        baseline = {}
        if len(self.rows) > 1:
            random = pd.DataFrame(self.rows[1:])
            own |= {f"correlation_{name}": value for name, value in self._correlations().dropna().items()}
            baseline = {"accuracy": random.accuracy.mean(), "log_loss": random.log_loss.mean()}
            baseline |= {f"accuracy_{name}": random.accuracy.agg(name) for name in ("std", "min", "max")}
            baseline["majority"] = np.bincount(self.labels).max() / count
        parts = {self.name: own, "baseline": baseline, "cost": self.costs}
        return {f"{prefix}/{key}": float(value) for prefix, part in parts.items() for key, value in part.items()}

    def item_scores(self) -> dict[str, ItemScores]:
        return {
            "accuracy": ItemScores(self.chosen.argmax(1) == self.labels),
            "log_loss": ItemScores(-self.chosen[np.arange(len(self.labels)), self.labels]),
        }

    def tables(self) -> dict[str, pd.DataFrame]:
        classes = np.array(self.spec.classes)
        answers = {
            "text": self.split.examples.texts,
            "label": classes[self.labels],
            "prediction": classes[self.chosen.argmax(1)],
            "probability": np.exp(self.chosen.max(1)),
        }
        return {"orders": pd.DataFrame(self.rows), "answers": pd.DataFrame(answers)}

    def figures(self) -> dict[str, Figure]:
        random = pd.DataFrame(self.rows[1:])
        return {
            "orders": figures.spread(random.accuracy.to_numpy(), self.finish(), self.method),
            "scores": figures.scores(random, self._correlations()),
        }

    def _correlations(self) -> pd.Series:
        """Each score's rank correlation with the accuracy of the random orders. It is NaN if either is constant."""
        random = pd.DataFrame(self.rows[1:]).drop(columns=["order", "log_loss"])
        return random.corr("spearman").accuracy.drop("accuracy")
