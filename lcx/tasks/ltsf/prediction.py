"""The future of every series, as a table in original units."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from torch import Tensor

from lcx.core.errors import UserError
from lcx.tasks.ltsf.labels import label, warn_of
from lcx.tasks.ltsf.windows import Windows

FAR_DEVIATIONS = 20


def future_table(
    inputs: Windows, forecast: Callable[[Tensor], Tensor], half_width: Tensor, batch_size: int
) -> pd.DataFrame:
    """A row for each series and step ahead: the id, the stamp, then each column with its `_lower` and `_upper`."""
    panel, table, spec = inputs.panel, inputs.panel.table, inputs.panel.spec
    chosen = _long_enough(inputs)
    _warn_of_doubtful_input(inputs, chosen)
    batches = np.split(chosen, range(batch_size, len(chosen), batch_size))
    scaled = np.concatenate([forecast(inputs.latest(batch)).numpy() for batch in batches])
    mean, std = panel.mean[chosen, None], panel.std[chosen, None]
    centre, width = scaled * std + mean, half_width.numpy() * std

    columns = []
    if table.id_column is not None:
        columns.append(
            pd.Series([table.series[index].name for index in chosen.repeat(spec.horizon)], name=table.id_column)
        )
    stamps = [pd.Series(table.future(table.series[index], spec.horizon), name=table.time_column) for index in chosen]
    columns.append(pd.concat(stamps, ignore_index=True))
    for channel, name in enumerate(table.columns):
        for suffix, values in (("", centre), ("_lower", centre - width), ("_upper", centre + width)):
            columns.append(pd.Series(values[..., channel].ravel(), name=name + suffix))
    return pd.concat(columns, axis=1)


def _long_enough(inputs: Windows) -> np.ndarray:
    """The series that have a whole lookback. The others are named, and left out."""
    panel, lookback = inputs.panel, inputs.panel.spec.lookback
    enough = panel.lengths >= lookback
    if not enough.any():
        raise UserError(f"No series has the {lookback} steps that the model forecasts from.")
    short = [series.name for series, kept in zip(panel.table.series, enough, strict=True) if not kept]
    warn_of(short, f"get no forecast, since they have fewer than {lookback} steps")
    return np.flatnonzero(enough)


def _warn_of_doubtful_input(inputs: Windows, chosen: np.ndarray) -> None:
    table, lookback = inputs.panel.table, inputs.panel.spec.lookback
    invented, unfamiliar = [], []
    for index in chosen:
        missing = np.isnan(table.series[index].values[-lookback:]).mean(0)
        distance = inputs.latest(index[None])[0].abs().median(0).values.numpy()
        invented += [label(table, index, channel) for channel in np.flatnonzero(missing > 0.5).tolist()]
        unfamiliar += [label(table, index, channel) for channel in np.flatnonzero(distance > FAR_DEVIATIONS).tolist()]
    warn_of(invented, "lack most of their last lookback, so their forecasts rest on filled values")
    warn_of(
        unfamiliar,
        "lie far from the values that the run learned from, so their intervals do not hold. To calibrate them anew, "
        "predict from the run that `lcx evaluate RUN_DIR data=csv data.path=FILE` makes",
    )
