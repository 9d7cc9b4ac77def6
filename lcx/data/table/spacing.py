"""Chooses a table's grid and its clock, and puts jittered stamps on them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.tseries.offsets import BaseOffset

from lcx.data.table.grid import DAY, Grid, best_grid, fixed_step
from lcx.data.table.jitter import round_steps, snap
from lcx.data.table.rows import Rows

MARGIN = 800 * DAY  # a calendar reaches this far past the table, so that its end stamps have neighbours


@dataclass(frozen=True)
class Spacing:
    grid: Grid
    local_clock: bool  # steps follow the local clock instead of elapsed time
    stamps: np.ndarray  # of each row, on that clock
    moved: int  # stamps that were slightly off the grid


def find_spacing(rows: Rows, frequency: BaseOffset | None) -> Spacing:
    """The spacing that fits the longest series."""
    grid, cost = _fit(rows, rows.stamps.wall, frequency)
    local_clock = False
    if rows.stamps.zone is not None:
        elapsed, elapsed_cost = _fit(rows, rows.stamps.instants, frequency)
        local_clock = cost < elapsed_cost or (cost == elapsed_cost and not grid.is_subdaily)
        grid = grid if local_clock else elapsed

    written = stamps = rows.stamps.wall if local_clock else rows.stamps.instants
    moved = 0
    for members in rows.members.values() if grid.ticks is None and not rows.is_numbered else []:
        own = written[members]
        if (snapped := snap(own, grid.stride)) is not own:
            stamps = written.copy() if stamps is written else stamps
            stamps[members] = snapped
            moved += int(np.count_nonzero(snapped != own))
    return Spacing(grid, local_clock, stamps, moved)


def _fit(rows: Rows, clock: np.ndarray, frequency: BaseOffset | None) -> tuple[Grid, int]:
    """The best grid on one clock, and its cost."""
    distinct = np.unique(clock[rows.longest])
    span = clock.min(where=rows.is_placed, initial=distinct[0]) - MARGIN, clock.max() + MARGIN
    grid = best_grid(distinct, span, frequency)
    fits = [(grid, grid.cost(distinct))]
    if grid.misfit(distinct)[0] and not rows.is_numbered:
        for step in round_steps(distinct) if frequency is None else filter(None, [fixed_step(frequency)]):
            snapped = np.unique(snap(distinct, step))
            grid = best_grid(snapped, span, pd.offsets.Micro(step))
            fits.append((grid, grid.cost(snapped)))
    return min(fits, key=lambda fit: fit[1])
