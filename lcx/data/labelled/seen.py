"""Marks of whole texts. Texts that differ only in case or spacing have the same mark."""

from abc import abstractmethod
from collections.abc import Iterable
from functools import cached_property
from itertools import compress
from typing import ClassVar

import numpy as np

from lcx.core.data import SpecT, SplitName, SplitT
from lcx.core.seeds import derive_seed
from lcx.data.labelled.rows import Row, gist
from lcx.data.marks import MarkedData, Record, Remainder, ScoredSplit, unpack

BITS = 40  # with a million marks, one new text in a million is mistaken for a seen one


def mark_texts(texts: Iterable[str]) -> Record:
    return {"texts": np.unique(_hashes(texts))}


class MarkedTexts(MarkedData[SpecT, SplitT]):
    """A source of whole texts, whose scored splits leave out those that were seen."""

    caches: ClassVar[tuple[str, ...]] = ("_unseen",)

    @property
    @abstractmethod
    def _parts(self) -> dict[SplitName, list[Row]]:
        """The rows of each split, seen or not."""

    def remainder(self, name: ScoredSplit) -> Remainder:
        kept = len(self._unseen_rows(name))
        return Remainder(len(self._parts[name]) - kept, kept > 0)

    def _unseen_rows(self, name: ScoredSplit) -> list[Row]:
        if name not in self._unseen:
            hashes = _hashes(row.text for row in self._parts[name])
            is_seen = np.zeros(len(hashes), bool)
            for record in self.barred_records(name):
                is_seen |= np.isin(hashes, unpack(record)["texts"])
            self._unseen[name] = list(compress(self._parts[name], ~is_seen))
        return self._unseen[name]

    @cached_property
    def _unseen(self) -> dict[ScoredSplit, list[Row]]:
        return {}


def _hashes(texts: Iterable[str]) -> np.ndarray:
    return np.fromiter((derive_seed(0, "mark", gist(text)) >> (63 - BITS) for text in texts), np.int64)
