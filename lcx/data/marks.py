"""Marks of the data that a run's weights were trained or selected on, so that no later score counts it.

A mark is a hash of content. It is the same in whichever file holds that content, and it holds none of the data itself.
A checkpoint keeps the marks of its own run and of every run that its weights came from.
"""

import base64
import io
import logging
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from lcx.core.data import SPLIT_NAMES, Data, SpecT, SplitName, SplitT
from lcx.core.errors import UserError

log = logging.getLogger(__name__)

Record = dict[str, np.ndarray]
"""The marks of one split of one run, as named vectors of integers. Each kind of data has its own layout."""
MarkedSplit = Literal["train", "val"]
ScoredSplit = Literal["val", "test"]
USED_FOR = {"val": "trained", "test": "trained or selected"}
"""The uses that bar an item from each scored split."""


def splitmix(numbers: np.ndarray) -> np.ndarray:
    """Unsigned 64-bit hashes of integers, by the finaliser of SplitMix64 (Steele, Lea and Flood, 2014)."""
    bits = numbers.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return bits ^ bits >> np.uint64(31)


def pack(record: Record) -> str:
    """A record as compact text. Differences between neighbours are stored byte by byte, so sorted vectors shrink."""
    planes: dict[str, Any] = {
        name: np.diff(np.asarray(vector, "<i8"), prepend=0).view(np.uint8).reshape(-1, 8).T.copy()
        for name, vector in record.items()
    }
    archive = io.BytesIO()
    np.savez_compressed(archive, **planes)
    return base64.b64encode(archive.getvalue()).decode()


def unpack(text: str) -> Record:
    with np.load(io.BytesIO(base64.b64decode(text)), allow_pickle=False) as planes:
        return {name: planes[name].T.copy().view("<i8").ravel().cumsum() for name in planes.files}


@dataclass(frozen=True)
class Marks:
    """What the `marks` field of a spec holds, as a dict. That field is None in a checkpoint of format 1."""

    train: list[str] = field(default_factory=list)
    """The packed records of training splits."""
    val: list[str] = field(default_factory=list)
    gap: str = ""
    """Why the marks are incomplete, if they are: a run of format 1 whose data or parent could not be found."""
    testable: list[str] | None = None
    """The hashes of the only data on which a test is allowed despite the gap. None allows any."""

    def joined(self, other: Self) -> Self:
        """Marks with the records of both, and this one's gap."""
        train = list(dict.fromkeys(self.train + other.train))
        val = list(dict.fromkeys(self.val + other.val))
        return type(self)(train, val, self.gap, self.testable)


class Remainder(NamedTuple):
    """What is left of a scored split once the seen items are taken out."""

    left_out: int
    can_be_scored: bool


class MarkedData(Data[SpecT, SplitT]):
    """A source that leaves out of validation what was trained on, and out of the test what was validated on as well.

    Its spec has a field `marks`, which it fills from the property of that name. Subclasses are frozen dataclasses, so
    the state is kept in `vars(self)`, as `cached_property` does.
    """

    caches: ClassVar[tuple[str, ...]] = ()
    """The cached properties that depend on the saved spec or on the marks."""

    saved: Any = None
    splits_used: Sequence[SplitName] = SPLIT_NAMES

    @abstractmethod
    def mark(self, name: MarkedSplit) -> Record | None:
        """The marks of one of this data's own splits, or None if it needs none."""

    @abstractmethod
    def remainder(self, name: ScoredSplit) -> Remainder: ...

    @property
    def item_name(self) -> str:
        """What `remainder` counts, in the plural."""
        return self.size_unit

    def marks_without_data(self, spec: Any) -> Marks | None:
        """Marks that cover what a run of format 1 has seen, from its spec alone. None if the spec says too little."""
        return None

    def expect(self, splits: Sequence[SplitName]) -> None:
        if self.saved is not None or ("train" in splits) != ("train" in self.splits_used):
            self.adopt(None)  # a sweep's worker keeps its data from one run to the next
        vars(self)["splits_used"] = splits

    def adopt(self, spec: Any) -> None:
        vars(self)["saved"] = spec
        for name in ("_packed", *self.caches):
            vars(self).pop(name, None)

    @property
    def saved_marks(self) -> Marks:
        return Marks(**(self.saved.marks or {})) if self.saved else Marks()

    @property
    def own_marks(self) -> Marks:
        return Marks(self.own_records("train"), self.own_records("val"))

    @property
    def marks(self) -> dict[str, Any] | None:
        """The value of the spec's field. It is None under a spec of format 1 until that has been given its marks."""
        if self.saved is not None and self.saved.marks is None:
            return None
        return asdict(self.saved_marks.joined(self.own_marks))

    def own_records(self, name: MarkedSplit) -> list[str]:
        """The packed record of a split, if this run uses it. An evaluation trains on nothing."""
        if name not in self.splits_used:
            return []
        if name not in self._packed:
            record = self.mark(name)
            self._packed[name] = [] if record is None else [pack(record)]
        return self._packed[name]

    def saved_records(self, name: ScoredSplit) -> list[str]:
        """The packed records of earlier runs whose items the split `name` must leave out."""
        marks = self.saved_marks
        return marks.train if name == "val" else marks.train + marks.val

    def barred_records(self, name: ScoredSplit) -> list[str]:
        """The packed records, of earlier runs and of this one, whose items the split `name` must leave out."""
        own = self.own_records("train") + (self.own_records("val") if name == "test" else [])
        return list(dict.fromkeys(self.saved_records(name) + own))

    def require_unseen(self) -> None:
        self._require_known_past()
        for name in self._scored_splits:
            self.require_remainder(name)
        # What a named data set repeats is no news to the user, and the run's log has it in the data's summary.
        if self.saved is not None or getattr(self, "path", None):
            for note in self._left_out_notes():
                log.warning("%s.", note)

    def require_remainder(self, name: ScoredSplit) -> None:
        left_out, can_be_scored = self.remainder(name)
        if left_out and not can_be_scored:
            raise UserError(
                f"Nothing is left to score in the {name} split without the {left_out:,} {self.item_name} that the "
                f"model is {USED_FOR[name]} on. Give data that it has not seen, or change the split."
            )

    @property
    def summary(self) -> str:
        return ". ".join(self._left_out_notes())

    def _left_out_notes(self) -> list[str]:
        counts = {name: self.remainder(name).left_out for name in self._scored_splits}
        return [
            f"Left out of the {name} split: {count:,} {self.item_name} that the model is {USED_FOR[name]} on"
            for name, count in counts.items()
            if count
        ]

    def _require_known_past(self) -> None:
        marks = self.saved_marks
        if "test" in self.splits_used and marks.testable is not None and self.fingerprint not in marks.testable:
            raise UserError(
                f"This test might hold data that the saved weights were trained on. {marks.gap} "
                "Or leave the test out of stages."
            )
        if marks.gap:
            log.warning("Part of what the saved weights were trained on is unknown. %s", marks.gap)

    @property
    def _scored_splits(self) -> list[ScoredSplit]:
        return [name for name in self.splits_used if name != "train"]

    @cached_property
    def _packed(self) -> dict[MarkedSplit, list[str]]:
        return {}
