"""The task on labelled texts."""

from itertools import islice
from pathlib import Path
from typing import Annotated, Any, NamedTuple, cast

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from lcx.core.data import Split, SplitName
from lcx.core.task import Scorer, Selection, Task
from lcx.data.labelled.prediction import write_labels
from lcx.data.labelled.spec import Examples, LabelledSpec, Texts, Unlabelled
from lcx.models.word_classifier import WordClassifier
from lcx.tasks.robustness import figures
from lcx.tasks.robustness.suffixes import LONGEST, TRAINED_WORDS, UNSEEN_WORDS, greedy, margins

Length = Annotated[int, Field(ge=0, le=LONGEST)]
ATTACKS = {"": TRAINED_WORDS, "unseen_": UNSEEN_WORDS}
"""By the prefix of their metrics."""


class Attacked(NamedTuple):
    text: str
    is_right: bool
    suffixes: dict[str, list[str] | None]
    """For each attack, the words up to the one that flips the label, if any does."""


class TextRobustness(Task):
    """Our own analogue of Fu et al.'s adversarial training (NeurIPS 2025), on a topic or sentiment classifier.

    The loss is the mean of that on the clean texts and that with a greedy suffix of `train_length` words. The same mean
    of accuracies picks the checkpoint. Under the long attacks, a classifier that has learned nothing would do best.
    """

    model: WordClassifier
    selection = Selection("val/trained_accuracy", "maximize")
    prediction_suffixes = (".csv", ".jsonl")
    can_refit = False

    def __init__(
        self,
        *,
        model: WordClassifier,
        spec: LabelledSpec,
        train_length: Length,
        lengths: Annotated[list[Length], Field(min_length=1)],
    ) -> None:
        super().__init__(model)
        self.spec, self.train_length, self.lengths = spec, train_length, sorted({0, *lengths})
        flips = [f"flip_rate_at_{length}" for length in self.lengths[1:]]
        self.headline = ("robust_accuracy", "accuracy", *flips, *(f"unseen_{name}" for name in flips[-1:]))

    def loss(self, batch: Examples) -> Tensor:
        labels, (sums, counts) = torch.tensor(batch.labels, device=self.device), self.model.read(batch.texts)
        clean = F.cross_entropy(self.model(sums, counts), labels)
        if not self.train_length:
            return clean
        steps = islice(greedy(self.model, batch.texts, labels, TRAINED_WORDS), self.train_length)
        suffixes = self.model.read(TRAINED_WORDS)[0][torch.stack([chosen for chosen, _ in steps])].sum(0)
        return (clean + F.cross_entropy(self.model(sums + suffixes, counts + self.train_length), labels)) / 2

    def forward(self, batch: Examples) -> list[Attacked]:
        labels = torch.tensor(batch.labels, device=self.device)
        are_right = (margins(self.model(*self.model.read(batch.texts)), labels) > 0).tolist()
        attacked = [
            Attacked(text, is_right, dict.fromkeys(ATTACKS))
            for text, is_right in zip(batch.texts, are_right, strict=True)
        ]
        for kind, words in ATTACKS.items():
            steps = []
            for chosen, margin in islice(
                greedy(self.model, batch.texts, labels, words), max(self.train_length, *self.lengths)
            ):
                steps.append(chosen.tolist())
                for at in (margin <= 0).nonzero()[:, 0].tolist():
                    attacked[at].suffixes[kind] = attacked[at].suffixes[kind] or [words[step[at]] for step in steps]
        return attacked

    def scorer(self, name: SplitName, split: Split) -> Scorer:
        return FlipScorer(name, cast(Texts, split).examples.labels, self.lengths, self.train_length)

    @torch.inference_mode()
    def write_predictions(self, inputs: Split, output: Path, batch_size: int) -> None:
        texts = list(dict.fromkeys(filter(None, cast(Unlabelled, inputs).texts)))
        log_p = self.model(*self.model.read(texts)).log_softmax(-1).cpu().numpy()
        write_labels(cast(Unlabelled, inputs), zip(texts, log_p, strict=True), self.spec.classes, output)


class FlipScorer(Scorer):
    def __init__(self, name: SplitName, labels: list[int], lengths: list[int], train_length: int) -> None:
        self.name, self.labels, self.lengths, self.train_length = name, labels, lengths, train_length
        self.attacked: list[Attacked] = []

    def add(self, batch: Any, output: list[Attacked]) -> None:
        self.attacked += output

    def finish(self) -> dict[str, float]:
        table = self._by_length().loc[self.lengths]
        metrics = {"accuracy": table.accuracy[0], "robust_accuracy": table.accuracy.mean()}
        for kind in ATTACKS:
            metrics |= {f"{kind}flip_rate_at_{at}": rate for at, rate in table[f"{kind}flip_rate"].iloc[1:].items()}
        metrics["trained_accuracy"] = self._by_length().accuracy[[0, self.train_length]].mean()
        named = {f"{self.name}/{key}": float(value) for key, value in metrics.items()}
        if self.name == "test":  # no suffix moves a classifier that always names one class
            majority = float(np.bincount(self.labels).max() / len(self.labels))
            named |= {"baseline/accuracy": majority, "baseline/robust_accuracy": majority}
        return named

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
