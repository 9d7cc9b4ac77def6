"""Spellings, spacings and clock changes, checked against pandas' own calendars."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pandas.tseries.frequencies import to_offset

BERLIN = "Europe/Berlin"


def frame(stamps, name="time"):
    return pd.DataFrame({name: stamps, "v": range(len(stamps))})


@pytest.mark.parametrize(
    ("alias", "season"),
    {
        "250ms": 345_600,
        "15min": 96,
        "7min": 1,
        "h": 24,
        "D": 7,
        "2D": 1,
        "B": 5,
        "W-MON": 52,
        "2W-SUN": 1,
        "28D": 1,
        "SMS": 24,
        "MS": 12,
        "ME": 12,
        "BME": 12,
        "BMS": 12,
        "6MS": 2,
        "QS": 4,
        "QE-NOV": 4,
        "YE": 1,
    }.items(),
)
def test_spacing_season_and_future(read, alias, season):
    times = pd.date_range("2001-01-01", periods=33, freq=alias)
    table = read(frame(times[:30]))
    assert list(table.series[0].times) == list(times[:30])
    assert list(table.future(table.series[0], 3)) == list(times[30:])
    assert times[0] + to_offset(table.frequency) == times[1]
    assert table.season == season


@pytest.mark.parametrize("day", [15, 30])
def test_fixed_day_of_the_month(read, day):
    times = [pd.Timestamp(2022, 1, day, 9) + pd.DateOffset(months=k) for k in range(16)]
    table = read(frame(times[:5] + times[6:14]), missing="mask")
    assert (list(table.series[0].times), table.season) == (times[:14], 12)
    assert list(table.future(table.series[0], 2)) == times[14:]


@pytest.mark.parametrize(
    ("alias", "spelling"),
    [
        *[("D", each) for each in ("%Y%m%d", "%Y/%m/%d", "%d-%b-%y", "%A, %B %d, %Y", "%m/%d/%Y", "%d. %m. %Y")],
        *[("h", each) for each in ("%Y%m%dT%H%M%S", "%Y%m%d%H%M", "%Y%m%d%H", "%b %d, %Y %I %p", "%d/%m/%Y, %H:%M")],
        *[("MS", each) for each in ("%Y-%m", "%Y%m", "%b-%y", "%B %Y", "%m/%Y", "%YM%m", "%d/%m/%Y", "%m/%d/%Y")],
        ("W-MON", "%G-W%V"),
        ("YS", "%Y"),
    ],
)
def test_spellings(read, alias, spelling):
    times = pd.date_range("2023-12-31", periods=30, freq=alias)
    assert list(read(frame(times.strftime(spelling))).series[0].times) == list(times)


@pytest.mark.parametrize(
    ("stamps", "last"),
    [
        (["2023Q4", "2024-Q1", "Q2 2024"], "2024-04-01"),
        (["2024-01-01 23:00", "2024-01-01 24:00"], "2024-01-02"),
        (["Aug 31st, 2024", "1st Sept 2024"], "2024-09-01"),
        ([1704067200, 1704070800], "2024-01-01 01:00"),
        ([1704067200000, 1704070800000], "2024-01-01 01:00"),
        ([45292, 45292.041666667], "2024-01-01 01:00"),
    ],
)
def test_other_spellings(read, stamps, last):
    assert read(frame(stamps)).series[0].times[-1] == pd.Timestamp(last)


def test_date_and_time_in_two_columns(read):
    times = pd.date_range("2024-01-01", periods=60, freq="h")
    table = read(frame(times.date, "Date").assign(Time=times.time))
    assert (table.columns, table.id_column, list(table.series[0].times)) == (["v"], None, list(times))


def test_day_and_month_are_never_guessed(read, refusal):
    table = frame(["01/01/2024", "01/02/2024", "01/03/2024"])
    assert "Ambiguous dates: 2, first at row 3, column 'time': '01/02/2024'. Set data.dayfirst=" in refusal(table)
    assert read(table, dayfirst=True).frequency == "MS"
    assert read(table, dayfirst=False).frequency == "D"


@pytest.mark.parametrize("alias", ["30min", "D", "MS"])
@pytest.mark.parametrize("start", ["2024-03-30", "2024-10-26"])
def test_offsets_across_a_clock_change(read, alias, start):
    times = pd.date_range(start, periods=100, freq=alias, tz=BERLIN)
    assert list(read(frame(times), timezone=BERLIN).series[0].times) == list(times)
    found = read(frame(times)).series[0].times
    assert found.tz is not None
    assert list(found) == list(times) if alias == "30min" else list(found.date) == list(times.date)


def test_future_days_stay_at_local_midnight(read, tmp_path):
    times = pd.date_range("2024-03-25", periods=10, tz=BERLIN)
    frame(times[:5]).to_parquet(tmp_path / "t.parquet")
    table = read(tmp_path / "t.parquet")
    assert list(table.future(table.series[0], 5)) == list(times[5:])


def test_utc_days_stay_regular_in_another_zone(read):
    times = pd.date_range("2024-03-25", periods=14, tz="UTC")
    table = read(frame(times[:10]), timezone=BERLIN)
    assert [*table.series[0].times, *table.future(table.series[0], 4)] == list(times)


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("start", ["2024-03-30", "2024-10-26"])
def test_local_stamps_across_a_clock_change(read, refusal, start, direction):
    times = pd.date_range(start, periods=120, freq="30min", tz=BERLIN)
    one = frame(times.tz_localize(None))
    table = pd.concat([one.assign(site="x"), one.assign(site="y")]).sort_index()[::direction]
    assert "data.timezone=" in refusal(table)
    found = read(table, timezone=BERLIN).series
    assert [(list(each.times), each.values[:, 0].tolist()) for each in found] == [(list(times), list(range(120)))] * 2


def test_repeated_hour_needs_ordered_rows(refusal):
    times = pd.date_range("2024-10-27", periods=20, freq="h", tz=BERLIN).tz_localize(None)
    assert "no order of time" in refusal(frame(times).sample(frac=1, random_state=0), timezone=BERLIN)


def test_series_may_differ_in_phase(read):
    table = read("id,t,v\na,2024-01-01,1\na,2024-01-08,2\nb,2024-01-03,3\nb,2024-01-10,4\n", id_column="id")
    assert [table.future(each, 1)[0].day for each in table.series] == [15, 17]


def test_a_date_whose_midnight_was_skipped(read):
    days = pd.date_range("2024-09-06", periods=5)
    assert list(read(frame(days), timezone="America/Santiago").series[0].times.date) == list(days.date)


def test_two_digit_years_that_wrap_around(refusal):
    months = pd.date_range("1960-01-01", periods=240, freq="MS").strftime("%b-%y")
    assert "Write years with four digits" in refusal(frame(months), missing="mask")


def test_parquet_periods_in_a_process_that_wrote_none(tmp_path):
    frame(pd.period_range("2025-01-01", periods=3, freq="D")).to_parquet(tmp_path / "t.parquet")
    script = (
        "import pathlib; from lcx.data.table import *; "
        "print(read_table(pathlib.Path('t.parquet'), TableFormat()).series[0].times[0].date())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).strip() == "2025-01-01"


@settings(derandomize=True, max_examples=40, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    alias=st.sampled_from(["1s", "5min", "12min", "1h", "1D"]),
    bounds=st.sampled_from([(-0.15, 0.15), (0, 0.1), (-0.001, 0.001)]),
    share=st.sampled_from([0.05, 1]),
    zone=st.sampled_from([None, BERLIN]),
    seed=st.integers(0, 99),
)
def test_jittered_stamps(read, alias, bounds, share, zone, seed):
    rng = np.random.default_rng(seed)
    times = pd.date_range("2024-03-30", periods=200, freq=alias, tz=zone)

    def jittered(site):
        shifts = pd.Timedelta(alias).total_seconds() * rng.uniform(*bounds, 200) * (rng.random(200) < share)
        return frame(times + pd.to_timedelta((1000 * shifts).round(), "ms")).assign(site=site)

    table = read(pd.concat([jittered("a"), jittered("b").drop(index=50)]), timezone=zone, missing="mask")
    assert [list(each.times) for each in table.series] == [list(times)] * 2
    assert table.series[0].values[:, 0].tolist() == list(range(200))


def test_jitter_keeps_the_time_of_day_and_is_reported(read, caplog):
    times = pd.date_range("2024-01-01 09:00", periods=30)
    late = times + pd.to_timedelta(np.random.default_rng(0).integers(1, 600, 30), "s")
    assert list(read(frame(late)).series[0].times) == list(times)
    assert "Moved 30 stamps" in caplog.text


def test_what_is_more_than_jitter(refusal):
    seconds = np.random.default_rng(0).integers(200, 400, 100).cumsum()
    assert "Stamps off the grid" in refusal(frame(pd.to_datetime(seconds, unit="s")), missing="mask")
    midnights = pd.date_range("2024-03-01", periods=60, tz=BERLIN).tz_convert("UTC")
    assert "data.timezone" in refusal(frame(midnights))
