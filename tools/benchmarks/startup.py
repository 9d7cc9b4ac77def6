"""Whole commands, from the start of Python to its exit, beside `import torch`."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import lcx
from benchmarks.measure import Row, race, timed

RIDGE = ("+experiment=ltsf/quick", "model=ridge")
ROUNDS = 5


def startup() -> Iterator[Row]:
    # The commands log to the default store, and the warm-up compiles lcx's bytecode, as an installation does.
    unset = ("MLFLOW_TRACKING_URI", "PYTHONDONTWRITEBYTECODE")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    environment["PYTHONPATH"] = str(Path(lcx.__file__).parents[1])
    with tempfile.TemporaryDirectory() as folder:

        def python(*arguments: str, status: int = 0) -> Callable[[], float]:
            def run() -> None:
                done = subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, capture_output=True)
                if done.returncode != status:
                    raise RuntimeError(done.stderr.decode())

            return timed(run)

        def first_run() -> float:
            shutil.rmtree(Path(folder, "mlruns"), ignore_errors=True)
            return python("-m", "lcx", *RIDGE)()

        cases = [
            ("`ltsf/quick model=ridge`, with a new MLflow store", first_run, 1 / 4),
            ("`ltsf/quick model=ridge`, tracked", python("-m", "lcx", *RIDGE), 1 / 4),
            ("`lcx check` of that run", python("-m", "lcx", "check", *RIDGE), 1 / 3),
            ("Refusing a mistyped key", python("-m", "lcx", *RIDGE, "model.penalti=1", status=2), None),
        ]
        for case, command, target in cases:
            yield Row(case, "`import torch`", *race(command, python("-c", "import torch"), ROUNDS), target)
