"""Forecasts of public tables and of a very large one, each timed as the whole command that a user would type."""

import subprocess
import sys
from pathlib import Path

import pandas as pd

from lcx.data.download import PublicFile
from tables.runs import Runs, Table, cells, references

GITHUB = "https://raw.githubusercontent.com"
SKFORECAST = f"{GITHUB}/skforecast/skforecast-datasets/f8c3d7fe5ec41ef86f93e969c31ec4b469b7c949/data"
NIXTLA = f"{GITHUB}/Nixtla/transfer-learning-time-series/7e1222dc771e5c1c89aafb052d723200362c45a0/datasets"
FILES = {
    "bike_sharing_dataset_clean": (SKFORECAST, "b2252681fd3f41eacbbd7242b1184e6aa364c4c01267db2b4b7d706aea184d36"),
    "australia_tourism": (SKFORECAST, "201d2c40d370fb5a32b8b587d1f5785d395ff3a4d66f2617dbceae2018675808"),
    "m5_sales_exog_small": (NIXTLA, "c0d257cffbe17aa56863ba8a936b91abf5fc4c243a99d0861013139131833d21"),
    "electricity-short-with-ex-vars": (NIXTLA, "14bc1b3a41c041b5c26e83cb83d2bf0f81ee928eb8973a9f9f004bcaf10e6c68"),
}
EVENTS = ",".join(f"event_type_{kind}" for kind in ("Cultural", "National", "Religious", "Sporting"))
PUBLIC = [
    ("M4 Hourly", 48, "", None, "data=m4_hourly"),
    (
        "Hourly bike sharing",
        24,
        "Holiday, working day and five of the measured weather",
        "bike_sharing_dataset_clean",
        "data.targets=[users] data.known=[holiday,workingday,weather,temp,atemp,hum,windspeed]",
    ),
    ("Australian tourism, 304 quarterly series", 8, "", "australia_tourism", "data.id_column=[Region,State,Purpose]"),
    (
        "An extract of M5's daily sales",
        28,
        "Price and four kinds of event",
        "m5_sales_exog_small",
        f"data.id_column=unique_id data.targets=[y] data.known=[sell_price,{EVENTS}]",
    ),
    (
        "Ten weeks of four electricity markets",
        24,
        "Two",
        "electricity-short-with-ex-vars",
        "data.id_column=unique_id data.targets=[y] data.known=[Exogenous1,Exogenous2]",
    ),
]
"""A table's title, its horizon, its known covariates in words, its file and its overrides."""


def public_tables(runs: Runs) -> pd.DataFrame:
    columns = {
        "MASE": "test/mase .3f",
        "Seasonal naive's MASE": "baseline/mase .3f",
        "Coverage of 90% intervals": "test/coverage .0%",
    }
    rows = []
    for title, horizon, known, file, typed in PUBLIC:
        path = [f"data.path={_fetch(file)}"] if file else []
        overrides = ["+experiment=ltsf/auto", f"task.horizon={horizon}", *path, *typed.split()]
        result, seconds = runs.whole_command(f"public/{file or 'm4_hourly'}", overrides)
        described = {"Table": title, "Horizon": str(horizon), "Known covariates": known}
        rows.append(described | cells([result], columns) | {"Time": f"{seconds} s"})
    return pd.DataFrame(rows)


def _fetch(name: str) -> Path:
    folder, sha256 = FILES[name]
    return PublicFile(f"ltsf/users/{name}.csv", f"{folder}/{name}.csv", sha256).fetch()


def many_series(runs: Runs) -> pd.DataFrame:
    file = runs.folder / "sites.csv"
    if not file.exists():
        runs.folder.mkdir(parents=True, exist_ok=True)
        unfinished = file.with_name("unfinished.csv")
        subprocess.run([sys.executable, Path(__file__).parents[1] / "make_sites.py", unfinished], check=True)
        unfinished.rename(file)
    limits = "trainer.max_epochs=5 trainer.limit_train_batches=500 trainer.max_time=480"
    commands = {"auto": "+experiment=ltsf/auto", "pih": f"+experiment=ltsf/quick data=csv data.batch_size=256 {limits}"}
    columns = {
        "Validation MSE": "val/mse .3f",
        "Test MSE": "test/mse .3f",
        "Coverage of 90% intervals": "test/coverage .1%",
    }
    rows = []
    for model, typed in commands.items():
        result, seconds = runs.whole_command(f"sites/{model}", [*typed.split(), f"data.path={file}"])
        peak = result.metrics["cost/peak_memory_bytes"]
        costs = {"Whole command": f"{seconds} s", "Peak memory": f"{peak / 1e9:.1f} GB"}
        rows.append({"Model": f"`{model}`"} | cells([result], columns) | costs)
    seasonal = references([result], "Model", {"Seasonal naive": "baseline/"}, columns)
    return pd.concat([seasonal, pd.DataFrame(rows)])


TABLES: list[Table] = [public_tables, many_series]
