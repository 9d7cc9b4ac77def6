"""Arrow columns as codes and as text."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

SAMPLE_CELLS = 200


@dataclass(frozen=True)
class Coded:
    """A column as its distinct values and an index into them for each row, so that each is parsed once."""

    name: str
    distinct: pa.Array
    codes: np.ndarray

    @classmethod
    def of(cls, name: str, column: pa.ChunkedArray) -> "Coded":
        encoded = pc.dictionary_encode(column, null_encoding="encode")
        codes = np.concatenate([chunk.indices.to_numpy() for chunk in encoded.chunks])
        return cls(name, encoded.chunks[-1].dictionary, codes)

    @property
    def is_blank(self) -> np.ndarray:
        """Whether each row's cell is blank."""
        return np.asarray(pc.equal(as_text(self.distinct), ""))[self.codes]

    def __getitem__(self, index: int) -> object:
        try:
            return self.distinct[self.codes[index]].as_py()
        except OverflowError:  # a time outside the years 1 to 9999
            return self.distinct[self.codes[index]].value


def combine(columns: list[Coded]) -> tuple[np.ndarray, list[np.ndarray]]:
    """A code for each row's combination of cells, and for each column the index of its value in each combination."""
    codes = columns[0].codes
    indices = [np.arange(len(columns[0].distinct))]
    for column in columns[1:]:
        codes, pairs = pd.factorize(codes.astype(np.int64) * len(column.distinct) + column.codes)
        earlier, own = np.divmod(pairs, len(column.distinct))
        indices = [*(each[earlier] for each in indices), own]
    return codes, indices


def as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    return pc.utf8_trim_whitespace(column.cast(pa.string())).fill_null("")


def as_labels(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """The column as text, with 3 for 3.0, which is how pandas writes whole numbers in a column that has blanks."""
    return pc.replace_substring_regex(as_text(column), r"^(-?\d+)[.,]0+$", r"\1")


def first_filled(column: pa.ChunkedArray) -> pa.Array:
    """The first filled cells, as text."""
    for start in range(0, len(column) if column.null_count < len(column) else 0, 10 * SAMPLE_CELLS):
        text = as_text(column.slice(start, 10 * SAMPLE_CELLS)).combine_chunks()
        if len(filled := text.filter(pc.not_equal(text, ""))):
            return filled[:SAMPLE_CELLS]
    return pa.array([], pa.string())
