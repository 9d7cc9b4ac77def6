"""The future of every series, as a table in original units."""

import logging
from collections.abc import Callable

import numpy as np
import pandas as pd
from torch import Tensor

from lcx.core.errors import UserError
from lcx.tasks.ltsf.windows import Windows

log = logging.getLogger(__name__)


def future_table(
    inputs: Windows, forecast: Callable[[Tensor], Tensor], half_width: Tensor, batch_size: int
) -> pd.DataFrame:
    """A row for each series and step ahead: the id, the stamp, then each column with its `_lower` and `_upper`."""
    panel, table, spec = inputs.panel, inputs.panel.table, inputs.panel.spec
    chosen = _long_enough(inputs)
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
    if short := [repr(series.name) for series, kept in zip(panel.table.series, enough, strict=True) if not kept]:
        names = ", ".join(short[:10]) + (", ..." if len(short) > 10 else "")
        log.warning("No forecast for %d series with fewer than %d steps: %s", len(short), lookback, names)
    return np.flatnonzero(enough)
