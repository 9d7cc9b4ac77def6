"""Every score against a plain loop over the table."""

import numpy as np
import pandas as pd
import pytest
import torch

import lcx
from lcx.core.mixer import Context
from tests.helpers import as_data, assert_same_weights, hourly, job_of, load, scores, slow

LOOKBACK, HORIZON = 48, 12


def run(table, *overrides, model="naive"):
    return lcx.launch("ltsf/tiny", [*as_data(table), f"model={model}", *overrides])


def errors_by_loop(values, first, forecast):
    """[windows, horizon, channels], in original units."""
    past = pd.DataFrame(values).ffill().to_numpy()
    origins = range(first, len(values) - HORIZON + 1)
    return np.array([values[origin : origin + HORIZON] - forecast(past[:origin]) for origin in origins])


def last_value(past):
    return past[-1]


def last_day(past):
    return past[-24:][:HORIZON]


def sites(starts=(0, 100, 0, 430), ends=(600, 600, 450, 600)):
    parts = [
        hourly(seed=seed)[start:end].assign(site=f"s{seed}")
        for seed, (start, end) in enumerate(zip(starts, ends, strict=True))
    ]
    return pd.concat(parts)[["site", "time", "load"]]


@pytest.mark.parametrize("holes", [False, True])
def test_scores_equal_a_plain_loop(holes):
    table = hourly()
    if holes:
        table.loc[[30, 31, 490, 491, 492, 599], "load"] = np.nan
    metrics = run(table, "data.missing=mask", "data.mase_history=training").metrics
    values = table[["load", "price"]].to_numpy()
    train, errors = values[:420], errors_by_loop(values, 480, last_value)
    std, naive = np.nanstd(train, 0), np.nanmean(abs(train[24:] - train[:-24]), 0)
    truth = errors_by_loop(values, 480, lambda past: 0)
    expected = {
        "test/windows": 109,
        "test/mse": np.nanmean((errors / std) ** 2),
        "test/mae": np.nanmean(abs(errors / std)),
        "test/mse_original": np.nanmean(errors**2),
        "test/mae_original": np.nanmean(abs(errors)),
        "test/mase/load": np.nanmean(abs(errors[..., 0])) / naive[0],
        "test/mase/price": np.nanmean(abs(errors[..., 1])) / naive[1],
        "test/wape": np.mean(np.nansum(abs(errors), (0, 1)) / np.nansum(abs(truth), (0, 1))),
        "test/smape": np.nanmean(2 * abs(errors) / (abs(truth) + abs(truth - errors)), (0, 1)).mean(),
        "val/mse": np.nanmean((errors_by_loop(values[:480], 420, last_value) / std) ** 2),
        "baseline/mse": np.nanmean((errors_by_loop(values, 480, last_day) / std) ** 2),
    }
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, rel=1e-5)


def test_the_baseline_is_the_seasonal_model_whatever_the_lookback():
    seasonal = run(hourly(), model="seasonal").metrics["test/mse"]
    assert run(hourly(), "task.lookback=5").metrics["baseline/mse"] == pytest.approx(seasonal)


def test_filled_values_are_trained_on_and_counted_but_never_scored():
    table = hourly()
    table.loc[[100, 500, 501], "price"] = np.nan
    table.loc[510, ["load", "price"]] = np.nan
    filled = run(table.drop(index=510), "data.missing=fill", model="ridge")
    weights = [load(each.run_dir, "best")["state_dict"] for each in (filled, run(table.ffill(), model="ridge"))]
    assert torch.equal(weights[0]["model.linear.weight"], weights[1]["model.linear.weight"])
    errors = errors_by_loop(table[["load", "price"]].to_numpy(), 480, last_value)
    result = run(table.drop(index=510), "data.missing=fill")
    assert result.metrics["test/mae_original"] == pytest.approx(np.nanmean(abs(errors)))
    assert result.metrics["test/filled"] == 4
    assert "The test's 4 filled values are not scored." in result.notes


def test_masked_values_stay_out_of_the_loss():
    table = hourly()
    table.loc[48:53, "load"] = np.nan
    job = job_of("+experiment=ltsf/tiny", *as_data(table), "data.missing=mask", "model=dlinear")
    batch = job.data.items("train")[torch.tensor([0])]
    errors = (job.task(batch, Context())[..., 0] - batch.future).square()[0]
    assert job.task.training_step(batch, Context()).item() == pytest.approx(
        (errors[6:, 0].sum() + errors[:, 1].sum()).item() / 18
    )


@pytest.mark.parametrize("model", [slow("pih"), "ridge"])
def test_no_test_row_reaches_training_scaling_or_selection(model):
    table = hourly()
    first = run(table, model=model)
    table.loc[480:, ["load", "price"]] *= 7
    second = run(table, model=model)
    assert_same_weights(first.run_dir, second.run_dir, "best")
    assert first.metrics["val/mse"] == second.metrics["val/mse"]
    assert first.metrics["test/mse"] != second.metrics["test/mse"]


@pytest.mark.parametrize("model", ["pih", "ridge", "naive"])
def test_a_constant_column_gives_no_nan(model):
    metrics = run(hourly().assign(flat=0.1), model=model).metrics
    assert np.isfinite(list(metrics.values())).all()
    assert "test/mase/flat" not in metrics
    assert metrics["test/mse"] < 10


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_cover_their_share_of_stationary_noise(level):
    metrics = run(hourly(rows=6000), f"task.interval={level}", model="ridge").metrics
    assert metrics["test/coverage"] == pytest.approx(level, abs=0.04)


def test_series_are_samples_cut_at_the_same_moments():
    data = job_of("+experiment=ltsf/tiny", *as_data(sites()), "data.split=[2024-01-18,2024-01-21]").data
    assert data.spec.columns == ["load"]
    # Validation begins at hour 408 and the test at hour 480. A window needs 48 hours before it and 12 from it.
    # The last series has two rows of validation after its first lookback, and one window in which only they count.
    assert data.items("train").counts.tolist() == [349, 249, 349, 0]
    assert data.items("val").counts.tolist() == [61, 61, 31, 1]
    assert data.items("test").counts.tolist() == [109, 109, 0, 109]


def test_each_series_is_scored_on_its_own_scale():
    result = run(sites(), "data.split=[2024-01-18,2024-01-21]", "data.mase_history=training")
    values = hourly(seed=1)[["load"]].to_numpy()
    train, errors = values[100:408], errors_by_loop(values, 480, last_value)
    assert result.metrics["test/mase/s1"] == pytest.approx(abs(errors).mean() / abs(train[24:] - train[:-24]).mean())
    listed = pd.read_csv(result.run_dir / "tables/series.csv", index_col="series")
    assert listed.loc["s1", "mse"] == pytest.approx((errors**2).mean() / train.var())
    assert listed.loc["s2", "values"] == 0


def test_a_series_that_is_flat_or_empty_in_training_borrows_the_others_scale(caplog):
    flat, empty = hourly(seed=7).assign(site="flat"), hourly(seed=8).assign(site="empty", price=np.nan)
    flat.loc[:450, "load"] = 0
    table = pd.concat([hourly().assign(site="plain"), flat, empty])
    spec = job_of("+experiment=ltsf/tiny", *as_data(table), "data.missing=mask").data.spec
    assert spec.std["flat"][0] == pytest.approx((spec.std["plain"][0] + spec.std["empty"][0]) / 2)
    assert spec.mean["empty"][1] == pytest.approx(0.2, abs=0.01)
    assert caplog.text.strip().endswith("delete those rows: 'flat/load'")


def test_evaluate_refuses_rows_that_the_run_has_seen_or_another_spacing(cli):
    run_dir = run(hourly(), model="ridge").run_dir
    assert "trained or selected on" in cli("evaluate", run_dir, "data.split=[420,30,30]").err
    assert cli("evaluate", run_dir, "data.split=[400,100,100]").status == 0
    assert "learned from steps of h" in cli("evaluate", run_dir, *as_data(hourly()[::2], "other.csv")).err


def test_columns_as_series_equal_the_long_table():
    wide = sites().pivot(index="time", columns="site", values="load").reset_index()
    assert scores(run(wide, "data.columns_as_series=true", "data.missing=mask")) == scores(run(sites()))


def test_exchange_rates_are_read_without_header_or_dates(monkeypatch, tmp_path):
    rates = np.random.default_rng(0).random((300, 8))
    np.savetxt(tmp_path / "rates.txt.gz", rates, delimiter=",")
    monkeypatch.setattr("lcx.data.download.PublicFile.fetch", lambda file: tmp_path / "rates.txt.gz")
    data = job_of("+experiment=ltsf/tiny", "data=exchange", "data.targets=[7,0]").data
    assert data.spec.mean[""] == pytest.approx(rates[:210, [7, 0]].mean(0))
    assert len(data.items("test")) == 49


def test_windows_are_views_of_one_array():
    data = job_of("+experiment=ltsf/tiny", "task.lookback=3000").data
    assert {data.items(name).panel.values.untyped_storage().nbytes() for name in ("train", "val", "test")} == {
        (8760 + 12) * 7 * 4
    }


def test_a_large_table_is_scored_at_a_stride_that_meets_every_hour():
    data = job_of("+experiment=ltsf/tiny", *as_data(hourly()), "data.eval_windows=100").data
    assert data.items("test").stride == 5


def test_a_table_as_a_german_spreadsheet_saves_it_gives_the_clean_result(tmp_path):
    text = hourly()[::-1].to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M")
    (tmp_path / "Last (März).csv").write_text(f"Export\n\n{text}\n", encoding="utf-8-sig", newline="\r\n")
    saved = lcx.launch("ltsf/tiny", ["model=naive", "data=csv", "data.path=Last (März).csv"])
    clean = run(hourly())
    assert (scores(saved), saved.data_hash) == (scores(clean), clean.data_hash)


@pytest.mark.parametrize(
    ("table", "overrides", "message"),
    [
        (hourly(70), [], "Too few rows.*task.lookback"),
        (hourly(), ["data.split=[0.5,0.5,0.5]"], "three fractions that sum to 1"),
        (hourly(), ["data.split=[2024-01-21,2024-01-18]"], "in order, the dates"),
        (hourly(), ["data.split=[50,10,20]"], "data.split, which is in rows"),
        (hourly(), ["data.split=[500,100,100]"], "asks for 700 rows, but the table has 600"),
        (hourly(), ["data.split=[2024-01-18,2030-01-01]"], "the test split has no whole window"),
        (
            hourly().assign(load=[np.nan] * 450 + [1] * 150),
            ["data.missing=mask"],
            "'load' has no value in the rows that set its scale",
        ),
        (hourly(), ["model=seasonal", "task.lookback=12"], "needs a whole season of 24"),
    ],
)
def test_data_that_cannot_serve_is_explained(table, overrides, message):
    with pytest.raises(lcx.UserError, match=message):
        run(table, *overrides)


@pytest.mark.parametrize("is_wide", [False, True])
def test_the_error_in_the_tables_units_is_a_headline_only_if_one_column_holds_all_values(is_wide):
    long = sites().rename(columns={"site": "series", "load": "value"})
    options = [*as_data(hourly()), "data.columns_as_series=true"] if is_wide else as_data(long)
    assert ("mae_original" in job_of("+experiment=ltsf/tiny", *options).headline) != is_wide


@pytest.mark.parametrize(
    ("table", "options", "rows"),
    [
        (hourly(), [], [420, 60, 120]),
        (hourly(), ["data.columns_as_series=true"], [420, 60, 120]),
        (sites((0, 100), (600, 600)), [], [420 + 320, 120, 240]),
    ],
)
def test_the_splits_are_counted_in_the_tables_rows(table, options, rows):
    data = job_of("+experiment=ltsf/tiny", *as_data(table), "data.split=[2024-01-18T12:00,2024-01-21]", *options).data
    assert [data.split_size(name) for name in ("train", "val", "test")] == rows
