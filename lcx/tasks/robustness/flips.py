"""How often a suffix of each length flips a text's label."""

from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from lcx.core.data import SplitName
from lcx.core.item_scores import ItemScores
from lcx.core.metrics import Directions
from lcx.core.scorer import Scorer
from lcx.data.labelled.spec import Examples, Texts
from lcx.tasks.robustness import figures
from lcx.tasks.robustness.suffixes import TRAINED_WORDS, UNSEEN_WORDS

ATTACKS = {"": TRAINED_WORDS, "unseen_": UNSEEN_WORDS}
"""The words of each attack, by the prefix of its metrics."""


class Attacked(NamedTuple):
    text: str
    is_right: bool
    suffixes: dict[str, list[str] | None]
    """For each attack, the words up to the one that flips the label, if any does."""


class FlipScorer(Scorer[Examples, list[Attacked]]):
    directions: ClassVar[Directions] = {"*accuracy": "higher"}

    def __init__(self, name: SplitName, texts: Texts, lengths: list[int], train_length: int) -> None:
        self.name = name
        self.lengths = lengths
        self.train_length = train_length
        self.labels = texts.examples.labels
        self.left_out = texts.left_out
        self.attacked: list[Attacked] = []

    def add(self, batch: Examples, output: list[Attacked]) -> None:
        self.attacked += output

    def finish(self) -> dict[str, float]:
        table = self._by_length().loc[self.lengths]
        metrics = {"accuracy": table.accuracy[0], "robust_accuracy": table.accuracy.mean()}
        for kind in ATTACKS:
            metrics |= {f"{kind}flip_rate_at_{at}": rate for at, rate in table[f"{kind}flip_rate"].iloc[1:].items()}
        metrics["trained_accuracy"] = self._by_length().accuracy[[0, self.train_length]].mean()
        if self.left_out:
            metrics["left_out"] = self.left_out
        named = {f"{self.name}/{key}": float(value) for key, value in metrics.items()}
        if self.name == "test":  # no suffix moves a classifier that always names one class
            majority = float(np.bincount(self.labels).max() / len(self.labels))
            named |= {"baseline/accuracy": majority, "baseline/robust_accuracy": majority}
        return named

    def item_scores(self) -> dict[str, ItemScores]:
        is_right = np.array([each.is_right for each in self.attacked])
        scores = {"accuracy": ItemScores(is_right)}
        for kind in ATTACKS:
            suffixes = [each.suffixes[kind] if each.is_right else None for each in self.attacked]
            needed = np.array([len(words) if words else np.inf for words in suffixes])
            scores |= {f"{kind}flip_rate_at_{at}": ItemScores(needed <= at, is_right) for at in self.lengths[1:]}
            if not kind:
                scores["robust_accuracy"] = ItemScores(is_right * (needed[:, None] > self.lengths).mean(1))
        return scores

    def tables(self) -> dict[str, pd.DataFrame]:
        rows = [
            {"text": text, **{f"{kind}suffix": " ".join(words or ()) for kind, words in suffixes.items()}}
            for text, is_right, suffixes in self.attacked
            if is_right
        ]
        return {"by_length": self._by_length().reset_index(), "suffixes": pd.DataFrame(rows)}

    def figures(self) -> dict[str, Figure]:
        return {"flips": figures.flips(self._by_length(), self.train_length)}

    def _by_length(self) -> pd.DataFrame:
        """A text counts as flipped at a length if a suffix of at most so many words has done it."""
        right = [each for each in self.attacked if each.is_right]
        table = pd.DataFrame(index=range(max(self.train_length, *self.lengths) + 1))
        for kind in ATTACKS:
            needed = [len(words) for each in right if (words := each.suffixes[kind])]
            flipped = np.bincount(needed, minlength=len(table)).cumsum()
            table[f"{kind}flip_rate"] = flipped / max(1, len(right))
            table[f"{kind}accuracy"] = (len(right) - flipped) / len(self.attacked)
        return table.rename_axis("length")
