"""Reads a user's time-series table into regular series. docs/tables.md describes the input."""

from lcx.data.table.options import TableFormat
from lcx.data.table.read import read_table
from lcx.data.table.series import Series, SeriesTable

__all__ = ["Series", "SeriesTable", "TableFormat", "read_table"]
