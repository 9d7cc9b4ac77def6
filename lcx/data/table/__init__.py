"""Reads a user's time-series table into regular series. docs/reference/tables.md describes the input."""

from lcx.data.table.options import Role, TableFormat
from lcx.data.table.read import read_table
from lcx.data.table.series import Covariate, Series, SeriesTable
from lcx.data.table.steps import NUMBERED_FREQUENCY, numbered_times

__all__ = [
    "NUMBERED_FREQUENCY",
    "Covariate",
    "Role",
    "Series",
    "SeriesTable",
    "TableFormat",
    "numbered_times",
    "read_table",
]
