"""A table as people save it gives the clean file's result."""

import gzip
from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

TIMES = pd.date_range("2024-01-12", periods=4)
FRAME = pd.DataFrame({"time": TIMES, "a": [1.5, 2.0, -3.25, 1234.5], "b": [1, 2, 3, 4]})
CLEAN = FRAME.to_csv(index=False)
SEMICOLONS = FRAME.to_csv(index=False, sep=";", decimal=",")


def assert_is_frame(table):
    (series,) = table.series
    assert (table.columns, table.frequency, series.name) == (["a", "b"], "D", "")
    assert list(series.times) == list(TIMES)
    assert series.values.tolist() == [[1.5, 1], [2, 2], [-3.25, 3], [1234.5, 4]]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


FORMS = {
    "semicolons": SEMICOLONS,
    "titles with commas": "Load, by day\nIn kW, rounded\n" + SEMICOLONS,
    "dated preamble": "From,2024-01-12\nTo,2024-01-15\n\n" + CLEAN,
    "title of two lines": '"Load\nby day",,\n' + CLEAN,
    "row of units": CLEAN.replace("b\n", "b\nUTC,kW,MW\n"),
    "header ends in a delimiter": CLEAN.replace("b\n", "b,\n"),
    "footnote": CLEAN + "\nSource: meters\n",
    "empty rows and columns": ",,,,\n" + "".join(f",{line},\n,,,,\n\n" for line in CLEAN.splitlines()),
    "named empty column": FRAME.assign(notes=None).to_csv(index=False),
    "spare delimiters": CLEAN.replace(",2\n", ",2,,\n"),
    "row numbers": FRAME.to_csv(),
    "row numbers saved twice": FRAME.reset_index(names="Unnamed: 0").to_csv(),
    "unnamed time index": FRAME.set_index("time").rename_axis(None).to_csv(),
    "padded": CLEAN.replace(",", " , "),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "thousands": CLEAN.replace("1234.5", '"1,234.50"'),
    "thousands with points": SEMICOLONS.replace("1234,5", "1.234,50"),
    "thousands with spaces": SEMICOLONS.replace("1234,5", "1\u202f234,5"),
    "trailing minus": CLEAN.replace("-3.25", "3.25-"),
    "accounting": CLEAN.replace("-3.25", "($3.25)").replace("1.5", "150%"),
}


@pytest.mark.parametrize("form", FORMS)
def test_text_forms(read, form):
    assert_is_frame(read(FORMS[form]))


WRITERS = {
    "T.CSV.GZ": lambda path: path.write_bytes(gzip.compress(CLEAN.encode())),
    "t.txt": lambda path: FRAME.to_csv(path, sep="\t", index=False),
    "t.parquet": FRAME.to_parquet,
    "index.parquet": FRAME.set_index("time").rename_axis(None).to_parquet,
    "shuffled.parquet": FRAME.iloc[[2, 0, 3, 1]].to_parquet,
    "periods.parquet": FRAME.set_index("time").to_period("D").to_parquet,
    "types.parquet": FRAME.assign(time=TIMES.date, b=list(map(Decimal, "1234"))).to_parquet,
    "t.xlsx": lambda path: FRAME.to_excel(path, startrow=2, startcol=1),
}


@pytest.mark.parametrize("name", WRITERS)
def test_file_formats(read, tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert_is_frame(read(tmp_path / name))


def test_named_encoding(read, refusal, tmp_path):
    for encoding in ("cp1252", "utf-16"):
        (path := tmp_path / "t.csv").write_text("Zähler\n" + CLEAN, encoding=encoding)
        assert "data.encoding=" in refusal(path)
        assert_is_frame(read(path, encoding=encoding))


def test_workbook_numbers_ignore_the_decimal_mark_of_text_cells(read, tmp_path):
    rows = [["time", "a"], [date(2024, 1, 1), 1.234], [date(2024, 1, 2), "2,5"], ["2024-01-03", 3]]
    assert read(workbook(tmp_path / "t.xlsx", data=rows)).series[0].values.tolist() == [[1.234], [2.5], [3]]


def test_sheets(read, refusal, tmp_path):
    def rows(value):
        return [["time", "a"], [date(2024, 1, 1), value], [date(2024, 1, 2), value]]

    assert read(workbook(tmp_path / "one.xlsx", about=[["Read me"]], data=rows(1))).series[0].values[0, 0] == 1
    path = workbook(tmp_path / "two.xlsx", north=rows(1), south=rows(2))
    assert "data.sheet=north" in refusal(path)
    assert "Did you mean south?" in refusal(path, sheet="suoth")
    assert read(path, sheet="south").series[0].values[0, 0] == 2


def test_long_table_keeps_ids_as_text_and_each_series_own_dates(read):
    table = read(
        "site,time,v\nNA,2024-01-02,1\n007,2024-01-02,3\n7,2024-01-02,5\n"
        "007,2024-01-01,2\nNA,2024-01-03,4\n7,2024-01-01,6\n",
        id_column="site",
    )
    assert [(each.name, each.times[0].day, each.values[:, 0].tolist()) for each in table.series] == [
        ("007", 1, [2, 3]),
        ("7", 1, [6, 5]),
        ("NA", 2, [1, 4]),
    ]


def test_only_targets_are_parsed(read):
    table = read(FRAME.assign(notes=["x", None, "1,234", "y"]), targets=["b", "a"])
    assert (table.columns, table.series[0].values[0].tolist()) == (["b", "a"], [1, 1.5])


@settings(derandomize=True, max_examples=50, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    numbers=st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=3, max_size=12),
    start=st.datetimes(datetime(1971, 1, 1), datetime(2060, 1, 1)).map(lambda t: t.replace(day=13, microsecond=0)),
    step=st.sampled_from([timedelta(minutes=15), timedelta(hours=1), timedelta(days=1), timedelta(weeks=1)]),
    spelling=st.sampled_from(["%Y-%m-%dT%H:%M:%S", "%d.%m.%Y %H:%M:%S", "%m/%d/%y %I:%M:%S %p", "%d %b %Y %X"]),
    marks=st.sampled_from([",.", ";,", ";.", "\t.", "\t,", "|."]),
    preamble=st.sampled_from([[], ["sep={}"], ["Meter readings", ""]]),
    sites=st.sampled_from([[""], ["007", "NA", "Köln"]]),
    bom=st.sampled_from(["", "\ufeff"]),
    newline=st.sampled_from(["\n", "\r\n", "\n\n"]),
    quote=st.sampled_from(["", '"']),
    shuffler=st.randoms(use_true_random=False),
)
def test_any_saved_form_round_trips(
    read, numbers, start, step, spelling, marks, preamble, sites, bom, newline, quote, shuffler
):
    delimiter, point = marks
    numbers = [0.5, *numbers]  # settles the decimal mark
    times = [start + k * step for k in range(len(numbers))]
    rows = [
        [site, time.strftime(spelling), repr(number).replace(".", point)]
        for site in sites
        for time, number in zip(times, numbers, strict=True)
    ]
    shuffler.shuffle(rows)
    lines = [
        delimiter.join(quote + cell + quote for cell in row if cell) for row in [[sites[0] and "site", "t", "v"], *rows]
    ]
    table = read(bom + newline.join([line.format(delimiter) for line in preamble] + lines))
    assert [series.name for series in table.series] == sorted(sites)
    for series in table.series:
        assert list(series.times) == times
        np.testing.assert_array_equal(series.values[:, 0], numbers)
