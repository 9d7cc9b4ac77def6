"""Day-ahead electricity prices: lcx beside neuralforecast's NHITS and Chronos-2 alone, in error and in time.

Each forecasts the last 20 days of a market, one day at a time, from all earlier rows and the two known covariates.
One function scores them all, as fev-bench does.
"""

import logging
import tempfile
import time
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

import lcx
from benchmarks.measure import Row
from lcx.models.forecast.chronos import NAME, REVISION
from lcx.tasks.ltsf.benchmarks import FILES

MARKETS = ("epf_be", "epf_de", "epf_np")
DAYS, HOURS = 20, 24
DECILES = np.arange(1, 10) / 10
KNOWN = ["first_known", "second_known"]

Forecaster = Callable[[str], np.ndarray]
"""From a market's name to its deciles, [days * hours, 9]."""


def read(market: str) -> pd.DataFrame:
    table = pd.read_csv(FILES[market].fetch(), header=0, names=["ds", *KNOWN, "y"], parse_dates=["ds"])
    return table.assign(unique_id=market)


def experiment(name: str) -> Forecaster:
    def forecast(market: str) -> np.ndarray:
        with tempfile.TemporaryDirectory() as folder:
            options = [
                f"data={market}",
                f"task.horizon={HOURS}",
                f"output_dir={folder}/run",
                f"tracking.uri=sqlite:///{folder}/mlflow.db",
            ]
            forecasts = pd.read_csv(lcx.launch(name, options).run_dir / "tables/predictions.csv")
        return forecasts[[f"q{level:g}" for level in DECILES]].to_numpy()

    return forecast


def nhits(market: str) -> np.ndarray:
    """With the library's defaults, but for what the task needs: a week's window, covariates, quantiles and a scaler."""
    from neuralforecast import NeuralForecast
    from neuralforecast.losses.pytorch import MQLoss
    from neuralforecast.models import NHITS

    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    loss = MQLoss(quantiles=DECILES.tolist())
    quiet = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
    model = NHITS(HOURS, 7 * HOURS, futr_exog_list=KNOWN, loss=loss, scaler_type="robust", **quiet)
    forecasts = NeuralForecast([model], "h").cross_validation(read(market), n_windows=DAYS, step_size=HOURS)
    return np.sort(forecasts.filter(like="NHITS").to_numpy())


def chronos(market: str) -> np.ndarray:
    """Through its own package, on the 2,048 hours that `ltsf/best` gives it."""
    from chronos import Chronos2Pipeline

    pipeline, table, days = Chronos2Pipeline.from_pretrained(NAME, revision=REVISION), read(market), []
    for origin in range(len(table) - DAYS * HOURS, len(table), HOURS):
        past, ahead = table[origin - 2048 : origin], table[origin : origin + HOURS].drop(columns="y")
        columns = {"id_column": "unique_id", "timestamp_column": "ds", "target": "y"}
        day = pipeline.predict_df(past, ahead, **columns, prediction_length=HOURS, quantile_levels=DECILES.tolist())
        days.append(day[[str(level) for level in DECILES.tolist()]].to_numpy())
    return np.concatenate(days)


def seasonal_naive(market: str) -> np.ndarray:
    """The day before. It has no spread, so only its MASE is of use."""
    day_before = read(market)["y"].to_numpy()[-(DAYS + 1) * HOURS : -HOURS]
    return np.repeat(day_before[:, None], len(DECILES), 1)


def measured(forecaster: Forecaster, market: str) -> dict[str, float]:
    began = time.perf_counter()
    deciles = forecaster(market)
    seconds = time.perf_counter() - began
    prices = read(market)["y"].to_numpy()
    origins = range(len(prices) - DAYS * HOURS, len(prices), HOURS)
    divisors = np.repeat([np.abs(prices[HOURS:origin] - prices[: origin - HOURS]).mean() for origin in origins], HOURS)
    errors = (prices[-DAYS * HOURS :, None] - deciles) / divisors[:, None]
    return {"MASE": np.abs(errors[:, 4]).mean(), "SQL": 2 * (errors * (DECILES - (errors < 0))).mean(), "time": seconds}


def prices() -> Iterator[Row]:
    for market in MARKETS:
        title = market.removeprefix("epf_").upper()
        auto, best = (measured(experiment(name), market) for name in ("ltsf/auto", "ltsf/best"))
        pairs = [
            ("ltsf/auto", auto, "Seasonal naive", {"MASE": measured(seasonal_naive, market)["MASE"]}),
            ("ltsf/auto", auto, "NHITS", measured(nhits, market)),
            ("ltsf/best", best, "Chronos-2 alone", measured(chronos, market)),
        ]
        for name, ours, rival, theirs in pairs:
            for measure in theirs:
                unit = "s" if measure == "time" else ""
                yield Row(f"{name} on {title}: {measure}", rival, ours[measure], theirs[measure], None, unit)
