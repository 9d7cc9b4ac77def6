"""Labelling texts with what a run has fitted."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from scipy.special import log_softmax

from lcx.models.pretrained.embedder import Embedder
from lcx.tasks.icl.evaluation import PromptEvaluator
from lcx.tasks.icl.fitted import CHEAP, Fitted, Prompted
from lcx.tasks.icl.prompts import Prompter

LONGEST_TEXT = 256
"""The tokens of a text that `method=auto` shows the language model."""
TEXTS_AT_ONCE = 32
"""The search asks for so many at a time. Validation does the same, and so finds its answers in the cache."""


def shortened(prompter: Prompter, texts: Sequence[str]) -> list[str]:
    """The texts, cut to `LONGEST_TEXT` tokens."""
    return [
        text if len(tokens) <= LONGEST_TEXT else prompter.decode(tokens[:LONGEST_TEXT]).strip()
        for text, tokens in zip(texts, prompter.encode_all(texts), strict=True)
    ]


def ask(
    evaluator: PromptEvaluator,
    prompted: Prompted,
    texts: Sequence[str],
    offsets: np.ndarray | None,
    similarities: Callable[[], np.ndarray],
) -> np.ndarray:
    """The language model's uncalibrated log-probabilities, [texts, labels].

    Args:
        evaluator: It runs the model.
        prompted: The demonstrations.
        texts: The queries.
        offsets: As for `PromptEvaluator.answers`.
        similarities: Gives those of the texts to a store of demonstrations, [texts, store], if there is one.
    """

    def own(part: slice) -> np.ndarray | None:
        return offsets if offsets is None or offsets.ndim == 1 else offsets[part]

    if not prompted.nearest:
        parts = [slice(first, first + TEXTS_AT_ONCE) for first in range(0, len(texts), TEXTS_AT_ONCE)]
        return np.concatenate([evaluator.answers(prompted.prompts, texts[part], own(part)) for part in parts])
    ((store,),) = prompted.prompts
    nearest_last = np.argsort(similarities(), kind="stable")[:, -prompted.nearest :]
    answers = []
    for place, text in enumerate(texts):
        shown = [store[at] for at in nearest_last[place]]
        answers.append(evaluator.answers([[shown]], [text], own(slice(place, place + 1))))
    return np.concatenate(answers)


class Answers:
    """The scores of some texts by each member of a fitted classifier, computed when they are first asked for."""

    def __init__(self, fitted: Fitted, texts: Sequence[str], embed: Embedder) -> None:
        self.fitted = fitted
        self.texts = texts
        self.embed = embed

    def cheap(self, name: str) -> np.ndarray:
        """The logits of one of `CHEAP`, [texts, labels]."""
        if name == "tfidf":
            assert self.fitted.tfidf is not None
            return self.fitted.tfidf.scores(self.texts)
        assert self.fitted.embedding is not None
        return self.fitted.embedding.scores(self.embeddings)

    def cheap_sum(self, classes: int) -> np.ndarray:
        """The weighted sum of the chosen cheap classifiers' logits, [texts, labels]."""
        weights = self.fitted.choice.weights
        logits = np.zeros((len(self.texts), classes))
        for name in CHEAP:
            if name in weights:
                logits += weights[name] * self.cheap(name)
        return logits

    def combined(self, evaluator: PromptEvaluator, prompter: Prompter) -> np.ndarray:
        """The log-probabilities of a choice of `method=auto` that has a prompt, [texts, labels]."""
        choice = self.fitted.choice
        assert choice.prompted is not None
        logits = self.cheap_sum(evaluator.classes)
        (weight,) = (weight for name, weight in choice.weights.items() if name not in CHEAP)
        calibration = choice.prompted.calibration
        offsets = calibration.offsets + logits / (weight * calibration.scale)
        log_p = ask(evaluator, choice.prompted, shortened(prompter, self.texts), offsets, self._similarities)
        return log_softmax(logits + weight * calibration(log_p), 1)

    def _similarities(self) -> np.ndarray:
        assert self.fitted.store is not None
        return self.embeddings @ self.fitted.store.T

    @cached_property
    def embeddings(self) -> np.ndarray:
        return self.embed(self.texts)
