"""From the table that was read to the series that are modelled."""

from dataclasses import replace

import numpy as np

from lcx.core.errors import UserError
from lcx.data.table import Series, SeriesTable
from lcx.tasks.ltsf.labels import warn_of


def columns_as_series(table: SeriesTable) -> SeriesTable:
    """A wide table as a long one."""
    if table.id_column is not None:
        raise UserError(f"data.columns_as_series=true is for wide tables, and this one has ids in {table.id_column!r}.")
    (wide,) = table.series
    series = [
        Series(name, wide.times, wide.values[:, [index]], wide.covariates, ids=(name,))
        for index, name in enumerate(table.columns)
    ]
    return replace(table, id_column="series", columns=["value"], series=sorted(series, key=lambda each: each.name))


def trimmed(table: SeriesTable) -> SeriesTable:
    """Each series from its first value to its last.

    Blank rows at the end are the future, not holes to fill. Only the covariates keep them.
    """
    kept = []
    empty = []
    for series in table.series:
        if len(present := np.flatnonzero(~np.isnan(series.values).all(1))):
            rows = slice(present[0], present[-1] + 1)
            covariates = None if series.covariates is None else series.covariates[rows.start :]
            kept.append(replace(series, times=series.times[rows], values=series.values[rows], covariates=covariates))
        else:
            empty.append(series.name)
    if not kept:
        raise UserError("The table holds no values.")
    warn_of(empty, "hold no values, and are left out")
    return replace(table, series=kept)
