"""Prompts, with their right answers where those are known."""

import re
from abc import abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import pandas as pd

from lcx.core.data import Listed, SplitName
from lcx.core.errors import UserError
from lcx.core.in_memory import save_records
from lcx.core.options import Count, ForFit, OpenFraction
from lcx.core.seeds import digest
from lcx.data.labelled.rows import Row, cell_text, cut
from lcx.data.labelled.seen import MarkedTexts, mark_texts
from lcx.data.marks import MarkedSplit, Record
from lcx.data.tabular.records import read_records
from lcx.data.text.opening import read_text
from lcx.tasks.routing import word_problems

SPLITS: tuple[SplitName, ...] = ("test", "val", "train")


@dataclass(frozen=True, kw_only=True)
class PromptSpec:
    has_answers: bool
    split: list[float] = field(default_factory=list)
    """Only checkpoints of format 1 fill this, and nothing reads it."""
    marks: dict[str, Any] | None = None
    """Marks of all that the weights were trained or selected on, as `lcx.data.marks.Marks`."""


class Prompt(NamedTuple):
    text: str
    answer: str
    cells: dict[str, Any]
    """Its row in the user's file."""


Prompts = Listed[Prompt]


@dataclass(frozen=True, kw_only=True)
class PromptSource(MarkedTexts[PromptSpec, Prompts]):
    spec_type: ClassVar[type] = PromptSpec
    size_unit: ClassVar[str] = "prompts"

    train_items: ForFit[Count | None]
    val_items: Count | None
    test_items: Count | None
    val_share: OpenFraction
    test_share: OpenFraction
    split_seed: int
    prompt_column: str
    encoding: str

    @abstractmethod
    def read(self) -> list[Row]:
        """A row's label is its answer, or empty."""

    @property
    def spec(self) -> PromptSpec:
        return PromptSpec(has_answers=bool(self._parts["val"][0].label), marks=self.marks)

    @property
    def fingerprint(self) -> str:
        return digest(sorted(row for part in self._parts.values() for row in part))

    @property
    def summary(self) -> str:
        found = f"{sum(map(len, self._parts.values())):,} prompts, with{'out' * (not self.spec.has_answers)} answers"
        return ". ".join(filter(None, [found, super().summary]))

    def items(self, name: SplitName) -> Prompts:
        if name != "train":
            self.require_remainder(name)
        return Prompts([Prompt(*row, {}) for row in self._used_rows(name)])

    def mark(self, name: MarkedSplit) -> Record:
        return mark_texts(row.text for row in self._used_rows(name))

    def require_like(self, spec: PromptSpec, *, same_data: bool) -> None:
        """A router reads only its models, so any other prompts will do."""

    def save_input(self, given: Any, stem: Path) -> Path:
        return save_records(given, stem, self.encoding, self.prompt_column)

    def example_input(self) -> pd.DataFrame:
        return pd.DataFrame({self.prompt_column: ["What is 17 plus 25?"]})

    def new_input(self, spec: PromptSpec, source: Path | None) -> Prompts:
        if source is None:
            raise UserError("Give the prompts: --input FILE, as CSV, JSON lines, or a .txt with one on each line.")
        return Prompts(self._read_file(source, None))

    def _read_file(self, path: Path, answer_column: str | None) -> list[Prompt]:
        if path.suffix.lower() == ".txt":
            if answer_column:
                raise UserError(f"{path} has a prompt on each line, and no columns. Leave out data.answer_column.")
            if not (lines := re.findall(r"\S(?:.*\S)?", read_text(path, self.encoding))):
                raise UserError(f"{path} has no prompts.")
            return [Prompt(line, "", {self.prompt_column: line}) for line in lines]
        columns = {"data.prompt_column": self.prompt_column}
        columns |= {"data.answer_column": answer_column} if answer_column else {}
        prompts = []
        for place, cells, wanted in read_records(path, columns, self.encoding):
            texts = [cell_text(cell, place) for cell in wanted]
            if not all(texts):
                raise UserError(f"{place} has no {'answer' if texts[0] else 'prompt'}. Fill it in, or remove the row.")
            prompts.append(Prompt(texts[0], texts[1] if answer_column else "", cells))
        return prompts

    def _used_rows(self, name: SplitName) -> list[Row]:
        if name == "train":
            return self._parts[name][: self.train_items]
        return self._unseen_rows(name)[: self.val_items if name == "val" else self.test_items]

    @cached_property
    def _parts(self) -> dict[SplitName, list[Row]]:
        """The split goes by prompt, since the tokens of one answer are far from independent."""
        if self.val_share + self.test_share >= 1:
            raise UserError("data.val_share and data.test_share leave nothing to train on. Lower them.")
        parts = dict(zip(SPLITS, cut(self.read(), [self.test_share, self.val_share], self.split_seed), strict=True))
        if empty := [name for name, part in parts.items() if not part]:
            raise UserError(f"There are too few different prompts to give the {empty[0]} split one. Add more.")
        return parts


@dataclass(frozen=True, kw_only=True)
class UserPrompts(PromptSource):
    path: str
    answer_column: str | None

    def read(self) -> list[Row]:
        return [Row(text, answer) for text, answer, _ in self._read_file(Path(self.path), self.answer_column)]


class WordProblems(PromptSource):
    def read(self) -> list[Row]:
        return [Row(*word_problems.draw(number)) for number in range(word_problems.COUNT)]
