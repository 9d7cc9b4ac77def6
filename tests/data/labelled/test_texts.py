"""Labelled texts as people save them, and their splits."""

import csv
import gzip
import json
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

from lcx.core.errors import UserError
from lcx.run.build import Builder
from tests.helpers import config_of

ROWS = [("a, b; c", "x"), ('say "hi"\nthere', "y"), ("NA", "1")]


def data_of(*overrides):
    return Builder(config_of("+experiment=icl/tiny", *overrides)).data()


def read(name, content, *overrides):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return data_of("data=labelled", f"data.path={name}", *overrides)


PLAIN = 'text,label\n"a, b; c",x\n"say ""hi""\nthere",y\nNA,1\n'
FORMS = {
    "plain.csv": PLAIN,
    "windows.CSV": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "excel.csv": 'sep=;\nExport;;\n\n Label ;id;Text;\nx;1;"a, b; c";\n;;;\n y ;2;"say ""hi""\nthere"\n1;3;NA;\n',
    "spaced.csv": 'label, text\nx, "a, b; c"\ny, "say ""hi""\nthere"\n1, NA\n',
    "tabs.tsv": 'text\tlabel\na, b; c\tx\n"say ""hi""\nthere"\ty\ntext\tlabel\nNA\t1',
    "lines.jsonl": '{"text": "a, b; c", "label": "x"}\n\n'
    '{"label": "y", "text": "say \\"hi\\"\\r\\nthere"}\n{"text": "NA", "label": 1.0}',
    "title.csv": '"Export\nof May",\n' + PLAIN,
    "packed.csv.gz": gzip.compress(PLAIN.encode()),
    "table.parquet": pd.DataFrame(ROWS, columns=["text", "label"]).to_parquet(),
    "list.json": json.dumps([{"text": text, "label": label} for text, label in ROWS], indent=2),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_file_gives_the_plain_files_rows(name):
    assert read(name, FORMS[name]).read() == (ROWS, None)


def test_a_workbook_gives_the_one_sheet_with_the_named_columns_and_its_values_as_they_are_shown():
    def rows_of(**sheets):
        with pd.ExcelWriter("book.xlsx") as book:
            for title, frame in sheets.items():
                frame.to_excel(book, sheet_name=title, startrow=2, startcol=1, index=False)
        return data_of("data=labelled", "data.path=book.xlsx").read()[0]

    table = pd.DataFrame([*ROWS, (1.25, 2), (pd.Timestamp("2024-05-01"), True)], columns=["Text", "label"])
    found = rows_of(about=pd.DataFrame({"text": ["Read me"]}), tickets=table)
    assert found == [*ROWS, ("1.25", "2"), ("2024-05-01", "true")]
    with pytest.raises(UserError, match="several sheets hold such a table: north, south"):
        rows_of(north=table, south=table)


def test_other_columns_and_encodings_can_be_named():
    options = ["data.text_column=Nachricht", "data.label_column=Art", "data.encoding=utf-16"]
    assert read("own.csv", "Nachricht,Art\nGrüße,x\n".encode("utf-16"), *options).read()[0] == [("Grüße", "x")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "texts,label\na,x\n", "no column 'text'. Set data.text_column. Did you mean texts"),
        ("a.csv", "text,label\na,x\nb, c,y\n", "line 3 has 3 cells"),
        ("a.csv", 'text,label\n"a\nb",x\n"c,y\nd,x\n', "line 4 has a quote that is not closed"),
        ("a.csv", "text,label\na,x\nb,\n", "line 3 has no label"),
        ("a.csv", "text,label,label\na,x,y\n", "two columns called 'label'"),
        (
            "a.csv",
            "text,label\n" + "".join(f"{at},{at % 2 * 'S' or 's'}pam\n" for at in range(30)),
            "look like one class",
        ),
        ("a.csv", "text,label\n" + "".join(f"{at},x\n" for at in range(30)), "there are 1: x"),
        ("a.csv", "text,label\na,x\nb,y\n", "training split has only 1"),
        ("a.csv", "text,label\n", "has no rows"),
        ("a.csv", "text,label\né,x\n".encode("cp1252"), "Set data.encoding"),
        ("a.jsonl", '{"text": "a", "label": "x"}\n{"text": "b",\n', "line 2 is not JSON"),
        ("a.jsonl", '{"text": "a", "label": ["x", "y"]}', "where one text or one label should be"),
        ("a.jsonl", '{"text": "\\ud800", "label": "x"}', "half of a surrogate pair"),
        ("a.xls", PLAIN, "unknown file ending"),
        ("a.xlsx", PLAIN, "a.xlsx: cannot be read"),
        ("a.csv", PLAIN.encode("utf-16"), "a.csv: the file is not utf-8-sig text"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_fault_is_named(name, content, message):
    with pytest.raises(UserError, match=message):
        read(name, content).items("test")


def test_splits_follow_the_texts_alone_and_keep_copies_together():
    def texts_by_split(rows):
        parts = read("own.jsonl", "\n".join(json.dumps({"text": text, "label": label}) for text, label in rows))._parts
        return [{row.text.casefold() for row in parts[name]} for name in ("train", "val", "test")]

    rows = [(f"text {number}", number % 3) for number in range(100)]
    plain = texts_by_split(rows)
    assert list(map(len, plain)) == [55, 15, 30]
    assert texts_by_split([(text, len(text) % 2) for text, _ in reversed(rows)]) == plain
    assert texts_by_split(rows + [(text.upper(), label) for text, label in rows]) == plain


def test_demonstrations_are_balanced_and_more_shots_only_add_to_them():
    few, many, other = (
        data_of(*options).spec for options in (["task.shots=12"], ["task.shots=60"], ["task.shots=12", "seed=1"])
    )
    assert set(Counter(many.labels).values()) == {10}
    assert many.texts[:12] == few.texts != other.texts
    assert len(set(Counter(data_of("task.shots=60", "task.balanced=false").spec.labels).values())) > 1
    chosen = data_of("data.classes=[sales,billing]", "data.label_words=[buy,pay]")
    assert "2 classes: sales as buy, billing as pay" in chosen.summary


def test_a_hugging_face_data_set_gives_its_labels_names_and_passes_over_a_test_with_none(tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    features = datasets.Features(
        {"label": datasets.ClassLabel(names=["low", "high"]), "body": datasets.Value("string")}
    )
    for split, labels in {"train": [0, 1] * 6, "validation": [1], "test": [-1]}.items():
        columns = {"label": labels, "body": [f"{split} {at}" for at in range(len(labels))]}
        datasets.Dataset.from_dict(columns, features).to_parquet(f"set/{split}.parquet")
    train, test = data_of("data=huggingface", "data.name=set", "data.text_column=body").read()
    assert (train[:2], test) == ([("train 0", "low"), ("train 1", "high")], [("validation 0", "high")])
    with pytest.raises(UserError, match=r"Set data\.text_column"):
        data_of("data=huggingface", "data.name=set").read()


@pytest.mark.slow
@pytest.mark.public_data
@pytest.mark.parametrize(
    ("name", "sizes"), [("trec", (5452, 500, 6)), ("sst5", (8544, 1101, 5)), ("banking77", (10_003, 3080, 77))]
)
def test_the_public_sets_have_their_published_sizes(name, sizes):
    train, test = (data := data_of(f"data={name}")).read()
    assert (len(train), len(test), len(data.spec.classes)) == sizes
    assert name == "banking77" or not any('""' in row.text for row in train)


def test_a_cell_may_be_longer_than_the_csv_modules_own_limit():
    csv.field_size_limit(2**17)
    assert len(read("long.csv", PLAIN + "word " * 30_000 + ",x\n").read()[0][-1].text) == 149_999
