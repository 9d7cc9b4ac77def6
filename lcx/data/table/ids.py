"""The columns that name the series, and the series of each row."""

from dataclasses import dataclass

import numpy as np

from lcx.core.errors import UserError
from lcx.data.table.cells import Coded, as_text, combine
from lcx.data.table.faults import Faults


@dataclass(frozen=True)
class Membership:
    ids: list[tuple[str, ...]]  # of each series, in the order of their names
    series_of_row: np.ndarray  # an index into `ids`, or -1 where an id is blank

    def rows_by_series(self, is_placed: np.ndarray) -> dict[tuple[str, ...], np.ndarray]:
        """The rows of each series that has any, in the order of the file."""
        keys = np.where(is_placed, self.series_of_row, -1)
        order = np.argsort(keys, kind="stable")
        groups = np.split(order, np.searchsorted(keys[order], np.arange(len(self.ids), dtype=keys.dtype)))[1:]
        return {ids: rows for ids, rows in zip(self.ids, groups, strict=True) if len(rows)}


def series_name(ids: tuple[str, ...]) -> str:
    return "/".join(ids)


def assign_series(columns: list[Coded], has_values: np.ndarray, faults: Faults) -> Membership:
    if not columns:
        return Membership([()], np.zeros(len(has_values), np.int8))
    codes, indices = combine(columns)
    texts = [as_text(column.distinct).take(index).to_pylist() for column, index in zip(columns, indices, strict=True)]
    written: list[tuple[str, ...]] = list(zip(*texts, strict=True))
    for column in columns:
        if len(rows := np.flatnonzero(column.is_blank & has_values)):
            faults.add("Blank ids", len(rows), rows[0], column.name, "", "Name the series in every row.")

    by_name: dict[str, tuple[str, ...]] = {}
    for ids in filter(all, written):
        if (other := by_name.setdefault(series_name(ids), ids)) != ids:
            raise UserError(f"the ids {other} and {ids} both make the name {series_name(ids)!r}. Change one of them.")
    index = {by_name[name]: i for i, name in enumerate(sorted(by_name))}
    series_of_code = np.array([index.get(ids, -1) for ids in written], np.min_scalar_type(-len(written)))
    return Membership(list(index), series_of_code[codes])
