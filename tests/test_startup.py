"""A command imports only what it needs, and what it puts off or hands to another process works as ever."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import lcx
from lcx.records.folder import RunFolder
from lcx.tracking.store import TrackingStore
from tests.helpers import TINY, wait_until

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


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_run_leaves_mlflow_to_another_process_and_is_whole_there_when_it_exits():
    assert finish(python("-c", RUN_AND_LIST_MODULES, TINY, "model=ridge", "output_dir=run")) == (0, "")
    assert imported() & NEEDLESS == set()
    result = RunFolder("run").read_result()
    client = TrackingStore("mlruns").client
    run = client.get_run(result.run_id)
    assert run.info.status == "FINISHED"
    assert run.data.metrics.items() >= result.metrics.items()
    copy = Path(client.download_artifacts(result.run_id, "figures/forecasts.png", "."))
    assert copy.read_bytes() == Path("run/figures/forecasts.png").read_bytes()


@pytest.mark.slow
def test_a_run_that_is_stopped_with_its_process_group_is_marked_killed_and_resumes_into_the_same_run(cli, store_uri):
    endless = ["trainer.max_epochs=10000", "early_stopping.patience=null", f"tracking.uri={store_uri}"]
    process = python("-m", "lcx", TINY, "model=dlinear", *endless, "output_dir=run", start_new_session=True)
    folder = RunFolder("run")
    wait_until(lambda: folder.last.exists() or process.poll() is not None)
    (tracker,) = psutil.Process(process.pid).children()
    os.killpg(process.pid, signal.SIGINT)
    assert finish(process)[0] == 1
    assert not tracker.is_running()
    client = TrackingStore(store_uri).client
    run_id = folder.read_result().run_id
    assert client.get_run(run_id).info.status == "KILLED"
    assert cli("resume", "run", "trainer.max_epochs=1").status == 0
    assert client.get_run(run_id).info.status == "FINISHED"


@pytest.mark.slow
def test_a_grid_makes_a_new_store_in_silence():
    assert finish(python("-m", "lcx", "-m", TINY, "model=ridge,seasonal")) == (0, "")
    assert Path("mlruns/mlflow.db").exists()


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
