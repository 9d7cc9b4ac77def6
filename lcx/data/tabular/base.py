"""The contract of an opened table, and of the rule that finds its header."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

HEAD_ROWS = 200

Head = Sequence[Sequence[str]]
"""The first rows of a file, as text."""
Row = dict[int, Any]
"""A row's filled cells by their column, counted from 0."""


@dataclass(frozen=True)
class Cells:
    """The named columns of a file before any cell is interpreted."""

    names: list[str]  # "" where the header cell is blank
    columns: list[pa.ChunkedArray]
    row_numbers: Sequence[int] | np.ndarray  # as the user's editor shows them
    semicolons: bool = False  # such files often come from places where 1.234 is a whole number
    id_column: str | None = None  # where the layout leaves no doubt


class HeaderRule(Protocol):
    """Recognises one kind of table, such as a time series, by its first rows."""

    @property
    def free_text(self) -> bool:
        """Whether cells hold prose, so that a line may be of any length and full of commas."""

    def fit(self, head: Head) -> tuple[int, ...]:
        """A score of how much the rows look like such a table. The delimiter with the highest is taken."""

    def find_header(self, head: Head) -> int:
        """The index of the row that names the columns."""

    def choose_sheet(self, heads: Mapping[str, Head]) -> str:
        """The title of the workbook's sheet that holds the table."""


class Table(Protocol):
    """A file whose header has been found. What lies below it is read by rows or by columns."""

    names: list[str]
    size: int
    """The approximate size of the content, in bytes."""

    def rows(self) -> Iterator[tuple[str, Row]]:
        """Each row's place, such as "line 3", and its values as they are stored."""

    def columns(self) -> Cells:
        """Arrow columns of text, numbers or timestamps, which is much faster for a large table."""
