"""Test windows, refits, the baseline, and the scores beside those of the `fev` package."""

import os

import numpy as np
import pandas as pd
import pytest

import lcx
from tests.helpers import ON_CPU, hourly
from tests.tasks.ltsf.tables import daily, run, saved


def shops():
    """They begin and end on different days, on different scales."""
    parts = [daily(200, 0), daily(150, 1, "2022-02-01", noise=5), daily(120, 2, "2022-03-24")]
    return pd.concat(part.assign(shop=f"s{n}", sales=part["sales"] * 10**n) for n, part in enumerate(parts))


def test_the_test_is_each_series_last_horizons():
    table = shops()
    forecasts = saved(run(table, "data.test_windows=3"), "predictions")
    assert forecasts["actual"].tolist() == pytest.approx(table.groupby("shop").tail(21)["sales"].tolist())
    ahead = pd.to_datetime(forecasts["day"]) - pd.to_datetime(forecasts["cutoff"])
    assert ahead.dt.days.tolist() == [*range(1, 8)] * 9


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("holes", [False, True])
def test_mase_and_sql_equal_fevs(holes, tmp_path, monkeypatch):
    import datasets
    import fev

    # fev downloads with a class of its own that datasets 5 refuses. Its windows and metrics are untouched.
    monkeypatch.setattr(fev.utils, "PatchedDownloadConfig", datasets.DownloadConfig)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(os, "environ", os.environ)  # datasets swaps it for a copy, which would outlast the test
    table = shops().reset_index(drop=True).assign(visits=lambda rows: rows["sales"] ** 0.5 + rows.index % 5)
    if holes:
        table.loc[[20, 190, 191, 340], "sales"] = np.nan
    result = run(table, "data.test_windows=3", "data.missing=mask")
    table.to_parquet(tmp_path / "shops.parquet")
    levels = [tenth / 10 for tenth in range(1, 10)]
    task = fev.Task(
        dataset_path=str(tmp_path / "shops.parquet"), id_column="shop", timestamp_column="day",
        target=["sales", "visits"], horizon=7, num_windows=3, seasonality=7,
        eval_metric="SQL", extra_metrics=["MASE"], quantile_levels=levels,
    )  # fmt: skip

    own = saved(result, "predictions").set_index(["target", "shop", "day"])
    names = {"predictions": "forecast"} | {str(level): f"q{level}" for level in levels}

    def forecast(target, shop, window):
        days = table.loc[table["shop"] == shop, "day"].astype(str).to_numpy()[-21:].reshape(3, 7)[window]
        rows = own.loc[target, shop].reindex(days).fillna(0)
        return {theirs: rows[ours].tolist() for theirs, ours in names.items()}

    forecasts = [
        {target: [forecast(target, shop, window) for shop in ("s0", "s1", "s2")] for target in ("sales", "visits")}
        for window in range(3)
    ]
    summary = task.evaluation_summary(forecasts, model_name="lcx")
    assert result.metrics["test/mase"] == pytest.approx(summary["MASE"], rel=1e-4)
    assert result.metrics["test/sql"] == pytest.approx(summary["SQL"], rel=1e-4)


def test_a_refit_equals_a_run_whose_training_ends_there():
    table, options = daily(noise=5), ("model.penalty=0", "task.lookback=14", "data.calendar=false")
    rolling = saved(run(table, "data.test_windows=4", "task.refit_every=2", *options), "predictions")["forecast"]
    for window, rows in {0: 372, 2: 386}.items():
        past = np.lib.stride_tricks.sliding_window_view(table["sales"][:rows], 21)
        centred = past - past[:, :14].mean(1, keepdims=True)
        weights = np.linalg.lstsq(np.c_[centred[:, :14], np.ones(len(past))], centred[:, 14:], rcond=1e-9)[0]
        for later in (0, 7):
            last = table["sales"].to_numpy()[rows + later - 14 : rows + later]
            expected = np.append(last - last.mean(), 1) @ weights + last.mean()
            np.testing.assert_allclose(rolling[7 * window + later :][:7], expected, rtol=1e-4)


def test_a_model_that_trains_by_gradient_is_refitted_too():
    table = daily(300)
    table.loc[200:, "sales"] = 100 + 10 * np.sin(np.arange(100) * 2 * np.pi / 5)
    options = "data.test_windows=10", "task.lookback=14", "optimizer.lr=0.05", "trainer.limit_train_batches=20"
    once, again = (run(table, *options, *more, model="dlinear").metrics for more in ([], ["task.refit_every=5"]))
    assert again["test/mae"] < 0.8 * once["test/mae"]


@pytest.mark.parametrize(("weekend", "cycle"), [(0, "day"), (3000, "week")])
def test_the_baseline_is_the_better_of_the_day_and_the_week_on_validation(weekend, cycle):
    table = hourly(2000)[["time", "load"]]
    table["load"] += 4 * np.arange(2000) - weekend * (table["time"].dt.day_of_week > 4)
    result = run(table, model="naive", horizon=24)
    assert result.notes[0] == f"The baseline repeats the last {cycle}."
    assert result.notes[1].startswith("The model loses to it")
    lag, forecasts = {"day": 24, "week": 168}[cycle], saved(result, "predictions")
    np.testing.assert_allclose(forecasts["baseline"][:24], table["load"][1600 - lag :][:24], rtol=1e-5)


def test_a_column_named_like_a_result_keeps_its_name():
    forecasts = saved(run(shops().rename(columns={"shop": "target"}), "data.test_windows=1"), "predictions")
    assert list(forecasts)[:5] == ["target", "day", "lcx_cutoff", "lcx_target", "lcx_actual"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["task.refit_every=1"], "Add data.test_windows"),
        (["data.test_windows=2", "data.split=[0.7,0.1,0.2]"], "Add data.split=auto"),
        (["data.test_windows=2", "task.refit_every=1", "parallel=ddp", "trainer.devices=2", ON_CPU], "on one device"),
        (["data.test_windows=100"], "Too few rows.*data.test_windows"),
    ],
)
def test_a_backtest_that_cannot_be_is_explained(overrides, message):
    with pytest.raises(lcx.UserError, match=message):
        run(daily(), *overrides)
