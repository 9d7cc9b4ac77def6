"""The time column as points in time: the order of day and month, offsets and clock changes."""

from dataclasses import dataclass
from datetime import UTC, timedelta, timezone, tzinfo
from typing import Literal
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd
import pyarrow as pa

from lcx.core.errors import UserError, suggest
from lcx.data.table.cells import Coded, as_text
from lcx.data.table.dates import NAT, parse_stamps
from lcx.data.table.faults import Faults
from lcx.data.table.grid import DAY, as_index, best_grid
from lcx.data.table.options import TableFormat
from lcx.data.table.steps import STEP, parse_steps


@dataclass(frozen=True)
class Stamps:
    """Microseconds for each row, NAT where the row has no usable stamp."""

    wall: np.ndarray  # what the local clock showed
    instants: np.ndarray  # UTC; the same as `wall` when there is no zone
    zone: tzinfo | None
    local_zone: tzinfo | None  # labels wall times. Changing offsets name no zone, so then it is the latest offset
    dayfirst: bool | None


def read_steps(time: Coded, has_values: np.ndarray, faults: Faults) -> Stamps:
    """The stand-in stamps of a column of step numbers."""
    steps, is_read = parse_steps(time.distinct)
    if len(rows := np.flatnonzero(~is_read[time.codes] & has_values)):
        remedy = "Write whole numbers, or delete those rows."
        faults.add("Unreadable step numbers", len(rows), rows[0], time.name, time[rows[0]], remedy)
    by_row = np.where(is_read, steps * STEP, NAT)[time.codes]
    return Stamps(by_row, by_row, None, None, None)


def read_stamps(
    time: Coded, series: np.ndarray, has_values: np.ndarray, options: TableFormat, faults: Faults
) -> Stamps:
    def report(kind: str, is_faulty: np.ndarray, remedy: str) -> None:
        # A row with neither a stamp nor a value is spacing or a footnote.
        if is_faulty.any() and len(rows := np.flatnonzero(is_faulty[time.codes] & has_values)):
            faults.add(kind, len(rows), rows[0], time.name, time[rows[0]], remedy)

    zone = _named_zone(options.timezone)
    dayfirst = options.dayfirst
    if pa.types.is_timestamp(time.distinct.type):
        typed = pd.DatetimeIndex(time.distinct.to_pandas())
        zone = zone or typed.tz
        wall = _micros(typed)
        offsets = np.full(len(wall), 0 if typed.tz else NAT)
    else:
        wall, offsets, is_ambiguous, dayfirst = _parse(as_text(time.distinct), dayfirst)
        remedy = "Set data.dayfirst=true if the day comes first, or data.dayfirst=false if the month does."
        report("Ambiguous dates", is_ambiguous, remedy)
        years = as_index(wall).year
        if (years.min(), years.max()) == (1969, 2068):  # two-digit years wrap around here
            report("Years of unclear century", np.asarray(years == 2068), "Write years with four digits.")
    remedy = "Write them like 2024-01-31 14:00, or delete those rows."
    report("Unreadable stamps", wall == NAT, remedy + " Check data.dayfirst." * (options.dayfirst is not None))

    is_aware = (wall != NAT) & (offsets != NAT)
    is_naive = (wall != NAT) & (offsets == NAT)
    instants = np.where(is_aware, wall - offsets, NAT)
    if zone is None and not is_aware.any():
        by_row = wall[time.codes]
        return Stamps(by_row, by_row, None, None, dayfirst)
    if zone is None:
        report("Stamps with no UTC offset", is_naive, "Others have one. Name their zone, as in data.timezone=UTC.")
        latest = timezone(timedelta(microseconds=int(offsets[instants.argmax()])))
        zone = latest if np.ptp(offsets[is_aware]) == 0 else UTC
        return Stamps(np.where(is_aware, wall, NAT)[time.codes], instants[time.codes], zone, latest, dayfirst)

    are_dates = not (wall[is_naive] % DAY).any()  # a day exists even where the clocks skip its midnight
    skipped: Literal["shift_forward", "NaT"] = "shift_forward" if are_dates else "NaT"
    one, other = (
        _micros(as_index(wall).tz_localize(zone, ambiguous=np.full(len(wall), is_summer), nonexistent=skipped))
        for is_summer in (True, False)
    )
    earlier, later = (np.where(is_naive, pick(one, other), instants) for pick in (np.minimum, np.maximum))
    report("Stamps in an hour that the clocks skipped", is_naive & (one == NAT), "Check data.timezone.")
    converted = _micros(as_index(earlier).tz_localize(UTC).tz_convert(zone).tz_localize(None))
    wall = np.where(is_naive & (one != NAT), wall, converted)
    instants = earlier[time.codes]
    if (is_twofold := earlier != later).any():
        rows = _second_passes(time, wall, is_twofold, series, faults)
        instants[rows] = later[time.codes[rows]]
    return Stamps(wall[time.codes], instants, zone, zone, dayfirst)


def _named_zone(name: str | None) -> tzinfo | None:
    if name is None:
        return None
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise UserError(f"data.timezone={name} is unknown. {suggest(name, sorted(available_timezones()))}") from None


def _micros(times: pd.DatetimeIndex) -> np.ndarray:
    """UTC if `times` has a zone."""
    return (times.tz_convert(None) if times.tz else times).to_numpy("M8[us]").view(np.int64)


def _parse(text: pa.Array, dayfirst: bool | None) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool | None]:
    """Wall times, offsets, which stamps have two plausible readings, and the order taken, if it made a difference."""
    wall, offsets = parse_stamps(text, dayfirst is not False)
    settled = np.zeros(len(wall), bool)
    if dayfirst is not None or np.array_equal(wall, swapped := parse_stamps(text, dayfirst=False)[0]):
        return wall, offsets, settled, dayfirst
    if surplus := np.count_nonzero(wall != NAT) - np.count_nonzero(swapped != NAT):
        return wall if surplus > 0 else swapped, offsets, settled, bool(surplus > 0)
    # The firsts of several years' months are not the first twelve days of each January.
    (worse, _), (better, likelier) = sorted(((_coverage(each), each) for each in (wall, swapped)), key=lambda x: x[0])
    return likelier, offsets, settled if worse < 0.5 and better >= 0.8 else wall != swapped, likelier is wall


def _coverage(wall: np.ndarray) -> float:
    """The share of the best grid's steps that have a stamp."""
    stamps = np.unique(wall[wall != NAT])
    if len(stamps) < 2:
        return 1.0
    strays, gaps = best_grid(stamps, (stamps[0], stamps[-1]), None).misfit(stamps)
    return (len(stamps) - strays) / (len(stamps) + gaps)


def _second_passes(
    time: Coded, wall: np.ndarray, is_twofold: np.ndarray, series: np.ndarray, faults: Faults
) -> np.ndarray:
    """The rows that belong to the second pass through a repeated hour. Only the order of rows can tell."""
    rows = np.flatnonzero(np.isin(wall // DAY, wall[is_twofold] // DAY)[time.codes])
    codes = time.codes[rows]
    frame = pd.DataFrame({"series": series[rows], "wall": wall[codes], "twofold": is_twofold[codes]}, index=rows)
    second: list[int] = []
    for _, day in frame.groupby(["series", frame["wall"] // DAY]):
        around, within = day["wall"][~day["twofold"]], day["wall"][day["twofold"]]
        if within.duplicated().any() and not (around.is_monotonic_increasing or around.is_monotonic_decreasing):
            remedy = "The rows are in no order of time. Sort them as recorded, or add UTC offsets to the stamps."
            row = within.index[0]
            faults.add("Stamps in an hour that the clocks repeated", len(within), row, time.name, time[row], remedy)
        is_newest_first = day["wall"].iloc[0] > day["wall"].iloc[-1]
        second.extend(within.index[within.duplicated(keep="last" if is_newest_first else "first")])
    return np.array(second, int)
