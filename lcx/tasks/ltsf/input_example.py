"""A made-up table from which a fitted forecaster can predict."""

from typing import Any

import numpy as np
import pandas as pd

from lcx.data.table import Series, SeriesTable
from lcx.data.table.grid import parse_frequency
from lcx.tasks.ltsf.panel import Rules
from lcx.tasks.ltsf.spec import SeriesSpec

SHORT_HISTORY = 24


def example_table(table: SeriesTable, spec: SeriesSpec, rules: Rules, raw_frequency: str | None) -> pd.DataFrame:
    """One series with the columns and the first stamps of `table`, whose values are a wave around its mean.

    Args:
        table: The run's table.
        spec: Its spec.
        rules: They say whether the model needs a whole lookback.
        raw_frequency: The step of the rows, if that is stated and they are then resampled.
    """
    series = max(table.series, key=lambda each: len(each.times))
    history = min(spec.lookback, SHORT_HISTORY) if rules.short_series else spec.lookback
    history = max(history, 3)  # from which the reader can tell the step
    ahead = spec.horizon if any(each.role == "known" for each in table.covariates) else 0
    times = series.times[: history + ahead + 1]
    first_blank = times[history]
    if raw_frequency:
        times = pd.date_range(times[0], times[-1], freq=parse_frequency(raw_frequency))
    times = times[:-1]
    wave = np.where(times < first_blank, np.sin(2 * np.pi * np.arange(len(times)) / max(spec.season, 4)), np.nan)

    columns: dict[str, Any] = {table.time_column: table.as_written(times)}
    if rules.columns_as_series:
        columns[series.name] = _around(spec.mean[series.name][0], spec.std[series.name][0], wave)
    else:
        columns |= dict(zip(table.id_columns, series.ids or [series.name], strict=False))
        scales = zip(spec.columns, spec.mean[series.name], spec.std[series.name], strict=True)
        columns |= {name: _around(mean, std, wave) for name, mean, std in scales}
    return pd.DataFrame(columns | _covariates(series, spec))


def _around(mean: float, std: float, wave: np.ndarray) -> np.ndarray:
    """Values within half a deviation of the mean, to a hundredth of one."""
    return np.round(mean + std / 2 * wave, max(0, 2 - int(np.floor(np.log10(std)))))


def _covariates(series: Series, spec: SeriesSpec) -> dict[str, Any]:
    """A constant for each covariate that is a column."""
    return {
        each["name"]: each["categories"][0] if each["categories"] else float(f"{mean:.3g}")
        for each, mean in zip(spec.covariates, spec.covariate_mean.get(series.name, []), strict=True)
        if not each["holidays"]
    }
