"""The public forecasting benchmarks. docs/forecasting.md credits their authors."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from lcx.core.errors import UserError
from lcx.data.download import PublicFile
from lcx.data.table import Series, SeriesTable
from lcx.tasks.ltsf.data import SeriesData

_GITHUB = "https://raw.githubusercontent.com"


def _ett(name: str, sha256: str) -> PublicFile:
    url = f"{_GITHUB}/zhouhaoyi/ETDataset/1d16c8f4f943005d613b5bc962e9eeb06058cf07/ETT-small/{name}.csv"
    return PublicFile(f"ltsf/{name}.csv", url, sha256)


FILES = {
    "etth1": _ett("ETTh1", "f18de3ad269cef59bb07b5438d79bb3042d3be49bdeecf01c1cd6d29695ee066"),
    "etth2": _ett("ETTh2", "a3dc2c597b9218c7ce1cd55eb77b283fd459a1d09d753063f944967dd6b9218b"),
    "ettm1": _ett("ETTm1", "6ce1759b1a18e3328421d5d75fadcb316c449fcd7cec32820c8dafda71986c9e"),
    "ettm2": _ett("ETTm2", "db973ca252c6410a30d0469b13d696cf919648d0f3fd588c60f03fdbdbadd1fd"),
    "exchange": PublicFile(
        "ltsf/exchange_rate.txt.gz",
        f"{_GITHUB}/laiguokun/multivariate-time-series-data/7f402f185cc2435b5e66aed13a3b560ed142e023"
        "/exchange_rate/exchange_rate.txt.gz",
        "6a4fbb561dcdee43f071a83badbeec9223a335552278348656738b556f1c2e9d",
    ),
    "ili": PublicFile(
        "ltsf/national_illness.csv",
        f"{_GITHUB}/naymatkhaana/llm4cast/cada698e9727e5077e2361e8729a0752fd4d420f"
        "/dataset/illness/national_illness.csv",
        "b390a69589dd8e0a41ac816ff90843f1b0007d13c90885bed62efe0278484fb2",
    ),
}


@dataclass(frozen=True, kw_only=True)
class Benchmark(SeriesData):
    name: Literal["etth1", "etth2", "ettm1", "ettm2", "ili"]

    def locate(self) -> Path:
        return FILES[self.name].fetch()


class Exchange(SeriesData):
    """The file has neither header nor dates, so its columns are numbered and its days counted from 1990."""

    def locate(self) -> Path:
        return FILES["exchange"].fetch()

    def _own_table(self, min_rows: int, remedy: str) -> SeriesTable:
        rates = np.loadtxt(self.locate(), delimiter=",")
        names = [str(number) for number in range(rates.shape[1])]
        columns = self.targets or names
        if not set(columns) <= set(names):
            raise UserError(f"data.targets={columns}: the columns of data=exchange are {', '.join(names)}.")
        days = pd.date_range("1990-01-01", periods=len(rates), freq="D")
        series = Series("", days, rates[:, [int(column) for column in columns]])
        return SeriesTable(time_column="date", id_column=None, columns=columns, frequency="D", series=[series])
