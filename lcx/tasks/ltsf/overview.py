"""How a table was understood, in words, for `lcx check` and the run's log."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from lcx.core.data import SplitName
from lcx.core.errors import some
from lcx.data.table import SeriesTable
from lcx.data.table.grid import fixed_step, months_per_step
from lcx.tasks.ltsf.spec import SeriesSpec
from lcx.tasks.ltsf.windows import Windows

MAX_NAMED = 12
IN_UTC = ", in UTC; data.timezone makes it local"
UNITS = {"week": 604_800, "day": 86_400, "hour": 3_600, "minute": 60, "second": 1}


def overview(
    splits: Mapping[SplitName, Windows], rows: Mapping[SplitName, tuple[np.ndarray, np.ndarray]]
) -> Iterator[str]:
    """Lines with each column's role, the spacing, and each split's dates. `rows` has each series' part of a split."""
    panel = splits["train"].panel
    table = panel.table
    spec = panel.spec
    lines: dict[str, object] = {
        "time": f"{table.time_column!r}, {_spacing(table)}; season {spec.season}, lookback {spec.lookback}",
        "series": table.id_columns and f"{len(table.series):,}, told apart by {_listed(table.id_columns)}",
        "targets": _listed(table.columns),
        **{role: _covariates(spec, role) for role in ("known", "observed", "static")},
        "calendar": ", ".join(spec.calendar_features)
        + IN_UTC * (spec.timezone == "UTC" and bool(spec.calendar_features)),
        "unused": some([f"{name!r} ({why})" for name, why in table.unused.items()], MAX_NAMED),
        **{str(name): _period(table, *rows[name], splits[name]) for name in splits},
    }
    return (f"{title:9}{text}" for title, text in lines.items() if text)


def _listed(names: Sequence[str]) -> str:
    return some([*map(repr, names)], MAX_NAMED)


def _covariates(spec: SeriesSpec, role: str) -> str:
    kinds = zip(spec.names(role), spec.categories(role), strict=True)
    return some([f"{name!r}{f' ({count} categories)' * bool(count)}" for name, count in kinds], MAX_NAMED)


def _spacing(table: SeriesTable) -> str:
    offset = to_offset(table.frequency)
    seconds = fixed_step(offset) / 1e6
    if table.is_numbered:
        count = seconds
        unit = "step"
    elif months := months_per_step(offset):
        count = months
        unit = "month"
    elif seconds:
        unit = next((name for name, length in UNITS.items() if seconds % length == 0), "second")
        count = seconds / UNITS[unit]
    else:
        return f"in steps of {table.frequency}"
    return f"every {unit}" if count == 1 else f"every {count:g} {unit}s"


def _period(table: SeriesTable, first: np.ndarray, end: np.ndarray, windows: Windows) -> str:
    used = np.flatnonzero(end > first)
    if not len(used):
        return ""
    begins = [table.series[index].times[first[index]] for index in used]
    ends = [table.series[index].times[end[index] - 1] for index in used]
    since, until = table.as_written(pd.DatetimeIndex([min(begins), max(ends)])).astype(str)
    text = f"{since} to {until}, {len(windows):,} windows"
    if len(table.series) > 1:
        text += f" of {np.count_nonzero(windows.counts):,} series"
    return text + f", which end at {len(set(ends)):,} different times" * (len(set(ends)) > 1)
