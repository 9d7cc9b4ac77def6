"""What a fit leaves in the run folder as it goes: curves, the best weights, and a point to resume from."""

import logging
import math
from collections.abc import Mapping
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer

from lcx.core.errors import UserError, suggest
from lcx.core.metrics import direction_of
from lcx.core.task import Task
from lcx.records.checkpoint import Checkpoint
from lcx.records.folder import RunFolder
from lcx.run.fit import Fit
from lcx.run.score import Scoring
from lcx.run.signals import handle_stop_signals, interrupt

log = logging.getLogger(__name__)


class Recorder(Callback):
    """Saves only between optimiser steps, and never between an epoch's last step and its validation.

    A resumed run then repeats whole steps and misses no validation. A stop signal waits for the next such moment.
    """

    def __init__(self, fit: Fit, validation: Scoring, folder: RunFolder, spec: Any) -> None:
        self.fit, self.validation, self.folder, self.spec = fit, validation, folder, spec
        self.writes = fit.ranks.is_leader

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # Only now, to replace the handler that Lightning has just installed. It puts the earlier ones back.
        handle_stop_signals(self._request_stop)

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if not self.fit.stepped:
            return
        progress, settings = self.fit.progress, self.fit.settings
        if progress.step % (every := settings.trainer.log_every_n_steps) == 0:
            self._log({"train/loss": progress.unlogged_loss / every, "train/lr": self.fit.rate})
            progress.unlogged_loss = 0.0
        is_due = (period := settings.checkpoint.every_n_steps) and progress.step % period == 0
        validates_next = batch_idx + 1 == len(self.fit.batches) or trainer.should_stop
        if (is_due or self.fit.agreed_signal) and not validates_next:
            self._save_last()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        progress, task = self.fit.progress, self.fit.task
        metrics = self.validation.finish()
        self._log(metrics)
        score = monitored_score(task, metrics)
        log.info("Step %d of %d: %s %.6f", progress.step, self.fit.last_step, task.monitor, score)
        gain = math.inf if progress.best_score is None else _gain(task, progress.best_score, score)
        progress.stale_epochs = 0 if gain > self.fit.settings.early_stopping.min_delta else progress.stale_epochs + 1
        if gain > 0:
            progress.best_score, progress.best_step = score, progress.step
            if self.writes:
                Checkpoint.best(task, self.spec, progress).save(self.folder.best)
        self.fit.report(metrics)  # before the save, so that a watcher misses no epoch of a run that is killed here
        self._save_last()
        trainer.should_stop = self.fit.is_over()

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.writes:
            handle_stop_signals(interrupt)
            if self.fit.signal:
                interrupt(self.fit.signal)

    def _log(self, metrics: dict[str, float]) -> None:
        if self.writes:
            self.folder.log_metrics(self.fit.progress.step, metrics)

    def _save_last(self) -> None:
        last = Checkpoint.last(self.fit.strategy, self.spec, self.fit.progress)
        if self.writes:
            last.save(self.folder.last)
            if self.fit.agreed_signal:  # the other ranks wait to be dismissed
                interrupt(self.fit.agreed_signal)

    def _request_stop(self, number: int, _frame: object) -> None:
        if self.fit.signal and self.writes:  # the second time, do not wait
            interrupt(number)
        self.fit.signal = number


def monitored_score(task: Task, metrics: Mapping[str, float]) -> float:
    """The value of the task's `monitor` among a validation's metrics."""
    if task.monitor not in metrics:
        raise UserError(
            f"{type(task).__name__}.monitor is {task.monitor}, which validation does not report. "
            f"{suggest(task.monitor, metrics)}"
        )
    return metrics[task.monitor]


def _gain(task: Task, old: float, new: float) -> float:
    return new - old if direction_of(task.directions, task.monitor).higher_is_better else old - new
