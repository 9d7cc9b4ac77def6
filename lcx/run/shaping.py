"""Giving a prediction back in the form of the input that was given in Python."""

from typing import Any

import pandas as pd


def shaped_like(inputs: Any, result: Any, *, built_in: bool) -> Any:
    """One text for one text, and rows as a DataFrame, with the caller's index if there is one for each of theirs.

    Args:
        inputs: What the caller gave.
        result: What the task's `predict` returned.
        built_in: Whether the task is lcx's. Only then is a column with an input's name known to repeat that input.
    """
    if isinstance(inputs, str) and isinstance(result, list) and len(result) == 1 and isinstance(result[0], str):
        return result[0]
    are_rows = isinstance(result, list) and all(isinstance(row, dict) for row in result)
    table = pd.DataFrame(result) if are_rows else result
    if not isinstance(table, pd.DataFrame | pd.Series) or not isinstance(inputs, pd.DataFrame | pd.Series):
        return table
    if built_in and not are_rows:  # a table with rows of its own, such as a forecast's steps
        return _with_ids_of(inputs, pd.DataFrame(table))
    if not table.index.equals(pd.RangeIndex(len(inputs))) or table.index.name is not None:
        return table
    table = table.set_axis(inputs.index)
    if built_in and isinstance(inputs, pd.DataFrame) and {*map(str, inputs.columns)} <= {*table.keys()}:
        return pd.concat([inputs, table.drop(columns=inputs.columns.map(str))], axis=1)
    return table


def _with_ids_of(inputs: pd.DataFrame | pd.Series, table: pd.DataFrame) -> pd.DataFrame:
    """lcx reads ids as text. They get back the caller's values and types, so that the two tables merge."""
    given = {str(name): inputs.index.get_level_values(place) for place, name in enumerate(inputs.index.names)}
    if isinstance(inputs, pd.DataFrame):
        given |= {str(name): pd.Index(column) for name, column in inputs.items()}
    for name in given.keys() & set(table.columns):
        if not pd.api.types.is_string_dtype(table[name]):
            continue
        ids = given[name].dropna().unique()
        texts = pd.Index([_as_read(each) for each in ids])
        if texts.is_unique and table[name].isin(texts).all():
            table[name] = ids.take(texts.get_indexer(pd.Index(table[name])))
    return table


def _as_read(value: object) -> str:
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value).strip()
