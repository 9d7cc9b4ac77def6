"""One call of a loaded forecaster, from a DataFrame to a DataFrame."""

import tempfile
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

import lcx
from benchmarks.measure import LIMIT, Row, race, timed

BUDGET = 0.02  # seconds a call
ROUNDS = 200


def one_series() -> Iterator[Row]:
    hours = np.arange(3000)
    load = 100 + 10 * np.sin(hours * np.pi / 12) + np.random.default_rng(0).normal(size=len(hours))
    table = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=len(hours), freq="h"), "load": load})
    for name, limits in (("ridge", []), ("patchtst", ["trainer.max_steps=20"])):
        with tempfile.TemporaryDirectory() as folder:
            overrides = [f"model={name}", *limits, "stages=[fit,validate]", "tracking.uri=none", f"output_dir={folder}"]
            model = lcx.load(lcx.launch("ltsf/quick", overrides, data=table), device="cpu")
        call = timed(partial(model.predict, table.tail(1000)))
        case = f"A loaded `{name}` forecasts 96 hours from 1,000 rows"
        yield Row(case, LIMIT, *race(call, lambda: BUDGET, ROUNDS), 1)
