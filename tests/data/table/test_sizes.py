"""A small file gives the clean file's table, or a refusal, in little memory."""

import gzip
import tracemalloc
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl.styles import PatternFill
from openpyxl.xml.constants import SHEET_MAIN_NS

from lcx.core.errors import UserError
from lcx.data.table import TableFormat, read_table
from lcx.data.tabular import workbook
from lcx.data.tabular.records import read_records

FRAME = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=300, freq="h"), "load": np.arange(300) + 0.5})
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
LABELLED = "text,label\n" + "".join(f"message {number},{number % 2}\n" for number in range(300))
TO_XFD = "," * 16_382
SHEET = "xl/worksheets/sheet1.xml"


def frugally(read, path):
    """The result or the refusal. Python may hold, and Arrow allocate in all, less than 40 MB."""
    before = pa.default_memory_pool().total_bytes_allocated()
    tracemalloc.start()
    try:
        result = read(Path(path))
    except UserError as error:
        result = str(error)
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert max(peak, pa.default_memory_pool().total_bytes_allocated() - before) < 40 * 10**6
    return result


def table(path):
    return read_table(path, TableFormat()).series[0].values[:, 0].tolist()


def records(path):
    return [record.cells for record in read_records(path, {"text": "text", "label": "label"}, "utf-8")]


@pytest.fixture(scope="module", autouse=True)
def _import_lazy_modules(tmp_path_factory):
    FRAME.to_excel(path := tmp_path_factory.mktemp("clean") / "t.xlsx", index=False)
    table(path)


def sheet(coloured=(), values=None, edit=None):
    """`edit` is a text in the sheet's XML and what replaces it."""
    book = openpyxl.Workbook()
    for row in [FRAME.columns, *FRAME.itertuples(index=False)]:
        book.active.append(list(row))
    for place in coloured:
        book.active[place].fill = PatternFill("solid", fgColor="FFFF00")
    for place, value in (values or {}).items():
        book.active[place] = value
    book.save("saved.xlsx")
    if not edit:
        return "saved.xlsx"
    with ZipFile("saved.xlsx") as saved, ZipFile("edited.xlsx", "w", ZIP_DEFLATED) as edited:
        assert edit[0] in saved.read(SHEET).decode()
        for name in saved.namelist():
            edited.writestr(name, saved.read(name).decode().replace(*edit) if name == SHEET else saved.read(name))
    return "edited.xlsx"


def text(content, name="t.csv"):
    Path(name).write_bytes(gzip.compress(content.encode()) if name.endswith(".gz") else content.encode())
    return name


def parquet(**columns):
    pq.write_table(pa.table(columns), "t.parquet", compression="zstd", store_schema=False)
    return "t.parquet"


def header(columns):
    return "time" + "".join(f",c{number}" for number in range(columns)) + "\n"


END = "</sheetData>"
HARMLESS = {
    "a coloured cell far right": lambda: sheet(["XFD1"]),
    "a coloured cell far down": lambda: sheet(["A1048576"]),
    "a coloured cell in the far corner": lambda: sheet(["XFD1048576"]),
    "a coloured column": lambda: sheet([f"XFD{row}" for row in range(1, 302)]),
    "a name far right": lambda: sheet(values={"XFD1": "notes"}),
    "a note far down": lambda: sheet(values={"A1048576": "the end"}),
    "a space in the far corner": lambda: sheet(values={"XFD1048576": " "}),
    "a dimension too large": lambda: sheet(edit=("A1:B301", "A1:XFD1048576")),
    "a dimension too small": lambda: sheet(edit=("A1:B301", "A1:A1")),
    "a merged range": lambda: sheet(edit=(END, END + '<mergeCells><mergeCell ref="D1:XFD1048576"/></mergeCells>')),
    "commas out to the last column": lambda: text(CLEAN.replace("\n", TO_XFD + "\n")),
}


@pytest.mark.parametrize("form", HARMLESS)
def test_what_lies_far_from_a_table_does_not_change_it(form):
    assert frugally(table, HARMLESS[form]()) == FRAME.load.tolist()


def diagonal():
    return sheet(values={f"{openpyxl.utils.get_column_letter(n)}{400 + n}": 1 for n in range(3, 3000)})


REFUSED = {
    "a value in the far corner": (lambda: sheet(values={"XFD1048576": "x"}), "column 16384 holds 'x'"),
    "a fault far down": (lambda: sheet(values={"A999999": "total", "B999999": 1}), "row 999999, column 'time'"),
    "a diagonal": (diagonal, "nearly all empty"),
    "a zip bomb": (lambda: sheet(edit=(END, f"<row>{'<c/>' * 10**6}</row>{END}")), "200 times its size"),
    "a gzip bomb": (lambda: text("time,load\n" + "2024-01-01,1\n" * 10**6, "t.csv.gz"), "200 times its size"),
    "100,000 commas": (lambda: text("time,load\n2024-01-01" + ",1" * 10**5), "row 2 has 100,001 columns"),
    "a million commas": (lambda: text("time,load\n2024-01-01" + ",1" * 10**6), "row 2 has 1,000,001 columns"),
    "unnamed columns": (lambda: text("time,load\n2024-01-01" + ",1" * 2000), "no name in the header are past"),
    "a long line": (lambda: text("time,load\n" + "a" * 10**7), "row 2 is longer than the limit"),
    "short rows": (lambda: text(header(2000) + CLEAN.partition("\n")[2] * 20), "nearly all empty"),
    "blank lines": (lambda: text(header(200) + "2024-01-01" + ",1" * 200 + "\n" * 10**5), "nearly all empty"),
    "constant Parquet": (lambda: parquet(**dict.fromkeys("abcdefg", pa.nulls(2 * 10**6, "int8"))), "200 times"),
    "a repeated text in Parquet": (
        lambda: parquet(text=pa.DictionaryArray.from_arrays(np.zeros(10**4, "i4"), ["a" * 20_000])),
        "200 times its size",
    ),
}


@pytest.mark.parametrize("form", REFUSED)
def test_a_refusal_names_its_cause_and_costs_little(form):
    make, message = REFUSED[form]
    assert message in frugally(table, make())


def test_a_workbooks_text_counts_for_each_cell_that_shows_it(monkeypatch):
    monkeypatch.setattr(workbook, "MAX_UNPACKED_BYTES", 10**6)
    with ZipFile(sheet()) as saved, ZipFile("shared.xlsx", "w") as edited:
        parts = {name: saved.read(name).decode() for name in saved.namelist()}
        kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
        listed = f'<Override PartName="/xl/texts.xml" ContentType="{kind}"/><Override'
        parts["[Content_Types].xml"] = parts["[Content_Types].xml"].replace("<Override", listed, 1)
        parts["xl/texts.xml"] = f'<sst xmlns="{SHEET_MAIN_NS}"><si><t>{"a" * 5000}</t></si></sst>'
        parts[SHEET] = parts[SHEET].replace("</row>", '<c t="s"><v>0</v></c></row>')
        for name, content in parts.items():
            edited.writestr(name, content)
    assert "limit of 1 MB of text" in frugally(table, "shared.xlsx")


def test_many_ragged_rows_keep_their_places():
    lines = CLEAN.splitlines()
    ragged = [line + "," * (number % 5) for number, line in enumerate(lines)]
    ragged[250] = ragged[250].replace("249.5", "offline")
    assert "row 251, column 'load': 'offline'" in frugally(table, text("\n".join([lines[0], *ragged[1:]])))


@pytest.mark.parametrize(
    "content",
    [LABELLED.replace("label", "label" + TO_XFD), LABELLED.replace("\n", ",,,\n"), LABELLED + ",\n" * 20_000],
    ids=["in the header", "in each row", "below"],
)
def test_spare_commas_do_not_change_records(content):
    assert frugally(records, text(content)) == records(Path(text(LABELLED)))


def test_records_keep_an_unnamed_column_that_holds_something_and_a_long_text():
    long = "a, " * 60_000
    found = records(Path(text(f"text\tlabel\t\t\n{long}\t0\nb\t1\t\tnote\n")))
    assert found == [{"text": long, "label": "0", "column 4": ""}, {"text": "b", "label": "1", "column 4": "note"}]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LABELLED.replace("label", "label" + "," * 10**5), "row 1 has 100,002 columns"),
        ("a," * 10**6, "row 1 has 1,000,001 columns"),
        (LABELLED.replace("label", "label," + header(30_000)[:-1]), "nearly all empty"),
    ],
    ids=["commas", "one line", "short rows"],
)
def test_records_past_a_limit_are_refused(content, message):
    assert message in frugally(records, text(content))
