"""The spellings of dates and times. All times are int64 microseconds since 1970."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

NAT = np.iinfo(np.int64).min
MINUTE = 60 * 10**6
CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[ap]m)?"
_STAMP = (
    rf"^'?(?P<day>.*?)(?:(?:t|[\s,_]+)(?P<clock>{CLOCK}|\d\d?\s?[ap]m)|t(?P<packed>\d\d|\d{{4}}|\d{{6}}))"
    r"\s*(?P<offset>z|utc|gmt|(?:utc|gmt)?[+-][01]\d(?::?[0-5]\d)?)?$"
)
# Ten or twelve digits that start with 19 or 20 are a packed date, such as 2024013114.
_UNIX_SECONDS = re.compile(r"(\d{9}|1[0-8]\d{8})(\.\d+)?")
_UNIX_MILLISECONDS = re.compile(r"([3-9]|1\d)\d{11}")
_EXCEL_DAYS = re.compile(r"[2-6]\d{4}(\.\d+)?")
EXCEL_1970 = 25_569
_DAY_START = re.compile(r"\W*(\d|q|mon|tue|wed|thu|fri|sat|sun|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)")
_REWRITES = {
    r"^'|^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+": "",
    r"(\d)(st|nd|rd|th)\b": r"\1",
    r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(r?uary|ch|il|t?ember|e|y|ust|t|ober)?": r"-\1-",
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
    r"(?:19|20)\d{8}": "%Y%m%d%H",
    r"(?:19|20)\d{10}": "%Y%m%d%H%M",
    r"(?:19|20)\d{12}": "%Y%m%d%H%M%S",
}


def parse_stamps(text: pa.Array, dayfirst: bool) -> tuple[np.ndarray, np.ndarray]:
    """The time on the wall and the UTC offset of each stamp, NAT where it is unreadable or states none."""
    text = pc.replace_substring(pc.utf8_lower(text), "\u202f", " ")
    parts = pc.extract_regex(text, _STAMP)
    day = pc.coalesce(pc.struct_field(parts, "day"), text)
    clock = pc.binary_join_element_wise(pc.struct_field(parts, "clock"), pc.struct_field(parts, "packed"), "")
    days = _once_each(day, lambda distinct: _day(distinct, dayfirst))
    clocks = _once_each(clock, _clock)
    wall = np.where((days == NAT) | (clocks == NAT), NAT, days + clocks)
    return wall, _once_each(pc.struct_field(parts, "offset"), _offset)


def looks_like_dates(cells: Sequence[str]) -> np.ndarray:
    text = pc.utf8_trim_whitespace(pa.array(cells, pa.string()))
    is_date = parse_stamps(text, dayfirst=True)[0] != NAT
    return is_date if is_date.all() else is_date | (parse_stamps(text, dayfirst=False)[0] != NAT)


def _once_each(text: pa.Array, parse: Callable[[str], int]) -> np.ndarray:
    encoded = text.fill_null("").dictionary_encode()
    return np.fromiter(map(parse, encoded.dictionary.to_pylist()), np.int64)[encoded.indices.to_numpy()]


def _day(text: str, dayfirst: bool) -> int:
    if not _DAY_START.match(text):  # such as each name of a wide table's header, which the rest would be slow to refuse
        return NAT
    if _UNIX_SECONDS.fullmatch(text):
        return round(float(text) * 1e6)
    if _UNIX_MILLISECONDS.fullmatch(text):
        return int(text) * 1000
    if _EXCEL_DAYS.fullmatch(text):
        return round((float(text) - EXCEL_1970) * 86_400) * 10**6
    for pattern, replacement in _REWRITES.items():
        text = re.sub(pattern, replacement, text)
    for shape, template in _FORMATS.items():
        if re.fullmatch(shape, text):
            with suppress(ValueError):
                day = datetime.strptime(text, template.format(order="%d-%m" if dayfirst else "%m-%d"))
                return (day - datetime(1970, 1, 1)) // timedelta(microseconds=1)
    return NAT


def _clock(text: str) -> int:
    if not (parts := re.match(r"(\d\d?):?(\d\d)?:?([\d.]+)?\s?([ap])?", text.replace(",", "."))):
        return 0
    hour = int(parts[1])
    minute = int(parts[2] or 0)
    second = float(parts[3] or 0)
    half = parts[4]
    if minute >= 60 or second >= 60 or (half and hour > 12):
        return NAT
    if half:
        hour = hour % 12 + 12 * (half == "p")
    time = (60 * hour + minute) * MINUTE + round(second * 1e6)
    return time if time <= 24 * 60 * MINUTE else NAT  # meters often close a day with 24:00


def _offset(text: str) -> int:
    if parts := re.search(r"([+-])(\d\d):?(\d\d)?", text):
        return (-1 if parts[1] == "-" else 1) * (60 * int(parts[2]) + int(parts[3] or 0)) * MINUTE
    return 0 if text else NAT
