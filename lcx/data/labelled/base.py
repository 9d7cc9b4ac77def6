"""What the sources of labelled texts share."""

import logging
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field

from lcx.core.data import Data, SplitName
from lcx.core.errors import UserError, some, suggest
from lcx.core.files import naturally
from lcx.core.options import Count, Natural, OpenFraction
from lcx.core.seeds import derive_seed, digest
from lcx.data.labelled.rows import RESPLIT, Row, cell_text, cut, draw, gist, shuffled
from lcx.data.labelled.spec import Examples, LabelledSpec, Texts, Unlabelled
from lcx.data.text.opening import read_text
from lcx.data.text.records import read_records

log = logging.getLogger(__name__)

MOST_CLASSES = 500

Label = Annotated[str, BeforeValidator(lambda label: cell_text(label, "A list of labels"))]


@dataclass(frozen=True, kw_only=True)
class LabelledSource(Data):
    """A subclass says what the rows are. `text_column` and `encoding` also apply to what `predict` is given."""

    spec_type: ClassVar[type] = LabelledSpec

    seed: int
    shots: Annotated[int, Field(ge=2)] = 0
    balanced: bool = True
    template: str = ""
    label_words: list[Label] | None = None
    """These four are for a task with a prompt."""

    classes: list[Label] | None
    val_share: OpenFraction
    test_share: OpenFraction
    val_items: Count
    test_items: Count
    split_seed: Natural
    text_column: str
    encoding: str

    @abstractmethod
    def read(self) -> tuple[list[Row], list[Row] | None]:
        """The rows, and those for the test if the source keeps them apart."""

    def prepare(self) -> None:
        self.read()

    def adopt(self, spec: LabelledSpec) -> None:
        vars(self)["spec"] = spec

    @cached_property
    def spec(self) -> LabelledSpec:
        drawn = draw(self._parts["train"], derive_seed(self.seed, "demonstrations"), self.balanced)
        if len(drawn) < self.shots:
            raise UserError(f"task.shots={self.shots}, but the training split has only {len(drawn):,} different texts.")
        texts, labels = _examples(drawn[: self.shots], self._classes)
        if labels and (unshown := [name for label, name in enumerate(self._classes) if label not in labels]):
            log.warning("No demonstration shows the classes %s, so the model will rarely name them.", some(unshown))
        return LabelledSpec(
            classes=self._classes, words=self._words, template=self.template, texts=texts, labels=labels,
            split=self._split,
        )  # fmt: skip

    @cached_property
    def fingerprint(self) -> str:
        return digest([rows and sorted(rows) for rows in self._rows])

    @property
    def summary(self) -> str:
        named = [
            name if name == word else f"{name} as {word}"
            for name, word in zip(self.spec.classes, self.spec.words, strict=True)
        ]
        shown = f"{len(self.spec.texts)} more training texts as demonstrations; " * bool(self.spec.texts)
        return f"{shown}{len(named)} classes: {some(named, 10)}"

    def items(self, name: SplitName) -> Texts:
        if name not in self._items:
            self._items[name] = self._make_items(name)
        return self._items[name]

    def require_like(self, spec: LabelledSpec, *, same_data: bool) -> None:
        words = dict(zip(spec.classes, spec.words, strict=True))
        differs = {
            "task.shots": self.shots != len(spec.texts),
            "data.template": self.template != spec.template,
            "classes and data.label_words": [words.get(name) for name in self._classes] != self._words,
        }
        if key := next((key for key, value in differs.items() if value), None):
            raise UserError(f"The saved run was fitted to other settings. Keep its {key}, or start a new run.")
        trained_on_all = not spec.texts  # a prompt holds only its demonstrations, and those are left out of any test
        if trained_on_all and same_data and self._rows[1] is None and spec.split not in ([], self._split):
            raise UserError(RESPLIT)

    def new_input(self, spec: LabelledSpec, source: Path | None) -> Any:
        if source is None:
            raise UserError(
                "Give the texts to label: --input FILE, as CSV, JSON lines, or a .txt with one on each line."
            )
        if source.suffix.lower() == ".txt":
            lines = [line.strip() for line in read_text(source, self.encoding).removesuffix("\n").split("\n")]
            return Unlabelled(lines, [{"text": line} for line in lines])
        records = read_records(source, {"data.text_column": self.text_column}, self.encoding)
        return Unlabelled([cell_text(each.wanted[0], each.place) for each in records], [each.cells for each in records])

    def _make_items(self, name: SplitName) -> Texts:
        shown, classes = {gist(text) for text in self.spec.texts}, set(self.spec.classes)
        rows = self._parts[name][: {"train": None, "val": self.val_items, "test": self.test_items}[name]]
        fresh = _examples(
            [row for row in rows if gist(row.text) not in shown and row.label in classes], self.spec.classes
        )
        if name == "train":
            return Texts(fresh, 0)
        if leaked := [repr(row.text[:60]) for row in rows if gist(row.text) in shown]:
            log.warning(
                "Left out of %s, as they are among the demonstrations: %d, %s.", name, len(leaked), some(leaked, 2)
            )
        if unknown := sorted({row.label for row in rows} - classes):
            log.warning("Left out of %s, as training has no such class: the rows labelled %s.", name, some(unknown))
        if not fresh.texts:
            raise UserError(f"The {name} split has no text to score. Give more rows.")
        return Texts(fresh, len(rows) - len(fresh.texts))

    @property
    def _split(self) -> list[float]:
        return [self.val_share, self.test_share, self.split_seed]

    @cached_property
    def _items(self) -> dict[SplitName, Texts]:
        return {}

    @cached_property
    def _rows(self) -> tuple[list[Row], list[Row] | None]:
        return self.read()

    @cached_property
    def _parts(self) -> dict[SplitName, list[Row]]:
        """Validation is cut first, so that it stays as it is when a test is given apart."""
        rest, test = (None if rows is None else self._of_chosen_classes(rows) for rows in self._rows)
        val, held, train = cut(rest or [], [self.val_share, self.test_share * (test is None)], self.split_seed)
        return {"train": train, "val": val, "test": held if test is None else shuffled(test, self.split_seed)}

    def _of_chosen_classes(self, rows: list[Row]) -> list[Row]:
        return [row for row in rows if row.label in self.classes] if self.classes else rows

    @cached_property
    def _classes(self) -> list[str]:
        """The test has no say in them, since they go into the search."""
        found = sorted({row.label for row in self._parts["train"] + self._parts["val"]}, key=naturally)
        if unknown := next((name for name in self.classes or () if name not in found), None):
            everyone = sorted({row.label for row in self._rows[0]})
            raise UserError(f"data.classes: no training row has the label {unknown}. {suggest(unknown, everyone)}")
        classes = list(dict.fromkeys(self.classes or found))
        if not 2 <= len(classes) <= MOST_CLASSES:
            raise UserError(
                f"There must be 2 to {MOST_CLASSES} labels outside the test, and there are {len(classes):,}: "
                f"{some([name[:40] for name in classes], 3)}. Check which column holds them, or give more rows."
            )
        spellings: dict[str, str] = {}
        for name in classes:
            if (other := spellings.setdefault(gist(name).removesuffix(".0"), name)) != name:
                raise UserError(f"The labels {other!r} and {name!r} look like one class. Spell them alike.")
        return classes

    @cached_property
    def _words(self) -> list[str]:
        words = [word.strip() for word in self.label_words or self._classes]
        if not len(words) == len(set(words) - {""}) == len(self._classes):
            raise UserError(
                f"data.label_words needs {len(self._classes)} different words, for the classes in this order: "
                f"{', '.join(self._classes)}."
            )
        return words


def _examples(rows: Sequence[Row], classes: Sequence[str]) -> Examples:
    places = {name: place for place, name in enumerate(classes)}
    return Examples([row.text for row in rows], [places[row.label] for row in rows])
