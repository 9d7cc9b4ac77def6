"""The public forecasting benchmarks. docs/reference/tables.md credits their authors."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from lcx.core.errors import UserError
from lcx.data.cache import cached_file
from lcx.data.download import PublicFile
from lcx.data.table import Series, SeriesTable
from lcx.tasks.ltsf.data import SeriesData

_GITHUB = "https://raw.githubusercontent.com"
_TSLIB = "https://huggingface.co/datasets/thuml/Time-Series-Library/resolve"


def _ett(name: str, sha256: str) -> PublicFile:
    url = f"{_GITHUB}/zhouhaoyi/ETDataset/1d16c8f4f943005d613b5bc962e9eeb06058cf07/ETT-small/{name}.csv"
    return PublicFile(f"ltsf/{name}.csv", url, sha256)


def _epf(market: str, sha256: str) -> PublicFile:
    url = f"{_GITHUB}/thuml/TimeXer/76011909357972bd55a27adba2e1be994d81b327/dataset/EPF/{market}.csv"
    return PublicFile(f"ltsf/epf/{market}.csv", url, sha256)


def _m4(part: str, sha256: str) -> PublicFile:
    folder = f"{_GITHUB}/Mcompetitions/M4-methods/6c1067e5a57161249b17289a565178dc7a3fb3ca/Dataset/{part.title()}"
    return PublicFile(f"ltsf/m4/Hourly-{part}.csv", f"{folder}/Hourly-{part}.csv", sha256)


def _tslib(name: str, sha256: str) -> PublicFile:
    url = f"{_TSLIB}/2b66e59ee19dac8f6f19fb5d4997f289fdfea357/{name}/{name}.csv"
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
    "epf_be": _epf("BE", "93ca5ab6614adef1e93e561d5fd6868588c035ea68a676c9423462113303e8ab"),
    "epf_de": _epf("DE", "8cdf1e3f52a9c3530bb36432d5f956a287f951cff696f20478e5be069505388c"),
    "epf_np": _epf("NP", "cbba6af8cf505d6d1fcadf87e86b6651abdae4a1adf616ee4956f6c1cd039fb8"),
    "m4_hourly_train": _m4("train", "ea59b7783573c49077a835ab6465c7d66f1474783360f310988a9a737fbca62f"),
    "m4_hourly_test": _m4("test", "71a57fccb15e534d973626ada4fb87febf789e9317715b7cc6dd3b5f90db6f42"),
    "electricity": _tslib("electricity", "7e45845d54c5219bad0ae6bc1b5316cf8ff9cead5d33fa998a5a51c2e4a497ad"),
    "traffic": _tslib("traffic", "cb06463d56fa17d87f47027cd9389ceae82a69eddee51cdb61480e120dab0b16"),
    "jena_weather": _tslib("weather", "34ee981d07313e51da2a50bb600072c8ae4a69cb4b0651f4cb93a069d7a2ba63"),
}


@dataclass(frozen=True, kw_only=True)
class Benchmark(SeriesData):
    name: Literal[
        "etth1",
        "etth2",
        "ettm1",
        "ettm2",
        "ili",
        "epf_be",
        "epf_de",
        "epf_np",
        "electricity",
        "traffic",
        "jena_weather",
    ]

    def locate(self) -> Path:
        return FILES[self.name].fetch()


class M4Hourly(SeriesData):
    """The 414 hourly series of the M4 Competition, each followed by its 48 test values. They have no dates."""

    def locate(self) -> Path:
        files = [FILES["m4_hourly_train"], FILES["m4_hourly_test"]]
        paths = [file.fetch() for file in files]
        return cached_file("m4", [file.sha256 for file in files], ".csv", lambda draft: _join_m4(paths, draft))


def _join_m4(paths: list[Path], destination: Path) -> None:
    """Write files with a row for each series, padded with blanks, as one table of `id`, `step` and `value`."""
    wide = pd.concat([pd.read_csv(path, index_col=0, dtype=str) for path in paths], axis=1, ignore_index=True)
    long = wide.stack().dropna().droplevel(1).reset_index()
    long.columns = ["id", "value"]
    long.insert(1, "step", long.groupby("id").cumcount() + 1)
    long.to_csv(destination, index=False)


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
