"""What a run's model takes and returns, saved in MLflow's notation so that logging the model needs no torch."""

import json
import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from lcx.config.migration import FORMAT
from lcx.core.files import write_text
from lcx.records.folder import RunFolder
from lcx.run.job import Job

log = logging.getLogger(__name__)

MAX_EXAMPLE_VALUES = 100_000
COLUMN_TYPES = {"b": "boolean", "i": "long", "u": "long", "f": "double"}
"""By NumPy's kind. Anything else, times included, is text, as it is in JSON."""


def save_signature(job: Job, folder: RunFolder) -> None:
    """Write the signature of a task that predicts. If that fails, the run's log says why, and the run goes on."""
    if not job.task.overrides("predict"):
        return
    try:
        text = json.dumps({"format": FORMAT} | _signature(job), allow_nan=False)
    except Exception:  # a user's own example may raise anything
        log.info("The model will have no input example.", exc_info=True)
        text = json.dumps({"format": FORMAT})
    try:
        write_text(folder.signature_file, text + "\n")
    except OSError as error:
        log.info("Could not save the model's signature: %s", error)


def _signature(job: Job) -> dict[str, Any]:
    given = job.task.example_input(job.data)
    if given is None:
        return {}
    signature = {"inputs": _schema(given), "outputs": _schema(job.task.example_output(given))}
    if _size(given) > MAX_EXAMPLE_VALUES:
        return signature
    return signature | {"example": _as_json(given), "example_type": _example_type(given)}


def _schema(example: Any) -> list[dict[str, Any]] | None:
    if isinstance(example, pd.DataFrame):
        return [{"name": str(name), "required": True, **_column_type(column)} for name, column in example.items()]
    if isinstance(example, np.ndarray):
        return [_tensor_type(example)]
    if _is_named_arrays(example):
        return [{"name": name, **_tensor_type(array)} for name, array in example.items()]
    is_text = isinstance(example, str | list) and all(isinstance(each, str) for each in example)
    return [{"type": "string", "required": True}] if is_text else None


def _column_type(column: pd.Series) -> dict[str, Any]:
    if column.dtype == object and any(isinstance(cell, list | dict) for cell in column):
        return {"type": "any"}
    return {"type": COLUMN_TYPES.get(column.dtype.kind, "string")}


def _tensor_type(array: np.ndarray) -> dict[str, Any]:
    dtype = "str" if array.dtype.kind == "U" else array.dtype.name
    return {"type": "tensor", "tensor-spec": {"dtype": dtype, "shape": [-1, *array.shape[1:]]}}


def _is_named_arrays(example: Any) -> bool:
    return isinstance(example, Mapping) and all(isinstance(each, np.ndarray) for each in example.values())


def _size(example: Any) -> int:
    if _is_named_arrays(example):
        return sum(array.size for array in example.values())
    return example.size if isinstance(example, pd.DataFrame | np.ndarray) else len(example)


def _example_type(example: Any) -> str:
    if isinstance(example, pd.DataFrame):
        return "dataframe"
    return "ndarray" if isinstance(example, np.ndarray) or _is_named_arrays(example) else "json_object"


def _as_json(example: Any) -> Any:
    if isinstance(example, pd.DataFrame):
        rows = example.astype(object).to_numpy().tolist()
        return {"columns": [*map(str, example.columns)], "data": [[*map(_cell_as_json, row)] for row in rows]}
    if _is_named_arrays(example):
        return {name: array.tolist() for name, array in example.items()}
    return example.tolist() if isinstance(example, np.ndarray) else example


def _cell_as_json(cell: Any) -> Any:
    """A time keeps its offset, which pandas' own JSON would turn into UTC."""
    if isinstance(cell, pd.Timestamp):
        return cell.isoformat()
    return None if pd.isna(cell) is True else cell
