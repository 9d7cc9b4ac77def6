"""The task on labelled texts."""

from itertools import islice
from typing import Annotated, Any

import pandas as pd
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from lcx.core.data import SplitName
from lcx.core.mixer import Context
from lcx.core.options import ForFit
from lcx.core.scorer import Scorer
from lcx.core.task import Task
from lcx.data.labelled.prediction import labelled_rows
from lcx.data.labelled.spec import Examples, LabelledSpec, Texts, Unlabelled
from lcx.models.word_classifier import WordClassifier
from lcx.tasks.robustness.flips import ATTACKS, Attacked, FlipScorer
from lcx.tasks.robustness.suffixes import LONGEST, TRAINED_WORDS, greedy, margins

Length = Annotated[int, Field(ge=0, le=LONGEST)]


class TextRobustness(Task[WordClassifier, Texts, Texts, Unlabelled]):
    """Our own analogue of Fu et al.'s adversarial training (NeurIPS 2025), on a topic or sentiment classifier.

    The loss is the mean of that on the clean texts and that with a greedy suffix of `train_length` words. The same mean
    of accuracies picks the checkpoint. Under the long attacks, a classifier that has learned nothing would do best.
    """

    monitor = "val/trained_accuracy"
    directions = FlipScorer.directions
    baseline_name = "always choosing the commonest class"
    prediction_suffixes = (".csv", ".jsonl")

    def __init__(
        self,
        *,
        model: WordClassifier,
        spec: LabelledSpec,
        train_length: ForFit[Length],
        lengths: Annotated[list[Length], Field(min_length=1)],
    ) -> None:
        super().__init__(model)
        self.spec = spec
        self.train_length = train_length
        self.lengths = sorted({0, *lengths})
        flips = [f"flip_rate_at_{length}" for length in self.lengths[1:]]
        self.headline = ("robust_accuracy", "accuracy", *flips, *(f"unseen_{name}" for name in flips[-1:]))

    def loss(self, batch: Examples, ctx: Context) -> Tensor:
        labels = torch.tensor(batch.labels, device=self.device)
        sums, counts = self.model.read(batch.texts)
        clean = F.cross_entropy(self.model(sums, counts), labels)
        if not self.train_length:
            return clean
        steps = islice(greedy(self.model, batch.texts, labels, TRAINED_WORDS), self.train_length)
        suffixes = self.model.read(TRAINED_WORDS)[0][torch.stack([chosen for chosen, _ in steps])].sum(0)
        return (clean + F.cross_entropy(self.model(sums + suffixes, counts + self.train_length), labels)) / 2

    def forward(self, batch: Examples, ctx: Context) -> list[Attacked]:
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

    def scorer(self, name: SplitName, split: Texts) -> Scorer:
        return FlipScorer(name, split, self.lengths, self.train_length)

    @torch.inference_mode()
    def example_output(self, example_input: pd.DataFrame) -> pd.DataFrame:
        return example_input.assign(prediction="", probability=1.0)

    def predict(self, inputs: Unlabelled, batch_size: int) -> list[dict[str, Any]]:
        texts = list(dict.fromkeys(filter(None, inputs.texts)))
        log_p = self.model(*self.model.read(texts)).log_softmax(-1).cpu().numpy()
        return labelled_rows(inputs, zip(texts, log_p, strict=True), self.spec.classes)
