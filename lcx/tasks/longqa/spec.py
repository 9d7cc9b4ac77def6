"""What a checkpoint of this task keeps of its data: the tokenizer, and marks of the questions that validation used."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from lcx.core.data import NOT_EXPORTED
from lcx.core.seeds import digest
from lcx.data.text.spec import TextSpec
from lcx.tasks.longqa.questions import Document, Question

HASH_DIGITS = 16


@dataclass(frozen=True, kw_only=True)
class QuestionSpec(TextSpec):
    """The spec of an `lm` run loads as one with no questions."""

    validated_questions: list[tuple[str, str, int, str]] = field(default_factory=list, metadata=NOT_EXPORTED)
    """A `Mark`, as a plain tuple, for each question that this run or one before it has used for validation."""
    unmarked_val_share: float | None = None
    """Where a run of format 1 validated on written questions, of which it kept no marks: its `data.val_share`."""


class Mark(NamedTuple):
    """What a question is known by, whichever file holds it. It keeps hashes, and none of the text."""

    question: str
    answers: str
    context_length: int
    context: str


def marks_of(documents: Iterable[Document]) -> list[Mark]:
    marks = []
    for document in documents:
        context = _normalised(document.context)
        context_hash = hashlib.sha256(context).hexdigest()[:HASH_DIGITS]
        marks += [
            Mark(question_hash(question), _answers_hash(question), len(context), context_hash)
            for question in document.questions
        ]
    return marks


class ValidatedQuestions:
    """Recognises the questions that validation has used.

    A question is the same if it is asked of the same context. It is also the same if text has been appended to that
    context and its answers have stayed. Case and spacing do not count.
    """

    def __init__(self, marks: Iterable[Mark]) -> None:
        self._by_question: defaultdict[str, list[Mark]] = defaultdict(list)
        for mark in marks:
            self._by_question[mark.question].append(mark)

    def removed_from(self, document: Document) -> Document:
        """A copy of the document with only the questions that validation has not used."""
        candidates = [self._by_question.get(question_hash(question), []) for question in document.questions]
        if not any(candidates):
            return document
        context = _normalised(document.context)
        prefixes = _prefix_hashes(context, {mark.context_length for marks in candidates for mark in marks})
        unused = []
        for question, marks in zip(document.questions, candidates, strict=True):
            matches = [mark for mark in marks if prefixes.get(mark.context_length) == mark.context]
            answers = _answers_hash(question)
            if not any(mark.context_length == len(context) or mark.answers == answers for mark in matches):
                unused.append(question)
        return replace(document, questions=unused)


def question_hash(question: Question) -> str:
    return digest(_normalised(question.asked))[:HASH_DIGITS]


def _answers_hash(question: Question) -> str:
    return digest(sorted(map(_normalised, question.answers)))[:HASH_DIGITS]


def _normalised(text: str) -> bytes:
    return " ".join(text.casefold().split()).encode(errors="surrogatepass")


def _prefix_hashes(text: bytes, lengths: set[int]) -> dict[int, str]:
    """The hashes of the text's beginnings of these lengths, from one pass over it."""
    hashes = {}
    running = hashlib.sha256()
    done = 0
    for length in sorted(length for length in lengths if length <= len(text)):
        running.update(text[done:length])
        hashes[length] = running.hexdigest()[:HASH_DIGITS]
        done = length
    return hashes
