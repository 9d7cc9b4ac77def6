"""A comparison as plain text in aligned columns, for a terminal and for Python's prompt."""

import math
from collections.abc import Iterator

from rich.cells import cell_len
from rich.text import Text

from lcx.report.cells import Cell, Table, printable
from lcx.report.comparison import Comparison
from lcx.report.tables import all_tables, closing_notes

MAX_ROWS = 60
GAP = "  "


def as_text(comparison: Comparison, width: float = math.inf) -> Text:
    """The tables and notes, with headings and best scores in bold. Nothing is read as markup.

    A table that is wider than `width` goes on below, with its rows' labels repeated.
    """
    lines = [line for table in all_tables(comparison, overview_last=True) for line in _lines(table, width)]
    lines += _notes(closing_notes(comparison))
    for line in lines:
        line.rstrip()
    return Text("\n").join(lines)


def _lines(table: Table, width: float) -> Iterator[Text]:
    header = [Cell(name, is_best=True) for name in table.header]
    rows = table.rows[:MAX_ROWS]
    widths = [max(cell_len(printable(cell.text)) for cell in column) for column in zip(header, *rows, strict=True)]
    step = table.span_width if table.spans else 1
    units = [range(first, first + step) for first in range(table.labels, len(header), step)]
    spans = dict(zip(units, table.spans, strict=False))
    for unit, name in spans.items():  # make room for the heading, and set its columns apart
        widths[unit[0]] += max(0, cell_len(printable(name)) - _total(widths, unit)) + len(GAP)

    yield from (Text(), Text.assemble((printable(table.title), "bold")))
    labels = range(table.labels)
    for part in _parts(units, widths, width - _total(widths, labels)):
        columns = [*labels, *(at for unit in part for at in unit)]
        own_widths = [widths[at] for at in columns]
        yield Text()
        if spans:
            above = [*(Cell("") for _ in labels), *(Cell(spans[unit], is_best=True) for unit in part)]
            yield _line(above, [*widths[: table.labels], *(_total(widths, unit) for unit in part)], table.labels)
        yield _line([header[at] for at in columns], own_widths, table.labels)
        for number, row in enumerate(rows):
            if number in table.rules:
                yield Text("-" * _total(widths, columns))
            yield _line([row[at] for at in columns], own_widths, table.labels)
    if len(table.rows) > MAX_ROWS:
        yield Text(f"... and {len(table.rows) - MAX_ROWS} more, which a file from `lcx report --output` has")
    yield from _notes(table.notes)


def _total(widths: list[int], columns: range | list[int]) -> int:
    return sum(widths[at] for at in columns) + len(GAP) * (len(columns) - 1)


def _parts(units: list[range], widths: list[int], room: float) -> list[list[range]]:
    """The runs of columns that fit in `room`. The columns of a unit stay together."""
    parts: list[list[range]] = [[]]
    for unit in units:
        if parts[-1] and sum(_total(widths, each) + len(GAP) for each in [*parts[-1], unit]) > room:
            parts.append([])
        parts[-1].append(unit)
    return parts


def _line(cells: list[Cell], widths: list[int], labels: int) -> Text:
    parts = []
    for at, (cell, width) in enumerate(zip(cells, widths, strict=True)):
        part = Text.assemble((printable(cell.text), "bold" if cell.is_best else ""))
        part.align("left" if at < labels else "right", width)
        parts.append(part)
    return Text(GAP).join(parts)


def _notes(notes: list[str]) -> list[Text]:
    return [Text(), *(Text(printable(note)) for note in notes)] if notes else []
