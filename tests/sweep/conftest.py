import json
import sys
from pathlib import Path

import optuna
import pytest
import yaml
from optuna.storages.journal import JournalFileBackend

from lcx.tracking.store import TrackingStore

# A forecaster whose error is known in closed form: the further `miss` is from 0, the worse.
SOURCE = """
import os, signal, sys, time
from pathlib import Path
import torch

class Fragile(torch.nn.Module):
    def __init__(self, spec, miss: float, fault: str):
        super().__init__()
        self.horizon, self.miss, self.fault = spec.horizon, miss, fault
        self.noise = torch.nn.Parameter(0.01 * torch.randn(()))

    def forward(self, history, ctx):
        if self.training:
            getattr(self, self.fault)()
        return 0 * history.values[:, : self.horizon] + 10 + self.miss + self.noise

    def none(self): pass
    def raises(self): raise ValueError("on purpose")
    def diverges(self): self.miss = float("nan")
    def allocates(self): torch.empty(2**60, dtype=torch.uint8)
    def exits(self): sys.exit(3)
    def aborts(self): os._exit(7)
    def is_killed(self): os.kill(os.getpid(), signal.SIGKILL)
    def fills_the_disk(self):
        if Path("full").exists(): raise OSError(28, "No space left on device")
    def meets(self):
        Path(f"met-{os.getpid()}-{torch.get_num_threads()}").touch()
        deadline = time.monotonic() + 60
        while len(list(Path().glob("met-*"))) < 2 and time.monotonic() < deadline: time.sleep(0.01)
    def hangs(self):
        if Path("hang").exists() and Path("out/trials/2/checkpoints/last.ckpt").exists():
            Path("hung").write_text(str(os.getpid()))
            deadline = time.monotonic() + 120
            while Path("hang").exists() and time.monotonic() < deadline: time.sleep(0.01)
"""
COMPONENT = "_target_: fragile.Fragile\n_about_: {offers: [forecaster, gradient]}\nmiss: 0.0\nfault: none\n"
USUAL = {
    "experiment": "ltsf/tiny",
    "overrides": ["model=fragile", "trainer.limit_train_batches=2", "data.eval_stride=400"],
    "objective": {"val/mse": "minimize"},
    "trials": 3,
    "space": {"model.miss": {"low": 0.0, "high": 5.0}},
}
COMMAND = ["sweep", "sweep.yaml", "--dir", "out", "--config-dir", "mine"]


class Sweeps:
    """Writes sweep.yaml, runs it into out/, and reads back what it left."""

    command = COMMAND

    def __init__(self, cli):
        self.cli = cli
        Path("mine/model").mkdir(parents=True)
        Path("mine/fragile.py").write_text(SOURCE)
        Path("mine/model/fragile.yaml").write_text(COMPONENT)

    @property
    def client(self):
        """MLflow's client, for a test that takes `store_uri`."""
        return TrackingStore(None).client

    def write(self, **keys):
        chosen = {key: value for key, value in (USUAL | keys).items() if value is not ...}
        Path("sweep.yaml").write_text(yaml.safe_dump(chosen, sort_keys=False))

    def __call__(self, *arguments, **keys):
        self.write(**keys)
        return self.cli(*COMMAND, *arguments)

    def record(self, folder="out"):
        return json.loads(Path(folder, "sweep.json").read_text())

    def column(self, key, folder="out"):
        return [trial[key] for trial in self.record(folder)["trials"]]

    def study(self, name="sweep"):
        """As optuna-dashboard opens it."""
        return optuna.load_study(
            study_name=name, storage=optuna.storages.JournalStorage(JournalFileBackend("out/journal.log"))
        )

    def tracked(self, client=None):
        """The parent run in MLflow, and its children from the first on."""
        client = client or self.client
        experiments = [client.get_experiment_by_name("ltsf/tiny").experiment_id]
        (parent,) = client.search_runs(experiments, f"tags.`lcx.sweep` = '{self.record()['sweep_id']}'")
        below = f"tags.`mlflow.parentRunId` = '{parent.info.run_id}'"
        return parent, client.search_runs(experiments, below, order_by=["attributes.start_time"])


@pytest.fixture
def sweep(cli, wants_figures, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    if not wants_figures:
        monkeypatch.setattr("lcx.sweep.figures.draw_all", lambda *_: None)
    return Sweeps(cli)
