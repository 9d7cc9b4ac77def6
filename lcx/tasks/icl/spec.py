"""What a model and a checkpoint know of the labelled texts, and the items of each split."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from torch import Tensor

CHARACTERS_A_TOKEN = 4


@dataclass(frozen=True, kw_only=True)
class PromptSpec:
    classes: list[str]
    words: list[str]
    """What stands for each class in the prompt."""
    template: str
    texts: list[str]
    labels: list[int]
    """Of the demonstrations, in the order in which they were drawn."""

    @property
    def length(self) -> int:
        """Roughly the prompt's tokens, from which a mixer takes its default sizes."""
        return sum(len(text) + len(self.template) for text in self.texts) // CHARACTERS_A_TOKEN


class Examples(NamedTuple):
    texts: list[str]
    labels: list[int]


class Pool:
    """The training examples that are no demonstrations."""

    def __init__(self, examples: Examples) -> None:
        self.examples = examples

    def __len__(self) -> int:
        return len(self.examples.texts)

    def __getitem__(self, ids: Tensor) -> Examples:
        (texts, labels), places = self.examples, ids.tolist()
        return Examples([texts[at] for at in places], [labels[at] for at in places])


class Trials:
    """An item is an order, which answers all of the split's texts. Item 0 is the chosen one, the rest are random."""

    def __init__(self, examples: Examples, left_out: int, random_orders: int, pool: Pool) -> None:
        self.examples, self.left_out, self.random_orders, self.pool = examples, left_out, random_orders, pool

    def __len__(self) -> int:
        return 1 + self.random_orders

    def __getitem__(self, ids: Tensor) -> tuple[list[int], Self]:
        return ids.tolist(), self


class Unlabelled(NamedTuple):
    """What `predict` is given."""

    texts: list[str]
    rows: list[dict[str, Any]]
