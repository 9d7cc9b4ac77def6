"""Seeded properties of the readers: a saved form gives what was saved, and a damaged file never gives a traceback."""

import csv
import gzip
import json
import logging
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from lcx import UserError
from lcx.data.tabular.records import read_records
from lcx.data.text.files import read_documents
from lcx.run.build import Builder
from tests.helpers import config_of, hourly

SEEDED = settings(derandomize=True, max_examples=40, deadline=None, suppress_health_check=list(HealthCheck))
TEXTS = st.text(st.one_of(st.sampled_from(",;\t|\"'\n ={}\u2028"), st.characters(categories=["L", "N", "S"])))
CELLS = TEXTS.map(lambda text: f"a{text}")


@SEEDED
@given(
    rows=st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=5),
    form=st.sampled_from([",", ";", "\t", "|", "lines", "list"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    newline=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    names=st.sampled_from([("text", "label"), ("Text", "LABEL "), ("label", "text")]),
)
def test_rows_of_text_come_back_as_they_were_saved(rows, form, encoding, newline, quoting, names):
    objects, path = (
        [dict(zip(names, row, strict=True)) for row in rows],
        Path("rows.csv" if len(form) == 1 else "rows.json"),
    )
    with path.open("w", encoding=encoding, newline=newline) as file:
        if len(form) == 1:
            csv.writer(file, delimiter=form, quoting=quoting, lineterminator="\n").writerows([names, *rows])
        else:
            lines = [json.dumps(each, ensure_ascii=False) for each in objects]
            file.write("\n".join(lines) if form == "lines" else json.dumps(objects, indent=1))
    read = read_records(path, {"first": names[0].strip().lower(), "second": names[1].strip().lower()}, "utf-8-sig")
    assert [tuple(record.wanted) for record in read] == rows


@SEEDED
@given(
    texts=st.lists(CELLS, min_size=1, max_size=4),
    name=st.sampled_from(["a.txt", "a.jsonl", "A.JSONL.GZ", "a.md.gz"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    newline=st.sampled_from(["\n", "\r\n"]),
)
def test_documents_come_back_as_they_were_saved(texts, name, encoding, newline):
    is_plain = "json" not in name.lower()
    with (gzip.open if name.lower().endswith("gz") else open)(name, "wt", encoding=encoding, newline=newline) as file:
        file.writelines([texts[0] + "\n"] if is_plain else [json.dumps({"text": text}) + "\n" for text in texts])
    assert [*read_documents(Path(name), encoding="utf-8-sig", field="text")] == texts[: 1 if is_plain else None]


RANDOM = np.random.default_rng(0)
FIELDS = RANDOM.normal(size=(5, 12, 8, 8)).astype(np.float32)
PIXELS = RANDOM.integers(256, size=(40, 8, 8), dtype=np.uint8)
LABELLED = pd.DataFrame({"text": [f"message {at}" for at in range(60)], "label": ["yes", "no"] * 30})
NUMBERS = pd.DataFrame({"text": [f"message {at}" for at in np.random.default_rng(1).integers(10**9, size=300)]})
ASKED = pd.DataFrame({"context": [f"Text {at}" for at in range(6)], "question": "Which?", "answer": range(6)})


def save_hdf5(path):
    with h5py.File(path, "w") as file:
        file["tensor"] = FIELDS


def save_pictures(path):
    for at, picture in enumerate(PIXELS):
        Path(path.parents[1], "ab"[at % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(Path(path.parents[1], "ab"[at % 2], f"{at}.png"))


SAVED = {
    "table.csv": ("ltsf", "csv", lambda path: hourly().to_csv(path, index=False)),
    "table.xlsx": ("ltsf", "csv", lambda path: hourly().to_excel(path, index=False)),
    "table.parquet": ("ltsf", "csv", lambda path: hourly().to_parquet(path)),
    "fields.npy": ("pde", "fields", lambda path: np.save(path, FIELDS)),
    "fields.npz": ("pde", "fields", lambda path: np.savez_compressed(path, FIELDS)),
    "fields.h5": ("pde", "fields", save_hdf5),
    "images.npz": ("diffusion", "images", lambda path: np.savez(path, images=PIXELS, labels=np.arange(40) % 2)),
    "pictures/a/0.png": ("diffusion", "images", save_pictures),
    "labelled.csv": ("icl", "labelled", lambda path: LABELLED.to_csv(path, index=False)),
    "text.jsonl.gz": ("lm", "text", lambda path: NUMBERS.to_json(path, orient="records", lines=True)),
    "questions.jsonl": ("longqa", "questions", lambda path: ASKED.to_json(path, orient="records", lines=True)),
}


def damaged(content, random):
    """Cut short, with a stretch left out, or with a few bytes changed. Headers and ends are hit most."""
    at = int(len(content) * random.beta(0.3, 0.3)) % len(content)
    rest = (
        content[at + int(random.integers(1, 20)) :],
        random.bytes(size := int(random.integers(1, 4))) + content[at + size :],
    )
    return content[:at] + (b"", *rest)[random.integers(3)]


@pytest.mark.parametrize("tries", [8, pytest.param(300, marks=[pytest.mark.slow, pytest.mark.exhaustive])])
@pytest.mark.parametrize("name", SAVED)
def test_a_damaged_file_is_read_or_refused_with_a_message(name, tries, caplog):
    (task, data, save), path, random, refused = SAVED[name], Path(name), np.random.default_rng(0), 0
    caplog.set_level(logging.ERROR, "lcx")
    save(path)
    config = config_of(f"+experiment={task}/tiny", f"data={data}", f"data.path={path.parts[0]}")

    def read():
        source = Builder(config).data()
        return source.spec, source.fingerprint, len(source.items("test"))

    content, clean = path.read_bytes(), read()
    for _ in range(tries):
        path.write_bytes(damaged(content, random))
        try:
            read()
        except UserError:
            refused += 1
    path.write_bytes(content)
    assert (read(), refused > 0) == (clean, True)
