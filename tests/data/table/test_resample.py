"""data.resample, checked against pandas on a longer record of the same readings."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

NAN = np.nan
PAIRS = [
    *[("15min", "h"), ("10min", "30min"), ("h", "D"), ("D", "D"), ("D", "W"), ("D", "W-WED"), ("B", "W")],
    *[("D", "MS"), ("B", "ME"), ("W", "MS"), ("MS", "QS"), ("ME", "QE-NOV"), ("MS", "YE"), ("ME", "YS-JUL")],
]


def frame(times, **columns):
    return pd.DataFrame({"time": times, "v": 1.0, **columns})


def values(table):
    return table.series[0].values[:, 0]


@settings(derandomize=True, max_examples=60, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    pair=st.sampled_from(PAIRS),
    aggregate=st.sampled_from(["mean", "sum", "median", "min", "max", "first", "last"]),
    zone=st.sampled_from([None, "Europe/Berlin", "Asia/Kolkata"]),
    start=st.integers(1, 40),
    stop=st.integers(160, 199),
)
def test_whole_periods_are_those_of_pandas(read, pair, aggregate, zone, start, stop):
    step, period = pair
    record = pd.Series(np.sin(np.arange(200)), pd.date_range("2001-10-25", periods=200, freq=step, tz=zone))
    part = record[start:stop]
    counts = part.resample(period).count()
    whole = counts.index[counts == record.resample(period).count()[counts.index]]
    expected = record.resample(period).agg(aggregate)[whole]

    table = read(frame(part.index, v=part.to_numpy())[::-1], resample=period, aggregate=aggregate, timezone=zone)
    assert list(table.series[0].times) == list(expected.index)
    assert_allclose(values(table), expected, atol=1e-12)
    assert table.frequency == pd.tseries.frequencies.to_offset(period).freqstr


@pytest.mark.parametrize("zone", ["Europe/Berlin", None])
def test_periods_follow_the_local_clock(read, zone):
    hours = frame(pd.date_range("2024-10-26", periods=73, freq="h", tz="Europe/Berlin"))
    assert values(read(hours, resample="D", aggregate="sum", timezone=zone)).tolist() == [24, 25, 24]
    assert read(hours, resample="6h", timezone=zone).series[0].times.hour.tolist() == [0, 6, 12, 18] * 3
    assert len(values(read(hours, resample="h", timezone=zone))) == 73


def test_a_gap_never_shrinks_a_sum(read, refusal):
    hours = frame(pd.date_range("2024-01-01", periods=72, freq="h")).drop(index=30)
    assert "Missing steps: 1" in refusal(hours, resample="D", aggregate="sum")
    assert_array_equal(values(read(hours, resample="D", aggregate="sum", missing="mask")), [24, NAN, 24])
    assert_array_equal(values(read(hours, resample="D", aggregate="sum", missing="zero")), [24, 23, 24])
    assert_array_equal(values(read(hours, resample="D")), [1, 1, 1])
    assert_allclose(values(read(hours, resample="D", missing="zero")), [1, 23 / 24, 1])


def test_a_period_with_no_rows(read, refusal):
    hours = frame(pd.date_range("2024-01-01", periods=96, freq="h")).drop(index=range(24, 48))
    assert "Periods with no rows: 1, first at row 26" in refusal(hours, resample="D")
    assert_array_equal(values(read(hours, resample="D", missing="mask")), [1, NAN, 1, 1])


def test_a_log_of_sales(read, refusal):
    rng = np.random.default_rng(0)
    times = pd.Timestamp("2024-01-01 12:00") + pd.to_timedelta(rng.integers(0, 10 * 86_400, 500), "s")
    log = frame(times, v=rng.integers(1, 9, 500), item="often")
    log = pd.concat([log, log[:5], frame(pd.to_datetime(["2024-01-03 15:00", "2024-01-05 09:00"]), item="seldom")])
    often, seldom = read(log, id_column="item", resample="D", aggregate="sum", missing="zero").series
    expected = log[log.item == "often"].resample("D", on="time").v.sum()[1:-1]
    assert (list(often.times), often.values[:, 0].tolist()) == (list(expected.index), list(expected))
    assert (seldom.times[0].day, seldom.values[:, 0].tolist()) == (3, [1, 0, 1, 0, 0, 0, 0, 0])
    assert "data.resample" in refusal(log, id_column="item")
    mistyped = pd.concat([log, frame(pd.to_datetime(["2042-01-03 15:00"]), item="often")])
    assert "far from the rest: 1" in refusal(mistyped, id_column="item", resample="D", missing="zero")


def test_each_target_has_its_own_whole_periods(read):
    days = frame(pd.date_range("2024-01-01", periods=28), w=[NAN] * 3 + [2] * 20 + [NAN] * 5)
    table = read(days, resample="W", missing="mask")
    assert_array_equal(table.series[0].values.T, [[1, 1, 1, 1], [NAN, 2, 2, NAN]])


def test_covariates_and_the_future(read):
    days = frame(
        pd.date_range("2024-01-01", periods=30),
        v=[1] * 17 + [NAN] * 13,
        price=range(30),
        sky=["rain", "sun"] * 8 + ["rain"] + [None] * 13,
    )
    (series,) = read(days, resample="W", aggregate="sum", known=["price"], observed=["sky"]).series
    assert_array_equal(series.values[:, 0], [7, 7, NAN, NAN])
    assert_array_equal(series.covariates.T, [[3, 10, 17, 24], [0, 1, NAN, NAN]])


def test_a_series_with_no_whole_period_is_kept_without_a_value(read):
    days = frame(pd.date_range("2024-01-01", periods=14), item="old")
    new, old = read(pd.concat([days, days[-2:].assign(item="new")]), resample="W").series
    assert_array_equal(new.values, [[NAN]])
    assert list(new.times) == list(old.times[-1:])


def test_files_that_start_on_different_days_are_cut_alike(read):
    days = frame(pd.date_range("2024-01-01", periods=60))
    assert len({read(days[start:], resample="2W").series[0].times[-1] for start in (0, 4, 9)}) == 1


@pytest.mark.parametrize(
    ("period", "message"), [("h", "finer than the table's spacing of D"), ("often", "Examples"), ("0D", "Examples")]
)
def test_refusals(refusal, period, message):
    assert message in refusal(frame(pd.date_range("2024-01-01", periods=9)), resample=period, missing="mask")
