"""What reaches the script that is handed to sbatch. A stand-in for sbatch keeps it."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from lcx.config.overrides import quoted
from lcx.config.schema import IN_JOB
from lcx.run.recorder import Recorder
from tests.helpers import TINY, load

SLURM = ["launcher=slurm", "launcher.wait=false"]
STORED = Path(__file__).parents[1] / "run/format_1/ltsf"
SWEEP = "{experiment: ltsf/tiny, objective: {val/mse: minimize}, trials: 2, space: {model.dim: [8, 16]}}"


@pytest.fixture(autouse=True)
def script(tmp_path_factory, monkeypatch):
    tools = tmp_path_factory.mktemp("tools")
    for name in ("sbatch", "srun"):
        (tools / name).write_text(f'#!/bin/sh\ncp "$1" {tools}/script\necho Submitted batch job 7\n')
        (tools / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tools}:{os.environ['PATH']}")
    return tools / "script"


@pytest.mark.parametrize("name", ["a\ntouch ran\n#", "a\rb", "run%j", "50%20off", "a\\b"])
@pytest.mark.parametrize("command", ["run", "grid", "evaluate", "resume", "sweep", "current folder"])
def test_a_folder_that_slurm_would_misread_is_refused_and_nothing_is_left(cli, script, monkeypatch, command, name):
    Path("sweep.yaml").write_text(SWEEP)
    shutil.copytree(STORED, name if command == "resume" else "stored")
    if command == "current folder":
        Path(name).mkdir()
        monkeypatch.chdir(name)
    arguments = {
        "run": [TINY, f"output_dir={quoted(name)}"],
        "grid": ["-m", TINY, f"output_dir=fine,{quoted(name)}"],
        "evaluate": ["evaluate", "stored", f"output_dir={quoted(name)}"],
        "resume": ["resume", name],
        "sweep": ["sweep", "sweep.yaml", f"--dir={name}"],
        "current folder": [TINY, "output_dir=out"],
    }
    before = set(Path().rglob("*"))
    outcome = cli(*arguments[command], *SLURM)
    assert (outcome.status, "Slurm cannot keep its logs" in outcome.err) == (2, True), outcome.err
    assert (script.exists(), set(Path().rglob("*"))) == (False, before)


@pytest.mark.parametrize(
    "typed",
    [
        *(f"launcher.{key}='a\ntouch ran'" for key in ("partition", "account", "memory", "gpu_type")),
        "+launcher.sbatch.comment='a\n'",
        "+launcher.sbatch.comment='a\\b'",
        "+launcher.sbatch={qos\\=a\\ --output:b}",
    ],
)
def test_an_option_that_slurm_would_misread_is_refused(cli, script, typed):
    outcome = cli(TINY, *SLURM, typed)
    assert (outcome.status, "should n" in outcome.err, script.exists()) == (2, True, False), outcome.err


@pytest.mark.parametrize(("typed", "flag"), [([], "requeue"), (["+launcher.sbatch.no-requeue=true"], "no-requeue")])
def test_a_job_may_be_requeued_unless_the_user_forbids_it(cli, script, typed, flag):
    assert cli(TINY, *SLURM, *typed).status == 0
    assert [line for line in script.read_text().splitlines() if line.endswith("requeue")] == [f"#SBATCH --{flag}"]


def test_options_reach_the_script_as_they_were_typed(cli, script):
    options = "+launcher.sbatch={nice:1,exclusive:true,hold:false,comment:1.10}"
    assert cli(TINY, *SLURM, "launcher.account=2024_01", "launcher.partition='a $(b)'", options).status == 0
    flags = {line.removeprefix("#SBATCH --") for line in script.read_text().splitlines()}
    assert {"nice=1", "exclusive", "comment=1.10", "account=2024_01", "partition='a $(b)'"} <= flags
    assert not any(flag.startswith("hold") for flag in flags)


def test_a_run_in_a_job_saves_although_both_slurm_and_the_job_tell_it_to_stop(cli, monkeypatch):
    def stop_twice(*_):
        signal.raise_signal(signal.SIGTERM)
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setenv(IN_JOB, "1")
    monkeypatch.setattr(Recorder, "on_train_batch_start", stop_twice)
    assert cli(TINY, "output_dir=out").status == 1
    assert load(Path("out"))["global_step"] == 1
