"""A comparison as plain text in aligned columns, for a terminal and for Python's prompt."""

from collections.abc import Iterator

from rich.cells import cell_len
from rich.text import Text

from lcx.report.cells import Cell, Table, printable
from lcx.report.comparison import Comparison
from lcx.report.tables import all_tables, closing_notes

MAX_ROWS = 60
GAP = "  "


def as_text(comparison: Comparison) -> Text:
    """The tables and notes, with headings and best scores in bold. Nothing is wrapped or read as markup."""
    lines = [line for table in all_tables(comparison, overview_last=True) for line in _lines(table)]
    lines += _notes(closing_notes(comparison))
    for line in lines:
        line.rstrip()
    return Text("\n").join(lines)


def _lines(table: Table) -> Iterator[Text]:
    header = [Cell(name, is_best=True) for name in table.header]
    rows = table.rows[:MAX_ROWS]
    widths = [max(cell_len(printable(cell.text)) for cell in column) for column in zip(header, *rows, strict=True)]
    yield from (Text(), Text.assemble((printable(table.title), "bold")), Text())
    if table.spans:
        yield _span_line(table, widths)
    yield _line(header, widths, table.labels)
    for at, row in enumerate(rows):
        if at in table.rules:
            yield Text("-" * (sum(widths) + len(GAP) * (len(widths) - 1)))
        yield _line(row, widths, table.labels)
    if len(table.rows) > MAX_ROWS:
        yield Text(f"... and {len(table.rows) - MAX_ROWS} more, which a file from `lcx report --output` has")
    yield from _notes(table.notes)


def _span_line(table: Table, widths: list[int]) -> Text:
    """The upper header. It widens the first column beneath each heading, to fit that and to set its columns apart."""
    outer = widths[: table.labels]
    for index, name in enumerate(table.spans):
        first = table.labels + index * table.span_width
        beneath = sum(widths[first : first + table.span_width]) + len(GAP) * (table.span_width - 1)
        outer.append(max(beneath, cell_len(printable(name))) + len(GAP))
        widths[first] += outer[-1] - beneath
    return _line([Cell("")] * table.labels + [Cell(name, is_best=True) for name in table.spans], outer, table.labels)


def _line(cells: list[Cell], widths: list[int], labels: int) -> Text:
    parts = []
    for at, (cell, width) in enumerate(zip(cells, widths, strict=True)):
        part = Text.assemble((printable(cell.text), "bold" if cell.is_best else ""))
        part.align("left" if at < labels else "right", width)
        parts.append(part)
    return Text(GAP).join(parts)


def _notes(notes: list[str]) -> list[Text]:
    return [Text(), *(Text(printable(note)) for note in notes)] if notes else []
