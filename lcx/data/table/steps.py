"""Step numbers as a time axis. Step n is given the stand-in stamp n seconds after the start of 1970."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from lcx.data.table.grid import as_index

NUMBERED_FREQUENCY = "s"
STEP = 10**6  # microseconds


def numbered_times(steps: ArrayLike) -> pd.DatetimeIndex:
    """The stand-in stamps for some step numbers."""
    return as_index(np.asarray(steps, np.int64) * STEP)


def step_numbers(times: pd.DatetimeIndex) -> pd.Index:
    """The inverse of `numbered_times`."""
    return pd.Index(times.to_numpy("M8[us]").view(np.int64) // STEP)
