"""A stand-in for a language model, with a planted best order of its demonstrations. It is the control of `task=icl`."""

from collections.abc import Sequence
from itertools import combinations
from typing import Protocol

import numpy as np
import torch
from scipy.special import log_softmax
from torch import nn

from lcx.core.options import Positive
from lcx.core.seeds import derive_seed
from lcx.models.pretrained import toy

Demonstrations = Sequence[tuple[str, int]]


class Classes(Protocol):
    @property
    def classes(self) -> list[str]: ...


class PlantedOrder(nn.Module):
    """It gives a text the label whose demonstrations share its words, more surely the better they are ordered.

    The planted order is by label, and within a label by text. The logits are noise that follows from the text alone,
    plus each label's share of the matching words, times `gain` and the order's `closeness` cubed. A blank text gets the
    same answer behind every order, as the theorem of He et al. assumes.

    Args:
        spec: The data's classes.
        gain: The right label's lead behind the planted order. The noise has a standard deviation of 1.
    """

    name = "planted_order"
    chat_template = False

    def __init__(self, *, spec: Classes, gain: Positive) -> None:
        super().__init__()
        self.classes = len(spec.classes)
        self.gain = gain
        self.tokenizer = toy.tokenizer()  # which only counts the prompt's tokens

    def forward(self, demonstrations: Demonstrations, texts: Sequence[str]) -> np.ndarray:
        """The log-probabilities, [texts, labels]."""
        words = self._words(demonstrations)
        matches = np.array([[sum(word in own for word in text.split()) for own in words] for text in texts])
        evidence = matches / matches.sum(1, keepdims=True).clip(1)
        noise = [np.random.default_rng(derive_seed(0, text)).normal(size=self.classes) for text in texts]
        return log_softmax(self.gain * closeness(demonstrations) ** 3 * evidence + noise, 1)

    def write(self, demonstrations: Demonstrations, count: int, random: torch.Generator) -> list[str]:
        """New texts, each as long as a demonstration, from the words of its label."""
        words = self._words(demonstrations)
        texts = []
        for at in torch.randint(len(demonstrations), [count], generator=random).tolist():
            text, label = demonstrations[at]
            drawn = torch.randint(len(words[label]), [len(text.split())], generator=random).tolist()
            texts.append(" ".join(words[label][each] for each in drawn))
        return texts

    def _words(self, demonstrations: Demonstrations) -> list[list[str]]:
        """For each label, the words of its demonstrations."""
        return [
            sorted({word for text, own in demonstrations if own == label for word in text.split()})
            for label in range(self.classes)
        ]


def closeness(demonstrations: Demonstrations) -> float:
    """The share of the pairs of demonstrations that stand as they do in the planted order. At random it is a half."""
    keys = [(label, text) for text, label in demonstrations]
    return float(np.mean([first <= second for first, second in combinations(keys, 2)]))
