"""What lcx promises of every task. A task joins these tests by being in conf/, with a `tiny` experiment.

`make test` holds only the `QUICK` tasks to them. For one task's whole set: pytest -m "" tests/test_promises.py -k NAME
"""

import json
import os
import shutil
import signal
import socket
from contextlib import suppress
from functools import cache
from pathlib import Path

import pytest
import torch
import yaml

import lcx
from lcx.config.catalog import Catalog
from lcx.records.folder import RunFolder
from lcx.run import start
from lcx.run.job import Job
from tests.helpers import (
    TASKS,
    Forked,
    assert_same_blocks,
    assert_same_weights,
    blocks_of,
    config_of,
    job_of,
    load,
    scores,
    slow_except,
    wait_until,
)

TINY = [f"{task}/tiny" for task in TASKS]
BY_GRADIENT = [tiny for tiny in TINY if config_of(f"+experiment={tiny}").trains_by_gradient]
USUAL = "ltsf/tiny"
QUICK = [USUAL, "icl/tiny"]
"""One that is trained by gradient, and one that is fitted directly."""
LONG = ["trainer.max_epochs=null", "trainer.max_steps=60", "trainer.accumulate_grad_batches=2"]
"""Long enough for a signal to arrive in the middle."""


@pytest.fixture(scope="module", params=slow_except(QUICK, TINY))
def tiny(request):
    return request.param


@pytest.fixture(scope="module")
def watched(tiny, tmp_path_factory):
    """A whole run, with its figures and MLflow, and its attempts to reach a network."""
    attempts = []

    def refuse(*arguments, **_):
        attempts.append(arguments)
        raise OSError

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket.socket, "connect", refuse)
        patch.setattr(socket, "getaddrinfo", refuse)
        return lcx.launch(tiny, {"output_dir": tmp_path_factory.mktemp("finished")}), attempts


@pytest.fixture(scope="module")
def finished(watched):
    return watched[0]


@pytest.fixture(scope="module")
def unbroken_long_run():
    """Gives a task's folder, which is made once."""
    return cache(lambda tiny: lcx.launch(tiny, [*LONG, "tracking.uri=none"]).run_dir)


def curves(run_dir):
    rows, _ = RunFolder(run_dir).read_metrics()
    return [{key: value for key, value in row.items() if key != "time" and not key.startswith("cost/")} for row in rows]


def crash_and_resume(tiny, overrides, steps):
    """The result of a run that crashes once at each of these steps, and once before it draws."""
    crashes = {("training", step) for step in steps} | {("drawing", 0)}

    def crash_once(status):
        if status[:2] in crashes:
            crashes.remove(status[:2])
            raise ConnectionAbortedError

    with pytest.raises(ConnectionAbortedError):
        start.launch(config_of(f"+experiment={tiny}", *overrides, "output_dir=broken"), crash_once)
    run_id = RunFolder("broken").read_result().run_id
    for _ in steps:
        with pytest.raises(ConnectionAbortedError):
            start.resume("broken", [], Catalog(), trust=False, watch=crash_once)
    resumed = start.resume("broken", [], Catalog(), trust=False)
    assert resumed.run_id == run_id
    return resumed


def assert_same_fit(resumed, unbroken):
    for name in ("last", "best"):
        assert_same_weights(resumed.run_dir, unbroken.run_dir, name)
    assert_same_blocks(resumed, unbroken)
    assert curves(resumed.run_dir) == curves(unbroken.run_dir)
    assert resumed.metrics["cost/samples_seen"] == unbroken.metrics["cost/samples_seen"]


@pytest.mark.parametrize("batch_size", [1, 7, 10_000])
def test_scores_do_not_depend_on_the_evaluation_batch_size(cli, finished, batch_size):
    assert cli("evaluate", finished.run_dir, f"data.eval_batch_size={batch_size}", "output_dir=again").status == 0
    assert scores(RunFolder("again").read_result()) == pytest.approx(scores(finished), rel=1e-6)
    assert_same_blocks(RunFolder("again").read_result(), finished)


def test_the_headline_metric_is_kept_by_block(finished):
    assert {f"{split}/{finished.headline[0]}" for split in ("val", "test")} <= blocks_of(finished).keys()
    assert "without the item scores" not in RunFolder(finished.run_dir).log_file.read_text()


def test_a_baseline_and_the_cost_stand_beside_the_score(tiny, finished):
    assert {f"{split}/{finished.headline[0]}" for split in ("val", "test", "baseline")} <= finished.metrics.keys()
    assert finished.notes[0].startswith("The baseline ")
    assert all(finished.metrics[f"cost/{name}"] > 0 for name in ("parameters", "peak_memory_bytes", "train_seconds"))
    has_training_items = len(job_of(f"+experiment={tiny}").items("train")) > 0
    assert (finished.metrics["cost/samples_seen"] > 0) == has_training_items


def test_fitting_and_selection_never_ask_for_the_test_split(tiny, finished, monkeypatch):
    source = type(Job.build(config_of(f"+experiment={tiny}"), lambda status: None).data)
    items = source.items
    monkeypatch.setattr(
        source, "items", lambda data, name: pytest.fail("asked") if name == "test" else items(data, name)
    )
    blind = lcx.launch(tiny, ["stages=[fit,validate]"])
    assert_same_weights(blind.run_dir, finished.run_dir, "best")


def test_the_seed_decides_the_run(tiny, finished):
    assert scores(lcx.launch(tiny)) == scores(finished)
    assert scores(lcx.launch(tiny, ["seed=1"])) != scores(finished)


@pytest.mark.parametrize("tiny", slow_except(QUICK, sorted({*TINY} - {*BY_GRADIENT})))
def test_a_direct_fit_that_crashes_at_every_stage_in_turn_ends_where_an_unbroken_one_does(tiny):
    crashed_at = {"reading data"}

    def crash_once_a_stage(status):
        if status.stage not in crashed_at and RunFolder("broken").holds_a_run():
            crashed_at.add(status.stage)
            raise ConnectionAbortedError

    resumed = None
    while resumed is None:
        with suppress(ConnectionAbortedError):
            resumed = start.carry_on(config_of(f"+experiment={tiny}", "output_dir=broken"), crash_once_a_stage)
    unbroken = lcx.launch(tiny)
    assert {"fitting", "scoring test", "drawing"} <= crashed_at
    assert_same_weights(resumed.run_dir, unbroken.run_dir, "best")
    assert scores(resumed) == scores(unbroken)


@pytest.mark.parametrize("tiny", slow_except(QUICK, BY_GRADIENT))
def test_a_run_that_crashes_early_and_late_ends_where_an_unbroken_one_does(tiny):
    overrides = ["trainer.accumulate_grad_batches=3", "checkpoint.every_n_steps=1"]
    unbroken = lcx.launch(tiny, overrides)
    assert_same_fit(crash_and_resume(tiny, overrides, {2, unbroken.metrics["cost/steps"]}), unbroken)


@pytest.mark.slow
@pytest.mark.parametrize(("tiny", "accumulate", "every"), [(USUAL, 1, 3), *((tiny, 3, 1) for tiny in BY_GRADIENT)])
def test_a_run_that_crashes_at_every_step_in_turn_ends_where_an_unbroken_one_does(
    tiny, accumulate, every, mlflow_client
):
    overrides = [f"trainer.accumulate_grad_batches={accumulate}", f"checkpoint.every_n_steps={every}"]
    unbroken = lcx.launch(tiny, overrides)
    resumed = crash_and_resume(tiny, overrides, range(1, unbroken.metrics["cost/steps"] + 1))

    assert_same_fit(resumed, unbroken)
    assert mlflow_client.get_run(resumed.run_id).info.status == "FINISHED"
    steps = [
        [point.step for point in mlflow_client.get_metric_history(run.run_id, "train/loss")]
        for run in (resumed, unbroken)
    ]
    assert sorted(steps[0]) == sorted(steps[1])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tiny", "number"),
    [(USUAL, signal.SIGINT), (USUAL, signal.SIGTERM), *((tiny, signal.SIGKILL) for tiny in BY_GRADIENT)],
)
def test_a_signal_leaves_a_run_that_resumes_bit_for_bit(cli, tiny, number, mlflow_client, unbroken_long_run):
    command = Forked(f"+experiment={tiny}", *LONG, "output_dir=stopped")
    wait_until(lambda: RunFolder("stopped").last.exists() or not command.process.is_alive())
    os.kill(command.process.pid, number)
    status, complaint = command.finish()
    stopped = RunFolder("stopped").read_result()
    assert 0 < load(stopped.run_dir)["global_step"] < 60
    if number == signal.SIGKILL:
        assert cli("sync", "stopped").status == 0
    else:
        assert (status, stopped.status) == (1, "killed")
        assert "lcx resume" in complaint
        assert "Traceback" not in complaint
    assert mlflow_client.get_run(stopped.run_id).info.status == "KILLED"

    assert cli("resume", "stopped").status == 0
    assert_same_weights(stopped.run_dir, unbroken_long_run(tiny))
    assert mlflow_client.get_run(stopped.run_id).info.status == "FINISHED"


def test_last_is_the_last_step_and_both_checkpoints_load_as_weights_only(finished):
    last = "last" if finished.metrics["cost/steps"] else "best"  # a direct fit has no steps to go on from
    assert load(finished.run_dir, last)["global_step"] == finished.metrics["cost/steps"]
    assert (
        load(finished.run_dir, "best")["format"] == json.loads((finished.run_dir / "result.json").read_text())["format"]
    )


class Payload:
    def __reduce__(self):
        return Path.touch, (Path("executed"),)


COMMANDS = [["evaluate"], ["resume", "trainer.max_epochs=9"], ["predict", "--output", "out"]]


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_a_strangers_checkpoint_runs_no_code(cli, finished, command):
    run_dir = shutil.copytree(finished.run_dir, Path("theirs"))
    for path in run_dir.glob("checkpoints/*.ckpt"):
        torch.save(load(run_dir, path.stem) | {"spec": Payload()}, path)
    outcome = cli(command[0], run_dir, *command[1:])
    assert (outcome.status, Path("executed").exists()) == (2, False)
    assert "holds more than tensors" in outcome.err


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
@pytest.mark.parametrize("target", ["stranger.Model", "lcx.config.catalog.Path"])
def test_a_strangers_config_builds_no_class_of_its_own(cli, finished, command, target):
    Path("stranger.py").write_text("open('executed', 'w').close()")
    saved = RunFolder(finished.run_dir).read_config()
    saved["model"]["_target_"] = target
    RunFolder("theirs").write_config(yaml.safe_dump(saved))
    RunFolder("theirs").write_result(finished)
    outcome = cli(command[0], "theirs", *command[1:])
    assert (outcome.status, Path("executed").exists()) == (2, False)
    assert "--trust" in outcome.err


def test_nothing_phones_home(watched):
    result, attempts = watched
    assert (result.status, attempts) == ("finished", [])
