import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import lcx
from tests.helpers import as_data, hourly


def trained(table, *overrides):
    return lcx.launch("ltsf/tiny", [*as_data(table), *overrides]).run_dir


@pytest.fixture(scope="module")
def naive_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("naive")
    options = "model=naive", "stages=[fit,validate]", "tracking.uri=none", f"output_dir={folder / 'run'}"
    return lcx.launch("ltsf/tiny", [*as_data(hourly(), folder / "table.csv"), *options]).run_dir


@pytest.fixture
def predict(cli):
    def run(run_dir, table=None, *options):
        if table is not None:
            table.to_csv("new.csv", index=False)
            options = ("--input", "new.csv", *options)
        outcome = cli("predict", run_dir, "--output", "out/forecast.csv", *options)
        assert outcome.status == 0, outcome.err
        return pd.read_csv("out/forecast.csv", parse_dates=["time"], dtype={"site": str})

    return run


def test_a_moved_run_forecasts_a_new_file_in_original_units_without_its_training_data(predict):
    shutil.move(trained(hourly(), "model=seasonal"), "moved")
    Path("table.csv").unlink()
    new = hourly(rows=60, seed=5, start="2025-03-01")
    forecast = predict("moved", new[["price", "time", "load"]].assign(remark="ignored"))
    assert list(forecast)[:7] == ["time", "load", "load_lower", "load_upper", "price", "price_lower", "price_upper"]
    assert list(forecast)[7:] == [f"{name}_q0.{tenth}" for name in ("load", "price") for tenth in range(1, 10)]
    assert forecast["time"].tolist() == list(pd.date_range("2025-03-03 12:00", periods=12, freq="h"))
    np.testing.assert_allclose(forecast[["load", "price"]], new[["load", "price"]][36:48], rtol=1e-6)


@pytest.mark.slow
def test_a_random_walks_quantiles_are_normal_and_widen_with_the_root_of_the_step(predict):
    walk = 5000 + np.random.default_rng(0).normal(0, 3, 20_000).cumsum()
    table = hourly(20_000)[["time"]].assign(load=walk)
    options = "model=naive", "task.interval=0.8", "task.quantiles=[0.25,0.975]", "task.lookback=500", "data.season=1"
    forecast = predict(trained(table, *options))
    deviation = 3 * np.sqrt(np.arange(1, 13))
    for column, level in {"load_lower": 0.1, "load_upper": 0.9, "load_q0.25": 0.25, "load_q0.975": 0.975}.items():
        np.testing.assert_allclose(forecast[column] - walk[-1], norm.ppf(level) * deviation, rtol=0.2)


def test_each_series_goes_on_from_its_own_end_and_ids_stay_text(predict):
    def long(**rows):
        return pd.concat(hourly(count, seed=count)[["time", "load"]].assign(site=site) for site, count in rows.items())

    run_dir = trained(long(**{"007": 600, "b": 500}), "model=naive", "data.id_column=site")
    forecast = predict(run_dir, long(**{"007": 100, "=1+1": 72, "short": 5})).groupby("site").first()
    assert forecast["time"].dt.strftime("%d %H").to_dict() == {"007": "05 04", "'=1+1": "04 00", "short": "01 05"}
    assert forecast.loc["'=1+1", "load"] == pytest.approx(hourly(72, seed=72)["load"].iloc[-1])


def test_a_short_file_is_read_as_the_training_table_was(predict):
    def written(site, start, rows):
        days = pd.date_range(start, periods=rows).strftime("%d/%m/%Y")
        return pd.DataFrame({"site": site, "time": days, "load": np.arange(rows) % 7})

    table = pd.concat([written("a", "2023-01-01", 300), written("b", "2023-01-01", 300)])
    run_dir = trained(table, "model=naive", "task.lookback=3", "task.horizon=1")
    forecast = predict(run_dir, pd.concat([written("a", "2024-02-01", 4), written("b", "2024-02-05", 4)]))
    assert forecast.set_index("site")["time"].dt.strftime("%F").to_dict() == {"a": "2024-02-05", "b": "2024-02-09"}


def test_blank_rows_at_the_end_are_the_future(predict):
    run_dir, planned = trained(hourly(), "model=naive", "data.missing=fill"), hourly(100)
    planned.loc[90:, ["load", "price"]] = np.nan
    assert predict(run_dir, planned)["time"][0] == planned["time"][90]


def test_a_dead_sensor_or_another_scale_is_warned_of(predict, caplog):
    run_dir, new = trained(hourly(), "model=naive", "data.missing=mask"), hourly(100)
    predict(run_dir, new)
    assert "These series" not in caplog.text
    new.loc[60:, "price"] = np.nan
    predict(run_dir, new.assign(load=new["load"] * 1000))
    assert "rest on filled values: 'price'\n" in caplog.text
    assert "makes: 'load'\n" in caplog.text


def test_monthly_stamps_go_on_by_the_calendar(predict):
    table = hourly(120).assign(time=pd.date_range("2010-01-31", periods=120, freq="ME"))
    forecast = predict(trained(table, "model=ridge", "task.lookback=24", "task.horizon=3"))
    assert forecast["time"].dt.strftime("%F").tolist() == ["2020-01-31", "2020-02-29", "2020-03-31"]


@pytest.mark.parametrize(
    "overrides", [["model=ridge"], ["model=dlinear", "optimizer.lr=0.02", "trainer.max_epochs=12"]], ids=str
)
def test_refitting_learns_what_only_the_new_rows_show(predict, overrides):
    run_dir = trained(hourly(), *overrides)
    before = (run_dir / "checkpoints/best.ckpt").read_bytes()
    new = hourly(612).assign(load=5000 + 800 * np.sin(np.arange(612) * 2 * np.pi / 7))
    stale, refitted = (
        abs(predict(run_dir, new[:600], *flag)["load"] - new["load"][600:].values).mean() for flag in ([], ["--refit"])
    )
    assert refitted < stale / 3
    assert (run_dir / "checkpoints/best.ckpt").read_bytes() == before


@pytest.mark.parametrize(
    ("table", "arguments", "message"),
    [
        (hourly(20), ["data.short_series=false"], "forecasts from the last 48 steps"),
        (hourly().drop(columns="price"), [], "no column 'price'"),
        (hourly()[::2], [], "steps of h, but this table's are 2h"),
        (hourly(50), ["--refit"], "too short to hold one training item"),
        (hourly(), ["--output", "new.csv"], "would overwrite the data"),
        (hourly(), ["--output", "table.csv"], "would overwrite the data"),
        (hourly(), ["--output", "book.xlsx"], "must end in .csv"),
        (hourly(), ["task.horizon=24"], "predict cannot change task.horizon"),
    ],
)
def test_an_input_that_cannot_serve_is_explained(cli, naive_run, table, arguments, message):
    arguments = [naive_run.parent / "table.csv" if each == "table.csv" else each for each in arguments]
    table.to_csv("new.csv", index=False)
    outcome = cli("predict", naive_run, "--input", "new.csv", "--output", "out.csv", *arguments)
    assert outcome.status == 2
    assert message in outcome.err
    assert not Path("out.csv").exists()
