"""A saved run's model, loaded once to answer many calls."""

import random
import shlex
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_lightning.utilities.seed import isolate_rng
from torch import nn

from lcx.config.catalog import Catalog
from lcx.config.components import keys_with_role
from lcx.config.compose import recompose
from lcx.config.overrides import Override, Tree
from lcx.config.saved import on_one_device
from lcx.config.schema import Config
from lcx.core.data import Split
from lcx.core.errors import UserError
from lcx.core.in_memory import called
from lcx.core.options import Role
from lcx.core.seeds import derive_seed
from lcx.kernels.backend import use_backend
from lcx.records.checkpoint import Checkpoint
from lcx.records.folder import RunFolder
from lcx.records.provenance import declared_hashes
from lcx.run.build import Builder, device_type
from lcx.run.changes import describe_edit, edited_sources
from lcx.run.logs import libraries_log_to
from lcx.run.moved import moved_keys, require_same_content
from lcx.run.refit import refitted
from lcx.run.shaping import shaped_like
from lcx.run.status import Watcher, unwatched

PREDICT_MAY_SET = ("data.*", "trainer.*", "memory", "memory.*", "backend", "seed")
_TURNS = threading.RLock()
"""All loaded models take turns, since they seed the same random generators."""


def prediction_config(
    folder: RunFolder, overrides: Sequence[Override], catalog: Catalog, *, trust: bool, command: str = "predict"
) -> Config:
    """The config with which the run in `folder` predicts. `trust` lets it build classes from outside lcx."""
    saved: Tree = on_one_device(folder.read_config(), []) | {"callbacks": {}, "scorers": {}}
    if not torch.cuda.is_available():  # a model that was trained on a GPU is often served without one
        saved["trainer"]["accelerator"] = "auto"
        if saved["trainer"].get("precision") == "16-mixed":
            saved["trainer"]["precision"] = "32-true"
    task_keys = keys_with_role(recompose(saved, [], catalog, trust=trust), Role.PREDICT)
    moved = moved_keys(saved, overrides, [*PREDICT_MAY_SET, *task_keys], command, catalog, trust=trust)
    if any(each.key in ("trainer.devices", "trainer.num_nodes") and each.value != 1 for each in overrides):
        raise UserError(f"{command} runs on one device. Leave out trainer.devices and trainer.num_nodes.")
    config = recompose(saved, overrides, catalog, trust=trust)
    require_same_content(folder, config, moved, command)
    return config


def load(
    path: str | Path, overrides: Sequence[Override], catalog: Catalog, *, device: str | torch.device | None, trust: bool
) -> "TrainedModel":
    """The model of the run at `path`. `lcx.load` describes the arguments."""
    folder = RunFolder.existing(path)
    if device is None:
        return TrainedModel(folder, prediction_config(folder, overrides, catalog, trust=trust))
    try:
        device = torch.device(device)
    except RuntimeError as error:
        raise UserError(f'There is no device {device!r}. Give "cpu", "cuda" or one such as "cuda:1".') from error
    if device.type != "cpu" and (device.type != "cuda" or (device.index or 0) >= torch.cuda.device_count()):
        raise UserError(f"device={device} cannot be used: lcx sees the CPU and {torch.cuda.device_count()} CUDA GPUs.")
    overrides = [*overrides, Override("trainer.accelerator", "cpu" if device.type == "cpu" else "auto")]
    return TrainedModel(folder, prediction_config(folder, overrides, catalog, trust=trust), device)


class TrainedModel:
    """The best weights of a run, ready to predict. `lcx.load` makes one.

    Args:
        folder: The run.
        config: Its `prediction_config`.
        device: Where the model runs. By default that follows from the config.
        watch: It is told of long work.

    Attributes:
        run_dir: The run's folder.
        config: The run's config as nested dicts, with any overrides.
        metrics: The run's scores and costs.
    """

    def __init__(
        self, folder: RunFolder, config: Config, device: torch.device | None = None, watch: Watcher = unwatched
    ) -> None:
        self.run_dir = folder.path
        self.config = config.to_tree()
        self.metrics = folder.read_result().metrics
        self.settings = config.settings
        self.device = device or torch.device(device_type(config.settings))
        self._watch = watch
        with self._running(), isolate_rng():  # building a model seeds Python, NumPy and torch
            self._builder = Builder(config)
            saved = Checkpoint.load(folder.best)
            self.data = self._builder.data(watch)
            self.spec = self.data.spec_type(**saved.spec)
            self.data.adopt(self.spec)
            self.task = self._builder.task(self.spec)
            self._require_same_sources(folder)
            saved.restore(self.task)
            self.task.to(self.device).eval()
        self._progress = saved.progress

    def __repr__(self) -> str:
        choices = self.config["choices"]
        return f"<lcx model={choices['model']} for task={choices['task']} on {self.device}, from {self.run_dir}>"

    @property
    def module(self) -> nn.Module:
        """The torch module whose weights were scored, in evaluation mode."""
        return self.task.get_submodule(self.task.scored_model)

    def predict(self, inputs: Any = None) -> Any:
        """Return the predictions that `lcx predict` would write. The same input always gives the same result.

        Args:
            inputs: A DataFrame, arrays or text, as docs/guides/python.md lists by task. Left out, it is what the
                command takes without `--input`.

        Returns:
            A DataFrame, arrays or text.
        """
        self.require_prediction()
        with tempfile.TemporaryDirectory(prefix="lcx-") as scratch, self.predicting():
            stem = Path(scratch, "input")
            with called("the input", stem):
                source = None if inputs is None else self.data.save_input(inputs, stem)
                result = self.task.predict(self.data.new_input(self.spec, source), self.settings.data.eval_batch_size)
        return shaped_like(inputs, result, built_in=self._builder.config.components["task"].built_in)

    def require_prediction(self) -> None:
        """Raise `UserError` unless the run's task predicts."""
        if not self.task.overrides("predict"):
            raise UserError(
                f"task={self.config['choices']['task']} does not predict. For that, give {type(self.task).__name__} "
                "a method predict(inputs, batch_size). In Python, the model itself is lcx.load(RUN_DIR).module."
            )

    def refit(self, inputs: Split) -> None:
        """Replace the model by one that is fitted to `inputs`, with the settings that the run chose."""
        with self._running(), self._builder.arithmetic(self.device).scoring_flags():
            self.task.use_refitted(refitted(self.task, self._builder, self.spec, self._progress, self._watch, inputs))
            self.task.to(self.device).eval()

    @contextmanager
    def predicting(self) -> Iterator[None]:
        """The state in which the task predicts: as it was scored, with random numbers that follow from the seed."""
        gpus = [self.device] if self.device.type == "cuda" else []
        seed = derive_seed(self.settings.seed, "predict")
        arithmetic = self._builder.arithmetic(self.device)
        with (
            self._running(),
            arithmetic.scoring_flags(),
            arithmetic.autocast(arithmetic.scoring),
            torch.no_grad(),
            isolate_rng(include_cuda=False),
            torch.random.fork_rng(gpus),
        ):
            random.seed(seed)
            np.random.seed(seed % 2**32)
            torch.default_generator.manual_seed(seed)
            if gpus:
                with torch.cuda.device(self.device):
                    torch.cuda.manual_seed(seed)
            yield

    @contextmanager
    def _running(self) -> Iterator[None]:
        with _TURNS, libraries_log_to(None), use_backend(self.settings.backend):
            yield

    def _require_same_sources(self, folder: RunFolder) -> None:
        """A prediction has no record in which to say that other code or another model made it."""
        config = self._builder.config
        hashes = self._builder.source_hashes | declared_hashes(model=self.task.model)
        if edited := edited_sources(folder, config, hashes):
            options = [shlex.quote(f"--config-dir={each}") for each in config.catalog.user_folders]
            evaluate = " ".join([folder.command("evaluate"), *options])
            raise UserError(
                f"{describe_edit(edited[0], config)} has changed since this run was scored, so its predictions "
                f"might not be those that the scores describe. Restore it, or score the weights as things are now with "
                f"`{evaluate}`, and predict from that new run."
            )
