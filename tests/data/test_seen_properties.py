"""Marks against plain sets, on seeded random tables and corpora."""

import hashlib

import numpy as np
import pandas as pd
import pytest

from lcx.data.marks import pack, unpack
from lcx.data.table import Series, SeriesTable
from lcx.data.text.tokenizer import Bytes
from lcx.tasks.lm import seen
from lcx.tasks.lm.corpus import Corpus
from lcx.tasks.ltsf.seen import find_rows, mark_rows
from lcx.tasks.ltsf.splits import clock


def random_table(random):
    """Series that begin and end at different dates, with holes, some of them flat, straight or sparse."""
    frequency = random.choice(["5min", "h", "D", "B", "W", "MS", "QE"])
    times = pd.date_range("1950-03-01", periods=300, freq=frequency, tz=random.choice([None, "Europe/London"]))
    kinds = [
        lambda rows: random.normal(size=rows).cumsum(),
        lambda rows: random.poisson(0.2, rows),
        lambda rows: np.arange(rows) * 0.1,
        lambda rows: np.sin(np.arange(rows) * np.pi / 3),
        np.zeros,
    ]
    series = []
    for number in range(random.integers(1, 6)):
        first, end = (0, 300) if number == 0 else sorted(random.choice(301, 2, replace=False))
        values = np.stack([kinds[random.integers(len(kinds))](end - first) for _ in range(2)], 1).astype(float)
        values[random.random(values.shape) < random.choice([0, 0.1])] = np.nan
        series.append(Series(str(number), times[first:end], values))
    return SeriesTable("time", "site", ["a", "b"], frequency, series)


@pytest.mark.parametrize("seed", range(40))
def test_a_tables_own_record_covers_exactly_the_rows_that_were_marked(seed):
    random = np.random.default_rng(seed)
    table = random_table(random)
    moments = np.sort(random.choice(clock(table.series[0].times), 2, replace=False))
    first, end = np.stack([clock(each.times).searchsorted(moments) for each in table.series]).T
    found = {
        (series, channel, row)
        for series, channel, rows in find_rows(table, unpack(pack(mark_rows(table, first, end))))
        for row in range(len(table.series[series].times))[rows]
    }
    channels = np.ndindex(len(first), 2)
    assert found == {
        (series, channel, row) for series, channel in channels for row in range(first[series], end[series])
    }


def chunks_of(documents):
    text = b"".join(document + b"\0" for document in documents)
    tokens = np.frombuffer(text, np.uint8)
    return seen.Chunks(Corpus(tokens, np.ones_like(tokens), hashlib.sha256(text).hexdigest()), Bytes())


@pytest.mark.parametrize("seed", range(40))
def test_no_token_of_a_marked_document_is_kept_and_long_new_ones_are(seed):
    random = np.random.default_rng(seed)
    symbols = np.frombuffer(random.choice([b"abcdefgh", b"abcdefghijklmnopqrstuvwxyz  \n"]), np.uint8)
    documents = [random.choice(symbols, random.choice([1, 9, 70, 3000])).tobytes() for _ in range(20)]
    marked = chunks_of(documents[:10])
    record = unpack(pack(marked.mark(range(len(marked.tokens)))))

    mixed = [documents[at] for at in random.permutation(20)]
    chunks = chunks_of(mixed)
    whole = range(len(chunks.tokens))
    kept = {place for span in seen.without(whole, chunks.find(whole, record)) for place in span}
    start = 0
    for document in mixed:
        places = {*range(start, start := start + len(document) + 1)}
        if document in documents[:10]:
            assert not places & kept
        elif len(document) == 3000:
            assert len(places & kept) > 1500
