import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lcx
from tests.helpers import as_data, hourly


def trained(table, *overrides):
    return lcx.launch("ltsf/tiny", [*as_data(table), *overrides]).run_dir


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
    assert list(forecast) == ["time", "load", "load_lower", "load_upper", "price", "price_lower", "price_upper"]
    assert forecast["time"].tolist() == list(pd.date_range("2025-03-03 12:00", periods=12, freq="h"))
    np.testing.assert_allclose(forecast[["load", "price"]], new[["load", "price"]][36:48], rtol=1e-6)


def test_an_interval_is_the_conformal_quantile_of_that_steps_validation_errors(predict):
    load = hourly()["load"].to_numpy()
    forecast = predict(trained(hourly(), "model=naive", "task.interval=0.8"))
    for step in (0, 11):
        errors = sorted(abs(load[origin + step] - load[origin - 1]) for origin in range(420, 469))
        assert forecast["load_upper"][step] - forecast["load"][step] == pytest.approx(errors[39], rel=1e-4)
        assert forecast["load"][step] - forecast["load_lower"][step] == pytest.approx(errors[39], rel=1e-4)


def test_each_series_goes_on_from_its_own_end_and_ids_stay_text(predict, caplog):
    def long(**rows):
        return pd.concat(hourly(count, seed=count)[["time", "load"]].assign(site=site) for site, count in rows.items())

    run_dir = trained(long(**{"007": 600, "b": 500}), "model=naive", "data.id_column=site")
    forecast = predict(run_dir, long(**{"007": 100, "=1+1": 72, "short": 5})).groupby("site").first()
    assert forecast["time"].to_dict() == {"007": pd.Timestamp("2024-01-05 04:00"), "'=1+1": pd.Timestamp("2024-01-04")}
    assert forecast.loc["'=1+1", "load"] == pytest.approx(hourly(72, seed=72)["load"].iloc[-1])
    assert "fewer than 48 steps: 'short'" in caplog.text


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
        (hourly(20), [], "forecasts from the last 48 steps"),
        (hourly().drop(columns="price"), [], "no column 'price'"),
        (hourly()[::2], [], "steps of h, but this table's are 2h"),
        (hourly(50), ["--refit"], "too short to hold one training item"),
        (hourly(), ["--output", "new.csv"], "would overwrite the data"),
        (hourly(), ["--output", "table.csv"], "would overwrite the data"),
        (hourly(), ["--output", "book.xlsx"], "must end in .csv"),
        (hourly(), ["task.horizon=24"], "predict cannot change task.horizon"),
    ],
)
def test_an_input_that_cannot_serve_is_explained(cli, table, arguments, message):
    table.to_csv("new.csv", index=False)
    outcome = cli("predict", trained(hourly(), "model=naive"), "--input", "new.csv", "--output", "out.csv", *arguments)
    assert outcome.status == 2
    assert message in outcome.err
    assert not Path("out.csv").exists()
