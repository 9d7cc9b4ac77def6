"""The mean and deviation that put each column of each series on the standard scale."""

import numpy as np
import pandas as pd

from lcx.core.errors import UserError
from lcx.data.table import SeriesTable
from lcx.tasks.ltsf.labels import label, warn_of
from lcx.tasks.ltsf.panel import Rules, filled_from_the_past
from lcx.tasks.ltsf.spec import SeriesSpec

MAX_RELATIVE_DEVIATION = 2  # beyond it, as where values lie around 0, a mean says nothing of the scale

Scales = dict[str, list[float]]


def measure_scales(
    table: SeriesTable, known_rows: np.ndarray, trained: list[str], rules: Rules, saved: SeriesSpec | None = None
) -> tuple[Scales, Scales]:
    """The means and deviations, from each series' known rows alone, unless `saved` has its scale.

    Where those rows are empty or constant, the median of the `trained` series stands in, whose known rows are all
    training rows. Errors left in their own units would swamp every score and interval that pools the series.
    """
    means, stds = (dict(saved.mean), dict(saved.std)) if saved else ({}, {})
    if all(series.name in means for series in table.series):
        return means, stds
    varies_late = np.zeros((len(table.series), len(table.columns)), bool)
    for index, series in enumerate(table.series):
        if series.name not in means:
            known = series.values[: known_rows[index]]
            frame = pd.DataFrame(filled_from_the_past(known) if rules.fill else known)
            varies = frame.max() > frame.min()
            means[series.name] = frame.mean().tolist()
            stds[series.name] = frame.std(ddof=0).where(varies).tolist()
            varies_late[index] = ~varies & (np.fmax.reduce(series.values) > np.fmin.reduce(series.values))

    mean, std = (pd.DataFrame(list(scales.values()), index=list(scales)) for scales in (means, stds))
    if (empty := mean.isna().all().to_numpy()).any():
        raise UserError(
            f"{table.columns[empty.argmax()]!r} has no value in the rows that set its scale. Leave it out with "
            "data.targets, train on more rows with data.split, or let each column of a wide table begin on its own "
            "date with data.columns_as_series=true."
        )
    warn_of(
        [label(table, *index) for index in np.argwhere(varies_late)],
        "are constant or empty in their training rows and vary later, so their scale is a guess and their errors may "
        "dominate the scores. If they had not begun yet, blank those cells or delete those rows",
    )
    if rules.short_series:  # a small item among large ones is taken to vary by as large a share as they do
        shares = (std / mean.abs()).loc[trained].median()
        std = std.fillna((mean.abs() * shares.where(shares < MAX_RELATIVE_DEVIATION)).replace(0, np.nan))
    mean = mean.fillna(mean.loc[trained].median()).fillna(0)
    std = std.fillna(std.loc[trained].median()).fillna(1)
    return dict(zip(means, mean.to_numpy().tolist(), strict=True)), dict(
        zip(stds, std.to_numpy().tolist(), strict=True)
    )
