"""What a sweep costs beside its trials, and how long a large report takes. Both time whole commands."""

import itertools
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import median

import yaml

import lcx
from benchmarks.measure import LIMIT, Row, timed
from lcx.records.folder import RunFolder

TRIALS = 100
SWEEP = {
    "experiment": "ltsf/tiny",
    "objective": {"val/mse": "minimize"},
    "trials": TRIALS,
    "pruner": "none",  # a pruned run has no times to subtract
    "space": {"optimizer.lr": {"low": 1e-4, "high": 1e-2, "log": True}, "attention": ["dense", "mamba"]},
}


def overhead() -> Iterator[Row]:
    """All of the command but its runs' fitting and scoring: start-up, the check, the books, the plots."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "sweep.yaml").write_text(yaml.safe_dump(SWEEP))
        command = [sys.executable, "-m", "lcx", "sweep", "sweep.yaml", "--dir", "out", "tracking.uri=mlruns"]
        began = time.perf_counter()
        with subprocess.Popen(command, cwd=scratch, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
            own_memory = [_resident(process.pid) for line in process.stderr or () if line.startswith(b"trial ")]
        seconds = time.perf_counter() - began
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        costs = [RunFolder(f"{scratch}/out/trials/{number}").read_result().metrics for number in range(TRIALS)]
    working = sum(cost["cost/train_seconds"] + cost["cost/eval_seconds"] for cost in costs)
    yield Row(f"A sweep's overhead for each of {TRIALS} trials", LIMIT, (seconds - working) / TRIALS, 1, 1)
    for who, memory in {"worker": [cost["cost/peak_memory_bytes"] for cost in costs], "sweep": own_memory}.items():
        yield Row(
            f"The {who}'s memory in trials 90 to 99",
            "trials 10 to 19",
            median(memory[90:]),
            median(memory[10:20]),
            None,
            "B",
        )


def report() -> Iterator[Row]:
    """A page for 1,000 runs: 5 seeds of 10 learning rates and 5 lookbacks, at each of 4 horizons."""
    with tempfile.TemporaryDirectory() as scratch:
        real = lcx.launch("ltsf/tiny", {"output_dir": f"{scratch}/real", "tracking.uri": f"{scratch}/mlruns"})
        config, noise = RunFolder(real.run_dir).read_config(), random.Random(0)
        grid = itertools.product((6, 12, 24, 48), (24, 48, 96, 192, 336), range(1, 11), range(5))
        for number, (horizon, lookback, rate, seed) in enumerate(grid):
            copy = RunFolder(shutil.copytree(real.run_dir, f"{scratch}/runs/{number}", copy_function=_link))
            config["task"] |= {"horizon": horizon, "lookback": lookback}
            config["optimizer"]["lr"], config["seed"] = rate / 1e3, seed
            copy.write_config(yaml.safe_dump(config))
            scores = {name: noise.uniform(0.5, 1) for name in ("val/mse", "test/mse")}
            copy.write_result(replace(real, metrics=real.metrics | scores))
        command = [sys.executable, "-m", "lcx", "report", "runs", "--output", "report.html"]
        seconds = timed(lambda: subprocess.run(command, cwd=scratch, check=True, stdout=subprocess.DEVNULL))()
    yield Row("A report's page for 1,000 run folders", LIMIT, seconds, 10, 1)


def _link(source: str, target: str) -> None:
    Path(target).hardlink_to(source)


def _resident(pid: int) -> float:
    return 1024 * int(subprocess.run(["ps", "-o", "rss=", "-p", str(pid)], capture_output=True, check=True).stdout)
