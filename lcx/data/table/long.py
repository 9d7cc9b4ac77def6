"""Infers the columns that name the series of a long table."""

import re
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import pyarrow as pa

from lcx.data.table.cells import Coded, combine
from lcx.data.table.numbers import holds_numbers

ID_NAME = re.compile(r"(?i:(.*[ _.-])?(id|uuid|guid)|series|item|sku)|.*[a-z]I[dD]")
_GROUP_NAME = re.compile(r"(?i)(store|shop|site|station|product|dept|department)([ _]?(no|nr|nbr|number|code))?")
MAX_CANDIDATES = 8
MAX_ID_COLUMNS = 4
SAMPLE_ROWS = 50_000
SAMPLE_STAMPS = 8  # at least
MIN_RUN = 10  # rows, on average, of series that follow one another


def find_ids(time: Coded, columns: dict[str, pa.ChunkedArray], samples: dict[str, pa.Array]) -> list[Coded]:
    """The id columns among `columns`, in their order. There are none unless the table is unmistakably long."""
    named = [name for name in columns if ID_NAME.fullmatch(name) or _GROUP_NAME.fullmatch(name)]
    has_stamp = ~time.is_blank
    rows = np.count_nonzero(has_stamp)
    found: list[str] = []
    if 10 * (rows - len(time.distinct) + (not has_stamp.all())) >= rows > 0:  # fewer repeats are slips
        worded = [name for name in columns if name not in named and not holds_numbers(samples[name])]
        is_sampled = _sample_stamps(time) & has_stamp
        names = (named + worded)[:MAX_CANDIDATES]
        codes = {name: Coded.of(name, columns[name].filter(is_sampled)).codes for name in names}
        found = _tell_apart(time.codes[is_sampled], codes)
    ids = {name: Coded.of(name, columns[name]) for name in found}
    for name in named:
        if name not in ids and _splits_into_runs(column := Coded.of(name, columns[name]), list(ids.values())):
            ids[name] = column
    return [ids[name] for name in columns if name in ids]


def series_codes(ids: list[Coded], rows: int) -> np.ndarray:
    """A number from 0 for the series of each row."""
    return combine(ids)[0] if ids else np.zeros(rows, np.int8)


def is_constant_within(series: np.ndarray, column: Coded) -> bool:
    """Whether the filled cells of `column` have one value in each series."""
    is_filled = ~column.is_blank
    series = series[is_filled]
    codes = column.codes[is_filled]
    one_of_each = np.zeros(int(series.max(initial=0)) + 1, codes.dtype)
    one_of_each[series] = codes
    return bool((one_of_each[series] == codes).all())


def _sample_stamps(time: Coded) -> np.ndarray:
    """Picks all the rows of some stamps, so that repeats are as common as in the whole table."""
    stamps = len(time.distinct)
    wanted = max(SAMPLE_STAMPS, stamps * SAMPLE_ROWS // len(time.codes))
    return (np.random.default_rng(0).permutation(stamps) < wanted)[time.codes]


def _tell_apart(stamps: np.ndarray, candidates: dict[str, np.ndarray]) -> list[str]:
    """The candidates that give each series one row for a stamp, with the fewest series and then the fewest columns."""
    rows = len(stamps)

    @cache
    def series(names: tuple[str, ...]) -> np.ndarray:
        if not names:
            return np.zeros(rows, np.int64)
        return pd.factorize(series(names[:-1]) * rows + candidates[names[-1]])[0]

    @cache
    def repeats(names: tuple[str, ...]) -> int:
        return rows - len(pd.unique(stamps.astype(np.int64) * rows + series(names)))

    def count(names: tuple[str, ...]) -> int:
        return int(series(names).max(initial=0)) + 1

    def is_needed(name: str, names: tuple[str, ...]) -> bool:
        # A column of remarks splits every series, and tells only a few repeated rows apart.
        finer = tuple(each for each in candidates if each in names or each == name)
        if 2 * count(finer) > rows or not (resolved := repeats(names) - repeats(finer)):
            return False
        is_split = np.bincount(series(names))[series(names)] > np.bincount(series(finer))[series(finer)]
        return bool(10 * resolved >= np.count_nonzero(is_split))

    choices = [names for size in range(1, MAX_ID_COLUMNS + 1) for names in combinations(candidates, size)]
    for names in sorted(choices, key=count):
        is_plausible = 2 * count(names) <= rows and 2 * repeats(names) <= repeats(())
        if is_plausible and not any(is_needed(name, names) for name in candidates):
            return list(names)
    return []


def _splits_into_runs(column: Coded, ids: list[Coded]) -> bool:
    """Whether each value of `column` has one unbroken run of a series' rows, as series that never overlap do."""
    if not 2 <= len(column.distinct) <= len(column.codes) // MIN_RUN:
        return False
    series = series_codes(ids, len(column.codes))
    if is_constant_within(series, column):
        return False
    rows = np.flatnonzero(~column.is_blank)
    finer = series_codes([*ids, column], len(series))[rows[np.argsort(series[rows], kind="stable")]]
    sizes = np.unique_counts(finer).counts
    return bool(np.count_nonzero(np.diff(finer)) + 1 == len(sizes) and sizes.min() > 1 and sizes.mean() >= MIN_RUN)
