"""A CSV or TSV file as a table."""

import csv
import gzip
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from lcx.core.errors import UserError
from lcx.data.damage import require_proportionate
from lcx.data.tabular.base import HEAD_ROWS, Cells, HeaderRule, Row
from lcx.data.tabular.limits import require_columns, require_filled, require_narrow, trimmed
from lcx.data.text.opening import MOST_BYTES, explaining_faults, open_text

MAX_BYTES = 2 * 10**9
DELIMITERS = "\t;|,"  # the comma is last because it also occurs inside numbers
BLOCK_BYTES = 4 * 2**20  # and the limit of a line that is read by columns
SNIFFED_CHARACTERS = 10**5  # of each line of free text, in which the header is looked for
FREE_GZIP_BYTES = 10**7  # a file may unpack to this much, however well it is compressed
MOST_SPARE_COLUMNS = 100  # empty ones at the right that are read like any other


class DelimitedFile:
    """Finds the delimiter and the header in the first lines. A first line such as `sep=;` names the delimiter."""

    def __init__(self, path: Path, encoding: str, rule: HeaderRule) -> None:
        self.path = path
        self.encoding = encoding
        self.is_packed = path.suffix.lower() == ".gz"
        self.size, self.line_count = self._measure()
        csv.field_size_limit(MOST_BYTES)  # under a wrong delimiter, a line is one field
        head = self._head(rule.free_text)

        def split(delimiter: str) -> list[list[str]]:
            return list(csv.reader(head, delimiter=delimiter, skipinitialspace=rule.free_text))

        if declared := re.match(r'"?sep=(.)', "".join(head[:1]), re.IGNORECASE):
            self.delimiter = declared[1]
            head[0] = "\n"
        else:
            self.delimiter = max(DELIMITERS, key=lambda delimiter: rule.fit(split(delimiter)))
        rows = split(self.delimiter)
        header = rule.find_header([trimmed(row) for row in rows])
        line_counts = [1 + sum(cell.count("\n") for cell in row) for row in rows]
        self.header_start = sum(line_counts[:header])
        self.header_end = self.header_start + line_counts[header]
        self.sample = rows[header + 1 :]
        self.is_empty = len(head) < HEAD_ROWS and not "".join(head[self.header_end :]).strip()
        with open_text(path, encoding, "the file") as file:
            line = "".join(islice(file, self.header_start, self.header_end))  # whole, unlike those of `head`
        require_narrow(line, self.delimiter, f"row {self.header_start + 1}")
        self.names = next(csv.reader([line], delimiter=self.delimiter, skipinitialspace=rule.free_text))

    def rows(self) -> Iterator[tuple[str, Row]]:
        """The rows from Python's strict parser, since Arrow's takes a stray quote in prose for the start of a cell."""
        width = len(self.names)
        delimiter = self.delimiter if width > 1 else "\0"  # with one column, a comma is text
        remedy = (
            f'Put quotes around any cell that holds {delimiter!r} or starts with a quote, and write " inside it as "".'
        )
        line = self.header_end + 1
        with open_text(self.path, self.encoding, "the file") as file:
            body = islice(file, self.header_end, None)
            reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True)
            try:
                for cells in reader:
                    if len(filled := trimmed(cells)) > width:
                        raise UserError(f"line {line} has {len(cells)} cells for {width} columns. {remedy}")
                    if filled and cells != self.names:
                        yield f"line {line}", {column: cell for column, cell in enumerate(filled) if cell}
                    line = self.header_end + 1 + reader.line_num
            except csv.Error as error:
                raise UserError(f"line {line} has a quote that is not closed where its cell ends. {remedy}") from error

    def columns(self) -> Cells:
        names = trimmed(self.names)
        widths = Counter(len(row) for row in self.sample if len(row) >= len(names))
        width = max(widths, key=widths.__getitem__, default=len(names))
        # A spreadsheet saves delimiters out to its last formatted column. Such rows are mended as ragged ones are.
        if width > (filled_width := max(len(trimmed(row)) for row in [names, *self.sample])) + MOST_SPARE_COLUMNS:
            width = filled_width
        require_columns(width, "the table")
        require_filled(self.line_count, width, self.size, "the table")
        if self.is_empty:
            raise UserError("the table has no rows below its header.")
        table = self._read_with_arrow(width)
        row_numbers = range(self.header_end + 1, self.header_end + 1 + len(table))
        last_row = [column[-1].as_py() or "" for column in table.columns]
        if any(self.delimiter in cell.partition("\n")[2] for cell in last_row):
            raise UserError(f'row {row_numbers[-1]} opens a quote (") that takes in the rows below it.')
        return Cells(names + [""] * (width - len(names)), table.columns, row_numbers, semicolons=self.delimiter == ";")

    def _measure(self) -> tuple[int, int]:
        """The numbers of bytes and of lines, from one pass that stops at a limit."""
        stored = self.path.stat().st_size
        size = lines = 0
        with (gzip.open if self.is_packed else open)(self.path, "rb") as file:
            while max(size, stored) <= MAX_BYTES and (block := file.read(2**20)):
                size += len(block)
                lines += block.count(b"\n") or block.count(b"\r")
                require_proportionate("the file", size, stored, FREE_GZIP_BYTES, "If it is meant to, unpack it first.")
        if max(size, stored) > MAX_BYTES:
            raise UserError(f"the file holds more than the limit of {MAX_BYTES / 1e9:g} GB of text. Use Parquet.")
        return size, lines

    def _head(self, free_text: bool) -> list[str]:
        """The first lines. Those of free text are cut short, and any others must keep the limits."""
        head: list[str] = []
        with open_text(self.path, self.encoding, "the file") as file:
            if free_text:
                return [line[:SNIFFED_CHARACTERS] for line in islice(file, HEAD_ROWS)]
            while len(head) < HEAD_ROWS and (line := file.readline(BLOCK_BYTES)):
                head.append(line)
                if len(line) == BLOCK_BYTES:
                    raise UserError(f"row {len(head)} is longer than the limit of {BLOCK_BYTES // 2**20} MB.")
                require_narrow(line, DELIMITERS, f"row {len(head)}")
        return head

    def _read_with_arrow(self, width: int) -> pa.Table:
        """All rows below the header, as `width` columns of text."""
        ragged: dict[int, str] = {}

        def set_aside(row: arrow_csv.InvalidRow) -> str:
            ragged[row.number - self.header_end - 1] = row.text.rstrip(self.delimiter)
            return "skip"

        keys = [str(column) for column in range(width)]
        reading = arrow_csv.ReadOptions(
            column_names=keys,
            skip_rows=self.header_end,
            encoding=self.encoding,
            block_size=BLOCK_BYTES,
            use_threads=False,  # Arrow numbers the ragged rows only when it reads on one thread
        )
        parsing = arrow_csv.ParseOptions(
            delimiter=self.delimiter, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
        )
        converting = arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(keys, pa.string()), null_values=[""], strings_can_be_null=True
        )
        with (
            explaining_faults("the file", self.encoding),
            pa.input_stream(self.path, compression="gzip" if self.is_packed else None) as stream,
        ):
            table = arrow_csv.read_csv(stream, reading, parsing, converting)
        return _with_ragged_rows(table, ragged, self.delimiter, self.header_end + 1) if ragged else table


def _with_ragged_rows(table: pa.Table, ragged: dict[int, str], delimiter: str, first_row: int) -> pa.Table:
    """Puts back the rows that were too short or ended in spare delimiters."""
    width = table.num_columns
    rows = []
    for index, text in ragged.items():
        cells = next(csv.reader([text], delimiter=delimiter))
        if "".join(cells[width:]).strip():
            raise UserError(
                f"row {first_row + index} has {len(cells)} cells where the table has {width} columns: {text[:80]!r}. "
                f"Put quotes around any cell that contains {delimiter!r}, or delete a stray one."
            )
        rows.append(cells)
    columns = [pa.array([cell or None for cell in cells], pa.string()) for cells in islice(zip_longest(*rows), width)]
    columns += [pa.nulls(len(rows), pa.string())] * (width - len(columns))
    mended = pa.Table.from_arrays(columns, schema=table.schema)
    if len(ragged) > HEAD_ROWS:
        places = np.fromiter(ragged, int) - np.arange(len(ragged))
        order = np.insert(np.arange(len(table)), places, len(table) + np.arange(len(ragged)))
        return pa.concat_tables([table, mended]).take(order)
    pieces = []  # slices, which copy nothing
    taken = 0
    for count, index in enumerate(ragged):
        pieces += [table[taken : index - count], mended[count : count + 1]]
        taken = index - count
    return pa.concat_tables([*pieces, table[taken:]])
