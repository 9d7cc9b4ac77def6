"""What the stamps alone say about a step: its place in the day, the week and the year, and public holidays."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import holidays
import numpy as np
import pandas as pd

from lcx.core.errors import UserError

DAY = pd.Timedelta(days=1)


class Feature(NamedTuple):
    codes: int
    code: Callable[[pd.DatetimeIndex], pd.Index]
    shortest_step: pd.Timedelta
    longest_step: pd.Timedelta
    least_span: pd.Timedelta
    """Of the training rows. With less, a code would name a stretch of them instead of a phase that returns."""


FEATURES = {
    "half hour": Feature(48, lambda times: 2 * times.hour + times.minute // 30, 0 * DAY, DAY / 25, 4 * DAY),
    "hour": Feature(24, lambda times: times.hour, DAY / 24, DAY / 2, 4 * DAY),
    "weekday": Feature(7, lambda times: times.weekday, 0 * DAY, DAY, 21 * DAY),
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


def calendar_codes(times: pd.DatetimeIndex, features: Sequence[str]) -> np.ndarray:
    """[time, features], by the clock of the stamps' own zone."""
    codes = np.empty((len(times), len(features)), np.int8)
    for index, name in enumerate(features):
        codes[:, index] = FEATURES[name].code(times)
    return codes


def holiday_share(times: pd.DatetimeIndex, region: str) -> np.ndarray:
    """The share of each step's days that are public holidays. It is 0 or 1 for steps of a day or less."""
    days = times.tz_localize(None).normalize()
    last_step = max(DAY, days[-1] - days[-2])
    every_day = pd.date_range(days[0], days[-1] + last_step)
    dates = _holidays(region, every_day[0].year, every_day[-1].year)
    before = np.concatenate([[0], every_day.isin(dates).cumsum()])
    first = (days - days[0]).days.to_numpy()
    end = np.maximum(first + 1, np.append(first[1:], len(every_day) - 1))
    if np.median(end - first) < 2:  # a Friday among business days does not stand for its weekend
        end = first + 1
    return (before[end] - before[first]) / (end - first)


@cache
def _holidays(region: str, first_year: int, last_year: int) -> pd.DatetimeIndex:
    country, _, subdivision = region.upper().partition("-")
    known = holidays.list_supported_countries()
    if country not in known:
        raise UserError(f"data.holidays={region} is no country's ISO 3166 code. Write it like US, or like DE-BY.")
    spelled = {name.upper(): name for name in known[country]}
    if subdivision and subdivision not in spelled:
        raise UserError(f"data.holidays={region}: the regions of {country} are {', '.join(known[country]) or 'none'}.")
    years = range(first_year, last_year + 1)
    return pd.DatetimeIndex(list(holidays.country_holidays(country, spelled.get(subdivision), years)))
