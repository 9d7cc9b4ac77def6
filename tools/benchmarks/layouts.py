"""The tables of docs/results.md in which the cases' rows stand."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean

import pages
from benchmarks.measure import LIMIT, Row

Cells = dict[str, str]
"""One row of a table, by heading."""


def amount(value: float, unit: str) -> str:
    if unit == "":
        return f"{value:.3g}"
    if unit != "s":
        return f"{value / 1e6:,.1f} MB"
    value, unit = (value, "s") if value >= 1 else (1e3 * value, "ms")
    return f"{value:.{2 if value < 1 else 1 if value < 10 else 0}f} {unit}"


def in_words(ratio: float, unit: str) -> str:
    """`ratio` is the rival's figure over lcx's."""
    if unit != "s":
        return f"{1 / ratio:.1%} of it"
    if round(ratio, 2) == 1:
        return "As fast"
    return f"{ratio:.3g} times as fast" if ratio >= 1 else f"{1 / ratio:.3g} times as long"


def beside_rivals(rows: Sequence[Row]) -> list[Cells]:
    def cells(row: Row) -> Cells:
        ratio, theirs = row.theirs / row.ours, amount(row.theirs, row.unit)
        found = {"Measurement": row.case, "lcx": amount(row.ours, row.unit), "Rival": "", "Ratio": "", "Target": ""}
        if row.rival != LIMIT:
            found |= {"Rival": f"{row.rival}: {theirs}", "Ratio": in_words(ratio, row.unit)}
        if row.target is not None:
            target = f"Under {theirs}" if row.rival == LIMIT else in_words(row.target, row.unit)
            found["Target"] = f"{target}: {'met' if ratio >= row.target else 'missed'}"
        return found

    return [cells(row) for row in rows]


def growth(rows: Sequence[Row]) -> list[Cells]:
    return [
        {
            "Mixer": f"`{mixer}`",
            "Time": amount(time.ours, time.unit),
            "Growth of the time": f"{time.theirs / time.ours:.1f} times",
            "Peak memory": f"{memory.ours / 1e6:.0f} MB",
            "Growth of the memory": f"{memory.theirs / memory.ours:.1f} times",
        }
        for mixer, (time, memory) in _by_subject(rows).items()
    ]


def against_fno(rows: Sequence[Row]) -> list[Cells]:
    return [
        {
            "Equation and training time": family,
            "MSE: lcx": f"{mse.ours:.3g}",
            "MSE: FNO": f"{mse.theirs:.3g}",
            "VRMSE: lcx": f"{vrmse.ours:.3g}",
            "VRMSE: FNO": f"{vrmse.theirs:.3g}",
            "A step: lcx": f"{1e3 * step.ours:.2f} ms",
            "A step: solver": f"{1e3 * step.theirs:.2f} ms",
        }
        for family, (mse, vrmse, step) in _by_subject(rows).items()
    ]


def prices(rows: Sequence[Row]) -> list[Cells]:
    """From rows whose cases read "FORECASTER on MARKET: MEASURE". The rivals come first."""
    scores: dict[str, dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    for is_ours in (False, True):
        for row in rows:
            subject, measure = row.case.split(": ")
            name, market = subject.split(" on ")
            scores[f"`{name}`" if is_ours else row.rival][measure][market] = row.ours if is_ours else row.theirs

    def cells(name: str, measures: dict[str, dict[str, float]]) -> Cells:
        times = measures.pop("time", {}).values()
        errors = [by_market | {"Mean": fmean(by_market.values())} for by_market in measures.values()]
        return (
            {"Forecaster": name}
            | {market: ", ".join(f"{error[market]:.3f}" for error in errors) for market in errors[0]}
            | {"Time for a market": f"{min(times):.0f} to {max(times):.0f} s" if times else ""}
        )

    return [cells(*each) for each in scores.items()]


def _by_subject(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """The rows by what their cases say before the colon."""
    grouped = defaultdict(list)
    for row in rows:
        grouped[row.case.partition(":")[0]].append(row)
    return grouped


SHARED = {
    "kernel_speed": ("dense", "sparse", "scale_invariant", "decode", "scan", "ssd"),
    "training_speed": ("training", "recurrent", "emulator", "peers", "horizon"),
    "inference_speed": ("loaded", "prompts", "decoding", "memory"),
    "command_speed": ("startup", "photos", "search"),
}
"""By table, the cases that share it."""
OWN: dict[str, tuple[str, Callable[[Sequence[Row]], list[Cells]]]] = {
    "mixers": ("mixer_growth", growth),
    "fno": ("fno", against_fno),
    "forecasting": ("prices", prices),
}
"""By case, the table that it has to itself, and that table's layout."""
TABLES = [*SHARED, *(table for table, _ in OWN.values())]


def with_case(page: str, case: str, rows: Sequence[Row], machine: str) -> str:
    """The page with this case's rows in place of its old ones. The rows of other cases stay."""
    if case in OWN:
        name, layout = OWN[case]
        table = _measured_on(machine, layout(rows))
    else:
        (name,) = (name for name, cases in SHARED.items() if case in cases)
        kept = [cells for cells in pages.rows_of(page, name) if cells["Case"] != f"`{case}`"]
        fresh = [{"Case": f"`{case}`"} | cells for cells in _measured_on(machine, beside_rivals(rows))]
        table = sorted(kept + fresh, key=lambda cells: SHARED[name].index(cells["Case"].strip("`")))
    return pages.with_table(page, name, pages.table(table[0], (cells.values() for cells in table)))


def _measured_on(machine: str, table: Sequence[Cells]) -> list[Cells]:
    """A case names its machine once, in its first row."""
    return [cells | {"Machine": "" if place else machine} for place, cells in enumerate(table)]
