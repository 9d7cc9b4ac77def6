"""CSV and TSV files as columns of text."""

import csv
import gzip
import re
from collections import Counter
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.csv as arrow_csv

from lcx.core.errors import UserError
from lcx.data.table.cells import Cells
from lcx.data.table.header import HEAD_ROWS, dated_rows, find_header

MAX_BYTES = 2 * 10**9
DELIMITERS = "\t;|,"  # the comma is last because it also occurs inside numbers
BLOCK_BYTES = 4 * 2**20


def read_delimited(path: Path, encoding: str) -> Cells:
    is_packed = path.suffix.lower() == ".gz"
    opener = gzip.open if is_packed else open
    with opener(path, "rb") as file:
        file.seek(MAX_BYTES)
        if file.read(1):
            raise UserError(f"the file holds more than the limit of {MAX_BYTES / 1e9:g} GB of text. Use Parquet.")
    try:
        with opener(path, "rt", encoding=encoding, newline="") as text:
            head = list(islice(iter(lambda: text.readline(BLOCK_BYTES), ""), HEAD_ROWS))
        if any("\0" in line for line in head):
            raise UnicodeError
        with pa.input_stream(path, compression="gzip" if is_packed else None) as stream:
            return _read_cells(stream, head, encoding)
    except UnicodeError:
        raise UserError(
            f"the file is not {encoding} text. Name its encoding, such as data.encoding=cp1252 or data.encoding=utf-16."
        ) from None


def _read_cells(stream: pa.NativeFile, head: list[str], encoding: str) -> Cells:
    csv.field_size_limit(BLOCK_BYTES)  # under a wrong delimiter, a whole line is one field
    if declared := re.match(r'"?sep=(.)', "".join(head[:1]), re.IGNORECASE):
        delimiter, head = declared[1], ["\n", *head[1:]]
    else:
        delimiter = max(DELIMITERS, key=lambda candidate: _tidiness(head, candidate))
    reader = csv.reader(head, delimiter=delimiter)
    records = [(row, reader.line_num) for row in reader]
    header = find_header([row for row, _ in records])
    names, header_end = records[header]
    while not names[-1].strip():
        names.pop()
    widths = Counter(len(row) for row, _ in records[header + 1 :] if len(row) >= len(names))
    width = max(widths, key=widths.__getitem__, default=len(names))
    if len(head) < HEAD_ROWS and not "".join(head[header_end:]).strip():
        raise UserError("the table has no rows below its header.")

    ragged: dict[int, str] = {}

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        ragged[row.number - header_end - 1] = row.text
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
    return Cells(names + [""] * (width - len(names)), table.columns, first_row, semicolons=delimiter == ";")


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
                f"Put quotes around any cell that contains {delimiter!r}."
            )
        rows.append({name: cell or None for name, cell in zip(table.column_names, cells, strict=False)})
    mended = pa.Table.from_pylist(rows, table.schema)
    pieces, taken = [], 0
    for count, index in enumerate(ragged):
        pieces += [table[taken : index - count], mended[count : count + 1]]
        taken = index - count
    joined = pa.concat_tables([*pieces, table[taken:]])
    return joined.combine_chunks() if len(ragged) > HEAD_ROWS else joined
