"""A Parquet file as a table."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lcx.core.errors import UserError
from lcx.data.damage import require_proportionate
from lcx.data.tabular.base import Cells, Row
from lcx.data.tabular.limits import MAX_CELLS, require_columns

FREE_BYTES = 100 * 10**6  # a file may unpack to this much, however well it is compressed


class ParquetFile:
    def __init__(self, path: Path) -> None:
        pa.array(pd.PeriodIndex([], freq="D").array)  # registers pandas' period type, which else reads as integers
        metadata = pq.read_metadata(path)
        require_columns(metadata.num_columns, "the file")
        if (cells := metadata.num_rows * metadata.num_columns) > MAX_CELLS:
            raise UserError(f"the file holds more than the limit of {MAX_CELLS:,} cells.")
        stored = path.stat().st_size
        pages = sum(metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups))
        require_proportionate("the file", max(pages, 8 * cells), stored, FREE_BYTES, "Use CSV.")
        # A text is stored once however many cells hold it, and stays so until its whole size is known.
        with pq.ParquetFile(path, read_dictionary=range(metadata.num_columns)) as file:
            self.table = file.read(use_threads=False)
        text = sum(_text_bytes(chunk) for column in self.table.columns for chunk in column.chunks)
        require_proportionate("the file", text, stored, FREE_BYTES, "Use CSV.")
        self.names = self.table.column_names
        self.size = max(pages, 8 * cells, text)

    def rows(self) -> Iterator[tuple[str, Row]]:
        rows = zip(*(column.to_pylist() for column in self.table.columns), strict=True)
        return ((f"row {number}", dict(enumerate(row))) for number, row in enumerate(rows, start=1))

    def columns(self) -> Cells:
        return Cells(self.names, [_plain(column) for column in self.table.columns], range(1, len(self.table) + 1))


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
    if isinstance(kind, pa.BaseExtensionType) and kind.extension_name == "pandas.period":
        return pa.chunked_array([column.to_pandas().dt.start_time])
    if pa.types.is_decimal(kind):
        return column.cast(pa.string()).cast(pa.float64())  # by way of the digits, which rounds correctly
    try:
        return column.cast(pa.string())
    except pa.ArrowException:  # lists and the like matter only if the user asks for that column
        return pa.chunked_array([pa.repeat(f"<{kind}>", len(column))])
