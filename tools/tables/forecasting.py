"""How well forecasts and their intervals hold on series whose law is known."""

from statistics import fmean

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from tables.runs import Runs, Table

SERIES, DAYS = 20, 1095


def daily(seed: int) -> pd.DataFrame:
    """Autoregressive noise, with a coefficient of 0, 0.5, 0.8 or 0.9. Every other four series have a weekly cycle."""
    noise = lfilter([1], [1, -(0, 0.5, 0.8, 0.9)[seed % 4]], np.random.default_rng(seed).normal(size=DAYS + 100))
    cycle = 2 * (seed % 8 > 3) * np.sin(2 * np.pi * np.arange(DAYS) / 7)
    return pd.DataFrame({"date": pd.date_range("2021-01-01", periods=DAYS), "value": noise[-DAYS:] + cycle})


def stationary(runs: Runs) -> pd.DataFrame:
    runs.folder.mkdir(parents=True, exist_ok=True)
    files = [runs.folder / f"daily_{seed}.csv" for seed in range(SERIES)]
    for seed, file in enumerate(files):
        daily(seed).to_csv(file, index=False)

    def row(model: str) -> dict[str, str]:
        each = [runs.run("ltsf/auto", f"model={model} data.path={file}", name=f"{model}_{file.stem}") for file in files]
        coverages = [result.metrics["test/coverage"] for result in each]
        ratios = [result.metrics["test/mase"] / result.metrics["baseline/mase"] for result in each]
        return {
            "Model": f"`{model}`",
            "Mean coverage": f"{fmean(coverages):.1%}",
            "Least and most": f"{min(coverages):.0%}, {max(coverages):.0%}",
            "MASE over seasonal naive's": f"{fmean(ratios):.2f}",
            "The worst series": f"{max(ratios):.2f}",
        }

    return pd.DataFrame(map(row, ("ridge", "auto")))


TABLES: list[Table] = [stationary]
