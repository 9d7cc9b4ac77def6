"""What the stamps alone say about a step: its place in the day, the week and the year, and public holidays."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from lcx.core.errors import UserError

DAY = pd.Timedelta(days=1)
FRIDAY = 4


class Feature(NamedTuple):
    codes: int
    code: Callable[[pd.DatetimeIndex], pd.Index]
    shortest_step: pd.Timedelta
    longest_step: pd.Timedelta
    least_span: pd.Timedelta
    """The time that the training rows must span. With less, a code would name a stretch of them, not a phase."""


FEATURES = {
    "half hour": Feature(48, lambda times: 2 * times.hour + times.minute // 30, 0 * DAY, DAY / 25, 4 * DAY),
    "hour": Feature(24, lambda times: times.hour, DAY / 24, DAY / 2, 4 * DAY),
    "weekday": Feature(7, lambda times: times.day_of_week, 0 * DAY, DAY, 21 * DAY),
    "day of month": Feature(31, lambda times: times.day - 1, DAY, DAY, 700 * DAY),
    "month": Feature(12, lambda times: times.month - 1, 0 * DAY, 100 * DAY, 700 * DAY),
}


def features_for(training_times: pd.DatetimeIndex) -> list[str]:
    """The features that vary at this spacing, and come round often enough in the longest series' training rows."""
    if len(training_times) < 2:
        return []
    step = pd.Series(training_times).diff().median()
    span = training_times[-1] - training_times[0]
    return [
        name
        for name, feature in FEATURES.items()
        if feature.shortest_step <= step <= feature.longest_step and span >= feature.least_span
    ]


def zone_name(times: pd.DatetimeIndex) -> str | None:
    return None if times.tz is None else str(times.tz)


def on_the_trained_clock(times: pd.DatetimeIndex, zone: str | None) -> pd.DatetimeIndex:
    """A file whose offsets change is read in UTC, and a part of it with one offset in that. Both must give one code."""
    zones = {zone_name(times), zone}
    return times.tz_convert(zone) if "UTC" in zones and None not in zones else times


def calendar_codes(times: pd.DatetimeIndex, features: Sequence[str]) -> np.ndarray:
    """[time, features], by the clock of the stamps' own zone."""
    codes = np.empty((len(times), len(features)), np.int8)
    for index, name in enumerate(features):
        codes[:, index] = FEATURES[name].code(times)
    return codes


def holiday_share(times: pd.DatetimeIndex, region: str) -> np.ndarray:
    """The share of each step's days that are public holidays. It is 0 or 1 for steps of a day or less.

    A stamp begins its step, unless the steps are weeks that are stamped on Friday, Saturday or Sunday, or longer
    periods that are stamped on a month's last day.
    """
    days = times.tz_localize(None).normalize()
    steps = pd.Series(days).diff().bfill()
    if steps.median() < 2 * DAY:  # a Friday among business days does not stand for its weekend
        first = days
        end = days + DAY
    elif days.is_month_end.all() or ((steps == 7 * DAY).all() and days[0].day_of_week >= FRIDAY):
        end = days + DAY
        first = end[:-1].insert(0, end[0] - steps.iloc[0])
    else:
        first = days
        end = days[1:].insert(len(days) - 1, days[-1] + steps.iloc[-1])
    dates = _holidays(region, first[0].year, end[-1].year)
    return (dates.searchsorted(end) - dates.searchsorted(first)) / (end - first).days.to_numpy()


@cache
def _holidays(region: str, first_year: int, last_year: int) -> pd.DatetimeIndex:
    import holidays  # which most runs need not wait for

    country, _, subdivision = region.upper().partition("-")
    known = holidays.list_supported_countries()
    if country not in known:
        raise UserError(f"data.holidays={region} is no country's ISO 3166 code. Write it like US, or like DE-BY.")
    spelled = {name.upper(): name for name in known[country]}
    if subdivision and subdivision not in spelled:
        raise UserError(f"data.holidays={region}: the regions of {country} are {', '.join(known[country]) or 'none'}.")
    years = range(first_year, last_year + 1)
    return pd.DatetimeIndex(sorted(holidays.country_holidays(country, spelled.get(subdivision), years)))
