"""What the sources of labelled texts share."""

import logging
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import pandas as pd
from pydantic import BeforeValidator, Field

from lcx.core.data import SplitName
from lcx.core.errors import UserError, some, suggest
from lcx.core.files import naturally
from lcx.core.in_memory import save_records
from lcx.core.options import Auto, Count, ForFit, Natural, OpenFraction
from lcx.core.seeds import derive_seed, digest
from lcx.data.labelled.rows import Row, cell_text, cut, draw, gist, shuffled
from lcx.data.labelled.seen import MarkedTexts, mark_texts
from lcx.data.labelled.spec import Examples, LabelledSpec, Texts, Unlabelled
from lcx.data.marks import MarkedSplit, Marks, Record, pack
from lcx.data.tabular.records import read_records
from lcx.data.text.opening import read_text

log = logging.getLogger(__name__)

MOST_CLASSES = 500
USUAL_SHOTS = 50

Label = Annotated[str, BeforeValidator(lambda label: cell_text(label, "A list of labels"))]


@dataclass(frozen=True, kw_only=True)
class LabelledSource(MarkedTexts[LabelledSpec, Texts]):
    """A source of labelled texts. `text_column` and `encoding` also apply to what `predict` is given."""

    spec_type: ClassVar[type] = LabelledSpec
    size_unit: ClassVar[str] = "texts"
    caches: ClassVar[tuple[str, ...]] = ("_unmarked_spec", "_items", "_unseen")

    seed: int
    shots: Annotated[int, Field(ge=2)] | Auto = 0
    spare_rows: ForFit[Natural | None] = 0
    balanced: ForFit[bool] = True
    template: str = ""
    label_words: list[Label] | None = None
    probe_source: ForFit[Literal["written", "training"]] = "written"
    """These six are for a task with a prompt."""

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

    @property
    def spec(self) -> LabelledSpec:
        return replace(self._unmarked_spec, probe_source=self.probe_source, marks=self.marks)

    @cached_property
    def _unmarked_spec(self) -> LabelledSpec:
        """A saved run keeps its classes and its demonstrations."""
        if self.saved is not None:
            return self.saved
        drawn = draw(self._parts["train"], derive_seed(self.seed, "demonstrations"), self.balanced)
        shots = max(2, min(max(USUAL_SHOTS, len(self._classes)), len(drawn))) if self.shots == "auto" else self.shots
        if len(drawn) < shots:
            raise UserError(f"task.shots={self.shots}, but the training split has only {len(drawn):,} different texts.")
        texts, labels = _examples(drawn[:shots], self._classes)
        if labels and (unshown := [name for label, name in enumerate(self._classes) if label not in labels]):
            log.warning(
                "No demonstration shows the classes %s, so a prompt will rarely name them. task.shots=auto with "
                "task.balanced=true shows each class that has a training row.",
                some(unshown),
            )
        return LabelledSpec(
            classes=self._classes, words=self._words, template=self.template, texts=texts, labels=labels
        )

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
        return ". ".join(filter(None, [f"{shown}{len(named)} classes: {some(named, 10)}", super().summary]))

    def items(self, name: SplitName) -> Texts:
        if name not in self._items:
            self._items[name] = self._make_items(name)
        return self._items[name]

    def mark(self, name: MarkedSplit) -> Record:
        if name == "val":
            return mark_texts(row.text for row in self._unseen_rows("val")[: self.val_items])
        if self._reads_all_training_texts:
            return mark_texts([*self._unmarked_spec.texts, *(row.text for row in self._parts["train"])])
        return mark_texts([*self._unmarked_spec.texts, *self.items("train").spare.texts])

    def marks_without_data(self, spec: LabelledSpec) -> Marks | None:
        return None if self._reads_all_training_texts else Marks(train=[pack(mark_texts(spec.texts))])

    def require_like(self, spec: LabelledSpec, *, same_data: bool) -> None:
        words = dict(zip(spec.classes, spec.words, strict=True))
        differs = {
            "task.shots": self.shots not in ("auto", len(spec.texts)),
            "data.template": self.template != spec.template,
            "classes and data.label_words": [words.get(name) for name in self._classes] != self._words,
        }
        if key := next((key for key, value in differs.items() if value), None):
            raise UserError(f"The saved run was fitted to other settings. Keep its {key}, or start a new run.")

    def save_input(self, given: Any, stem: Path) -> Path:
        return save_records(given, stem, self.encoding, self.text_column)

    def example_input(self) -> pd.DataFrame:
        return pd.DataFrame({self.text_column: ["A text to label."]})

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
        spec = self._unmarked_spec
        classes = set(spec.classes)
        if name == "train":
            shown = {gist(text) for text in spec.texts}
            rest = [row for row in self._parts[name] if gist(row.text) not in shown and row.label in classes]
            spare = [] if self.spare_rows == 0 else shuffled(rest, derive_seed(self.seed, "spare"))[: self.spare_rows]
            return Texts(_examples(rest, spec.classes), 0, _examples(spare, spec.classes))
        self.require_remainder(name)
        rows = self._unseen_rows(name)[: self.val_items if name == "val" else self.test_items]
        if unknown := sorted({row.label for row in rows} - classes):
            log.warning("Left out of %s, as training has no such class: the rows labelled %s.", name, some(unknown))
        examples = _examples([row for row in rows if row.label in classes], spec.classes)
        if not examples.texts:
            raise UserError(f"The {name} split has no text to score. Give more rows.")
        return Texts(examples, self.remainder(name).left_out + len(rows) - len(examples.texts))

    @property
    def _reads_all_training_texts(self) -> bool:
        """A prompt is fitted to its demonstrations and the spare rows, unless its probes come from all the rest."""
        return not self.shots or self.spare_rows is None or self.probe_source == "training"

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
