"""Opens a table file by its ending."""

import csv
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lcx.core.errors import UserError
from lcx.data.damage import DAMAGE, require_proportionate
from lcx.data.limits import require_columns
from lcx.data.table.cells import Cells
from lcx.data.table.delimited import read_delimited
from lcx.data.table.options import TableFormat
from lcx.data.table.workbook import read_workbook
from lcx.data.text.opening import require_known

MAX_CELLS = 200 * 10**6
FREE_PARQUET_BYTES = 100 * 10**6  # a file may unpack to this much, however well it is compressed
TEXT_ENDINGS = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz")


def read_cells(path: Path, options: TableFormat) -> Cells:
    if path.is_dir():
        raise UserError("this is a folder. Name one table file.")
    if not path.is_file():
        raise UserError("there is no such file.")
    if path.stat().st_size == 0:
        raise UserError("the file is empty.")
    require_known(options.encoding)
    name = path.name.lower()
    try:
        if name.endswith(TEXT_ENDINGS):
            return read_delimited(path, options.encoding)
        if name.endswith((".xlsx", ".xlsm")):
            return read_workbook(path, options.sheet)
        if name.endswith((".parquet", ".pq")):
            return _read_parquet(path)
    except (*DAMAGE, csv.Error, pa.ArrowException) as error:
        raise UserError(f"cannot be read as a {path.suffix} file: {error}") from error
    raise UserError("unknown file ending. Save the table as .csv, .tsv, .txt, .csv.gz, .parquet or .xlsx.")


def _read_parquet(path: Path) -> Cells:
    pa.array(pd.PeriodIndex([], freq="D").array)  # registers pandas' period type, which else reads as integers
    metadata = pq.read_metadata(path)
    require_columns(metadata.num_columns, "the file")
    if (cells := metadata.num_rows * metadata.num_columns) > MAX_CELLS:
        raise UserError(f"the file holds more than the limit of {MAX_CELLS:,} cells.")

    def require_size(unpacked: int) -> None:
        require_proportionate("the file", unpacked, path.stat().st_size, FREE_PARQUET_BYTES, "Use CSV.")

    pages = sum(metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups))
    require_size(max(pages, 8 * cells))
    # A text is stored once however many cells hold it, and stays so until its whole size is known.
    with pq.ParquetFile(path, read_dictionary=range(metadata.num_columns)) as file:
        table = file.read(use_threads=False)
    require_size(sum(_text_bytes(chunk) for column in table.columns for chunk in column.chunks))
    return Cells(table.column_names, [_plain(column) for column in table.columns], range(1, len(table) + 1))


def _text_bytes(chunk: pa.Array) -> int:
    if not (pa.types.is_dictionary(chunk.type) and chunk.type.value_type in (pa.string(), pa.binary())):
        return 0
    return pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices)).as_py() or 0


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Reduces Arrow's many types to text, numbers and timestamps."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _plain(column.cast(kind.value_type))
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_timestamp(kind):
        return column
    if getattr(kind, "extension_name", None) == "pandas.period":
        return pa.chunked_array([column.to_pandas().dt.start_time])
    if pa.types.is_decimal(kind):
        return column.cast(pa.string()).cast(pa.float64())  # by way of the digits, which rounds correctly
    try:
        return column.cast(pa.string())
    except pa.ArrowException:  # lists and the like matter only if the user asks for that column
        return pa.chunked_array([pa.repeat(f"<{kind}>", len(column))])
