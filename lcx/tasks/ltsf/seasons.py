"""The cycles of a table, and how far back a model looks when the user has not said."""

import numpy as np
from pandas.tseries.frequencies import to_offset

from lcx.data.table import SeriesTable
from lcx.data.table.grid import DAY, fixed_step

USUAL_LOOKBACK = 336
LONGEST_LOOKBACK = 2048
USUAL_CYCLES = (4, 5, 7, 12, 24, 48, 52, 96, 144, 168, 288, 365)
MIN_CORRELATION = 0.2
MIN_GAIN = 0.1  # by which a longer cycle must correlate better than a shorter one, of which it may be a multiple
MAX_SERIES = 200


def find_season(table: SeriesTable, training_rows: np.ndarray) -> int:
    """The season that the spacing implies or, for step numbers, the usual cycle at which changes repeat best."""
    if not table.is_numbered:
        return table.season
    chosen = np.linspace(0, len(table.series) - 1, min(MAX_SERIES, len(table.series))).astype(int)
    changes = [np.nan_to_num(np.diff(table.series[at].values[: training_rows[at]], axis=0)) for at in chosen]
    season = 1
    needed = MIN_CORRELATION
    for cycle in USUAL_CYCLES:
        # A cycle is a peak: slow waves correlate at every short lag, but more at half of it than at the whole.
        at_cycle, at_half = (_correlation(changes, lag, least_rows=3 * cycle) for lag in (cycle, cycle // 2))
        if at_cycle > max(needed, at_half):
            season = cycle
            needed = at_cycle + MIN_GAIN
    return season


def with_week(table: SeriesTable, season: int) -> list[int]:
    """`season`, and after it the week if the season is a day."""
    is_a_day = season in (24, 48, 96) if table.is_numbered else season * fixed_step(to_offset(table.frequency)) == DAY
    return [season, 7 * season] if is_a_day and season > 1 else [season]


def fitted_lookback(training_rows: np.ndarray, season: int) -> int:
    """The usual lookback, or as much as leaves the longest series two thirds of its training rows to forecast."""
    room = int(training_rows.max()) // 3
    if 2 * season > USUAL_LOOKBACK and season <= min(room, LONGEST_LOOKBACK):
        return season * min(2, room // season, LONGEST_LOOKBACK // season)
    if room >= USUAL_LOOKBACK:
        return USUAL_LOOKBACK
    if season <= training_rows.max() // 2:
        return max(1, room // season) * season
    return max(1, room)


def _correlation(changes: list[np.ndarray], lag: int, least_rows: int) -> float:
    """The mean autocorrelation of the columns that are long enough."""
    centred = [each - each.mean(0) for each in changes if len(each) >= least_rows]
    ratios = [(each[lag:] * each[:-lag]).sum(0) / np.maximum(1e-300, (each**2).sum(0)) for each in centred]
    return float(np.mean(ratios)) if ratios else 0.0
