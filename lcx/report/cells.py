"""Tables of plain text, which each format then escapes in its own way, and how numbers are written in them."""

import math
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field

from lcx.report.statistics import Estimate

ABSENT = "-"
SMALLEST_PLAIN = 1e-3  # a column with a smaller number is written with exponents
MOST_DIGITS = 12  # and so is one that would need more digits than this


@dataclass(frozen=True)
class Cell:
    text: str
    is_best: bool = False
    verdict: str = ""
    """Such as "better", which a page shows in colour."""


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    labels: int
    """How many columns, from the left, name a row."""
    rows: list[list[Cell]]
    notes: list[str] = field(default_factory=list)
    spans: list[str] = field(default_factory=list)
    """Headings above the header, which share the columns after the labels equally."""
    rules: list[int] = field(default_factory=list)
    """The rows that have a line above them."""

    @property
    def span_width(self) -> int:
        return (len(self.header) - self.labels) // len(self.spans)

    @property
    def flat_header(self) -> list[str]:
        """The header in one line, with each span's heading before those of its columns."""
        if not self.spans:
            return self.header
        scores = enumerate(self.header[self.labels :])
        return self.header[: self.labels] + [f"{self.spans[at // self.span_width]} {name}" for at, name in scores]


def decimals(size: float, digits: int) -> int:
    """How many decimals show a number of this size to that many significant digits."""
    return max(0, digits - 1 - math.floor(math.log10(abs(size) or 1)))


def smallest(values: Iterable[float]) -> float:
    """The size of the smallest value that is not zero, or else 1."""
    return min((abs(value) for value in values if value and math.isfinite(value)), default=1)


def column_format(estimates: Iterable[Estimate | None]) -> str:
    """One format for a whole column, which shows its smallest number to four significant digits."""
    sizes = [abs(each.mean) for each in estimates if each]
    size = smallest(sizes)
    places = decimals(size, digits=4)
    is_plain = size >= SMALLEST_PLAIN and max(sizes, default=0) < 10 ** (MOST_DIGITS - places)
    return f",.{places}f" if is_plain else ".3e"


def with_margin(estimate: Estimate | None, form: str | None = None, sign: str = "") -> str:
    """An estimate in the format of its column, or else to four significant digits."""
    if estimate is None:
        return ABSENT
    form = form or column_format([estimate])
    return f"{estimate.mean:{sign}{form}}" + (f" ± {estimate.margin:{form}}" if estimate.margin else "")


def printable(text: str) -> str:
    """The text on one line, and with nothing that a terminal or a typesetter would obey."""
    return "".join(" " if unicodedata.category(mark) in ("Cc", "Cs", "Zl", "Zp") else mark for mark in text)
