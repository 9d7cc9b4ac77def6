"""A sweep outlives bad trials and being killed, and ends at the budget that was asked."""

import json
import os
import signal
import sys
from pathlib import Path

import pytest
import torch

from lcx.records.folder import RunFolder
from lcx.sweep.folder import SweepFolder
from lcx.sweep.worker import limit_to_share
from tests.helpers import as_data, hourly, spawn, wait_until

FAULTS = {
    "raises": "ValueError: on purpose",
    "diverges": "diverged",
    "allocates": "Out of memory",
    "exits": "SystemExit: 3",
    "aborts": "exited with status 7",
    "is_killed": "signal 9",
}
HANGS = {"trials": 4, "space": {"model.miss": {"low": 0.0, "high": 5.0}, "model.fault": "hangs"}}


def is_alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return sys.platform != "linux" or " Z " not in Path(f"/proc/{pid}/stat").read_text()


def assert_ended_at(sweep, budget):
    parent, children = sweep.tracked()
    assert [trial.state.name for trial in sweep.study().trials] == sweep.column("state") == ["COMPLETE"] * budget
    assert [run.info.status for run in (parent, *children)] == ["FINISHED"] * (1 + budget)


@pytest.mark.slow
def test_each_kind_of_failure_is_recorded_and_the_rest_go_on(sweep, store_uri, figures):
    assert sweep(sampler="grid", trials=..., space={"model.fault": [*FAULTS, "none"]}).status == 0
    *failed, last = sweep.record()["trials"]
    assert last["state"] == "COMPLETE"
    for trial, child, reason in zip(failed, sweep.tracked()[1], FAULTS.values(), strict=False):
        assert (trial["state"], reason in trial["error"]) == ("FAIL", True), trial["error"]
        assert (child.info.status, child.data.tags["lcx.error"]) == ("FAILED", trial["error"])
        assert RunFolder(f"out/trials/{trial['number']}").read_result().status == "failed"


def test_if_all_fail_the_exit_status_says_so(sweep, store_uri):
    outcome = sweep(trials=2, space={"model.fault": ["raises", "diverges"]})
    assert (outcome.status, "No trial is complete" in outcome.err) == (1, True)
    assert (sweep.record()["best"], sweep.tracked()[0].info.status) == (None, "FAILED")


@pytest.mark.slow
def test_a_full_disk_stops_the_sweep_and_spends_none_of_its_budget(sweep, store_uri):
    space = {"model.miss": [0, 1], "model.fault": "fills_the_disk"}
    Path("full").touch()
    outcome = sweep(trials=2, space=space)
    assert (outcome.status, "No space left" in outcome.err, sweep.column("state")) == (1, True, ["WAITING"])
    Path("full").unlink()
    assert sweep(trials=2, space=space).status == 0
    assert_ended_at(sweep, 2)


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_sweep_ends_as_an_unbroken_one_does(sweep, number, store_uri):
    sweep.write(**HANGS)
    Path("hang").touch()
    with spawn(*sweep.command) as process:
        wait_until(lambda: (Path("hung").exists() and Path("hung").read_text()) or process.poll() is not None)
        process.send_signal(number)
        if number == signal.SIGKILL:
            wait_until(lambda: not is_alive(int(Path("hung").read_text())), seconds=30)
        Path("hang").unlink()
        _, complaint = process.communicate(timeout=60)
    assert "Traceback" not in complaint
    if number == signal.SIGKILL:
        with Path("out/journal.log").open("a") as journal:
            journal.write('{"op_code":4,"worker_id":"half a li')
    else:
        assert (process.returncode, sweep.tracked()[0].info.status) == (1, "KILLED")
        assert "RUNNING" not in sweep.column("state")

    assert sweep(**HANGS).status == 0
    assert_ended_at(sweep, 4)
    assert sweep("--dir", "unbroken", **HANGS).status == 0
    assert all(sweep.column(key) == sweep.column(key, "unbroken") for key in ("params", "values"))


@pytest.mark.slow
def test_a_trial_that_keeps_killing_the_whole_sweep_is_given_up(sweep):
    assert sweep(trials=1).status == 0
    sweep.study().ask().set_user_attr("starts", [0, 0, 0])
    assert sweep(trials=3).status == 0
    assert sweep.column("state") == ["COMPLETE", "FAIL", "COMPLETE"]


@pytest.mark.slow
def test_a_silent_machines_trial_is_taken_over_once_its_lease_lapses(sweep, monkeypatch):
    monkeypatch.setattr("lcx.sweep.folder.LEASE_SECONDS", 2)
    assert sweep(trials=1).status == 0
    sweep.study().ask()
    (other := SweepFolder("out")).claim("1")
    marker = (other.leases / "1").read_bytes()
    other.release("1")
    (other.leases / "1").write_bytes(marker)  # of a process that seems alive, and never renews it
    assert sweep(trials=3).status == 0
    first, second = sweep.study().trials[1:]
    assert (first.state.name, first.datetime_start > second.datetime_start) == ("COMPLETE", True)


@pytest.mark.slow
def test_workers_run_side_by_side_and_a_second_command_joins(sweep, store_uri):
    meeting = {
        "trials": 4,
        "pruner": "none",
        "space": {"model.miss": {"low": 0.0, "high": 5.0}, "model.fault": "meets"},
    }
    sweep.write(**meeting)
    with spawn(*sweep.command) as other:
        wait_until(lambda: list(Path().glob("met-*")) or other.poll() is not None)
        assert sweep("--workers", "2", **meeting).status == 0
        assert other.wait(timeout=120) == 0
    assert len(list(Path().glob("met-*"))) == 3
    assert len({json.dumps(params) for params in sweep.column("params")}) == 4
    assert_ended_at(sweep, 4)


def test_workers_divide_the_cores_and_take_turns_through_the_gpus(monkeypatch):
    given = []
    monkeypatch.setattr(torch, "get_num_threads", lambda: 8)
    monkeypatch.setattr(torch, "set_num_threads", given.append)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    for index in range(3):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
        limit_to_share(index, 3)
        given.append(os.environ["CUDA_VISIBLE_DEVICES"])
    assert given == [2, "4", 2, "6", 2, "4"]


@pytest.mark.slow
def test_a_sweep_extends_but_does_not_change(sweep, store_uri):
    data = as_data(hourly(rows=3000))
    assert sweep(*data, trials=1).status == 0
    first = sweep.column("run_id")
    assert sweep(*data, "--trials", "3", trials=1).status == 0
    assert_ended_at(sweep, 3)
    assert (sweep.column("run_id")[:1], len({str(params) for params in sweep.column("params")})) == (first, 3)

    before = Path("out/journal.log").read_bytes()
    refusals = {
        "another space": sweep(*data, space={"model.miss": {"low": 0.0, "high": 6.0}}),
        "began with objective": sweep(*data, objective={"val/mae": "minimize"}),
        "began with overrides": sweep(*data, "trainer.max_epochs=1"),
        "other data": sweep(*as_data(hourly(rows=3000, seed=1), "other.csv")),
    }
    component = Path("mine/model/fragile.yaml")
    component.write_text(component.read_text().replace("fault: none", "fault: raises"))
    refusals["another value of model.fault"] = sweep(*data)
    for message, outcome in refusals.items():
        assert (outcome.status, message in outcome.err) == (2, True), outcome.err
    assert Path("out/journal.log").read_bytes() == before
