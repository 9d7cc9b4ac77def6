"""Run folders with scores of our choosing, made from a real run's config."""

import itertools
from pathlib import Path

import pandas as pd
import pytest
import yaml

from lcx.config.components import class_of
from lcx.records.folder import Result, RunFolder
from tests.helpers import TINY, config_of


@pytest.fixture
def make_run():
    counter = itertools.count()

    def make(typed="", test=1.0, val=None, *, name=None, metrics=None, settings=None, **fields):
        number = next(counter)
        folder = RunFolder(Path("runs", name or str(number)))
        config = config_of(TINY, *typed.split())
        tree = config.to_tree()
        for key, value in (settings or {}).items():
            group, option = key.split(".")
            tree[group][option] = value
        tree["tracking"]["experiment"] = Path.cwd().name
        folder.write_config(yaml.safe_dump(tree))
        scores = {"val/mse": test if val is None else val, **({} if test is None else {"test/mse": test})}
        scores |= {"cost/train_seconds": 2.0, "cost/peak_memory_bytes": 1e9, "cost/parameters": 100} | (metrics or {})
        fields = {"status": "finished", "headline": ["mse"], "data_hash": "a" * 64, "started": number + 1} | fields
        fields.setdefault("directions", dict(class_of(config, "task").directions))
        fields.setdefault("costs", list(class_of(config, "task").costs))
        scores = scores if fields["status"] == "finished" else {}
        result = Result(
            run_dir=folder.path, run_id=f"{abs(hash(folder.path)):x}", metrics=scores, versions={}, commit=None,
            config_hash="", **fields,
        )  # fmt: skip
        folder.write_result(result)
        for step in (1, 2):
            folder.log_metrics(step, {"train/loss": 1 / step, "val/mse": 9.0 / step})
        folder.log_metrics(3, scores)
        return folder

    return make


@pytest.fixture
def seeds(make_run):
    def make(typed, scores, **options):
        return [make_run(f"{typed} seed={seed}", score, **options) for seed, score in enumerate(scores)]

    return make


@pytest.fixture
def sheet(cli):
    def read(*arguments):
        outcome = cli("report", *(arguments or ["runs"]), "--output", "sheet.csv")
        assert outcome.status == 0, outcome.err
        return pd.read_csv("sheet.csv")

    return read


@pytest.fixture(params=["folders", "MLflow"])
def source(request, cli, store_uri):
    """The arguments that report on the runs made so far."""

    def arguments():
        if request.param == "folders":
            return ["runs"]
        assert cli("sync", *sorted(Path("runs").iterdir())).status == 0
        return ["--experiment", Path.cwd().name]

    return arguments
