"""Finds the time axis: a column of dates, a date split over columns, or step numbers."""

import re
from collections.abc import Container
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lcx.core.errors import UserError
from lcx.data.table.cells import Coded, as_labels, as_text, combine
from lcx.data.table.dates import CLOCK, looks_like_dates
from lcx.data.table.faults import override
from lcx.data.table.header import TIME_NAME
from lcx.data.table.numbers import holds_numbers
from lcx.data.table.options import TableFormat, as_list, covariate_roles
from lcx.data.table.steps import STEP_NUMBER, parse_steps

_STEP_NAME = re.compile(r"(?i)(time[ _]?)?(step|idx|index)|tick|cycle")
_AXIS_NAME = re.compile(rf"{_STEP_NAME.pattern}|t|ds|ts|date|time|timestamp|period|epoch|month|week|day|hour")
# The names that each part of a date goes by, and the cells that it may hold.
_PARTS = {
    "year": ("year|yr|yyyy", r"\d{4}"),
    "month": ("month|mon|mo|mnth|mm", r"0?[1-9]|1[0-2]|[a-z]{3,9}\.?"),
    "quarter": ("quarter|qtr", r"q?[1-4]"),
    "day": ("day|date|dy|dd|day[ _]?of[ _]?month", r"[0-3]?\d"),
    "hour": ("hour|hr|hh|hour[ _]?(ending|of[ _]?day)", r"[01]?\d|2[0-4]"),
    "minute": ("minute|min", r"[0-5]?\d"),
    "second": ("second|sec", r"[0-5]?\d"),
}
_DATE_PARTS = ("year", "month", "day")
_CLOCK_PARTS = ("hour", "minute", "second")
_MIDNIGHT = r" 00:00:00(\.0+)?$"

Columns = dict[str, pa.ChunkedArray]
Samples = dict[str, pa.Array]


@dataclass(frozen=True)
class Axis:
    time: Coded
    sources: list[str]  # the columns that it is made of
    is_numbered: bool = False


def time_sources(time_column: str | None, names: Container[str]) -> list[str]:
    """The columns that data.time_column names: one, or the parts of a date joined by +."""
    return as_list(time_column) if time_column is None or time_column in names else time_column.split("+")


def find_axis(columns: Columns, samples: Samples, options: TableFormat) -> Axis:
    taken = {*as_list(options.id_column), *as_list(options.targets)}
    usable = [name for name in columns if name not in taken and len(samples[name])]
    free = [name for name in usable if name not in covariate_roles(options)]  # a covariate can be a part, but no more
    parts = _find_parts(usable, samples)

    sources = time_sources(options.time_column, columns) or _find_written_dates(free, samples)
    if "year" in parts and ("month" in parts or "quarter" in parts):
        sources = sources or _find_packed_dates(free, samples)
        if sources in ([], [parts["year"]]):
            sources = _date_sources(parts)
    sources = sources or [_find_numbers(free, samples)]

    if len(sources) > 1:
        is_quarter = bool(re.fullmatch(_PARTS["quarter"][0], sources[1], re.IGNORECASE))
        time = _join_parts([Coded.of(name, columns[name]) for name in sources], is_quarter)
    else:
        time = Coded.of(sources[0], columns[sources[0]])
        if _holds_steps(time, samples[time.name]) if options.numbered is None else options.numbered:
            return Axis(time, sources, is_numbered=True)
    if len(sources) > len(_DATE_PARTS) or (len(sources) == 1 and not _are_bare_dates(samples[sources[0]])):
        return Axis(time, sources)

    others = [name for name in free if name not in sources]
    if clock := _find_clock(others, samples):
        return Axis(_with_clock(time, [Coded.of(clock, columns[clock])]), [*sources, clock])
    clock_parts = [Coded.of(name, columns[name]) for name in _leading(parts, _CLOCK_PARTS) if name not in sources]
    if clock_parts and _divides_days(time, clock_parts[0]):
        return Axis(_with_clock(time, clock_parts), [*sources, *(part.name for part in clock_parts)])
    return Axis(time, sources)


def may_be_time(name: str, sample: pa.Array) -> bool:
    """Whether a column's name or first cells suggest a time axis."""
    return bool(TIME_NAME.fullmatch(name) or _AXIS_NAME.fullmatch(name)) or (
        not holds_numbers(sample) and _are_dates(sample)
    )


def _share(sample: pa.Array, pattern: str) -> float:
    return pc.mean(pc.match_substring_regex(sample, f"^({pattern})$", ignore_case=True)).as_py() or 0.0


def _are_dates(sample: pa.Array) -> bool:
    return bool(looks_like_dates(sample.to_pylist()).mean() >= 0.5)


def _are_bare_dates(sample: pa.Array) -> bool:
    return _share(sample, r"[^:]*( 00:00:00(\.0+)?)?") == 1


def _at_most_one(found: list[str]) -> list[str]:
    if len(found) > 1:
        example = override("time_column", found[0])
        raise UserError(f"several columns hold dates or steps: {', '.join(found)}. Choose one, such as {example}.")
    return found


def _find_written_dates(free: list[str], samples: Samples) -> list[str]:
    return _at_most_one([name for name in free if not holds_numbers(samples[name]) and _are_dates(samples[name])])


def _find_packed_dates(free: list[str], samples: Samples) -> list[str]:
    """The column of numbers, such as 20240131 or Unix times, that a year and a month beside it only restate."""
    long = [name for name in free if TIME_NAME.fullmatch(name) and _share(samples[name], r"\d{5,}(\.\d+)?") > 0.5]
    return _at_most_one([name for name in long if _are_dates(samples[name])])


def _find_numbers(free: list[str], samples: Samples) -> str:
    """Any measurement can pass for a year, a Unix time or a step, so numbers count only under a name that says so."""
    found = [name for name in free if TIME_NAME.fullmatch(name) and _are_dates(samples[name])]
    found = found or [name for name in free if _AXIS_NAME.fullmatch(name) and _share(samples[name], STEP_NUMBER) > 0.5]
    if not _at_most_one(found):
        seen = ", ".join(f"{name!r} starts with {samples[name][0].as_py()[:40]!r}" for name in free[:3])
        raise UserError(
            f"no column holds dates such as 2024-01-31 or 2024-01-31 14:00{f' ({seen})' if seen else ''}. "
            "Add one, or name a column of dates or step numbers with data.time_column."
        )
    return found[0]


def _holds_steps(time: Coded, sample: pa.Array) -> bool:
    """Whole numbers are steps unless they could all be years, packed dates, or Excel's or Unix times."""
    if _share(sample, STEP_NUMBER) <= 0.5:
        return False
    steps, is_read = parse_steps(time.distinct)
    if not is_read.any():
        return False
    low = steps[is_read].min()
    high = steps[is_read].max()
    if low < 1000 or _STEP_NAME.fullmatch(time.name):
        return True
    return bool(high < 100_000 and not looks_like_dates([str(low), str(high)]).all())


def _find_parts(names: list[str], samples: Samples) -> dict[str, str]:
    """The column that holds each part of a date."""
    has_max = any(name.lower() == "max" for name in names)
    parts = {}
    for part, (spellings, cells) in _PARTS.items():
        for name in filter(re.compile(spellings, re.IGNORECASE).fullmatch, names):
            if not (has_max and name.lower() == "min") and _share(as_labels(samples[name]), cells) > 0.5:
                parts[part] = name
    return parts


def _leading(parts: dict[str, str], order: tuple[str, ...]) -> list[str]:
    """The columns of the parts in `order`, up to the first that the table lacks."""
    count = next((i for i, part in enumerate(order) if part not in parts), len(order))
    return [parts[part] for part in order[:count]]


def _date_sources(parts: dict[str, str]) -> list[str]:
    return _leading(parts, _DATE_PARTS + _CLOCK_PARTS) if "month" in parts else [parts["year"], parts["quarter"]]


def _cells(columns: list[Coded]) -> tuple[np.ndarray, list[pa.Array]]:
    """A code for each row, and each column's text in each distinct combination."""
    codes, indices = combine(columns)
    return codes, [as_labels(column.distinct).take(index) for column, index in zip(columns, indices, strict=True)]


def _clock_text(parts: list[pa.Array]) -> pa.Array:
    """Hours, minutes and seconds as a time of day. A blank one leaves it unreadable."""
    padded = [pc.replace_substring_regex(part, r"^(\d)$", r"0\1") for part in parts]
    return pc.binary_join_element_wise(*padded, *["00"] * (len(parts) == 1), ":")


def _join_parts(columns: list[Coded], is_quarter: bool) -> Coded:
    """A year and a quarter, or a year, a month, a day, an hour, a minute and a second as far as they go."""
    codes, cells = _cells(columns)
    date, clock = cells[: len(_DATE_PARTS)], cells[len(_DATE_PARTS) :]
    # With a short year or a part left out, the rest would read as another date.
    date[0] = pc.replace_substring_regex(date[0], r"^(\d{0,3})$", r"?\1")
    date = [pc.if_else(pc.equal(part, ""), "?", part) for part in date]
    if is_quarter:
        date[1] = pc.replace_substring_regex(date[1], r"^(\d)$", r"Q\1")
    text = pc.binary_join_element_wise(*date, "-")
    if clock:
        text = pc.binary_join_element_wise(text, _clock_text(clock), " ")
    return Coded("+".join(column.name for column in columns), text, codes)


def _find_clock(names: list[str], samples: Samples) -> str | None:
    """The column of times of day that completes bare dates."""
    with_colons = (name for name in names if any(":" in cell for cell in samples[name].to_pylist()))
    return next((name for name in with_colons if _share(samples[name], CLOCK) > 0.5), None)


def _divides_days(dates: Coded, hours: Coded) -> bool:
    """Whether each date comes with the same hours, unlike the hour of a day's peak."""
    pairs = len(combine([dates, hours])[1][0])
    return pairs >= 1.5 * len(dates.distinct) and 2 * pairs >= len(dates.distinct) * len(hours.distinct)


def _with_clock(dates: Coded, clock: list[Coded]) -> Coded:
    """Adds a time of day, or its parts, to dates."""
    codes, (days, *cells) = _cells([dates, *clock])
    is_whole = pc.any(pc.match_substring(as_text(clock[0].distinct), ":")).as_py()
    days = pc.replace_substring_regex(days, _MIDNIGHT, "")
    text = pc.binary_join_element_wise(days, cells[0] if is_whole else _clock_text(cells), " ")
    return Coded(dates.name, text, codes)
