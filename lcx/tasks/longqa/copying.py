"""A generated task in which attention must move along the context, one token at each step of the reply."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import takewhile
from random import Random
from re import findall
from typing import ClassVar

from lcx.core.data import SplitName
from lcx.core.errors import UserError
from lcx.core.options import Count
from lcx.core.seeds import derive_seed, digest
from lcx.data.text.reference import python_reference
from lcx.tasks.longqa.questions import Document, DocumentSplit, Question
from lcx.tasks.longqa.source import QuestionSource

LEAD = "Here is a list of words.\n\n"
CUE = 6  # words of the passage that a reply is given
TOKENS_A_WORD = 3  # at most, as a rule
COMMONEST = 600  # words of Python's reference, from which a context is drawn


@dataclass(frozen=True, kw_only=True)
class Copying(QuestionSource):
    """A context is `words` random words. A question gives a few from its middle, and asks for the `copied` that follow.

    No word can be guessed, and which of them will be needed shows only as the reply goes on. So a policy succeeds only
    if it follows attention from token to token.
    """

    size_unit: ClassVar[str] = "documents"

    seed: int
    words: Count
    copied: Count
    questions: Count
    val_items: Count
    test_items: Count

    def __post_init__(self) -> None:
        if self.words < 4 * (CUE + self.copied):
            raise UserError(f"data.copied={self.copied} needs data.words={4 * (CUE + self.copied)} or more.")

    def prepare(self) -> None:
        self.inherited  # noqa: B018

    @cached_property
    def fingerprint(self) -> str:
        return digest((self.words, self.copied, self.questions, _vocabulary()))

    def items(self, name: SplitName) -> DocumentSplit:
        sizes = {"train": 0, "val": self.val_items, "test": self.test_items}
        return DocumentSplit(sizes[name], partial(self._document, name))

    def _document(self, name: SplitName, number: int) -> Document:
        random = Random(derive_seed(self.seed, name, number))
        words = random.choices(_vocabulary(), k=self.words)
        questions = []
        for order in range(1, 1 + self.questions):
            start = random.randrange(self.words // 8, 3 * self.words // 4 - CUE - self.copied)
            cue = " ".join(words[start : start + CUE])
            passage = " ".join(words[start + CUE :][: self.copied])
            text = f'Copy the list, from "{cue}" on.'
            question = Question(
                id=f"{number}.{order}", asked=text, text=f"\n\n{text}", opening=cue, answers=[passage], ideal=passage,
                grade=share_copied, new_tokens=TOKENS_A_WORD * self.copied, kind="copying", depth=start / self.words,
            )  # fmt: skip
            questions.append(question)
        return Document(LEAD, " ".join(words), questions)


def share_copied(reply: str, answers: Sequence[str]) -> float:
    """The share of the passage's words that the reply gives before its first mistake."""
    passage = answers[0].split()
    pairs = zip(reply.split(), passage, strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs))) / len(passage)


@cache
def _vocabulary() -> list[str]:
    counts = Counter(findall(r"\b[a-z]{4,9}\b", python_reference()))
    return sorted(word for word, _ in counts.most_common(COMMONEST))
