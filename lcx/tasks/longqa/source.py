"""What the sources of this task share."""

import hashlib
from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from lcx.core.data import Data, SplitName
from lcx.core.errors import UserError
from lcx.core.in_memory import save_records
from lcx.core.options import Count, OpenFraction
from lcx.data.splits import hashed_split
from lcx.data.text import tokenizer as tokenizers
from lcx.tasks.longqa.own import Metric, read_own
from lcx.tasks.longqa.questions import Document, DocumentSplit
from lcx.tasks.longqa.spec import Mark, QuestionSpec, ValidatedQuestions, marks_of, question_hash

USUAL_LENGTH = 4096
"""The length from which a mixer's window takes its default size."""


@dataclass(frozen=True, kw_only=True)
class QuestionSource(Data[QuestionSpec, DocumentSplit]):
    """A source of documents with questions. `encoding` also applies to the file that `predict` is given."""

    spec_type: ClassVar[type] = QuestionSpec

    own_tokenizer: Callable[[], str] | None
    tokenizer: str
    encoding: str

    def adopt(self, spec: QuestionSpec) -> None:
        vars(self)["inherited"] = spec
        for name in ("spec", "validated", "fingerprint", "_testable"):  # a sweep's worker keeps its data between runs
            vars(self).pop(name, None)

    @cached_property
    def inherited(self) -> QuestionSpec:
        """The spec before this run's validation: a saved run's, or else one with only the tokenizer."""
        chosen = tokenizers.chosen(self.tokenizer, self.own_tokenizer)
        return QuestionSpec(
            vocabulary=chosen.vocabulary,
            length=USUAL_LENGTH,
            tokenizer=chosen.definition,
            tokenizer_name=self.tokenizer,
        )

    @cached_property
    def spec(self) -> QuestionSpec:
        marks = {*map(Mark._make, self.inherited.validated_questions), *marks_of(self.items("val"))}
        return replace(self.inherited, validated_questions=[(*mark,) for mark in sorted(marks)])

    @cached_property
    def validated(self) -> ValidatedQuestions:
        """The questions to keep out of the test: those of this run's validation, and of any run's before it."""
        return ValidatedQuestions(map(Mark._make, self.spec.validated_questions))

    def require_like(self, spec: QuestionSpec, *, same_data: bool) -> None:
        """Nothing is fitted here, and the test leaves out what the saved spec has marked."""

    def save_input(self, given: Any, stem: Path) -> Path:
        return save_records(given, stem, self.encoding)

    def example_input(self) -> pd.DataFrame:
        return pd.DataFrame({"context": ["The key lies under the mat."], "question": ["Where is the key?"]})

    def new_input(self, spec: QuestionSpec, source: Path | None) -> DocumentSplit:
        if source is None:
            return self.items("val")
        documents = read_own(source, self.encoding, needs_answers=False)
        return DocumentSplit(len(documents), documents.__getitem__)


@dataclass(frozen=True, kw_only=True)
class Written(QuestionSource):
    """Questions that are read from files. Whole contexts go to validation or to the test, by their hash.

    Where there is only one context, its questions are divided in the same way.
    """

    size_unit: ClassVar[str] = "questions"
    grader_version: ClassVar[int] = 1
    """A number that is raised when a reply would get another score. It enters the fingerprint."""

    val_share: OpenFraction
    val_items: Count | None
    test_items: Count | None

    @abstractmethod
    def read(self) -> Iterable[Document]: ...

    def weighted(self, documents: list[Document]) -> list[Document]:
        """A split's documents, with the weights that their questions have in its score."""
        return documents

    def prepare(self) -> None:
        self._documents  # noqa: B018

    @property
    def summary(self) -> str:
        line = f"{len(self._documents):,} contexts with {_count(self._documents):,} questions"
        if left_out := _count(self._parts["test"]) - _count(self._testable):
            line += f", of which the test leaves out {left_out:,} that validation has used"
        return line

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the content, and of whatever else decides a test score, apart from `data.val_share`."""
        digest = hashlib.sha256()
        for document in self._documents:
            asked = sorted((each.text, each.answers) for each in document.questions)
            digest.update(repr((document.lead, _hash(document.context), asked)).encode())
        if self.grader_version > 1:
            digest.update(f"graders {self.grader_version}".encode())
        if self._has_one_context:
            digest.update(b"divided by question")
        if _count(self._testable) < _count(self._parts["test"]):
            digest.update(repr(sorted(marks_of(self._testable))).encode())
        return digest.hexdigest()

    def require_like(self, spec: QuestionSpec, *, same_data: bool) -> None:
        share = spec.unmarked_val_share
        if share is not None and (not same_data or self.val_share < share):
            raise UserError(
                "That run was made before lcx kept track of the questions that validation used, so they might be "
                f"tested here. Keep its data and data.val_share={share}, or start a new run. A run on a single "
                "context, on LongBench or on LooGLE v2 must be started anew, since those are now scored differently."
            )

    def items(self, name: SplitName) -> DocumentSplit:
        chosen = []
        if name == "val":
            chosen = self.weighted(self._parts["val"][: self.val_items])
        elif name == "test":
            chosen = self.weighted(self._testable[: self.test_items])
        return DocumentSplit(len(chosen), chosen.__getitem__)

    def split_size(self, name: SplitName) -> int:
        return _count(self.items(name))

    @cached_property
    def _testable(self) -> list[Document]:
        documents = map(self.validated.removed_from, self._parts["test"])
        return [document for document in documents if document.questions]

    @cached_property
    def _parts(self) -> dict[SplitName, list[Document]]:
        if not self._has_one_context:
            val, test = hashed_split(
                self._documents, lambda document: _hash(document.context), [self.val_share], at_least_one=True
            )
            return {"val": val, "test": test}
        hashes = {question_hash(question) for document in self._documents for question in document.questions}
        held_out, rest = hashed_split(hashes, str, [self.val_share], at_least_one=True)
        return {"val": _asking(self._documents, set(held_out)), "test": _asking(self._documents, set(rest))}

    @property
    def _has_one_context(self) -> bool:
        return len({document.context for document in self._documents}) == 1

    @cached_property
    def _documents(self) -> list[Document]:
        """Rows with the same prompt up to the question are joined, so that it is held and compressed once."""
        joined: dict[tuple[bytes, str], Document] = {}
        contexts: dict[str, str] = {}
        for document in self.read():
            document.context = contexts.setdefault(document.context, document.context)
            if (first := joined.setdefault((_hash(document.context), document.lead), document)) is not document:
                first.questions += document.questions
        if not joined:
            raise UserError("The data holds no question of the kinds that were chosen.")
        return [joined[key] for key in sorted(joined)]


def _asking(documents: list[Document], hashes: set[str]) -> list[Document]:
    """The documents with only the questions that have these hashes."""
    narrowed = (
        replace(document, questions=[each for each in document.questions if question_hash(each) in hashes])
        for document in documents
    )
    return [document for document in narrowed if document.questions]


def _count(documents: Iterable[Document]) -> int:
    return sum(len(document.questions) for document in documents)


def _hash(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()


@dataclass(frozen=True, kw_only=True)
class OwnQuestions(Written):
    path: str
    metric: Metric
    new_tokens: Count

    def read(self) -> list[Document]:
        return read_own(Path(self.path), self.encoding, self.metric, self.new_tokens)
