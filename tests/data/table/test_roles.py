"""Which columns name the series, and which are no targets."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

DAYS = pd.date_range("2023-12-01", periods=60)


def crossed(**levels):
    frame = pd.MultiIndex.from_product([*levels.values(), DAYS], names=[*levels, "date"]).to_frame(index=False)
    return frame.assign(sold=np.random.default_rng(0).poisson(9, len(frame)))


def test_two_id_columns(read):
    frame = crossed(town=["north", "south"], drink=["coffee", "tea"])
    table = read(frame)
    assert (table.id_columns, table.columns) == (["town", "drink"], ["sold"])
    assert [each.name for each in table.series] == ["north/coffee", "north/tea", "south/coffee", "south/tea"]
    assert np.concatenate([each.values[:, 0] for each in table.series]).tolist() == frame.sold.tolist()


def test_a_coarser_or_equal_column_is_not_needed(read):
    frame = crossed(region=["a", "b", "c"], purpose=["work", "leisure"])
    frame.insert(0, "state", frame.region.map({"a": "east", "b": "east", "c": "west"}))
    table = read(frame.assign(capital=frame.region.str.upper(), area=frame.region.map(ord) + 0.5))
    assert table.id_columns == ["region", "purpose"]
    assert table.unused == dict.fromkeys(["state", "capital", "area"], "is constant within each series")
    assert read(frame, static=["state", "purpose"]).id_columns == ["region", "purpose"]


def test_a_second_column_that_only_one_series_needs(read):
    frame = crossed(town=[f"t{n}" for n in range(30)], drink=["coffee", "tea"])
    assert len(read(frame[(frame.drink == "tea") | (frame.town == "t7")]).series) == 31


def test_numbers_name_series_only_under_a_name_that_says_so(read, refusal):
    assert "data.id_column" in refusal(crossed(level=[1, 2]))
    assert read(crossed(store=[1, 2], itemId=[7, 8])).id_columns == ["store", "itemId"]


def test_series_that_never_overlap_are_not_joined(read, refusal):
    frame = crossed(unique_id=[1]).assign(unique_id=[1] * 30 + [2] * 30)
    assert [len(each.times) for each in read(frame).series] == [30, 30]
    assert "data.id_column=phase" in refusal(frame.assign(phase=["a"] * 30 + ["b"] * 30).drop(columns="unique_id"))


def test_rows_are_not_merged_across_what_may_be_series(read, refusal):
    frame = pd.DataFrame({"date": DAYS.repeat(9), "till_id": [1, 2, 3] * 180, "sold": 2})
    assert "data.id_column=[till_id]" in refusal(frame, duplicates="sum")
    assert read(frame, duplicates="sum", id_column=[]).series[0].values.tolist() == [[18]] * 60


@settings(derandomize=True, max_examples=25, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    sizes=st.lists(st.integers(2, 4), min_size=1, max_size=3),
    noise=st.lists(st.sampled_from([2, 5, 40]), max_size=3),
    seed=st.integers(0, 99),
)
def test_ids_are_found_among_other_words_in_any_order(read, sizes, noise, seed):
    rng = np.random.default_rng(seed)
    levels = {f"key{j}": [f"k{n}" for n in range(size)] for j, size in enumerate(sizes)}
    frame = crossed(**levels)
    for j, size in enumerate(noise):
        frame[f"note{j}"] = [f"w{n}" for n in rng.integers(size, size=len(frame))]
    table = read(frame.sample(frac=1, random_state=seed)[rng.permutation(frame.columns)], targets=["sold"])
    assert (sorted(table.id_columns), len(table.series)) == (list(levels), np.prod(sizes))
    assert table.unused == {f"note{j}": "is not named in data.targets" for j in range(len(noise))}


HOURS = pd.date_range("2023-12-01", periods=1000, freq="h")
READINGS = pd.DataFrame({"time": HOURS, "y": np.random.default_rng(0).poisson(5, 1000)})
NO_TARGETS = {
    "n": (np.arange(1000), "counts the rows"),
    "shuffled": (np.random.default_rng(0).permutation(1100)[:1000] + 500, "counts the rows"),
    "ID": (np.arange(1000) * 7, "counts the rows"),
    "meter_id": (1042, "is an id"),
    "uuid": ([f"x{n}" for n in range(1000)], "is an id"),
    "unit": ("kW", "is constant within each series"),
    "hr": (HOURS.hour + 1, "restates the stamp"),
    "Monat": (HOURS.month, "restates the stamp"),
    "wd": ((HOURS.day_of_week + 1) % 7, "restates the stamp"),
    "weekend": (HOURS.day_of_week > 4, "restates the stamp"),
    "weekday": (HOURS.day_name(), "restates the stamp"),
    "unix": (HOURS.as_unit("s").asi8, "restates the stamp"),
}


@pytest.mark.parametrize("name", NO_TARGETS)
def test_what_is_no_target_unless_it_is_named(read, caplog, name):
    cells, reason = NO_TARGETS[name]
    frame = READINGS.assign(**{name: cells})[[name, "time", "y"]]
    table = read(frame)
    assert (table.columns, table.unused) == (["y"], {name: reason})
    assert table.series[0].values[:, 0].tolist() == READINGS.y.tolist()
    assert f"{name} {reason}" in caplog.text
    if pd.api.types.is_numeric_dtype(frame[name]):
        assert read(frame, targets=[name]).series[0].values[:, 0].tolist() == frame[name].tolist()


def test_a_counter_over_interleaved_series(read):
    frame = crossed(town=["a", "b", "c"]).sort_values("date")
    assert read(frame.assign(n=range(180))).unused == {"n": "counts the rows"}


def test_measurements_that_resemble_them_are_targets(read):
    rng = np.random.default_rng(1)
    frame = READINGS.assign(
        total=READINGS.y.cumsum(),
        ID=rng.poisson(9, 1000),
        paid=rng.poisson(1, 1000),
        stuck=3,
        on=rng.random(1000) < 0.1,
    )
    assert read(frame).unused == {}
    assert read(pd.DataFrame({"time": HOURS, "index": range(1000), "y": range(1000)})).columns == ["y"]


def test_ids_are_not_forecast_for_want_of_a_target(refusal):
    message = refusal(pd.DataFrame({"time": HOURS, "y": None, "meter_id": 7}))
    assert "no value column: 'y' is empty, 'meter_id' is an id" in message
