"""Saving DataFrames, arrays and texts as files, so that a source reads them as it reads a user's own files.

Each function takes a `stem`, which is the file's path without an ending, and returns the path that it wrote.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from torch import Tensor

from lcx.core.errors import UserError


def save_plainly(given: Any, stem: Path) -> Path:
    """A DataFrame or a list of dicts as .csv, a text as .txt, an array as .npy, and a dict of arrays as .npz."""
    given = pd.DataFrame(given) if is_rows(given) else given
    if isinstance(given, str):
        (path := stem.with_suffix(".txt")).write_text(given, "utf-8")
    elif isinstance(given, pd.DataFrame | pd.Series):
        _with_index_as_columns(given).to_csv(path := stem.with_suffix(".csv"), index=False)
    else:
        path = save_arrays(given, stem)
    return path


def save_table(given: Any, stem: Path) -> Path:
    """A DataFrame or a list of dicts as Parquet, which keeps its numbers and time zones exactly."""
    given = pd.DataFrame(given) if is_rows(given) else given
    if not isinstance(given, pd.DataFrame | pd.Series):
        raise wrong_kind(given, "a pandas DataFrame")
    frame = _with_index_as_columns(given)
    table = pa.table({name: _arrow_column(column) for name, column in frame.items()})
    pq.write_table(table, path := stem.with_suffix(".parquet"), compression="none", use_dictionary=False)
    return path


def save_records(given: Any, stem: Path, encoding: str, text_column: str | None = None) -> Path:
    """A DataFrame or a list of dicts as JSON lines. With a `text_column`, a text or a list of texts will do too."""
    if isinstance(given, str | Mapping):
        given = [given]
    if isinstance(given, list | tuple | np.ndarray | pd.Series):
        rows = [row if isinstance(row, Mapping) or not text_column else {text_column: row} for row in given]
        given = pd.DataFrame(rows, dtype=object) if all(isinstance(row, Mapping) for row in rows) else given
    if not isinstance(given, pd.DataFrame):
        raise wrong_kind(given, "a pandas DataFrame or a list of texts" if text_column else "a pandas DataFrame")
    if given.empty:
        raise UserError("The input is empty.")
    lines = _named(given).to_json(
        orient="records", lines=True, date_format="iso", double_precision=15, default_handler=str
    )
    (path := stem.with_suffix(".jsonl")).write_text(lines, encoding)
    return path


def save_arrays(given: Any, stem: Path) -> Path:
    """An array or a tensor as .npy, and a dict of them as .npz."""
    if isinstance(given, Mapping):
        arrays: dict[str, Any] = {str(name): as_array(array) for name, array in given.items()}
        np.savez(path := stem.with_suffix(".npz"), **arrays)
    else:
        np.save(path := stem.with_suffix(".npy"), as_array(given))
    return path


def as_array(given: Any) -> np.ndarray:
    """A tensor, a list or a column as an array of numbers or of text. Masked numbers become NaN."""
    if isinstance(given, Tensor):
        return (given.float() if given.is_floating_point() and given.itemsize < 4 else given).numpy(force=True)
    try:
        array = np.asarray(_unmasked(given))
    except ValueError as error:
        raise UserError(f"The input is not one array, since its parts differ in shape: {error}") from error
    if array.dtype == object and all(isinstance(each, str) for each in array.flat):
        return array.astype(str)
    if array.dtype == object or isinstance(given, str):
        raise wrong_kind(given, "an array or a dict of arrays")
    return array


def is_rows(given: Any) -> bool:
    """Whether `given` is a list of dicts, which is how JSON holds a table."""
    return isinstance(given, list) and bool(given) and all(isinstance(row, Mapping) for row in given)


def wrong_kind(given: Any, wanted: str) -> UserError:
    """The error for an input that is not what the source takes."""
    remedy = " Read the file first." * isinstance(given, str | Path)
    return UserError(f"This data takes {wanted}, and was given a {type(given).__name__}.{remedy}")


def _unmasked(given: Any) -> Any:
    """NumPy drops a mask, which leaves fill values such as netCDF's 1e36 among the data."""
    if isinstance(given, list | tuple):
        return [_unmasked(each) for each in given]
    return np.where(np.ma.getmaskarray(given), np.nan, np.ma.getdata(given)) if np.ma.is_masked(given) else given


def _with_index_as_columns(given: pd.DataFrame | pd.Series) -> pd.DataFrame:
    """The levels of the index that have a name or hold times become columns. The others only number the rows."""
    frame = given.to_frame("value" if given.name is None else given.name) if isinstance(given, pd.Series) else given
    frame = _named(frame)
    levels = {}
    for place, name in enumerate(frame.index.names):
        level = frame.index.get_level_values(place)
        if name is None and place < frame.index.nlevels - 1 and pd.api.types.is_integer_dtype(level):
            raise UserError(
                f"Level {place} of the index has no name, and may tell series apart. Name it with rename_axis, and "
                "give that name as data.id_column, or remove it with droplevel."
            )
        if name is not None or not pd.api.types.is_integer_dtype(level):
            is_time = isinstance(level, pd.DatetimeIndex | pd.PeriodIndex)
            label = str(name) if name is not None else "time" if is_time else f"level_{place}"
            is_taken = label in levels or (label in frame.columns and not level.equals(pd.Index(frame[label])))
            if name is None and is_taken:
                raise UserError(
                    f"The DataFrame's index has no name, and {label!r} is taken. Name it with rename_axis, or drop it."
                )
            levels[label] = level
    new = {name: level for name, level in levels.items() if name not in frame.columns}
    frame = frame.reset_index(drop=True)
    return pd.concat([pd.DataFrame(new), frame], axis=1) if new else frame


def _named(frame: pd.DataFrame) -> pd.DataFrame:
    if frame.columns.nlevels > 1:
        raise UserError("The DataFrame's columns have several levels. Give each column one name.")
    names = pd.Index([str(name) for name in frame.columns], dtype=object)
    if names.has_duplicates:
        raise UserError(f"The DataFrame has two columns called {names[names.duplicated()][0]!r}. Rename one.")
    return frame.set_axis(names, axis=1)


def _arrow_column(column: pd.Series) -> pa.Array:
    try:
        return pa.array(column)
    except pa.ArrowException:  # numbers among texts, which the reader judges cell by cell, as in a CSV file
        return pa.array(column.astype("string"))


@contextmanager
def called(name: str, stem: Path) -> Iterator[None]:
    """Messages use `name` for the file at `stem`, which the user has never seen."""
    try:
        yield
    except UserError as error:
        file = re.escape(str(stem)) + r"\.\w+"
        message = re.sub(f"{file}, line", f"{name}, row", str(error))
        error.args = (re.sub(file, name, message),)
        raise
