"""A command imports only what it needs, and what it puts off or hands to another process works as ever."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import lcx
from tests.helpers import TINY

RUN_AND_LIST_MODULES = """
import json, sys
from lcx.cli.main import main
status = main(sys.argv[1:])
open("modules.json", "w").write(json.dumps(list(sys.modules)))
sys.exit(status)
"""
NEEDLESS = {"mlflow", "transformers", "scipy.signal", "sklearn", "lightgbm", "statsmodels", "numba", "holidays"}


def python(*arguments, **options):
    """A fresh interpreter, which logs to the default store."""
    environment = {name: value for name, value in os.environ.items() if name != "MLFLOW_TRACKING_URI"}
    environment["PYTHONPATH"] = str(Path(lcx.__file__).parents[1])
    command = [sys.executable, *arguments]
    return subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True, **options)


def finish(process):
    errors = process.communicate(timeout=300)[1]
    return process.returncode, errors


def imported():
    return set(json.loads(Path("modules.json").read_text()))


@pytest.mark.parametrize("typo", ["model.dimm=8", "trainer.max_epoch=1"])
def test_a_mistyped_key_is_refused_without_importing_torch(typo):
    status, errors = finish(python("-c", RUN_AND_LIST_MODULES, TINY, typo))
    assert (status, "Did you mean" in errors) == (2, True)
    assert imported().isdisjoint({"torch", "mlflow"})


def test_torchmetrics_and_transformers_work_as_ever_and_open_files_are_flushed_at_exit():
    code = """
import sys
from lcx.cli.startup import import_runner
import_runner()
assert not {"transformers", "torchmetrics.functional"} & sys.modules.keys()

from torchmetrics.classification import BinaryAccuracy
import pytorch_lightning, torch, torchmetrics, transformers
accuracy = BinaryAccuracy()
assert accuracy(torch.tensor([1, 0, 1, 1]), torch.tensor([1, 0, 0, 1])) == 0.75
assert isinstance(accuracy, pytorch_lightning.core.module.Metric)
assert torchmetrics.Metric is torchmetrics.metric.Metric
assert all(name in vars(torchmetrics) for name in torchmetrics.__all__)
assert transformers.AutoConfig.for_model("gpt2").n_layer == 12
never_closed = open("notes.txt", "w")
never_closed.write("kept")
"""
    status, errors = finish(python("-c", code))
    assert (status, "leaked" in errors) == (0, False), errors
    assert Path("notes.txt").read_text() == "kept"


def test_the_tracking_process_refuses_a_bad_store_makes_none_unasked_and_ends_with_its_parent():
    code = """
import os, signal, sys
from lcx.tracking.process import tracker_for
from lcx.tracking.store import StoreError
with tracker_for("mlruns") as tracker:
    try:
        tracker.open("notes.db")
    except StoreError as error:
        print(error, file=sys.stderr, flush=True)
    os.kill(os.getpid(), signal.SIGKILL)
"""
    Path("notes.db").write_text("This is no database.")
    status, errors = finish(python("-c", code))  # which returns only once both processes have closed stderr
    assert (status, errors.startswith("Cannot use the MLflow store at")) == (-signal.SIGKILL, True)
    assert not Path("mlruns").exists()
