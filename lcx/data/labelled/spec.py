"""What a model and a checkpoint know of the labelled texts, and their splits."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from torch import Tensor

CHARACTERS_A_TOKEN = 4


@dataclass(frozen=True, kw_only=True)
class LabelledSpec:
    classes: list[str]
    words: list[str]
    """What stands for each class in the prompt."""
    template: str
    texts: list[str]
    labels: list[int]
    """The demonstrations' texts and labels, in the order drawn. A task that has no prompt has none."""
    split: list[float] = field(default_factory=list)
    """Only checkpoints of format 1 fill this, and nothing reads it."""
    probe_source: str = "written"
    """Whether a search for the prompt's order is scored on written texts or on the training split."""
    marks: dict[str, Any] | None = None
    """Marks of all that the weights were trained or selected on, as `lcx.data.marks.Marks`."""

    @property
    def length(self) -> int:
        """Roughly the prompt's tokens, from which a mixer takes its default sizes."""
        return sum(len(text) + len(self.template) for text in self.texts) // CHARACTERS_A_TOKEN


class Examples(NamedTuple):
    texts: list[str]
    labels: list[int]


class Texts:
    """A split.

    Args:
        examples: Its rows.
        left_out: How many more cannot be scored, since they were seen or have an unknown label.
        spare: Of the training split, the rows that `task.spare_rows` lets a run learn from, in a random order.
    """

    def __init__(self, examples: Examples, left_out: int, spare: Examples | None = None) -> None:
        self.examples = examples
        self.left_out = left_out
        self.spare = spare or Examples([], [])

    def __len__(self) -> int:
        return len(self.examples.texts)

    def __getitem__(self, ids: Tensor) -> Examples:
        texts, labels = self.examples
        places = ids.tolist()
        return Examples([texts[at] for at in places], [labels[at] for at in places])


class Unlabelled(NamedTuple):
    """What `predict` is given."""

    texts: list[str]
    rows: list[dict[str, Any]]
