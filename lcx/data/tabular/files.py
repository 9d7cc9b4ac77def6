"""Opens a table file by its ending."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from lcx.core.errors import UserError
from lcx.data.damage import DAMAGE
from lcx.data.tabular.base import HeaderRule, Table
from lcx.data.tabular.delimited import DelimitedFile

TEXT_ENDINGS = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz")


@contextmanager
def open_table(path: Path, encoding: str, rule: HeaderRule) -> Iterator[Table]:
    """The table in a file. Its messages leave the file's name to `naming_file`."""
    if path.is_dir():
        raise UserError("this is a folder. Name one table file.")
    if not path.is_file():
        raise UserError("there is no such file.")
    if path.stat().st_size == 0:
        raise UserError("the file is empty.")
    name = path.name.lower()
    try:
        if name.endswith(TEXT_ENDINGS):
            yield DelimitedFile(path, encoding, rule)
        elif name.endswith((".xlsx", ".xlsm")):
            from lcx.data.tabular.workbook import Sheet  # openpyxl is slow to import

            yield Sheet(path, rule)
        elif name.endswith((".parquet", ".pq")):
            from lcx.data.tabular.parquet import ParquetFile

            yield ParquetFile(path)
        else:
            raise UserError("unknown file ending. Save the table as .csv, .tsv, .txt, .csv.gz, .parquet or .xlsx.")
    except (*DAMAGE, csv.Error, pa.ArrowException) as error:
        raise UserError(f"cannot be read as a {path.suffix} file: {error}") from error


@contextmanager
def naming_file(path: Path) -> Iterator[None]:
    """Puts the file's name before the message of any `UserError`."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{path}: {error}") from error.__cause__
