"""What every source of this task gives."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from torch import Tensor

Grader = Callable[[str, Sequence[str]], float]
"""A function from a reply and the gold answers, to a score from 0 to 1."""
CLASSIFIED_BY = ["difficulty", "length_class"]


@dataclass(frozen=True, kw_only=True)
class Question:
    id: str
    asked: str
    """The question itself, for tables."""
    text: str
    """All of the prompt that follows the context."""
    opening: str = ""
    """The reply's first words, which the model is given."""
    answers: Sequence[str]
    ideal: str
    """A right reply, whose likelihood is measured."""
    grade: Grader
    new_tokens: int
    kind: str
    domain: str | None = None
    classes: Mapping[str, str] = field(default_factory=dict)
    """What a benchmark says of it under each of `CLASSIFIED_BY`, such as "hard"."""
    depth: float | None = None
    """Where in the context the answer stands, from 0 to 1."""
    weight: float = 1.0
    """How much it counts in a mean score, beside the other questions of its split."""
    row: int = 0
    """Its row in a user's own file, by which replies are put back in that order."""


@dataclass
class Document:
    lead: str
    """All of the prompt that stands before the context."""
    context: str
    questions: list[Question]
    in_chat: bool = True
    nominal_length: int | None = None


class DocumentSplit:
    """A split. An item is a context with all of its questions."""

    def __init__(self, size: int, make: Callable[[int], Document]) -> None:
        self.size = size
        self.make = make

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, ids: Tensor) -> Iterable[Document]:
        """The documents, made one by one, since each may be megabytes long."""
        return DocumentSplit(len(ids), lambda place: self.make(int(ids[place])))

    def __iter__(self) -> Iterator[Document]:
        return map(self.make, range(self.size))
