"""What the sources of this task share."""

import hashlib
from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from lcx.core.data import Data, SplitName
from lcx.core.errors import UserError
from lcx.core.options import Count, OpenFraction
from lcx.data.text import tokenizer as tokenizers
from lcx.data.text.spec import TextSpec
from lcx.tasks.longqa.own import Metric, read_own
from lcx.tasks.longqa.questions import Document, Shelf

USUAL_LENGTH = 4096
"""From which a mixer's window takes its default size."""


@dataclass(frozen=True, kw_only=True)
class QuestionSource(Data):
    """`encoding` also applies to the file that `predict` is given."""

    spec_type: ClassVar[type] = TextSpec

    own_tokenizer: Callable[[], str] | None
    tokenizer: str
    encoding: str

    def adopt(self, spec: TextSpec) -> None:
        vars(self)["spec"] = spec

    @cached_property
    def spec(self) -> TextSpec:
        chosen = tokenizers.chosen(self.tokenizer, self.own_tokenizer)
        return TextSpec(
            vocabulary=chosen.vocabulary,
            length=USUAL_LENGTH,
            tokenizer=chosen.definition,
            tokenizer_name=self.tokenizer,
        )

    def require_like(self, spec: TextSpec, *, same_data: bool) -> None:
        """Nothing is fitted here, and the saved tokenizer has been adopted."""

    def new_input(self, spec: TextSpec, source: Path | None) -> Shelf:
        if source is None:
            return self.items("val")
        documents = read_own(source, self.encoding, needs_answers=False)
        return Shelf(len(documents), documents.__getitem__)

    @abstractmethod
    def items(self, name: SplitName) -> Shelf: ...


@dataclass(frozen=True, kw_only=True)
class Written(QuestionSource):
    """Whole contexts go to validation or to the test, by their hash. So the order of the rows does not matter."""

    val_share: OpenFraction
    val_items: Count | None
    test_items: Count | None

    @abstractmethod
    def read(self) -> Iterable[Document]: ...

    def prepare(self) -> None:
        self._documents  # noqa: B018

    @property
    def summary(self) -> str:
        return (
            f"{len(self._documents):,} contexts with {sum(len(each.questions) for each in self._documents):,} questions"
        )

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for document in self._documents:
            asked = sorted((each.text, each.answers) for each in document.questions)
            digest.update(repr((document.lead, _hash(document.context), asked)).encode())
        return digest.hexdigest()

    def items(self, name: SplitName) -> Shelf:
        contexts = [*dict.fromkeys(document.context for document in self._documents)]
        held_out = {*contexts[: min(len(contexts) - 1, max(1, round(self.val_share * len(contexts))))]}
        if name == "val":  # a single context has to serve both
            chosen = [each for each in self._documents if each.context in held_out or not held_out][: self.val_items]
        else:
            chosen = [each for each in self._documents if each.context not in held_out][: self.test_items]
        return Shelf(len(chosen) * (name != "train"), chosen.__getitem__)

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


def _hash(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()


@dataclass(frozen=True, kw_only=True)
class OwnQuestions(Written):
    path: str
    metric: Metric
    new_tokens: Count

    def read(self) -> list[Document]:
        return read_own(Path(self.path), self.encoding, self.metric, self.new_tokens)
