"""What the runner goes through: tokens to train on, and whole prompts to score."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor

from lcx.generation.model import Tokens
from lcx.tasks.routing.decoding import Proposals
from lcx.tasks.routing.labels import Kind, Labels


class RouterBatch(NamedTuple):
    proposals: Proposals
    is_divergent: Tensor
    divergent_weight: float
    """The weight that makes the two classes weigh the same in all."""


class LabelledTokens:
    def __init__(self, labels: Sequence[Labels]) -> None:
        self.labels = labels
        self.is_divergent = torch.cat([each.kind for each in labels]) == Kind.DIVERGENT
        self.starts = torch.tensor([0, *accumulate(len(each.kind) for each in labels)])
        self.weight = float((~self.is_divergent).sum() / self.is_divergent.sum())

    def __len__(self) -> int:
        return len(self.is_divergent)

    def __getitem__(self, ids: Tensor) -> RouterBatch:
        ids = ids.sort().values
        answers, counts = (torch.searchsorted(self.starts, ids, right=True) - 1).unique_consecutive(return_counts=True)
        parts = [
            [field[places - self.starts[answer]] for field in self.labels[answer].proposals]
            for answer, places in zip(answers.tolist(), ids.split(counts.tolist()), strict=True)
        ]
        return RouterBatch(Proposals(*map(torch.cat, zip(*parts, strict=True))), self.is_divergent[ids], self.weight)


class Case(NamedTuple):
    text: str
    answer: str
    prompt: Tokens
    labels: Labels


class Batch(NamedTuple):
    cases: list[Case]
    is_test: bool


@dataclass(frozen=True)
class Cases:
    each: list[Case]
    is_test: bool

    def __len__(self) -> int:
        return len(self.each)

    def __getitem__(self, ids: Tensor) -> Batch:
        return Batch([self.each[at] for at in ids.tolist()], self.is_test)
