"""Marks of whole texts. Texts that differ only in case or spacing have the same mark."""

from collections.abc import Iterable, Sequence

import numpy as np

from lcx.core.seeds import derive_seed
from lcx.data.labelled.rows import Row, gist
from lcx.data.marks import Record, unpack

BITS = 40  # with a million marks, one new text in a million is mistaken for a seen one


def mark_texts(texts: Iterable[str]) -> Record:
    return {"texts": np.unique(_hashes(texts))}


def unseen(rows: Sequence[Row], records: Iterable[str]) -> list[Row]:
    """The rows whose texts are in none of the packed `records`."""
    hashes = _hashes(row.text for row in rows)
    is_seen = np.zeros(len(rows), bool)
    for record in records:
        is_seen |= np.isin(hashes, unpack(record)["texts"])
    return [row for row, seen in zip(rows, is_seen.tolist(), strict=True) if not seen]


def _hashes(texts: Iterable[str]) -> np.ndarray:
    return np.fromiter((derive_seed(0, "mark", gist(text)) >> (63 - BITS) for text in texts), np.int64)
