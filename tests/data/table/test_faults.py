"""Bad input gets a message that names the place and the remedy."""

import gzip
import shlex

import numpy as np
import pandas as pd
import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser

from lcx.data.table.faults import override
from lcx.data.tabular import delimited, parquet, workbook

NAN = np.nan


def days(*cells, header="time,v"):
    return header + "\n" + "".join(f"2024-01-{day:02},{cell}\n" for day, cell in enumerate(cells, start=1))


def test_one_summary_with_the_editors_row_numbers(refusal):
    text = (
        "Title\n\ntime,v\n2024-01-01,1\n\n2024-01-02\n2024-01-03,oops\n2024-01-04,4\n2024-01-04,5\n"
        "2024-01-05 12:07,6\n2024-02-30,7\n2024-01-07,\n2024-01-08,inf\n2024-01-09,9\n"
    )
    message = refusal(text, min_rows=50)
    for expected in (
        "Blank cells: 2, first at row 6, column 'v': ''. Set data.missing=mask",
        "Cells that are not numbers: 2, first at row 7, column 'v': 'oops'",
        "Repeated stamps: 1, first at row 9, column 'time': '2024-01-04'. Set data.duplicates=first",
        "Stamps off the grid: 1, first at row 10",
        "Unreadable stamps: 1, first at row 11, column 'time': '2024-02-30'",
        "Missing steps: 2, first at row 12",
        "Too few rows: the longest series has 9 and 50 are needed. Ask for less.",
    ):
        assert expected in message


def test_workbook_rows_are_numbered_as_in_the_sheet(refusal, tmp_path):
    frame = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=3), "v": [1, "oops", 3]})
    frame.to_excel(tmp_path / "t.xlsx", startrow=3, index=False)
    assert "row 6, column 'v': 'oops'" in refusal(tmp_path / "t.xlsx")


@pytest.mark.parametrize("missing", ["mask", "fill"])
def test_missing_values_become_nan(read, missing):
    table = read(days(1, "", "oops", "-inf", 5) + "2024-01-07,7\n", missing=missing)
    np.testing.assert_array_equal(table.series[0].values[:, 0], [1, NAN, NAN, NAN, 5, NAN, 7])


@pytest.mark.parametrize(("rule", "kept"), [("first", 2), ("last", 6), ("mean", 4)])
def test_duplicates(read, rule, kept):
    assert read(days(1, 2, 3) + "2024-01-02,6\n", duplicates=rule).series[0].values[:, 0].tolist() == [1, kept, 3]


@pytest.mark.parametrize(
    ("text", "point", "comma"),
    [(days('"1,234"', 5), 1234, 1.234), (days("1.234", 5).replace(",", ";"), 1.234, 1234)],
)
def test_ambiguous_numbers(read, refusal, text, point, comma):
    assert "Ambiguous numbers: 1, first at row 2" in refusal(text, missing="mask")
    assert read(text, decimal="point").series[0].values[0, 0] == point
    assert read(text, decimal="comma").series[0].values[0, 0] == comma


def test_the_other_decimal_mark_is_never_masked_away(refusal):
    assert "other decimal mark: 1, first at row 4" in refusal(days(1.5, 2.5, '"3,5"'), missing="mask")
    assert "data.decimal" in refusal(days(1.5, 2), decimal="comma", missing="mask")


@pytest.mark.parametrize("year", ["2042", "1024", "2025"])
@pytest.mark.parametrize("alias", ["s", "D"])
def test_mistyped_year(refusal, year, alias):
    stamps = list(pd.date_range("2024-01-01", periods=20, freq=alias).astype(str))
    stamps[7] = year + stamps[7][4:]
    message = refusal(pd.DataFrame({"time": stamps, "v": 1}), missing="fill")
    assert "Stamps far from the rest: 1, first at row 9" in message


def test_a_sparse_series_beside_a_dense_one_is_no_typo(read, refusal, monkeypatch):
    dense = pd.DataFrame({"id": "dense", "time": pd.date_range("2024-01-01", periods=300), "v": 1})
    table = pd.concat([dense, dense.iloc[[0, 299]].assign(id="sparse")])
    assert [len(each.times) for each in read(table, id_column="id", missing="mask").series] == [300, 300]
    monkeypatch.setattr("lcx.data.table.read.MAX_CELLS", 599)
    assert "limit of 599" in refusal(table, id_column="id", missing="mask")


def test_a_few_repeats_do_not_make_a_table_long(refusal):
    frame = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=30), "weather_id": 800, "v": 1})
    assert "Repeated stamps: 1" in refusal(pd.concat([frame, frame[:1].assign(weather_id=500)]), missing="mask")


def test_an_empty_column_is_left_out_with_a_warning(read, caplog):
    assert read(days("1,", "2,", header="time,v,dead")).columns == ["v"]
    assert "dead" in caplog.text


def test_named_frequency_refines_the_grid(read):
    values = read(days(1, 2), frequency="12h", missing="mask").series[0].values
    np.testing.assert_array_equal(values[:, 0], [1, NAN, 2])


REFUSALS = [
    ("", {}, "empty"),
    ("\n \n", {}, "empty"),
    ("time,v\n", {}, "no rows"),
    (days(1), {}, "Too few rows"),
    ("2024-01-01,1\n2024-01-02,2\n", {}, "Add a header row"),
    ("1704067200,1\n1704070800,2\n", {}, "no column holds dates"),
    ("a,b\n1,2\n3,4\n", {}, "data.time_column"),
    ("a,b\n1.5,2\n3.5,4\n", {"time_column": "a"}, "Unreadable stamps: 2, first at row 2"),
    ("time\n2024-01-01\n2024-01-02\n", {}, "no value column"),
    ("from,to,v\n2024-01-01,2024-01-02,1\n2024-01-02,2024-01-03,1\n", {}, "data.time_column=from"),
    ("time,v\noops,1\n2024-01-02,2\n2024-01-03,3\n", {}, "Unreadable stamps: 1, first at row 2"),
    ("time,v\n2024-01-01 00:00Z,1\n2024-01-01 01:00,2\n", {}, "data.timezone"),
    ("time,v\n2024-03-31 01:00,1\n2024-03-31 02:00,2\n", {"timezone": "Europe/Berlin"}, "skipped: 1, first at row 3"),
    (days(1, 2) + "Total,3\n", {"missing": "mask"}, "'Total'"),
    (days("1,2", "3,4", header="time,v,v"), {}, "2 columns are named 'v'"),
    (days("1,5", "3,4"), {}, "no name in the header"),
    (days(1, "2,5", 3), {}, "row 3 has 3 cells"),
    (days(1, 2, '"3', 4, 5), {"missing": "mask"}, "row 4 opens a quote"),
    (days("1,x", "2,y", header="time,v,note"), {"missing": "mask"}, "data.targets=[v]"),
    (days("a,1", ",2", "a,3", header="time,id,v"), {"id_column": "id"}, "Blank ids: 1, first at row 3"),
    (days(1, 2, header="time,load"), {"targets": ["laod"]}, "Did you mean load?"),
    (days(1, 2), {"targets": ["time"]}, "no column holds dates"),
    (days(1, 2), {"targets": []}, "data.targets"),
    (days(1, 2), {"timezone": "Europe/Berln"}, "Did you mean Europe/Berlin?"),
    (days(1, 2), {"frequency": "often"}, "data.frequency=often"),
    (days(1, 2), {"frequency": "0h"}, "data.frequency=0h"),
    (days(1, 2), {"frequency": "ms", "missing": "mask"}, "data.frequency"),
    (days(1, 2), {"encoding": "klingon"}, "data.encoding=klingon"),
]


@pytest.mark.parametrize(("text", "options", "expected"), REFUSALS, ids=[each[2] for each in REFUSALS])
def test_refusals(refusal, text, options, expected):
    assert expected in refusal(text, **options).partition("table.csv")[2]


def test_files_that_hold_no_table(refusal, tmp_path):
    assert "folder" in refusal(tmp_path)
    assert "no such file" in refusal(tmp_path / "absent.csv")
    for ending in (".xlsx", ".parquet", ".csv.gz", ".xls"):
        (path := tmp_path / f"t{ending}").write_text(days(1, 2))
        assert ("unknown file ending" if ending == ".xls" else "cannot be read") in refusal(path)


def test_size_limits(refusal, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_BYTES", 200)
    monkeypatch.setattr(workbook, "MAX_UNPACKED_BYTES", 200)
    monkeypatch.setattr(parquet, "MAX_CELLS", 20)
    frame = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=20), "v": 1})
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(frame.to_csv().encode()))
    frame.to_csv(tmp_path / "t.csv")
    frame.to_excel(tmp_path / "t.xlsx")
    frame.to_parquet(tmp_path / "t.parquet")
    assert ["the limit of" in refusal(path) for path in tmp_path.iterdir()] == [True] * 4


@pytest.mark.parametrize("value", ["load", "2024", "null", "Load (kW)", "it's", "Köln", ["a b", "c,d", "7"]])
def test_suggested_overrides_survive_the_shell_and_hydra(value):
    (word,) = shlex.split(override("targets", value))
    assert OverridesParser.create().parse_override(word).value() == value


def test_a_table_of_mostly_repeats_is_first_asked_for_its_id_column(refusal):
    rows = "".join(f"{site},2024-01-{day:02},{day}\n" for site in (101, 102) for day in range(1, 20))
    assert "'2024-01-01'. If a column names the series" in refusal(f"branch,time,v\n{rows}")
