"""Step numbers, dates split over columns, and tables with a row for each series."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

QUICK = settings(
    derandomize=True, max_examples=25, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("ds", range(1, 40)),
        ("t", range(-10, 100, 5)),
        ("time", range(3001)),
        ("step", range(1990, 2020)),
        ("period", range(2990, 3010)),
    ],
)
def test_step_numbers(read, name, steps):
    one = pd.DataFrame({name: np.array(steps, float), "y": np.sin(steps)})
    table = read(pd.concat([one.assign(unique_id="a"), one.assign(unique_id="b")])[::-1])
    assert (table.is_numbered, table.columns, table.season, table.id_column) == (True, ["y"], 1, "unique_id")
    series = table.series[1]
    assert list(table.as_written(series.times)) == list(steps)
    assert list(table.as_written(table.future(series, 2))) == [steps[-1] + steps.step, steps[-1] + 2 * steps.step]
    assert series.values[:, 0].tolist() == one.y.tolist()


def test_numbers_that_could_be_years_are_steps_on_request(read):
    frame = pd.DataFrame({"ds": range(1990, 2020), "y": 1.5})
    assert read(frame).frequency == "YS-JAN"
    assert read(frame, numbered=True).is_numbered
    assert read(frame.rename(columns={"ds": "n"}).assign(n=range(30)), time_column="n").is_numbered


def test_faults_among_step_numbers(refusal):
    message = refusal("step,y\n1,1\n2,1\n2.5,1\n3,1\n6,1\n")
    assert "Unreadable step numbers: 1, first at row 4" in message
    assert "Missing steps: 2, first at row 6, column 'step': '6'. The spacing is 1," in message
    assert "data.frequency needs dates" in refusal("step,y\n1,1\n2,1\n", frequency="h")
    assert "Unreadable stamps" in refusal("period,y\n202411,1\n202412,1\n202413,1\n")


@QUICK
@given(
    form=st.sampled_from([("MS", 2), ("D", 3), ("h", 4), ("15min", 5), ("30s", 6)]),
    start=st.dates(pd.Timestamp("1950").date(), pd.Timestamp("2050").date()),
    month=st.sampled_from(["%m", "%b", "%B"]),
    case=st.sampled_from([str.lower, str.title]),
    seed=st.integers(0, 99),
)
def test_a_date_split_over_columns(read, form, start, month, case, seed):
    alias, count = form
    times = pd.date_range(start, periods=50, freq=alias)
    names = ["year", "month", "day", "hour", "minute", "second"][:count]
    frame = pd.DataFrame({case(name): getattr(times, name) for name in names}).assign(y=np.arange(50) / 2)
    frame[case("month")] = times.strftime(month)
    frame = frame.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
    table = read(frame)
    assert (table.time_column, table.columns) == ("+".join(map(case, names)), ["y"])
    assert list(table.series[0].times) == list(times)
    assert table.series[0].values[:, 0].tolist() == list(np.arange(50) / 2)
    assert list(read(frame, time_column=table.time_column).series[0].times) == list(times)


def test_other_split_dates(read, refusal):
    def last(text, **options):
        return str(read(text, **options).series[0].times[-1])

    assert last("year,quarter,y\n2023,4,1\n2024,Q1,2\n") == "2024-01-01 00:00:00"
    assert last("Jahr,Monat,Tag,y\n2024,2,1,1\n2024,2,2,1\n", time_column="Jahr+Monat+Tag") == "2024-02-02 00:00:00"
    assert last("year,month,day,time,y\n2024,2,1,9:00,1\n2024,2,1,9:30,1\n") == "2024-02-01 09:30:00"
    assert last("date,hour,y\n2024-02-01,23,1\n2024-02-01,24,1\n", known=["hour"]) == "2024-02-02 00:00:00"
    assert last("date,hour,y\n2024-02-01,17,1\n2024-02-02,9,1\n") == "2024-02-02 00:00:00"
    assert last("date,year,month,y\n20240201,2024,2,1\n20240202,2024,2,1\n") == "2024-02-02 00:00:00"
    assert read("year,month,day,hour,min,max\n2024,2,1,0,3,9\n2024,2,1,1,5,8\n").columns == ["min", "max"]
    message = refusal("year,month,day,y\n2023,2,27,1\n2023,2,28,1\n2023,2,29,1\n2023,3,,1\n23,3,2,1\n")
    assert "Unreadable stamps: 3, first at row 4, column 'year+month+day': '2023-2-29'" in message


@QUICK
@given(
    lengths=st.lists(st.integers(3, 9), min_size=1, max_size=4),
    first=st.sampled_from(["V1", "id", ""]),
    padding=st.sampled_from([",", ",NA", ',""', ""]),
)
def test_a_row_for_each_series(read, lengths, first, padding):
    header = ",".join([first, *(f"V{k + 2}" for k in range(max(lengths)))])
    values = [[1999 + i + k / 4 for k in range(length)] for i, length in enumerate(lengths)]
    lines = [f"H{i}," + ",".join(map(str, row)) + padding * (max(lengths) - len(row)) for i, row in enumerate(values)]
    text = "\n".join([header, *lines])
    table = read(text)
    assert {each.name: each.values[:, 0].tolist() for each in table.series} == {
        f"H{i}": v for i, v in enumerate(values)
    }
    assert table.as_written(table.series[0].times)[0] == (1 if first == "V1" else 2)
    again = read(text, time_column=table.time_column, id_column=table.id_column, targets=table.columns)
    assert len(again.series) == len(lengths)


@pytest.mark.parametrize("writer", ["to_csv", "to_parquet", "to_excel"])
@pytest.mark.parametrize("stamps", [["d_1", "d_2", "d_3"], ["2023-11", "2023-12", "2024-01"], ["2021", "2022", "2023"]])
def test_several_labels_and_dates_in_the_header(read, tmp_path, stamps, writer):
    frame = pd.DataFrame({"town": list("aabb"), "drink": list("xyxy"), "land": "z"})
    frame[stamps] = [[1, 2, 3], [None, 5, 6], [7, 8, None], [1, 1, 1.5]]
    path = tmp_path / {"to_csv": "t.csv", "to_parquet": "t.parquet", "to_excel": "t.xlsx"}[writer]
    getattr(frame, writer)(path, index=False)
    table = read(path, static=["land"])
    found = {each.name: each.values[:, 0].tolist() for each in table.series}
    assert found == {"a/x": [1, 2, 3], "a/y": [5, 6], "b/x": [7, 8], "b/y": [1, 1, 1.5]}
    assert table.as_written(table.series[1].times)[0] == (2 if table.is_numbered else pd.Timestamp(stamps[1]))


def test_a_hole_in_a_row_is_a_blank_cell(read, refusal):
    text = "V1,V2,V3,V4\na,1,2,3\nb,4,,6\n"
    assert "Blank cells: 1, first at row 3" in refusal(text)
    assert_array_equal(read(text, missing="mask").series[1].values[:, 0], [4, np.nan, 6])


def test_numbered_columns_beside_a_time_axis_are_not_steps(read, refusal):
    assert read("when,0,1,2\n2024-01-01,5,6,7\n2024-01-02,5,6,7\n").columns == ["0", "1", "2"]
    assert read("t,V1,V2,V3\n1,5,6,7\n2,5,6,7\n").columns == ["V1", "V2", "V3"]
    assert "no column holds dates" in refusal("Tag,V1,V2,V3\n1 März 2024,5,6,7\n2 März 2024,5,6,7\n")
