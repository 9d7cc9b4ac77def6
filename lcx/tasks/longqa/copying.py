"""A generated task in which attention must move along the context, one token at each step of the reply."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import takewhile
from random import Random
from re import fullmatch, split
from typing import ClassVar

from lcx.core.data import SplitName
from lcx.core.errors import UserError
from lcx.core.options import Count
from lcx.core.seeds import derive_seed, digest
from lcx.data.text.reference import python_reference
from lcx.tasks.longqa.questions import Document, DocumentSplit, Question
from lcx.tasks.longqa.source import QuestionSource

LEAD = "Here is a list of sentences.\n\n"
CUE = 40  # words that a reply is given. After fewer, a small model stops copying at the end of a sentence.
TOKENS_A_WORD = 3  # at most, as a rule


@dataclass(frozen=True, kw_only=True)
class Copying(QuestionSource):
    """A context is `words` words of shuffled sentences. A reply opens with some of them, and is to add `copied` more.

    The next sentence cannot be guessed, and which words will be needed shows only as the reply goes on. So a policy
    succeeds only if it follows attention from token to token.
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
        if self.words > (most := sum(len(sentence.split()) for sentence in _sentences())):
            raise UserError(f"The sentences have {most:,} words in all. Lower data.words.")

    def prepare(self) -> None:
        self.inherited  # noqa: B018

    @cached_property
    def fingerprint(self) -> str:
        return digest((self.words, self.copied, self.questions, _sentences()))

    def items(self, name: SplitName) -> DocumentSplit:
        sizes = {"train": 0, "val": self.val_items, "test": self.test_items}
        return DocumentSplit(sizes[name], partial(self._document, name))

    def _document(self, name: SplitName, number: int) -> Document:
        random = Random(derive_seed(self.seed, name, number))
        words = " ".join(random.sample(_sentences(), len(_sentences()))).split()[: self.words]
        questions = []
        for order in range(1, 1 + self.questions):
            start = random.randrange(self.words // 8, 3 * self.words // 4 - CUE - self.copied)
            cue = " ".join(words[start : start + CUE])
            passage = " ".join(words[start + CUE :][: self.copied])
            text = f"Copy the list, from word {start + 1} on."
            question = Question(
                id=f"{number}.{order}", asked=text, text=f"\n\n{text}\n\n", opening=cue, answers=[passage],
                ideal=passage, grade=share_copied, new_tokens=TOKENS_A_WORD * self.copied, kind="copying",
                depth=start / self.words,
            )  # fmt: skip
            questions.append(question)
        return Document(LEAD, " ".join(words), questions)


def share_copied(reply: str, answers: Sequence[str]) -> float:
    """The share of the passage's words that the reply gives before its first mistake."""
    passage = answers[0].split()
    pairs = zip(reply.split(), passage, strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs))) / len(passage)


@cache
def _sentences() -> list[str]:
    """Those of Python's reference that are plain prose. Small models cannot copy random words at all."""
    every = split(r"(?<=\.) ", " ".join(python_reference().split()))
    return sorted({each for each in every if fullmatch(r"[A-Z][A-Za-z ,]{40,160}\.", each)})
