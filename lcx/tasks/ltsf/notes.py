"""What a forecasting run's summary says in words."""

from collections.abc import Iterator, Mapping

import pandas as pd
from pandas.tseries.frequencies import to_offset

from lcx.data.table import SeriesTable
from lcx.data.table.grid import DAY, fixed_step, months_per_step

COVERAGE_SLACK = 0.1


def baseline_in_words(table: SeriesTable, season: int) -> str:
    """What seasonal naive repeats."""
    if season == 1:
        return "the last value"
    offset = to_offset(table.frequency)
    cycle = {DAY: "day", 7 * DAY: "week", 364 * DAY: "year"}.get(season * fixed_step(offset))
    cycle = "year" if season * months_per_step(offset) == 12 else cycle
    return f"the last {cycle}" if cycle and not table.is_numbered else f"the last {season} steps"


def verdict(metrics: Mapping[str, float], baseline: str, interval: float) -> Iterator[str]:
    """Sentences on the test. `baseline` is what the baseline repeats, and `interval` the coverage that is aimed at."""
    yield f"The baseline repeats {baseline}."
    name = "mase" if "test/mase" in metrics else "mae"
    own, naive = metrics[f"test/{name}"], metrics[f"baseline/{name}"]
    if own > naive + 1e-3:
        yield f"The model loses to it: its {name.upper()} on the test is {own:.3f}, and the baseline's is {naive:.3f}."
    if (coverage := metrics["test/coverage"]) < interval - COVERAGE_SLACK:
        yield f"The intervals are too narrow: they aim at {interval:.0%} of the test values, and hold {coverage:.0%}."
    if filled := metrics.get("test/filled"):
        yield f"The test's {filled:,.0f} filled values are not scored."


def leaderboard(candidates: pd.DataFrame) -> list[str]:
    """The lines of a table, after an empty one."""
    formats = {"val_sql": "{:.4f}", "val_mase": "{:.4f}", "weight": "{:.2f}", "seconds": "{:.1f}"}
    columns = [
        [name, *("-" if pd.isna(cell) else formats.get(name, "{}").format(cell) for cell in candidates[name])]
        for name in candidates.columns
    ]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    return ["", *("   ".join(row).rstrip() for row in zip(*padded, strict=True))]
