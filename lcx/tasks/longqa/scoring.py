"""Scores with their intervals, beside the full cache's on the same questions."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from lcx.core.data import SplitName
from lcx.core.item_scores import ItemScores
from lcx.core.metrics import Directions
from lcx.core.scorer import Scorer
from lcx.memory.costs import Costs
from lcx.metrics import horizon
from lcx.metrics.intervals import mean_interval, share_interval
from lcx.tasks.longqa import figures
from lcx.tasks.longqa.evaluation import OF_FULL_CACHE, OF_POLICY
from lcx.tasks.longqa.questions import CLASSIFIED_BY

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SLOPE_PENALTY = 1e-5
MAX_GROUPS = 100  # beyond this, only the tables go by domain


class DocumentResult(NamedTuple):
    """One document's results. Both are by the name of the budget."""

    rows: dict[str, list[dict[str, Any]]]
    costs: dict[str, Costs]


class AnswerScorer(Scorer[Any, list[DocumentResult]]):
    directions: ClassVar[Directions] = {
        "truncated": None,
        "saw_question": None,
        "score*": "higher",
        "difference*": "higher",
        "length_50": "higher",
    }

    def __init__(self, name: SplitName, method: str, saw_question: bool) -> None:
        self.name = name
        self.method = method
        self.saw_question = saw_question
        self.contexts = 0
        self.rows: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
        self.costs: defaultdict[str, Costs] = defaultdict(Costs)

    def add(self, batch: Any, output: list[DocumentResult]) -> None:
        for result in output:
            self.contexts += 1
            for budget, rows in result.rows.items():
                self.rows[budget] += [{"context": self.contexts} | row for row in rows]
                self.costs[budget].merge(result.costs[budget])

    def finish(self) -> dict[str, float]:
        if not self.rows:  # validation has used every question
            return {}
        answers = self._answers(self._chosen)
        own = summary(answers) | {
            "truncated": answers[answers["truncated"]]["context"].nunique(),
            "saw_question": int(self.saw_question),
        }
        for column, prefix in (("domain", "score_in_"), ("length_up_to", "score_at_")):
            if answers[column].nunique() <= MAX_GROUPS:
                own |= {f"{prefix}{key}": summary(part)["score"] for key, part in _groups(answers, column)}
        for column in answers.columns.intersection(CLASSIFIED_BY):
            own |= {f"score_{key}": summary(part)["score"] for key, part in _groups(answers, column)}
        own |= {f"score_keeping_{each}": summary(self._answers(each))["score"] for each in self._curve}
        if (half := half_length(answers)) is not None:
            own["length_50"] = half
        metrics = {f"{self.name}/{key}": float(value) for key, value in own.items()}
        if self.name == "test" and OF_FULL_CACHE in self.rows:
            full = summary(self._answers(OF_FULL_CACHE))
            metrics |= {f"baseline/{key}": full[key] for key in ("score", "score_low", "score_high", "answer_loss")}
            spent = self.costs[OF_FULL_CACHE].ratios()
            metrics |= {name.replace("cost/", "cost/full_cache_"): value for name, value in spent.items()}
        return metrics | self.costs[self._chosen].ratios()

    def item_scores(self) -> dict[str, ItemScores]:
        if not self.rows:
            return {}
        answers = self._answers(self._chosen)
        parts = {f"score_at_{key}": part for key, part in _groups(answers, "length_up_to")}
        parts |= {f"score_keeping_{each}": self._answers(each) for each in self._curve}
        scores = {
            "score": ItemScores(answers["score"], answers["weight"]),
            "answer_loss": ItemScores.of_sums(answers["loss"], answers["tokens"]),
            **{name: ItemScores(part["score"], part["weight"]) for name, part in parts.items()},
        }
        if OF_FULL_CACHE in self.rows:
            scores["difference"] = ItemScores(answers["difference"], answers["weight"])
            scores["divergence"] = ItemScores.of_sums(answers["divergence"], answers["tokens"])
        return {
            name: each.grouped(parts.get(name, answers)["context"], "on these documents only")
            for name, each in scores.items()
        }

    def tables(self) -> dict[str, pd.DataFrame]:
        if not self.rows:
            return {}
        answers = self._answers(self._chosen)
        tables = {"answers": answers, "budgets": self.budgets()}
        for name, column in {"by_kind": "kind", "by_domain": "domain", "by_length": "length_up_to"}.items():
            rows = [{column: key, "questions": len(part)} | summary(part) for key, part in _groups(answers, column)]
            if rows:
                tables[name] = pd.DataFrame(rows)
        for column in answers.columns.intersection(CLASSIFIED_BY):
            rows = [{column: key, "questions": len(part)} | summary(part) for key, part in _groups(answers, column)]
            tables[f"by_{column}"] = pd.DataFrame(rows)
        return tables

    def figures(self) -> dict[str, "Figure"]:
        if not self.rows:
            return {}
        answers = self._answers(self._chosen)
        names = {"full_score": "full cache"} if OF_FULL_CACHE in self.rows else {}
        names |= {"score": self.method} if OF_POLICY in self.rows else {}
        return {
            "score_by_length": figures.by_length_and_depth(answers, names),
            "quality_by_bytes": figures.by_bytes(self.budgets(), self.method),
        }

    @property
    def _chosen(self) -> str:
        return OF_POLICY if OF_POLICY in self.rows else OF_FULL_CACHE

    @property
    def _curve(self) -> list[str]:
        return [name for name in self.rows if name not in (OF_FULL_CACHE, OF_POLICY)]

    def _answers(self, budget: str) -> pd.DataFrame:
        own = pd.DataFrame(self.rows[budget])
        if OF_FULL_CACHE not in self.rows:
            return own
        full = pd.DataFrame(self.rows[OF_FULL_CACHE])
        return own.assign(full_reply=full["reply"], full_score=full["score"], difference=own["score"] - full["score"])

    def budgets(self) -> pd.DataFrame:
        """A row of scores and costs for each budget."""
        costs = {
            name: {key.removeprefix("cost/"): each for key, each in own.ratios().items()}
            for name, own in self.costs.items()
        }
        return pd.DataFrame({"budget": name} | summary(self._answers(name)) | costs[name] for name in self.rows)


def summary(answers: pd.DataFrame) -> dict[str, float]:
    """Scores run from 0 to 100. The loss and the divergence are in nats for each token of the ideal replies."""
    scores = _weighted(answers, "score")
    contexts = answers["context"].to_numpy()
    low, high = share_interval(scores / 100, contexts)
    tokens = max(1, answers["tokens"].sum())
    own = {"score": float(scores.mean()), "score_low": 100 * low, "score_high": 100 * high}
    loss = {"answer_loss": float(answers["loss"].sum() / tokens)}
    if "difference" not in answers:  # the full cache has not answered
        return own | loss
    differences = _weighted(answers, "difference")
    least, most = np.clip(mean_interval(differences, contexts, 100), -100, 100).tolist()
    own |= {"difference": float(differences.mean()), "difference_low": least, "difference_high": most}
    return own | loss | {"divergence": float(answers["divergence"].sum() / tokens)}


def _weighted(answers: pd.DataFrame, column: str) -> np.ndarray:
    """Values whose plain mean is the column's weighted mean, and has its standard error too."""
    values = answers[column].to_numpy()
    if answers["weight"].nunique() == 1:
        return values
    weights = (answers["weight"] / answers["weight"].mean()).to_numpy()
    mean = np.average(values, weights=weights)
    return mean + weights * (values - mean)


def _groups(answers: pd.DataFrame, column: str) -> Iterable[tuple[Hashable, pd.DataFrame]]:
    """The answers by a column's values. Within a length, every question counts alike."""
    return (answers.assign(weight=1.0) if column == "length_up_to" else answers).groupby(column)


def half_length(answers: pd.DataFrame) -> float | None:
    """The context's length at which a logistic fit gives a score of 50, if that lies among those that were tried."""
    if answers["length_up_to"].nunique() < 2:
        return None
    lengths = answers["length"].to_numpy(float)
    wins = answers["score"].to_numpy() / 100 / len(answers)
    attempts = lengths, wins, 1 / len(answers) - wins
    line = horizon.fit(*attempts, SLOPE_PENALTY)
    return float(horizon.horizon(line, 0.5)) if horizon.case_of(*attempts, line) in ("fitted", "separable") else None
