"""The spellings of dates and times. All times are int64 microseconds since 1970."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

NAT = np.iinfo(np.int64).min
MINUTE = 60 * 10**6
CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[ap]m)?"
_STAMP = (
    rf"^'?(?P<day>.*?)(?:(?:t|[\s,_]+)(?P<clock>{CLOCK}|\d\d?\s?[ap]m)|t(?P<packed>\d\d|\d{{4}}|\d{{6}}))"
    r"\s*(?P<offset>z|utc|gmt|(?:utc|gmt)?[+-]\d\d(?::?\d\d)?)?$"
)
_REWRITES = {
    r"^'|^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+": "",
    r"(\d)(st|nd|rd|th)\b": r"\1",
    r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?": r"-\1-",
    r"[\s\xa0/.,-]+": "-",
    r"^-|-$": "",
    r"^q([1-4])-?(\d{4})$": r"\2q\1",
    r"-?q1$": "-01",
    r"-?q2$": "-04",
    r"-?q3$": "-07",
    r"-?q4$": "-10",
    r"^(\d{4})m(\d\d?)$": r"\1-\2",
    r"^(\d{4})-?w(\d\d?)$": r"\1-w\2-1",
}
# strptime is lax about widths (it reads 202411 as 1 January), so a shape guards each format.
_FORMATS = {
    r"\d{4}-\d\d?-\d\d?": "%Y-%m-%d",
    r"\d\d?-\d\d?-\d{4}": "{order}-%Y",
    r"\d\d?-\d\d?-\d\d": "{order}-%y",
    r"\d\d?-\D{3}-\d{4}": "%d-%b-%Y",
    r"\d\d?-\D{3}-\d\d": "%d-%b-%y",
    r"\D{3}-\d\d?-\d{4}": "%b-%d-%Y",
    r"\d{4}-\D{3}-\d\d?": "%Y-%b-%d",
    r"\d{4}-\d\d?": "%Y-%m",
    r"\d\d?-\d{4}": "%m-%Y",
    r"\D{3}-\d{4}": "%b-%Y",
    r"\D{3}-\d\d": "%b-%y",
    r"\d{4}-\D{3}": "%Y-%b",
    r"\d{4}-w\d\d?-\d": "%G-w%V-%u",
    r"[12]\d{3}": "%Y",
    r"[12]\d{5}": "%Y%m",
    r"[12]\d{7}": "%Y%m%d",
    r"(?:19|20)\d{10}": "%Y%m%d%H%M",
    r"(?:19|20)\d{12}": "%Y%m%d%H%M%S",
}


def parse_stamps(text: pa.Array, dayfirst: bool) -> tuple[np.ndarray, np.ndarray]:
    """The time on the wall and the UTC offset of each stamp, NAT where it is unreadable or states none."""
    text = pc.replace_substring(pc.utf8_lower(text), "\u202f", " ")
    parts = pc.extract_regex(text, _STAMP)
    day = pc.coalesce(pc.struct_field(parts, "day"), text)
    clock = pc.binary_join_element_wise(pc.struct_field(parts, "clock"), pc.struct_field(parts, "packed"), "")
    days = _once_each(day, lambda distinct: _days(distinct, dayfirst))
    clocks = _once_each(clock, _clocks)
    wall = np.where((days == NAT) | (clocks == NAT), NAT, days + clocks)
    return wall, _once_each(pc.struct_field(parts, "offset"), _offsets)


def looks_like_dates(cells: Sequence[str]) -> np.ndarray:
    text = pc.utf8_trim_whitespace(pa.array(cells, pa.string()))
    is_date = parse_stamps(text, dayfirst=True)[0] != NAT
    return is_date if is_date.all() else is_date | (parse_stamps(text, dayfirst=False)[0] != NAT)


def _once_each(text: pa.Array, parse: Callable[[pd.Series], np.ndarray]) -> np.ndarray:
    encoded = text.fill_null("").dictionary_encode()
    return parse(pd.Series(encoded.dictionary.to_pylist(), dtype=object))[encoded.indices.to_numpy()]


def _days(text: pd.Series, dayfirst: bool) -> np.ndarray:
    days = np.full(len(text), NAT)
    # Unix time in seconds and in milliseconds, and Excel's count of days.
    for shape, unit, origin in (
        (r"\d{9,10}(?:\.\d+)?", 1, 0),
        (r"\d{12,13}", 1e-3, 0),
        (r"[2-6]\d{4}(?:\.\d+)?", 86400, 25569),
    ):
        if (fits := text.str.fullmatch(shape).to_numpy(bool)).any():
            seconds = (text[fits].to_numpy(float) - origin) * unit
            days[fits] = np.rint(np.round(seconds, 0 if origin else 3) * 1e6)
    for pattern, replacement in _REWRITES.items():
        text = text.str.replace(pattern, replacement, regex=True)
    for shape, template in _FORMATS.items():
        if (fits := text.str.fullmatch(shape).to_numpy(bool)).any():
            form = template.format(order="%d-%m" if dayfirst else "%m-%d")
            days[fits] = pd.to_datetime(text[fits], format=form, errors="coerce").to_numpy("M8[us]").view(np.int64)
    return days


def _clocks(text: pd.Series) -> np.ndarray:
    parts = text.str.replace(",", ".").str.extract(r"(\d\d?):?(\d\d)?:?([\d.]+)?\s?([ap])?")
    hour, minute, second = parts[[0, 1, 2]].astype(float).fillna(0).to_numpy().T
    has_half = parts[3].notna().to_numpy()
    minutes = 60 * np.where(has_half, hour % 12 + 12 * (parts[3] == "p").to_numpy(bool), hour) + minute
    # Meters often close a day with 24:00.
    is_valid = (minute < 60) & (second < 60) & (minutes + second / 60 <= 24 * 60) & ~(has_half & (hour > 12))
    return np.where(is_valid, np.rint(minutes * MINUTE + second * 1e6).astype(np.int64), NAT)


def _offsets(text: pd.Series) -> np.ndarray:
    hours, minutes = text.str.extract(r"(\d\d):?(\d\d)?").astype(float).fillna(0).to_numpy(np.int64).T
    sign = np.where(text.str.contains("-"), -1, 1)
    return np.where((text == "") | (hours > 23), NAT, sign * (60 * hours + minutes) * MINUTE)
