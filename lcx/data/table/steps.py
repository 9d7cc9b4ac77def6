"""Step numbers as a time axis. Step n is given the stand-in stamp n seconds after the start of 1970."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from lcx.data.table.cells import as_labels
from lcx.data.table.grid import as_index

NUMBERED_FREQUENCY = "s"
STEP = 10**6  # microseconds
STEP_NUMBER = r"-?\d{1,9}([.,]0+)?"


def numbered_times(steps: ArrayLike) -> pd.DatetimeIndex:
    """The stand-in stamps for some step numbers."""
    return as_index(np.asarray(steps, np.int64) * STEP)


def step_numbers(times: pd.DatetimeIndex) -> pd.Index:
    """The inverse of `numbered_times`."""
    return pd.Index(times.to_numpy("M8[us]").view(np.int64) // STEP)


def parse_steps(cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The step number in each cell, and whether the cell holds one."""
    text = as_labels(cells)
    is_read = pc.match_substring_regex(text, f"^{STEP_NUMBER}$")
    return pc.if_else(is_read, text, "0").cast(pa.int64()).to_numpy(), np.asarray(is_read)
