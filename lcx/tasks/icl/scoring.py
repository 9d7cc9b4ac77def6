"""A classifier's accuracy, beside those of the cheap classifiers and of random orders."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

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
from lcx.tasks.icl.search import SCORED


@dataclass(frozen=True, kw_only=True)
class OrderResult:
    log_p: np.ndarray
    """The labels' log-probabilities, [texts, labels]."""
    uncalibrated: np.ndarray | None = None
    """The same before calibration, if a prompt has been calibrated."""
    scores: dict[str, float] = field(default_factory=dict)
    """A random order's scores, by the method that they serve."""
    cheap: dict[str, np.ndarray] = field(default_factory=dict)
    """The cheap classifiers' logits, [texts, labels], by their names."""
    device_bytes: int | None = None
    """Those of the prompt's full cache."""


class OrderScorer(Scorer[Any, list[OrderResult]]):
    directions: ClassVar[Directions] = {
        "texts": None,
        "*accuracy_std": None,
        "*accuracy*": "higher",
        "correlation*": "higher",
        "majority": "higher",
        "tfidf": "higher",
        "embedding": "higher",
    }

    def __init__(
        self, name: SplitName, split: OrderSplit, spec: LabelledSpec, method: str, costs: dict[str, float]
    ) -> None:
        self.name = name
        self.split = split
        self.spec = spec
        self.method = method
        self.costs = costs
        self.labels = np.array(split.examples.labels)
        self.rows: list[dict[str, Any]] = []

    def add(self, batch: Any, output: list[OrderResult]) -> None:
        for result in output:
            if not self.rows:
                self.chosen = result.log_p
                self.cheap = result.cheap
                if result.device_bytes is not None:
                    self.costs["device_bytes"] = result.device_bytes
            row = {"order": "random" if self.rows else "chosen", **self._scores(result.log_p)}
            if result.uncalibrated is not None:
                row |= {f"uncalibrated_{name}": score for name, score in self._scores(result.uncalibrated).items()}
            self.rows.append(row | {_column(name): score for name, score in result.scores.items()})

    def finish(self) -> dict[str, float]:
        count = len(self.labels)
        low, high = binomtest(int((self.chosen.argmax(1) == self.labels).sum()), count).proportion_ci(method="wilson")
        own = {name: value for name, value in self.rows[0].items() if name != "order"}
        own |= {"accuracy_low": low, "accuracy_high": high, "texts": count, "left_out": self.split.left_out}
        own |= {f"correlation_{name}": value for name, value in self._correlations().dropna().items()}
        parts = {self.name: own, "baseline": self._baselines() if self.split.is_test else {}, "cost": self.costs}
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
        answers |= {name: classes[logits.argmax(1)] for name, logits in self.cheap.items()}
        orders = {} if self.method == "auto" else {"orders": pd.DataFrame(self.rows)}
        return orders | {"answers": pd.DataFrame(answers)}

    def figures(self) -> dict[str, Figure]:
        metrics = self.finish()
        random = pd.DataFrame(self.rows[1:])
        drawn = {"classifiers": figures.classifiers(metrics, self.method)}
        if len(random):
            drawn["orders"] = figures.spread(random.accuracy.to_numpy(), metrics, self.method)
        if len(correlations := self._correlations()):
            drawn["scores"] = figures.scores(random, correlations)
        return drawn

    def _scores(self, log_p: np.ndarray) -> dict[str, float]:
        return {
            "accuracy": np.mean(log_p.argmax(1) == self.labels),
            "log_loss": -log_p[np.arange(len(log_p)), self.labels].mean(),
        }

    def _baselines(self) -> dict[str, float]:
        found = {name: self._scores(logits)["accuracy"] for name, logits in self.cheap.items()}
        found["majority"] = np.bincount(self.labels).max() / len(self.labels)
        if self.method == "auto":
            found["accuracy"] = found["tfidf"]
        if len(random := pd.DataFrame(self.rows[1:])):
            found["log_loss"] = random.log_loss.mean()
            for column in random.filter(like="accuracy").columns:
                found[column] = random[column].mean()
                found |= {f"{column}_{name}": random[column].agg(name) for name in ("std", "min", "max")}
        return found

    def _correlations(self) -> pd.Series:
        """Each score's rank correlation with the accuracy of the random orders. It is NaN if either is constant."""
        random = pd.DataFrame(self.rows[1:]).filter(["accuracy", *map(_column, SCORED)])
        return random.corr("spearman").accuracy.drop("accuracy") if len(random) else pd.Series(dtype=float)


def _column(method: str) -> str:
    """The name of a method's score."""
    return "icd_ovi" if method == "hido" else method
