"""Forecasts as tables in original units."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lcx.core.errors import UserError
from lcx.data.export import free_prefix
from lcx.data.table import SeriesTable
from lcx.data.table.options import as_list
from lcx.tasks.ltsf.covariates import has_known_future
from lcx.tasks.ltsf.forecast import Forecast
from lcx.tasks.ltsf.labels import label, warn_of
from lcx.tasks.ltsf.panel import Panel
from lcx.tasks.ltsf.spec import SeriesSpec
from lcx.tasks.ltsf.windows import Batch, Windows

FAR_DEVIATIONS = 20
DIGITS = 6  # of a series' deviation, beyond which a forecast holds only float32's rounding


def future_table(
    inputs: Windows, forecast: Callable[[Batch], Forecast], levels: Sequence[float], batch_size: int
) -> pd.DataFrame:
    """A row for each series and step ahead: the ids, the stamp, each column with its interval, and the quantiles."""
    panel = inputs.panel
    table = inputs.panel.table
    spec = inputs.panel.spec
    is_chosen = has_known_future(table, spec.horizon) & _long_enough(panel)
    chosen = np.flatnonzero(is_chosen)
    _warn_of_doubtful_input(panel, chosen)
    windows = Windows.at_the_ends(panel, is_chosen).with_lookback(inputs.lookback)
    batches = windows.batches(torch.arange(len(windows)), batch_size)
    values = _unscaled(panel, chosen, torch.cat([_side_by_side(forecast(batch), levels) for batch in batches]))

    futures = [table.future(table.series[index], spec.horizon) for index in chosen]
    stamps = pd.Series(_joined(table, futures), name=table.time_column)
    forecasts = [
        pd.Series(values[..., channel, place].ravel(), name=name)
        for name, channel, place in _forecast_columns(table.columns, levels)
    ]
    return pd.concat([*_ids(panel, chosen.repeat(spec.horizon)), stamps, *forecasts], axis=1)


def example_forecast(example_input: pd.DataFrame, spec: SeriesSpec, levels: Sequence[float]) -> pd.DataFrame:
    """The columns of `future_table`, for an input whose first column is its time."""
    ids = dict.fromkeys(as_list(spec.id_column), "")
    stamp = {example_input.columns[0]: example_input.iloc[0, 0]}
    return pd.DataFrame([ids | stamp | {name: 0.0 for name, _, _ in _forecast_columns(spec.columns, levels)}])


def backtest_table(
    windows: Windows, batch: Batch, kept: Tensor, forecast: Forecast, naive: Tensor, levels: Sequence[float]
) -> pd.DataFrame:
    """A row for each scored value of the `kept` windows of a batch. `cutoff` is the last stamp that was known."""
    panel = windows.panel
    table = windows.panel.table
    series, origins = windows.locate(batch.ids[kept])
    values = _unscaled(panel, series, torch.cat([_side_by_side(forecast, levels), naive[..., None]], -1)[kept])
    window, step, channel = np.nonzero(batch.counted[kept].numpy())
    cutoffs = []
    stamps = []
    actual = []
    for index, (each, origin) in enumerate(zip((table.series[at] for at in series), origins, strict=True)):
        cells = slice(*window.searchsorted([index, index + 1]))
        rows = origin + step[cells]
        cutoffs.append(each.times[np.full_like(rows, origin - 1)])
        stamps.append(each.times[rows])
        actual.append(each.values[rows, channel[cells]])

    names = ["forecast", "lower", "upper", *(f"q{level:g}" for level in levels), "baseline"]
    own = {
        "cutoff": _joined(table, cutoffs),
        "target": np.array(table.columns)[channel],
        "actual": np.concatenate(actual),
        **dict(zip(names, values[window, step, channel].T, strict=True)),
    }
    keys = [
        *_ids(panel, series[window]),
        pd.Series(_joined(table, stamps), name=table.time_column),
    ]
    prefix = free_prefix("lcx_", own, {each.name for each in keys})
    return pd.concat([*keys, pd.DataFrame(own).add_prefix(prefix)], axis=1)


def _forecast_columns(targets: Sequence[str], levels: Sequence[float]) -> list[tuple[str, int, int]]:
    """Each column's name, its channel, and its place in `_side_by_side`."""
    suffixes = ["", "_lower", "_upper", *(f"_q{level:g}" for level in levels)]
    return [
        (name + suffixes[place], channel, place)
        for places in (range(3), range(3, len(suffixes)))
        for channel, name in enumerate(targets)
        for place in places
    ]


def _joined(table: SeriesTable, stamps: list[pd.DatetimeIndex]) -> pd.Index:
    return table.as_written(pd.DatetimeIndex(stamps[0].append(stamps[1:])))


def _side_by_side(forecast: Forecast, levels: Sequence[float]) -> Tensor:
    """[batch, horizon, channels, 3 + levels]"""
    return torch.cat(
        [torch.stack([forecast.point, forecast.lower, forecast.upper], -1), forecast.quantiles(levels)], -1
    )


def _unscaled(panel: Panel, series: np.ndarray, scaled: Tensor) -> np.ndarray:
    """[batch, horizon, channels, n] in the table's units. The scaled 0 is exactly 0, so that no floor is crossed."""
    mean, std, zero = (each[series][:, None, :, None] for each in (panel.mean, panel.std, panel.zero.numpy()))
    values = scaled.numpy()
    precision = 10 ** np.maximum(0, DIGITS - np.floor(np.log10(std)))
    return np.where(values == zero, 0, np.round((values * std + mean) * precision) / precision)


def _ids(panel: Panel, series: np.ndarray) -> list[pd.Series]:
    table = panel.table
    distinct, places = np.unique(series, return_inverse=True)
    ids = np.array([table.series[index].ids or (table.series[index].name,) for index in distinct], object)
    return [
        pd.Series(ids[places, place] if len(series) else [], name=name) for place, name in enumerate(table.id_columns)
    ]


def _long_enough(panel: Panel) -> np.ndarray:
    """Whether each series can be forecast. Without `short_series`, one with less than a lookback cannot."""
    lookback = panel.spec.lookback
    enough = panel.rules.short_series | (panel.lengths >= lookback)
    if not enough.any():
        raise UserError(f"No series has the {lookback} steps that the model forecasts from.")
    short = [series.name for series, kept in zip(panel.table.series, enough, strict=True) if not kept]
    warn_of(short, f"get no forecast, since they have fewer than {lookback} steps")
    return enough


def _warn_of_doubtful_input(panel: Panel, chosen: np.ndarray) -> None:
    table = panel.table
    lookback = panel.spec.lookback
    invented = []
    unfamiliar = []
    for index in chosen:
        missing = np.isnan(table.series[index].values[-lookback:]).mean(0)
        latest = panel.values[panel.starts[index] :][: panel.lengths[index]][-lookback:]
        distance = latest.abs().median(0).values.numpy()
        invented += [label(table, index, channel) for channel in np.flatnonzero(missing > 0.5).tolist()]
        unfamiliar += [label(table, index, channel) for channel in np.flatnonzero(distance > FAR_DEVIATIONS).tolist()]
    warn_of(invented, "lack most of their last lookback, so their forecasts rest on filled values")
    warn_of(
        unfamiliar,
        "lie far from the values that the run learned from, so their intervals may not hold. To calibrate them anew, "
        "predict from the run that `lcx evaluate RUN_DIR data=csv data.path=FILE` makes",
    )
