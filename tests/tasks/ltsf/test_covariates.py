"""What the user knows beside the targets reaches the models, and only as far as it is known."""

import numpy as np
import pandas as pd
import pytest
import torch

import lcx
from lcx.tasks.ltsf.calendar import calendar_codes, features_for, holiday_share
from tests.helpers import as_data, job_of, slow
from tests.tasks.ltsf.tables import daily, predicted, promoted, run, saved

KNOWN = "data.known=[promo,price,rumour]"


def planned(table, steps=7):
    """The table with its last targets blank."""
    return table.assign(sales=table["sales"].mask(np.arange(len(table)) >= len(table) - steps))


@pytest.mark.parametrize("model", ["ridge", slow("quantile_mlp"), "trees", slow("patchtst")])
def test_known_covariates_remove_most_of_the_error_that_they_cause(model):
    """Without them the least MAE is about 9, and with them 0.8."""
    result = run(promoted(), KNOWN, model=model)
    assert result.metrics["test/mae_original"] < 5
    assert saved(result, "series")["series"].tolist() == ["sales"]
    rises = saved(result, "covariates").set_index("covariate")["rise_in_loss"]
    assert min(rises["promo"], rises["price"]) > 0.2 > 2 * abs(rises["rumour"])


def test_ridge_finds_the_true_effects_and_forecasts_a_plan(cli):
    result, plan = run(promoted(800), KNOWN), planned(promoted(800))
    plain = predicted(cli, result, plan.assign(promo=plan["promo"] & plan["sales"].notna()))
    boosted = predicted(cli, result, plan.assign(promo=plan["promo"] | plan["sales"].isna()))
    np.testing.assert_allclose(boosted["sales"] - plain["sales"], 20, rtol=0.03)
    assert plain["day"].tolist() == plan["day"][-7:].astype(str).tolist()


def test_a_category_keeps_its_meaning_in_a_file_that_has_others(cli):
    table = daily()
    table["sky"] = np.random.default_rng(1).choice(["clear", "rain", "snow"], len(table))
    table["sales"] -= 30 * (table["sky"] == "snow")
    result, plan = run(table, "data.known=[sky]"), planned(table.replace("clear", "rain"))
    plan.loc[plan["sales"].isna(), "sky"] = ["snow", "rain"] * 3 + ["hail"]
    errors = predicted(cli, result, plan)["sales"] - daily()["sales"][-7:].to_numpy()
    np.testing.assert_allclose(errors[:6], [-30, 0] * 3, atol=5)
    assert -30 < errors[6] < 5


def test_an_observed_covariate_helps_as_far_as_it_leads():
    table = daily(800)
    table["orders"] = np.random.default_rng(1).normal(0, 10, 800)
    table["sales"] += table["orders"].shift(1, fill_value=0)
    result = run(table, "data.observed=[orders]", horizon=2)
    errors = (forecasts := saved(result, "predictions"))["forecast"] - forecasts["actual"]
    assert errors[::2].abs().mean() < 3.5
    assert errors[1::2].abs().mean() > 6


def test_static_covariates_are_the_series_own_on_one_scale():
    shops = [daily(seed=size).assign(shop=f"s{size}", size=size, kind="ab"[size > 10]) for size in (10, 30)]
    job = job_of("+experiment=ltsf/tiny", *as_data(pd.concat(shops)), "data.static=[size,kind]")
    test = job.items("test")
    assert test[torch.tensor([0, len(test) - 1])].static.tolist() == [[-1, 0], [1, 1]]


def test_holidays_are_known_without_a_column(cli):
    table = daily(1086, start="2021-01-01")
    closed = table["day"].dt.strftime("%m-%d").isin(["01-01", "05-01", "10-03", "12-25", "12-26"])
    easter = pd.to_datetime(["2021-04-04", "2022-04-17", "2023-04-09"])
    closed |= table["day"].isin([day + pd.Timedelta(days=after) for day in easter for after in (-2, 1, 39, 50)])
    table.loc[closed, "sales"] -= 60
    forecast = predicted(cli, run(table, "data.holidays=DE")).set_index("day")["sales"]
    assert forecast[forecast < 70].index.tolist() == ["2023-12-25", "2023-12-26"]


def test_a_long_step_has_its_share_of_holidays_and_a_friday_has_no_weekend():
    months = pd.date_range("2023-11-01", periods=3, freq="MS")
    np.testing.assert_allclose(holiday_share(months, "de-by"), [1 / 30, 2 / 31, 2 / 31])
    np.testing.assert_allclose(holiday_share(months + pd.offsets.MonthEnd(), "DE"), [0, 2 / 31, 1 / 31])
    for first_stamp in ("2023-12-18", "2023-12-24"):  # a Monday begins its week, and a Sunday ends it
        weeks = pd.date_range(first_stamp, periods=3, freq="7D")
        np.testing.assert_allclose(holiday_share(weeks, "DE"), [0, 2 / 7, 1 / 7])
    assert not holiday_share(pd.bdate_range("2021-12-20", "2021-12-31"), "DE").any()


def test_the_calendar_is_local_and_has_only_cycles_that_training_repeats():
    hours = pd.date_range("2024-03-31 00:00", periods=3, freq="h", tz="Europe/Berlin")
    assert calendar_codes(hours, ["hour", "weekday"]).tolist() == [[0, 6], [1, 6], [3, 6]]
    assert features_for(pd.date_range("2024-01-01", periods=900, freq="h")) == ["hour", "weekday"]
    assert features_for(pd.date_range("2020-01-01", periods=60, freq="MS")) == ["month"]


def test_a_part_of_a_file_whose_offsets_change_is_forecast_as_the_whole_is(cli):
    times = pd.date_range("2024-02-01", periods=2400, freq="h", tz="America/New_York")
    table = pd.DataFrame({"time": times, "load": 6 * times.hour.isin(range(8, 18)) + daily(2400)["sales"] / 10})
    result = run(table, "task.lookback=3")
    np.testing.assert_allclose(predicted(cli, result, table[-48:])["load"], predicted(cli, result)["load"], rtol=1e-5)


def test_a_discontinued_item_needs_no_plan(cli, caplog):
    table = pd.concat([planned(promoted()).assign(item="kept"), promoted(300).assign(item="gone")])
    assert set(predicted(cli, run(table, KNOWN))["item"]) == {"kept"}
    assert "do not go on: 'gone'" in caplog.text


def test_a_model_that_ignores_covariates_says_so(caplog):
    run(promoted(), KNOWN, model="seasonal")
    assert "ignores covariates" in caplog.text


def test_predict_names_the_first_known_value_that_is_missing(cli):
    result = run(promoted(), KNOWN)
    planned(promoted(), 3).to_csv("new.csv", index=False)
    for options in ([], ["--input", "new.csv"]):
        outcome = cli("predict", result.run_dir, "--output", "out.csv", *options)
        assert outcome.status == 2
        assert "'promo' is known ahead, but has no value at 2023-02-07" in outcome.err


@pytest.mark.slow
def test_a_change_of_covariates_is_a_change_of_data(cli):
    table = promoted()
    first = run(table, KNOWN)
    assert run(table.assign(price=table["price"] + 1), KNOWN).data_hash != first.data_hash
    assert "learned with 'rumour'" in cli("evaluate", first.run_dir, "data.known=[promo,price]").err
    assert "without 'holidays in DE'" in cli("evaluate", first.run_dir, "data.holidays=DE").err


@pytest.mark.parametrize(("region", "message"), [("Germany!", "ISO 3166"), ("DE-XX", "regions of DE are BB")])
def test_an_unknown_region_is_explained(region, message):
    with pytest.raises(lcx.UserError, match=message):
        run(daily(), f"data.holidays={region}")


def test_check_prints_roles_spacing_and_dates(cli):
    table = promoted().assign(row=range(400))
    out = cli("check", "+experiment=ltsf/auto", *as_data(table), KNOWN, "task.horizon=7").out
    for line in ("'day', every day; season 7", "targets  'sales'\n", "known    'promo', 'price'", "unused   'row' ("):
        assert line in out
    assert "test     2022-11-19 to 2023-02-06, 74 windows" in out
