"""Covariate columns as float64: numbers, 1 and 0 for yes and no, and indices for categories."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lcx.data.table.cells import Coded, as_labels
from lcx.data.table.faults import Faults
from lcx.data.table.numbers import holds_text
from lcx.data.table.options import Role
from lcx.data.table.series import Covariate

# Unlike among numbers, NA and None may well be the names of categories.
_NO_CATEGORY = {"", "nan", "null", "n/a", "#n/a"}


def numeric_covariates(columns: dict[str, pa.ChunkedArray], categorical: Collection[str]) -> dict[str, pa.ChunkedArray]:
    return {name: column for name, column in columns.items() if name not in categorical and not holds_text(column)}


def encode_covariates(
    columns: dict[str, pa.ChunkedArray], roles: dict[str, Role], numbers: dict[str, np.ndarray], is_placed: np.ndarray
) -> tuple[list[Covariate], np.ndarray]:
    """The covariates, and their values as [row, covariate]. Those that are not among `numbers` are categories."""
    covariates = []
    values = np.empty((len(is_placed), len(columns)), order="F")
    for j, (name, column) in enumerate(columns.items()):
        if name in numbers:
            categories = None
            values[:, j] = numbers[name]
        else:
            categories, values[:, j] = _categories(Coded.of(name, column), is_placed)
        covariates.append(Covariate(name, roles[name], categories))
    return covariates, values


def _categories(column: Coded, is_placed: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The sorted categories and each row's index into them. A row of units or a footnote adds none."""
    labels = as_labels(column.distinct)
    in_use = pc.take(labels, np.unique(column.codes[is_placed])).to_pylist()
    categories = sorted({label for label in in_use if label.lower() not in _NO_CATEGORY})
    indices = pc.index_in(labels, pa.array(categories, pa.string())).cast(pa.float64())
    return categories, indices.to_numpy(zero_copy_only=False)[column.codes]


def static_value(name: str, column: pa.ChunkedArray, values: np.ndarray, rows: np.ndarray, faults: Faults) -> float:
    """The one value that a static column has in the `rows` of a series, or NaN if they are all blank."""
    filled = rows[~np.isnan(values[rows])]
    if len(filled) == 0:
        return np.nan
    if len(changed := filled[values[filled] != values[filled[0]]]):
        remedy = (
            f"Row {faults.row_numbers[filled[0]]} of the same series has {column[filled[0]].as_py()!r:.60}. "
            "A column that changes belongs in data.known or data.observed."
        )
        faults.add("Static values that change", len(changed), changed[0], name, column[changed[0]].as_py(), remedy)
    return float(values[filled[0]])
