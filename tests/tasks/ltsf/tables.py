"""Small tables whose right forecasts are known, and runs on them."""

import numpy as np
import pandas as pd

import lcx
from tests.helpers import as_data

QUICK = {
    "quantile_mlp": ["model.steps=150", "model.width=32", "model.lr=0.01"],
    "auto": ["model.steps=20"],
    "patchtst": ["trainer.limit_train_batches=30", "optimizer.lr=0.05", "task.lookback=21"],
}
"""Enough training to learn a plain effect."""


def daily(rows=400, seed=0, start="2022-01-03", noise=1.0):
    """A weekly cycle around 100."""
    values = 100 + 10 * np.sin(np.arange(rows) * 2 * np.pi / 7) + np.random.default_rng(seed).normal(0, noise, rows)
    return pd.DataFrame({"day": pd.date_range(start, periods=rows), "sales": values})


def promoted(rows=400, seed=0):
    """Sales that a promotion raises by 20, and that fall by 4 for each unit of price. `rumour` does nothing."""
    table, random = daily(rows, seed), np.random.default_rng(seed + 100)
    table = table.assign(promo=random.random(rows) < 0.3, price=random.normal(10, 2, rows), rumour=random.random(rows))
    return table.assign(sales=table["sales"] + 20 * table["promo"] - 4 * (table["price"] - 10))


def run(table, *overrides, model="ridge", horizon=7):
    options = [f"model={model}", f"task.horizon={horizon}", "task.lookback=auto", *QUICK.get(model, ()), *overrides]
    return lcx.launch("ltsf/tiny", [*as_data(table), *options])


def saved(result, name):
    return pd.read_csv(result.run_dir / "tables" / f"{name}.csv")


def predicted(cli, result, table=None, *options):
    if table is not None:
        table.to_csv("new.csv", index=False)
        options = ("--input", "new.csv", *options)
    outcome = cli("predict", result.run_dir, "--output", "forecast.csv", *options)
    assert outcome.status == 0, outcome.err
    return pd.read_csv("forecast.csv")
