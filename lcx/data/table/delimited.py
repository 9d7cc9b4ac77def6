"""CSV and TSV files as columns of text."""

import csv
import gzip
import re
from collections import Counter
from itertools import islice, zip_longest
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from lcx.core.errors import UserError
from lcx.data.damage import require_proportionate
from lcx.data.limits import require_columns, require_filled, require_narrow, trimmed
from lcx.data.table.cells import Cells
from lcx.data.table.header import HEAD_ROWS, dated_rows, find_header

MAX_BYTES = 2 * 10**9
DELIMITERS = "\t;|,"  # the comma is last because it also occurs inside numbers
BLOCK_BYTES = 4 * 2**20  # and the limit of a line
FREE_GZIP_BYTES = 10**7  # a file may unpack to this much, however well it is compressed
MOST_SPARE_COLUMNS = 100  # empty ones at the right that are read like any other


class Extent(NamedTuple):
    size: int
    lines: int


def read_delimited(path: Path, encoding: str) -> Cells:
    is_packed = path.suffix.lower() == ".gz"
    opener = gzip.open if is_packed else open
    csv.field_size_limit(max(BLOCK_BYTES, csv.field_size_limit()))  # under a wrong delimiter, a line is one field
    with opener(path, "rb") as file:
        extent = _measure(file, path.stat().st_size)
    try:
        with opener(path, "rt", encoding=encoding, newline="") as text:
            head = _head(text)
        with pa.input_stream(path, compression="gzip" if is_packed else None) as stream:
            return _read_cells(stream, head, encoding, extent)
    except UnicodeError:
        raise UserError(
            f"the file is not {encoding} text. Name its encoding, such as data.encoding=cp1252 or data.encoding=utf-16."
        ) from None


def _measure(file: IO[bytes] | gzip.GzipFile, stored: int) -> Extent:
    """One pass over the bytes, which stops at a limit."""
    size = lines = 0
    while stored <= MAX_BYTES and size <= MAX_BYTES and (block := file.read(2**20)):
        size += len(block)
        lines += block.count(b"\n") or block.count(b"\r")
        require_proportionate("the file", size, stored, FREE_GZIP_BYTES, "If it is meant to, unpack it first.")
    if max(size, stored) > MAX_BYTES:
        raise UserError(f"the file holds more than the limit of {MAX_BYTES / 1e9:g} GB of text. Use Parquet.")
    return Extent(size, lines)


def _head(text: IO[str]) -> list[str]:
    head: list[str] = []
    while len(head) < HEAD_ROWS and (line := text.readline(BLOCK_BYTES)):
        if "\0" in line:
            raise UnicodeError
        head.append(line)
        if len(line) == BLOCK_BYTES:
            raise UserError(f"row {len(head)} is longer than the limit of {BLOCK_BYTES // 2**20} MB.")
        require_narrow(line, DELIMITERS, f"row {len(head)}")
    return head


def _read_cells(stream: pa.NativeFile, head: list[str], encoding: str, extent: Extent) -> Cells:
    if declared := re.match(r'"?sep=(.)', "".join(head[:1]), re.IGNORECASE):
        delimiter, head = declared[1], ["\n", *head[1:]]
    else:
        delimiter = max(DELIMITERS, key=lambda candidate: _tidiness(head, candidate))
    reader = csv.reader(head, delimiter=delimiter)
    records = [(trimmed(row), len(row), reader.line_num) for row in reader]
    header = find_header([row for row, _, _ in records])
    names, _, header_end = records[header]
    widths = Counter(length for _, length, _ in records[header + 1 :] if length >= len(names))
    width = max(widths, key=widths.__getitem__, default=len(names))
    # A spreadsheet saves delimiters out to its last formatted column. Such rows are mended below, as ragged ones are.
    if width > (filled_width := max(len(row) for row, _, _ in records[header:])) + MOST_SPARE_COLUMNS:
        width = filled_width
    require_columns(width, "the table")
    require_filled(extent.lines, width, extent.size, "the table")
    if len(head) < HEAD_ROWS and not "".join(head[header_end:]).strip():
        raise UserError("the table has no rows below its header.")

    ragged: dict[int, str] = {}

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        ragged[row.number - header_end - 1] = row.text.rstrip(delimiter)
        return "skip"

    keys = [str(j) for j in range(width)]
    table = arrow_csv.read_csv(
        stream,
        # Arrow numbers the ragged rows only when it reads on one thread.
        arrow_csv.ReadOptions(
            column_names=keys, skip_rows=header_end, encoding=encoding, block_size=BLOCK_BYTES, use_threads=False
        ),
        arrow_csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(keys, pa.string()), null_values=[""], strings_can_be_null=True
        ),
    )
    first_row = header_end + 1
    if ragged:
        table = _with_ragged_rows(table, ragged, delimiter, first_row)
    last_row = [column[-1].as_py() or "" for column in table.columns]
    if any(delimiter in cell.partition("\n")[2] for cell in last_row):
        raise UserError(f'row {first_row + len(table) - 1} opens a quote (") that takes in the rows below it.')
    row_numbers = range(first_row, first_row + len(table))
    return Cells(names + [""] * (width - len(names)), table.columns, row_numbers, semicolons=delimiter == ";")


def _tidiness(head: list[str], delimiter: str) -> tuple[int, int]:
    """How many rows `delimiter` splits into a date and more, and how many it gives the same width."""
    rows = [row for row in csv.reader(head, delimiter=delimiter) if len(row) > 1]
    return len(dated_rows([row[:10] for row in rows])), max(Counter(map(len, rows)).values(), default=0)


def _with_ragged_rows(table: pa.Table, ragged: dict[int, str], delimiter: str, first_row: int) -> pa.Table:
    """Puts back the rows that were too short or ended in spare delimiters."""
    width, rows = table.num_columns, []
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
    pieces, taken = [], 0  # slices copy nothing
    for count, index in enumerate(ragged):
        pieces += [table[taken : index - count], mended[count : count + 1]]
        taken = index - count
    return pa.concat_tables([*pieces, table[taken:]])
