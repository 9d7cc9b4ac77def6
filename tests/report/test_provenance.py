"""Runs of different code, data or meaning are never pooled as seeds of one method."""

from dataclasses import replace

import pytest
import yaml

from lcx.config import migration
from lcx.config.catalog import Catalog
from lcx.report.comparison import compare
from lcx.report.folders import read_folders

OLD, NEW = "1" * 64, "2" * 64


@pytest.mark.parametrize("key", ["task", "data", "model", "attention", "parallel"])
@pytest.mark.parametrize("other", [NEW, None], ids=["edited", "unknown"])
def test_other_source_is_another_method(make_run, sheet, source, key, other):
    for seed, digest in enumerate([OLD, OLD, other]):
        make_run(f"seed={seed}", source_hashes={key: digest} if digest else {})
    assert sorted(sheet(*source())["count"]) == [1, 2]


def test_other_data_is_another_method(make_run, sheet, source):
    for seed, digest in enumerate([OLD, OLD, NEW]):
        make_run(f"seed={seed}", data_hash=digest)
    assert sorted(sheet(*source())["count"]) == [1, 2]


def test_an_option_named_source_is_not_hidden_by_the_hash(make_run, sheet):
    for seed, name in enumerate(["wiki", "news"]):
        make_run(f"seed={seed} +model.source={name}", source_hashes={"model": OLD})
    assert list(sheet()["model.source"]) == ["wiki", "news"]


@pytest.mark.parametrize("key", ["data_hash", "source_hashes.model"])
def test_evaluations_of_weights_from_other_data_or_code_are_another_method(make_run, key):
    for seed in range(4):
        make_run(f"seed={seed}", parent_run_id="parent", data_hash=NEW, source_hashes={"model": NEW})
    fitted = [{key: OLD}, {key: OLD}, {key: "3" * 64}, {}]
    runs = [replace(run, at_fit=at_fit) for run, at_fit in zip(read_folders(["runs"]), fitted, strict=True)]
    groups = compare(runs, Catalog()).sections[0].rankings[0].comparable.groups
    assert {group.method[f"at_fit.{key}"]: len(group.runs) for group in groups} == {OLD[:8]: 2, "3" * 8: 1, NEW[:8]: 1}


def test_an_old_run_keeps_the_value_that_held_before_a_key_was_added(make_run, sheet, source, monkeypatch):
    old = make_run("attention=dense seed=0")
    saved = old.read_config() | {"format": 1}
    del saved["attention"]["qk_norm"]
    old.write_config(yaml.safe_dump(saved))
    make_run("attention=dense seed=1")
    arguments = source()  # which enters the old run as it was saved
    monkeypatch.setitem(migration.ADDED, 2, migration.ADDED[2] | {"attention=dense": {"qk_norm": True}})
    assert list(sheet(*arguments)["attention.qk_norm"]) == [True, False]
