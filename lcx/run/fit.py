"""Training by gradient, in which each step depends only on the seed, its number and the state before it."""

import logging
import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer

from lcx.config.settings import Settings
from lcx.core.data import Split
from lcx.core.errors import Diverged
from lcx.core.seeds import derive_seed
from lcx.core.task import Task
from lcx.parallel.fsdp import Sharded
from lcx.parallel.links import Traffic
from lcx.parallel.ranks import Ranks
from lcx.parallel.strategy import Replicated
from lcx.records.checkpoint import Checkpoint, FitState
from lcx.run.score import make_trainer
from lcx.run.status import Status, Validated, Watcher
from lcx.training.sampling import Epochs, Loader

log = logging.getLogger(__name__)


def plan(items: int, settings: Settings) -> tuple[Epochs, int]:
    """The epochs over a training split of that size, and the number of steps that the schedule spans."""
    trainer = settings.trainer
    epochs = Epochs(
        items=items,
        batch_size=settings.data.batch_size,
        accumulate=trainer.accumulate_grad_batches,
        limit=trainer.limit_train_batches,
        seed=settings.seed,
    )
    return epochs, min(limit for limit in (trainer.max_steps, (trainer.max_epochs or 0) * epochs.steps) if limit)


def is_over(progress: FitState, last_step: int, settings: Settings) -> bool:
    """Whether a fit has reached its last step, or has run out of patience or of time."""
    patience = settings.early_stopping.patience or math.inf
    return progress.step >= last_step or progress.stale_epochs >= patience or _is_out_of_time(progress, settings)


def _is_out_of_time(progress: FitState, settings: Settings) -> bool:
    return progress.seconds >= (settings.trainer.max_time or math.inf)


class Fit(Callback):
    """Drives Lightning's training loop from `progress`, which it keeps up to date.

    It is also that loop's data loader: each of Lightning's epochs is whatever remains of the current one.
    """

    def __init__(
        self,
        task: Task,
        train: Split,
        settings: Settings,
        ranks: Ranks,
        watch: Watcher,
        start: Checkpoint | None = None,
    ) -> None:
        self.ranks, self.counted = ranks, Traffic()
        self.task, self.train, self.settings, self.watch, self.start = task, train, settings, watch, start
        self.epochs, self.total_steps = plan(len(train), settings)
        self.last_step = self.total_steps
        self.progress = FitState() if start is None else start.progress
        self.progress.planned_steps = self.total_steps
        self.stepped = False
        """Whether the latest batch ended an optimiser step."""
        self.signal = self.agreed_signal = 0
        """The stop signal that this rank has had, and the one that all ranks know of."""

    def run(self, *callbacks: Callback, validation: Loader | None = None) -> FitState:
        if not self.is_over():
            kind = Sharded if self.ranks.shards_weights else Replicated
            self.strategy = kind(self.task.train(), self.ranks, self.settings.optimizer.build)
            if self.settings.trainer.compile and self.strategy.trainee is not self.task:  # a copy is not compiled
                self.strategy.trainee.model.compile()
            trainer = make_trainer(
                self.settings,
                self.strategy,
                [self, *callbacks],
                max_epochs=-1,
                reload_dataloaders_every_n_epochs=1,
                limit_val_batches=None if validation else 0,
                accumulate_grad_batches=self.epochs.accumulate,
                gradient_clip_val=self.settings.trainer.gradient_clip_val,
            )
            trainer.fit(self.strategy.trainee, self, validation)
            if self._is_out_of_time() and self.progress.step < self.last_step:
                log.warning(
                    "Time ran out at step %(step)d of %(planned)d, before the learning rate's schedule had ended. "
                    "A schedule that fits, with trainer.max_steps=%(step)d, may score better.",
                    {"step": self.progress.step, "planned": self.last_step},
                )
        return self.progress

    def is_over(self) -> bool:
        return is_over(self.progress, self.last_step, self.settings)

    def report(self, scores: Mapping[str, float] | None = None) -> None:
        """Tell the watcher how far the fit has come, and the scores of a validation that has just ended."""
        step, best = self.progress.step, self.progress.best_score
        note = "" if best is None else f"best {self.task.monitor} {best:.4f}"
        validated = None if scores is None else Validated(math.ceil(step / self.epochs.steps), scores, self.is_over())
        self.watch(Status("training", step, self.last_step, note, validated))

    def __len__(self) -> int:
        return len(self.epochs.remaining(self.progress.step, self.last_step))

    def __iter__(self) -> Iterator[Any]:
        self.batches = self.epochs.remaining(self.progress.step, self.last_step)
        return iter(Loader(self.train, [self.ranks.share_of(ids)[0] for ids in self.batches]))

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.start is not None:
            self.strategy.load_whole_optimizer_state(self.start.optimizer or {})
            if self.start.precision:
                trainer.precision_plugin.load_state_dict(self.start.precision)
        self.clock_zero = time.perf_counter() - self.progress.seconds

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int) -> None:
        step, place = self.progress.step, batch_idx % self.epochs.accumulate
        replica = [self.ranks.replica] if self.ranks.replica else []  # the ranks on one sequence must draw alike
        torch.manual_seed(derive_seed(self.settings.seed, "step", step, place, *replica))
        self.strategy.weight = self.ranks.share_of(self.batches[batch_idx])[1]
        self.strategy.ends_step = place + 1 == self.epochs.accumulate or batch_idx + 1 == len(self.batches)
        self.counted = replace(self.ranks.traffic)
        self.rate = self.settings.optimizer.rate_at(step, self.total_steps)
        for group in trainer.optimizers[0].param_groups:
            group["lr"] = self.rate

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        progress, traffic = self.progress, self.ranks.traffic
        own_loss = float(outputs["loss"])  # Lightning has divided it among the step's batches
        sent = traffic.bytes - self.counted.bytes, traffic.hops - self.counted.hops
        losses, clocks, signals, sizes, hops = self.ranks.all_gather_floats(own_loss, self._clock(), self.signal, *sent)
        loss, self.agreed_signal = sum(losses) / len(losses), int(max(signals))
        if not math.isfinite(loss):
            raise Diverged(
                f"Training diverged: the loss is {loss} at step {progress.step + 1}. "
                "Try a lower optimizer.lr, or trainer.gradient_clip_val=1."
            )
        progress.unlogged_loss += loss
        progress.samples += len(self.batches[batch_idx])
        progress.bytes_sent += int(max(sizes))
        progress.hops += int(max(hops))
        self.stepped = self.strategy.ends_step
        if self.stepped:
            progress.step += 1
            progress.seconds = clocks[0]
            trainer.should_stop = self._is_out_of_time()  # Lightning still validates, and ends the epoch
            self.report()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        clocks, signals = self.ranks.all_gather_floats(self._clock(), self.signal)
        self.progress.seconds, self.agreed_signal = clocks[0], int(max(signals))
        trainer.should_stop = self.is_over()

    def _clock(self) -> float:
        return time.perf_counter() - self.clock_zero

    def _is_out_of_time(self) -> bool:
        return _is_out_of_time(self.progress, self.settings)
