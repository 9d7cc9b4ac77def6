"""What a fit leaves in the run folder as it goes: curves, the best weights, and a point to resume from."""

import os
from typing import Any

from pytorch_lightning import LightningModule, Trainer, callbacks

from lcx.config.schema import IN_JOB
from lcx.records.checkpoint import Checkpoint
from lcx.records.folder import RunFolder
from lcx.run.fit import Fit
from lcx.run.score import Scoring
from lcx.run.selection import note_validation
from lcx.run.signals import handle_stop_signals, interrupt


class Recorder(callbacks.Checkpoint):
    """Saves only between optimiser steps, and never between an epoch's last step and its validation.

    A resumed run then repeats whole steps and misses no validation. A stop signal waits for the next such moment.
    As one of Lightning's `Checkpoint` callbacks, it is called after all others.
    """

    def __init__(self, fit: Fit, validation: Scoring, folder: RunFolder, spec: Any) -> None:
        self.fit = fit
        self.validation = validation
        self.folder = folder
        self.spec = spec
        self.writes = fit.ranks.is_rank_zero

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # Only now, to replace the handler that Lightning has just installed. It puts the earlier ones back.
        handle_stop_signals(self._request_stop)

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if not self.fit.stepped:
            return
        progress = self.fit.progress
        settings = self.fit.settings
        if progress.step % (every := settings.trainer.log_every_n_steps) == 0:
            self.fit.read_losses()
            self.log_curves({"train/loss": progress.unlogged_loss / every, "train/lr": self.fit.rate})
            progress.unlogged_loss = 0.0
        is_due = (period := settings.checkpoint.every_n_steps) and progress.step % period == 0
        validates_next = batch_idx + 1 == len(self.fit.batches) or trainer.should_stop
        if (is_due or self.fit.agreed_signal) and not validates_next:
            self._save_last()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        fit = self.fit
        metrics = self.validation.metrics
        (stops,) = fit.ranks.all_gather_floats(trainer.should_stop)
        fit.progress.stopped_by_callback |= any(stops) and not fit.is_over()
        self.log_curves(metrics)
        if note_validation(fit.progress, fit.task, metrics, fit.settings) and self.writes:
            Checkpoint.best(fit.task, self.spec, fit.progress).save(self.folder.best)
        self.fit.report(metrics)  # before the save, so that a watcher misses no epoch of a run that is killed here
        self._save_last()
        trainer.should_stop = self.fit.is_over()

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.writes:
            handle_stop_signals(interrupt)
            if self.fit.signal:
                interrupt(self.fit.signal)

    def log_curves(self, metrics: dict[str, float]) -> None:
        """Add a point to these curves, at the current step."""
        if self.writes:
            self.folder.log_metrics(self.fit.progress.step, metrics)

    def _save_last(self) -> None:
        self.fit.read_losses()
        states = {each.state_key: each.state_dict() for each in self.fit.users_callbacks}
        last = Checkpoint.last(self.fit.strategy, self.spec, self.fit.progress, states)
        if self.writes:
            last.save(self.folder.last)
            if self.fit.agreed_signal:  # the other ranks wait to be dismissed
                interrupt(self.fit.agreed_signal)

    def _request_stop(self, number: int, _frame: object) -> None:
        # A second signal does not wait. In a Slurm job, though, one preemption can bring two signals.
        if self.fit.signal and self.writes and IN_JOB not in os.environ:
            interrupt(number)
        self.fit.signal = number
