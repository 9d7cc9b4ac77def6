"""Whole runs on several ranks, against the same runs on one."""

import os
import shutil
import signal
import subprocess
import sys
from functools import cache
from pathlib import Path

import psutil
import pytest
import torch

import lcx
from lcx.records.folder import RunFolder
from tests.helpers import ON_CPU, TASKS, assert_same_blocks, assert_same_weights, load, scores, slow, wait_until
from tests.parallel.ranks import grandchildren, has_ended

TINY = [f"{task}/tiny" for task in TASKS]
EXACT = ("trainer.precision=64-true", "trainer.max_steps=4", "optimizer.algorithm=sgd", "optimizer.lr=0.01",
         "tracking.uri=none")  # fmt: skip
LM = ("lm/tiny", "model.dropout=0", "model.heads=4", "task.length=29", "trainer.gradient_clip_val=0.5", *EXACT)
DIT = ("diffusion/tiny", "model=dit", "model.dim=16", "model.heads=4", "model.layers=1", *EXACT)
TOY = ("lm/pretrained", "model.name=toy", "model.frozen=false", "task.length=29", "task.eval_lengths=[40]",
       "task.probes=3", "data.eval_tokens=200", "data.batch_size=4", "stages=[fit,validate,test]", *EXACT)  # fmt: skip


def on(text):
    """From "ring 3 replicas=1", the overrides."""
    name, devices, *options = text.split()
    return [f"parallel={name}", f"trainer.devices={devices}", ON_CPU, *(f"parallel.{option}" for option in options)]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return cache(
        lambda name, *more: lcx.launch(name, [*more, ON_CPU, f"output_dir={tmp_path_factory.mktemp('alone')}"])
    )


@pytest.fixture(autouse=True)
def _draw_nothing(monkeypatch):
    monkeypatch.setattr("lcx.run.stages._save_exhibits", lambda scorer, folder: None)


@pytest.mark.parametrize(
    ("run", "strategy"),
    [
        (LM, "ddp 3"),
        slow(LM, "startrail 4 fsdp=true"),
        slow(LM, "fsdp 3"),
        slow(LM, "ring 4 replicas=2"),
        slow((*LM, "attention=window", "attention.sinks=2", "attention.kv_heads=2"), "ring 3"),
        slow((*LM, "attention=scale_invariant", "attention.kv_heads=1"), "ulysses 2"),
        slow((*LM, "attention.positions=ntk", "trainer.activation_checkpointing=true"), "ring 2"),
        slow((*LM, "attention.positions=logn", "trainer.accumulate_grad_batches=3"), "ring 2 fsdp=true"),
        slow((*LM, "attention.positions=alibi"), "ulysses 4"),
        slow((*LM, "data=recall", "data.pairs=2", "data.eval_items=5"), "ring 3"),
        slow((*LM, "attention=mamba", "trainer.accumulate_grad_batches=3"), "ddp 2"),
        slow((*LM, "attention=seer", "attention.block=8"), "fsdp 2"),
        slow((*TOY, "attention=seer", "attention.block=8"), "fsdp 2"),
        slow(DIT, "startrail 4"),
        slow((*DIT, "attention=window"), "ring 3"),
        slow((*DIT, "attention=scale_invariant"), "ulysses 2 fsdp=true"),
        slow(TOY, "ring 3"),
        slow((*TOY, "model.lora_rank=2"), "fsdp 2"),
    ],
    ids=lambda each: each if isinstance(each, str) else " ".join([each[0], *sorted({*each} - {*LM, *DIT, *TOY})]),
)
def test_training_ends_at_the_weights_and_scores_of_one_process(alone, run, strategy):
    expected, result = alone(*run), lcx.launch(run[0], [*run[1:], *on(strategy)])
    torch.testing.assert_close(*(load(each.run_dir)["state_dict"] for each in (result, expected)), rtol=0, atol=1e-9)
    assert scores(result) == pytest.approx(scores(expected), rel=1e-5)
    assert result.metrics["cost/samples_seen"] == expected.metrics["cost/samples_seen"]
    assert result.metrics["cost/bytes_sent"] > expected.metrics["cost/bytes_sent"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["ddp 2", "fsdp 2", "ring 3", "startrail 4", "ulysses 2"])
def test_ten_steps_in_single_precision_give_the_same_loss(alone, strategy):
    run = ("trainer.max_steps=10", "task.probes=4", "data.eval_tokens=8192")
    loss = lcx.launch("lm/quick", [*run, *on(strategy)]).metrics["test/loss"]
    assert loss == pytest.approx(alone("lm/quick", *run).metrics["test/loss"], abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("tiny", TINY)
def test_scores_do_not_depend_on_the_number_of_ranks(cli, alone, tiny):
    for devices in (2, 3):
        outcome = cli("evaluate", alone(tiny).run_dir, *on(f"ddp {devices}"), f"output_dir={devices}")
        assert outcome.status == 0, outcome.err
        assert scores(RunFolder(str(devices)).read_result()) == pytest.approx(scores(alone(tiny)), rel=1e-5)
        assert_same_blocks(RunFolder(str(devices)).read_result(), alone(tiny))


@pytest.mark.slow
def test_there_may_be_fewer_items_than_ranks(alone):
    run = (*LM, "data=recall", "data.pairs=2", "data.eval_items=2", "task.probes=1", "data.train_items=9")
    assert scores(lcx.launch(run[0], [*run[1:], *on("ddp 3")])) == pytest.approx(scores(alone(*run)), rel=1e-6)


LONG = ("+experiment=lm/tiny", "trainer.max_epochs=null", "trainer.max_steps=150")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("strategy", "victim", "number", "status"),
    [
        ("ddp 3", 2, signal.SIGKILL, "FAILED"),
        ("fsdp 2", 0, signal.SIGKILL, "FAILED"),
        ("ring 2", 1, signal.SIGTERM, "KILLED"),
        ("ddp 2", 0, signal.SIGINT, "KILLED"),
    ],
)
def test_when_a_rank_is_killed_all_end_and_the_run_resumes(cli, strategy, victim, number, status, mlflow_client):
    command = subprocess.Popen([sys.executable, "-m", "lcx", *LONG, *on(strategy), "output_dir=stopped"])
    wait_until(lambda: RunFolder("stopped").last.exists() or command.poll() is not None)
    ranks = [psutil.Process(command.pid), *grandchildren(command.pid)]
    everything = psutil.Process(command.pid).children(recursive=True)
    ranks[victim].send_signal(number)
    assert command.wait(60) != 0
    wait_until(lambda: all(map(has_ended, everything)), seconds=60)
    stopped = RunFolder("stopped").read_result()
    assert (stopped.status, mlflow_client.get_run(stopped.run_id).info.status) == (status.lower(), status)

    shutil.copytree("stopped", "copy")
    assert cli("resume", "stopped").status == cli(*LONG, *on(strategy), "output_dir=unbroken").status == 0
    assert_same_weights(Path("stopped"), Path("unbroken"))
    assert mlflow_client.get_run(stopped.run_id).info.status == "FINISHED"
    assert cli("resume", "copy", *on("single 1")).status == 0
    assert load(Path("copy"))["global_step"] == 150


@pytest.mark.slow
def test_a_grid_and_a_pruning_sweep_run_on_several_devices(cli):
    assert cli("-m", "+experiment=lm/tiny", *on("ddp 2"), "seed=0,1", "output_dir=grid").status == 0
    results = [RunFolder(path.parent).read_result() for path in Path("grid").rglob("result.json")]
    assert [(each.status, each.metrics["cost/hops"] > 0) for each in results] == [("finished", True)] * 2

    Path("sweep.yaml").write_text(SWEEP)
    outcome = cli("sweep", "sweep.yaml", "--dir", "out")
    assert outcome.status == 0, outcome.err
    trials = [RunFolder(f"out/trials/{number}").read_result() for number in (4, 5, 6)]
    assert [each.status for each in trials] == ["finished", "pruned", "finished"]
    assert trials[2].metrics["cost/hops"] > 0


SWEEP = """
experiment: lm/tiny
overrides: [parallel=ring, trainer.devices=2, trainer.accelerator=cpu]
objective: {val/loss: minimize}
sampler: grid
pruner: median
space: {optimizer.lr: [1.0e-2, 1.1e-2, 1.2e-2, 1.3e-2, 1.4e-2, 1.0e-6, 2.0e-2]}
"""


@pytest.mark.slow
def test_a_script_without_a_main_guard_can_launch_several_ranks():
    Path("script.py").write_text(f"import lcx\nprint('once')\nprint(lcx.launch('lm/tiny', {on('ddp 2')}).status)")
    Path("scratch").mkdir()
    environment = os.environ | {"TMPDIR": str(Path("scratch").absolute())}
    ran = subprocess.run([sys.executable, "script.py"], env=environment, capture_output=True, text=True, timeout=300)
    assert (ran.stdout, ran.stderr) == ("once\nfinished\n", "")
    assert not [*Path("scratch").glob("lcx-*")]


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        (["+experiment=lm/tiny", "attention=mamba", *on("ring 2")], "needs only its own query and key"),
        (["+experiment=ltsf/tiny", *on("ring 2")], "put one loss together"),
        (["+experiment=lm/tiny", *on("startrail 6")], "multiple of 4 ranks"),
        (["+experiment=lm/tiny", *on("ulysses 3")], "whole heads"),
        (["+experiment=lm/tiny", *on("ring 3 replicas=2")], "does not divide the 3 ranks"),
        (["+experiment=lm/tiny", *on("ddp 5")], "too small to share"),
        (["+experiment=lm/tiny", *on("ddp 1"), "trainer.num_nodes=2"], "started on each node"),
        (["+experiment=icl/tiny", *on("fsdp 2")], "gradient descent"),
        (["+experiment=lm/tiny", "trainer.devices=2", ON_CPU], "parallel=ddp"),
    ],
)
def test_what_cannot_run_is_refused_with_the_reason(cli, overrides, reason):
    outcome = cli(*overrides)
    assert (outcome.status, reason in outcome.err, Path("runs").exists()) == (2, True, False), outcome.err
