"""Fitting and scoring a plain LightningModule with its own steps, optimisers and data loaders."""

import math
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from pytorch_lightning import LightningModule, Trainer, callbacks
from pytorch_lightning.plugins.io import TorchCheckpointIO
from pytorch_lightning.utilities.model_helpers import is_overridden
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from lcx.config.settings import Settings
from lcx.core.data import SplitName, spec_as_dict
from lcx.core.errors import Diverged
from lcx.core.seeds import derive_seed
from lcx.kernels.compile_time import work_clock
from lcx.parallel.plain_ddp import plain_ddp
from lcx.parallel.ranks import Ranks
from lcx.records.checkpoint import Checkpoint, FitState
from lcx.records.folder import RunFolder
from lcx.run import selection
from lcx.run.job import Job
from lcx.run.signals import handle_stop_signals, interrupt
from lcx.run.status import Status, Validated
from lcx.run.trainer import CurveLogger, make_trainer
from lcx.tasks.lightning.data import SPLIT_SEED, PlainData, seed_all
from lcx.tasks.lightning.task import metric_name


def is_over(state: FitState, settings: Settings) -> bool:
    """Whether the fit has reached one of its limits."""
    limits = settings.trainer
    at_limit = state.epochs >= (limits.max_epochs or math.inf) or state.step >= (limits.max_steps or math.inf)
    return at_limit or selection.has_stopped_early(state, settings)


def fit(job: Job, folder: RunFolder, ranks: Ranks, start: Checkpoint | None) -> FitState:
    """Train from `start`, whose weights the module has already, or from the beginning. Every rank must call it."""
    settings = job.config.settings
    state = start.progress if start else FitState()
    if is_over(state, settings):
        return state
    recorder = _Recorder(job, folder, ranks, state)
    placement = plain_ddp(ranks, settings.trainer.devices) if ranks.count > 1 else {}
    trainer = make_trainer(
        settings,
        [*job.builder.callbacks(), recorder],
        logger=CurveLogger(recorder.log_training),
        max_epochs=settings.trainer.max_epochs or -1,
        max_steps=settings.trainer.max_steps or -1,
        limit_train_batches=settings.trainer.limit_train_batches,
        accumulate_grad_batches=settings.trainer.accumulate_grad_batches,
        gradient_clip_val=settings.trainer.gradient_clip_val,
        **placement,
    )
    trainer.strategy.checkpoint_io = _LastCheckpoint(job, folder, state, start)
    _run(trainer.fit, job, ckpt_path=folder.last if start else None)
    return state


def score(job: Job, name: SplitName, **options: Any) -> dict[str, float]:
    """What the module logs over a whole split on one device, or nothing if it has no such split or step.

    Sharing the items among ranks would repeat some of them.
    """
    assert isinstance(job.data, PlainData)
    if name == "test" and not (job.data.has_split(name) and is_overridden("test_step", job.task.model)):
        return {}
    if job.config.settings.trainer.ranks > 1:
        _keep_metrics_local(job.task.model)
    job.watch(Status(f"scoring {name}"))
    trainer = make_trainer(job.config.settings, job.builder.callbacks(), **options)
    _run(trainer.test if name == "test" else trainer.validate, job, verbose=False)
    return _named(trainer.callback_metrics, name, job.task.monitor)


def try_one_step(job: Job) -> dict[str, float]:
    """Train on one batch and validate on two, with nothing written. Returns the validation's metrics."""
    _run(make_trainer(job.config.settings, [], fast_dev_run=1).fit, job)
    return score(job, "val", limit_val_batches=2)


def _run(loop: Any, job: Job, **options: Any) -> None:
    assert isinstance(job.data, PlainData)
    seed_all(SPLIT_SEED)  # Lightning now calls the data module's `setup`
    loop(job.task.model, datamodule=job.data.module, **options)


def _keep_metrics_local(module: nn.Module) -> None:
    """torchmetrics would wait for the other ranks for as long as a process group is open."""
    from torchmetrics import Metric  # here, since importing all of it takes seconds

    for metric in module.modules():
        if isinstance(metric, Metric):
            metric.distributed_available_fn = lambda: False


def _named(logged: Mapping[str, Any], split: str, monitor: str) -> dict[str, float]:
    metrics = {metric_name(name, split): float(value) for name, value in logged.items()}
    if not math.isfinite(metrics.get(monitor, 0)):
        raise Diverged(f"The model has diverged: {monitor} is {metrics[monitor]}. Try a lower learning rate.")
    return {name: value for name, value in metrics.items() if math.isfinite(value)}


class _Recorder(callbacks.Checkpoint):
    """Keeps the `FitState` and the run folder up to date. As a `Checkpoint`, it is called after the user's callbacks.

    It saves as an epoch begins, and not as one ends, since Lightning steps some schedulers after that hook.
    """

    def __init__(self, job: Job, folder: RunFolder, ranks: Ranks, state: FitState) -> None:
        self.job = job
        self.folder = folder
        self.ranks = ranks
        self.state = state
        self.settings = job.config.settings
        self.first_epoch = state.epochs
        self.logged_before: dict[str, Tensor] = {}
        """What Lightning held when the validation began. It keeps the training's metrics in the same place."""
        self.metrics: dict[str, float] = {}
        """The metrics of the validation in this epoch, once there has been one."""
        self.is_validating = False

    def log_training(self, logged: dict[str, float]) -> None:
        if not self.is_validating:
            self._log({metric_name(name, "train"): value for name, value in logged.items()})

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._seed_epoch()  # already here, since Lightning begins epoch 0's loader before that epoch
        _set_counters(trainer, self.state)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # In place of Lightning's handler, which would wait for the other ranks.
        handle_stop_signals(interrupt if self.ranks.is_rank_zero else lambda *_: None)
        self.clock_zero = work_clock() - self.state.seconds
        self.state.planned_steps = _planned_steps(trainer)

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.metrics = {}
        if self.state.epochs > self.first_epoch:
            trainer.save_checkpoint(self.folder.last)
        if self.state.epochs:
            self._seed_epoch()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self.state.step = trainer.global_step
        self.state.samples += _size_of(batch) * self.ranks.count
        self._agree_on_time_and_stop(trainer)
        self._report(None)

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.is_validating = True
        self.logged_before = dict(trainer.callback_metrics)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.is_validating = False
        logged = trainer.callback_metrics.items()
        own = {name: float(value) for name, value in logged if value is not self.logged_before.get(name)}
        by_rank = self.ranks.gather(own)
        means = self.ranks.broadcast(
            {name: fmean(each[name] for each in by_rank if name in each) for name in own if by_rank}
        )
        self.metrics = _named(means, "val", self.job.task.monitor)
        selection.monitored_score(self.job.task, self.metrics)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        state = self.state
        state.epochs += 1
        self._agree_on_time_and_stop(trainer)
        if self.metrics:  # max_steps can end a fit in mid-epoch, with no validation
            self._log(self.metrics)
            if selection.note_validation(state, self.job.task, self.metrics, self.settings) and self.ranks.is_rank_zero:
                Checkpoint.best(self.job.task, self.job.data.spec, state).save(self.folder.best)
            self._report(Validated(state.epochs, self.metrics, is_over(state, self.settings)))
        trainer.should_stop = is_over(state, self.settings)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        trainer.save_checkpoint(self.folder.last)

    def _agree_on_time_and_stop(self, trainer: Trainer) -> None:
        by_callback = trainer.should_stop and not self._is_at_a_limit()
        clocks, stops = self.ranks.all_gather_floats(work_clock() - self.clock_zero, by_callback)
        self.state.seconds = clocks[0]
        self.state.stopped_by_callback |= any(stops)
        trainer.should_stop = self.state.stopped_by_callback or self._is_at_a_limit()  # Lightning then validates

    def _is_at_a_limit(self) -> bool:
        has_all_steps = self.state.step >= (self.settings.trainer.max_steps or math.inf)
        return has_all_steps or selection.is_out_of_time(self.state, self.settings)

    def _seed_epoch(self) -> None:
        seed_all(derive_seed(self.settings.seed, "epoch", self.state.epochs, self.ranks.rank))

    def _log(self, metrics: dict[str, float]) -> None:
        if self.ranks.is_rank_zero:
            self.folder.log_metrics(self.state.step, metrics)

    def _report(self, validated: Validated | None) -> None:
        note = selection.progress_note(self.state, self.job.task)
        self.job.watch(Status("training", self.state.step, self.state.planned_steps or None, note, validated))


class _LastCheckpoint(TorchCheckpointIO):
    """Keeps Lightning's own checkpoint inside lcx's `last.ckpt`. A user's `ModelCheckpoint` writes as ever."""

    def __init__(self, job: Job, folder: RunFolder, state: FitState, start: Checkpoint | None) -> None:
        self.job = job
        self.folder = folder
        self.state = state
        self.start = start

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        if Path(path) != self.folder.last:
            super().save_checkpoint(checkpoint, path, storage_options)
            return
        # Hyperparameters may be whole objects. With its loops' state, Lightning would resume into an empty epoch.
        left_out = ("state_dict", "loops", "hyper_parameters", "datamodule_hyper_parameters")
        kept = {key: value for key, value in checkpoint.items() if key not in left_out}
        Checkpoint(
            state_dict=self.job.task.state_dict(),
            spec=spec_as_dict(self.job.data.spec),
            global_step=self.state.step,
            progress=self.state,
            lightning=tree_map_only(np.generic, np.generic.item, kept),  # a scheduler may compute with NumPy
        ).save(self.folder.last)

    def load_checkpoint(self, path: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        assert self.start is not None
        assert self.start.lightning is not None
        return self.start.lightning | {"state_dict": self.job.task.model.state_dict()}


def _set_counters(trainer: Trainer, state: FitState) -> None:
    """Have `current_epoch` and `global_step` go on from `state`."""
    epochs = dict.fromkeys(("ready", "started", "processed", "completed"), state.epochs)
    trainer.fit_loop.epoch_progress.load_state_dict({"total": epochs, "current": epochs})
    loop = trainer.fit_loop.epoch_loop
    loop.automatic_optimization.optim_progress.optimizer.step.total.completed = state.step
    loop.manual_optimization.optim_step_progress.total.completed = state.step


def _planned_steps(trainer: Trainer) -> int:
    """0 for a stream of unknown length."""
    steps = trainer.estimated_stepping_batches
    return max(0, int(steps)) if math.isfinite(steps) else 0


def _size_of(batch: Any) -> int:
    """The first axis of a batch's first tensor, or 0 if it has none."""
    return next((len(leaf) for leaf in tree_leaves(batch) if isinstance(leaf, Tensor) and leaf.ndim), 0)
