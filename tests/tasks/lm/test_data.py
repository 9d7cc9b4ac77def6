import math
import re
from pathlib import Path

import numpy as np
import pytest
import torch

from lcx.core.errors import UserError
from lcx.tasks.lm import corpus
from lcx.tasks.lm.bigram import Bigram
from lcx.tasks.lm.examples import IGNORED
from tests.helpers import job_of

TINY = "+experiment=lm/tiny"


def data_of(*overrides):
    return job_of(TINY, *overrides).data


def everything(split):
    return split[torch.arange(len(split))]


def scored(examples):
    return bytes(examples.targets[examples.targets != IGNORED].tolist())


@pytest.fixture
def text():
    content = bytes(np.random.default_rng(0).integers(97, 123, 1999).tolist())
    Path("mine.txt").write_bytes(content)
    return content + b"\0"


def test_the_splits_score_each_token_once_and_training_sees_nothing_later(text):
    data = data_of("data=text", "data.path=mine.txt")
    train, val, test = (everything(data.items(name)).examples for name in ("train", "val", "test"))
    assert [scored(examples) for examples in (train, val, test)] == [text[1:1800], text[1800:1900], text[1900:]]
    assert all(bytes(row) in text[:1799] for row in train.inputs.tolist())
    assert bytes(test.inputs[0].tolist()) == text[1899:1931]


@pytest.mark.parametrize("source", [["data=text", "data.path=mine.txt"], ["data=recall"], ["data=needle"]], ids=str)
def test_every_length_has_the_same_targets(text, source):
    probes = data_of(*source, "task.length=40", "task.eval_lengths=[300,36]").items("test")[torch.arange(3)].probes
    assert {length: examples.inputs.shape[1] for length, examples in probes.items()} == {36: 36, 40: 40, 300: 300}
    assert scored(probes[36]) == scored(probes[40]) == scored(probes[300]) != b""
    assert torch.equal(probes[36].inputs[:, -3:], probes[300].inputs[:, -3:])


def test_a_corpus_is_tokenised_once_and_again_when_it_changes(text, monkeypatch):
    writes, write = [], corpus._write
    monkeypatch.setattr(corpus, "_write", lambda *arguments: writes.append(write(*arguments)))
    first, again = (data_of("data=text", "data.path=mine.txt").fingerprint for _ in range(2))
    Path("mine.txt").write_bytes(text[-2::-1])
    assert first == again != data_of("data=text", "data.path=mine.txt").fingerprint
    assert len(writes) == 2


def test_each_recall_answer_is_its_keys_value_and_lies_beyond_the_gap():
    options = "data.pairs=5", "data.key_length=2", "data.answer_length=3", "task.length=70"
    examples = data_of("data=recall", *options).items("val")[torch.arange(20)].examples
    for inputs, targets in zip(examples.inputs, examples.targets, strict=True):
        stated, gap, asked = re.fullmatch(rb"(\D+)(\d+)(\D+)", bytes([*inputs, targets[-1]])).groups()
        values = dict(re.findall(rb"([a-z]{2})([A-Z]{3})", stated))
        assert (len(values), len(gap)) == (5, 21)
        assert bytes(targets[targets != IGNORED]) == b"".join(values[key] for key in re.findall(rb"[a-z]{2}", asked))


def test_the_needle_is_there_once_at_any_depth():
    examples = data_of("data=needle", "task.length=200").items("val")[torch.arange(50)].examples
    texts = [bytes(row) for row in examples.inputs.tolist()]
    depths = [text.index(b"The key is " + bytes(key)) for text, key in zip(texts, examples.targets, strict=True)]
    assert min(depths) < 20 < 150 < max(depths)


def test_the_bigram_is_a_distribution_that_follows_its_counts():
    bigram = Bigram(np.array([0, 1, 0, 1, 0, 2]), vocabulary=4)
    table = np.exp(-bigram.loss(*np.meshgrid(np.arange(4), np.arange(4), indexing="ij")))
    assert table.sum(1) == pytest.approx(1)
    assert table[0, 1] == pytest.approx((2 + 2 * 3 / 10) / (3 + 2))
    assert bigram.loss(np.array([3]), np.array([0]))[0] == pytest.approx(-math.log(4 / 10))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["data=text", "data.path=nowhere"], "no file or folder .*nowhere"),
        (["data=text", "data.path=mine.txt", "task.eval_lengths=[5000]"], "2,000 tokens.*lower task.eval_lengths"),
        (["data.split=[0.5,0.1,0.1]"], "must add up to 1"),
        (["data.tokenizer=mine.txt"], "Cannot load data.tokenizer=mine.txt"),
        (["data=recall", "data.pairs=9"], "need 36 tokens"),
        (["data=recall", "data.pairs=27", "task.length=200", "task.eval_lengths=[]"], "Raise data.key_length"),
        (["data=weather"], "task=lm cannot run with data=weather"),
        (["model=patchtst"], "runs with model=decoder"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_a_mistake_is_named(text, overrides, message):
    with pytest.raises(UserError, match=message):
        data_of(*overrides)


@pytest.mark.slow
@pytest.mark.public_data
@pytest.mark.parametrize(
    ("name", "opening"), [("moby_dick", b"CHAPTER 1. Loomings.\n\nCall"), ("tinyshakespeare", b"First Citizen:")]
)
def test_the_public_texts_load_by_name(name, opening):
    first = data_of(f"data={name}").items("train")[torch.arange(1)].examples.inputs[0]
    assert bytes(first).startswith(opening)
