"""Series that are short, staggered, sparse or numbered."""

import numpy as np
import pandas as pd
import pytest

from tests.helpers import as_data, job_of, slow
from tests.tasks.ltsf.tables import daily, predicted, run, saved


def test_series_that_end_together_share_their_cuts_and_the_others_have_their_own():
    parts = {"a": daily(400), "b": daily(300, 1, "2022-04-13"), "early": daily(200, 2)}
    result = run(pd.concat(part.assign(site=name) for name, part in parts.items()))
    days = saved(result, "predictions").groupby("site")["day"].agg(["min", "max"])
    # The last 20% of the 700 rows of a and b are 70 days.
    assert days.to_numpy().tolist() == [["2022-11-29", "2023-02-06"]] * 2 + [["2022-06-12", "2022-07-21"]]


@pytest.mark.parametrize("model", ["ridge", slow("pih"), slow("auto")])
def test_new_items_are_scored_and_forecast(cli, model):
    ages = {"old": 400, "month": 20, "week": 9}
    table = pd.concat(daily(400, rows)[-rows:].assign(item=name) for name, rows in ages.items())
    result = run(table, model=model, horizon=14)
    assert (saved(result, "series")["values"] > 0).all()
    forecast = predicted(cli, result)
    assert forecast["item"].value_counts().to_dict() == dict.fromkeys(ages, 14)
    if model != "pih":  # which is hardly trained
        truth = daily(414, noise=0)["sales"][400:].to_numpy()
        np.testing.assert_allclose(forecast["sales"], np.tile(truth, 3), atol=6)


def test_small_and_constant_items_do_not_take_the_size_of_the_others(cli):
    large = [daily(seed=seed).assign(item=f"large {seed}", sales=lambda rows: 50 * rows["sales"]) for seed in range(3)]
    small = [daily().assign(item="dead", sales=0), daily().assign(item="one", sales=1)]
    table = pd.concat([*large, *small, daily()[-2:].assign(item="new", sales=[2, 3])])
    largest = predicted(cli, run(table)).groupby("item").max()
    assert largest["sales"][["dead", "one"]].tolist() == [0, 1]
    assert largest["sales_upper"]["new"] < 10


def test_a_series_that_no_test_row_reaches_is_named(caplog):
    table = pd.concat([daily().assign(site="a"), daily(200).assign(site="early")])
    run(table, "data.split=[0.7,0.1,0.2]")
    assert "are not scored: 'early'" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "model"), [(96, "ridge"), (96, "auto"), (40, "auto")])
def test_monthly_rows_need_no_option_but_the_horizon(cli, rows, model):
    months = np.arange(rows + 12)
    values = 200 + months + 30 * np.sin(months * np.pi / 6) + np.random.default_rng(0).normal(0, 2, rows + 12)
    table = pd.DataFrame({"month": pd.date_range("2015-01-01", periods=rows, freq="MS"), "units": values[:rows]})
    forecast = predicted(cli, run(table, model=model, horizon=12))
    assert abs(forecast["units"] - values[rows:]).mean() < (6 if rows == 96 else 20)


@pytest.mark.parametrize("model", ["seasonal", "ridge", slow("quantile_mlp")])
def test_counts_are_never_forecast_below_zero_and_busy_days_have_wider_bands(cli, model):
    rates = np.tile([0.2, 0.2, 0.2, 0.2, 0.2, 30, 30], 100)
    table = daily(700).assign(sales=np.random.default_rng(0).poisson(rates))
    forecast = predicted(cli, run(table, model=model)).drop(columns="day")
    assert forecast.min(axis=None) == 0
    assert (np.diff(forecast.filter(like="_q"), axis=1) >= 0).all()
    widths = forecast["sales_upper"] - forecast["sales_lower"]
    assert widths[5:].min() > 3 * widths[:5].max()


def test_a_series_that_has_been_negative_may_be_again(cli):
    table = daily().assign(sales=np.random.default_rng(0).normal(1, 1, 400))
    recent = table[-100:].assign(sales=table["sales"].abs())
    assert predicted(cli, run(table), recent)["sales_lower"].min() < 0


@pytest.mark.slow
def test_absent_days_are_zeros_and_the_point_is_their_mean(cli):
    table = daily(700).assign(sales=np.random.default_rng(0).poisson(0.5, 700))
    result = run(table[table["sales"] > 0], "data.missing=zero", model="auto")
    assert predicted(cli, result)["sales"].mean() == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize("season", [1, 7, 24])
def test_the_season_of_numbered_steps_is_found(season):
    steps = np.arange(1, 601)
    values = 10 * np.sin(steps * 2 * np.pi / season) + np.random.default_rng(0).normal(0, 1, 600)
    table = pd.DataFrame({"step": steps, "value": values})
    assert job_of("+experiment=ltsf/tiny", *as_data(table)).data.spec.season == season


def test_numbered_steps_go_on_as_numbers(cli):
    result = run(daily().assign(day=np.arange(400) + 1).rename(columns={"day": "step"}))
    assert predicted(cli, result)["step"].tolist() == [*range(401, 408)]
    assert saved(result, "predictions")["cutoff"][0] == 320


def test_each_id_column_comes_back(cli):
    pairs = [(shop, item) for shop in ("north", "south/east") for item in ("tea", "rice")]
    table = pd.concat(daily(100, seed).assign(shop=shop, item=item) for seed, (shop, item) in enumerate(pairs))
    assert {*predicted(cli, run(table))[["shop", "item"]].itertuples(index=False, name=None)} == set(pairs)
