"""What several test files do."""

import os
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from urllib.request import urlopen

import numpy as np
import pandas as pd
import pytest
import torch

from lcx.cli.main import main
from lcx.config import overrides
from lcx.config.catalog import Catalog
from lcx.config.compose import compose
from lcx.launcher.processes import start_process
from lcx.records.blocks import read_blocks
from lcx.records.folder import RunFolder
from lcx.run import start

TINY = "+experiment=ltsf/tiny"
ON_CPU = "trainer.accelerator=cpu"
"""For runs on several ranks, which a machine with one GPU would refuse, and for those that they are compared with."""
TASKS = [task for task in Catalog().files("task") if task != "lightning"]
"""The tasks that have models and data of their own."""


def slow(*values):
    """One case of a parametrised test, which `make test` leaves to .ci/run."""
    return pytest.param(*values, marks=pytest.mark.slow)


def slow_except(quick, values):
    """The cases of a test with one parameter, of which `make test` runs only those in `quick`."""
    return [value if value in quick else slow(value) for value in values]


def config_of(*texts, config_dirs=()):
    return compose(overrides.parse(texts), Catalog(config_dirs))


def job_of(*texts):
    return start.check(config_of(*texts))


def load(run_dir, name="last"):
    return torch.load(run_dir / "checkpoints" / f"{name}.ckpt", weights_only=True)


def assert_same_weights(first, second, name="last"):
    torch.testing.assert_close(load(first, name)["state_dict"], load(second, name)["state_dict"], rtol=0, atol=0)


def scores(result):
    return {name: value for name, value in result.metrics.items() if not name.startswith("cost/")}


def blocks_of(result):
    return read_blocks(RunFolder(result.run_dir).blocks_file)


def assert_same_blocks(first, second):
    first, second = blocks_of(first), blocks_of(second)
    assert first.keys() == second.keys()
    for name, own in first.items():
        assert own.identity == second[name].identity
        assert own.scores == pytest.approx(second[name].scores, abs=1e-4 * abs(own.scores).max()), name


def spawn(*arguments, **options):
    command = [sys.executable, "-m", "lcx", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


class Forked:
    """A command in a process of its own, without the ten seconds of imports that `spawn` pays."""

    def __init__(self, *arguments):
        self.errors = tempfile.NamedTemporaryFile("r")  # noqa: SIM115  (it lives as long as this object)
        self.process = start_process(_command, arguments, self.errors.name)

    def finish(self):
        """The exit status, and what went to stderr."""
        self.process.join(120)
        self.process.kill()
        return self.process.exitcode, self.errors.read()


def _command(arguments, errors):
    os.dup2(os.open(errors, os.O_WRONLY), 2)
    sys.exit(main(arguments))


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def serving(command, port):
    def answers():
        assert process.poll() is None, "the server has ended"
        with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health") as response:
            return response.status == 200

    def kill():
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)

    # `mlflow models serve` starts uvicorn by name, so it needs the PATH of an activated environment.
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "PATH": path}
    with subprocess.Popen(
        [sys.executable, "-m", *command, "--port", str(port)], env=environment, start_new_session=True
    ) as process:
        try:
            wait_until(answers)
            yield kill
        finally:
            kill()


def hourly(rows=600, seed=0, start="2024-01-01"):
    """Two noisy daily cycles on very different scales."""
    random, hours = np.random.default_rng(seed), np.arange(rows)
    return pd.DataFrame(
        {
            "time": pd.date_range(start, periods=rows, freq="h"),
            "load": 5000 + 800 * np.sin(hours * np.pi / 12) + random.normal(0, 100, rows),
            "price": 0.2 + 0.05 * np.cos(hours * np.pi / 12) + random.normal(0, 0.01, rows),
        }
    )


def as_data(table, path="table.csv"):
    """Save a table, and return the overrides that choose it."""
    table.to_csv(path, index=False)
    return ["data=csv", f"data.path={path}"]


def save_tokenizer(path="tokenizer.json"):
    """A small byte-level BPE, as Hugging Face models have."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

    made = Tokenizer(models.BPE())
    made.pre_tokenizer, made.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=300, special_tokens=["</s>"], initial_alphabet=alphabet, show_progress=False
    )
    made.train_from_iterator(["the line with the name and the object that the statement is in"], trainer)
    made.save(path)
    return path
