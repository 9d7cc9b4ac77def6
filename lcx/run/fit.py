"""Training by gradient, in which each step depends only on the seed, its number and the state before it."""

import logging
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.loggers import Logger
from torch import Tensor

from lcx.config.settings import Settings
from lcx.core.data import Split
from lcx.core.errors import Diverged
from lcx.core.seeds import derive_seed
from lcx.core.task import Task
from lcx.kernels.compile_time import work_clock
from lcx.parallel.fsdp import Sharded
from lcx.parallel.links import Traffic
from lcx.parallel.ranks import Ranks
from lcx.parallel.strategy import Replicated
from lcx.records.checkpoint import Checkpoint, FitState
from lcx.run import selection
from lcx.run.build import Builder
from lcx.run.score import Scoring
from lcx.run.status import Status, Validated, Watcher
from lcx.run.trainer import make_trainer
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
    return progress.step >= last_step or selection.has_stopped_early(progress, settings)


class Fit(Callback):
    """Drives Lightning's training loop from `progress`, which it keeps up to date.

    It is also that loop's data loader: each of Lightning's epochs is whatever remains of the current one.
    """

    def __init__(
        self, task: Task, train: Split, builder: Builder, ranks: Ranks, watch: Watcher, start: Checkpoint | None = None
    ) -> None:
        self.task = task
        self.train = train
        self.builder = builder
        self.settings = settings = builder.config.settings
        self.ranks = ranks
        self.watch = watch
        self.start = start
        self.users_callbacks = builder.callbacks()
        self.counted = Traffic()
        self.epochs, self.total_steps = plan(len(train), settings)
        self.last_step = self.total_steps
        self.progress = FitState() if start is None else start.progress
        self.progress.planned_steps = self.total_steps
        self.unread_losses: list[tuple[int, Tensor]] = []
        """The losses that are still on the device, each with its step."""
        self.stepped = False
        """Whether the latest batch ended an optimiser step."""
        self.signal = self.agreed_signal = 0
        """The stop signal that this rank has had, and the one that all ranks know of."""

    def run(
        self, validation: Scoring | None = None, recorder: Callback | None = None, logger: Logger | None = None
    ) -> FitState:
        """Train until a limit is reached. A refit has no `validation`, and nothing that records it."""
        if self.is_over():
            return self.progress
        kind = Sharded if self.ranks.shards_weights else Replicated
        arithmetic = self.builder.arithmetic(self.ranks.device)
        self.strategy = kind(self.task.train(), self.ranks, arithmetic, self.builder.optimizer)
        if self.settings.trainer.compile and self.strategy.trainee is not self.task:  # a copy is not compiled
            self.strategy.trainee.model.compile()
        # The user's callbacks see the validation's metrics, and this one sees whether they ask for a stop.
        callbacks = [validation, *self.users_callbacks, self, recorder] if validation else [self]
        trainer = make_trainer(
            self.settings,
            [each for each in callbacks if each is not None],
            strategy=self.strategy,
            logger=logger or False,
            max_epochs=-1,
            reload_dataloaders_every_n_epochs=1,
            limit_val_batches=None if validation else 0,
            accumulate_grad_batches=self.epochs.accumulate,
            gradient_clip_val=self.settings.trainer.gradient_clip_val,
        )
        trainer.fit(self.strategy.trainee, self, validation.loader if validation else None)
        if selection.is_out_of_time(self.progress, self.settings) and self.progress.step < self.last_step:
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
        step = self.progress.step
        note = selection.progress_note(self.progress, self.task)
        validated = None if scores is None else Validated(math.ceil(step / self.epochs.steps), scores, self.is_over())
        self.watch(Status("training", step, self.last_step, note, validated))

    def read_losses(self) -> None:
        """Add the latest losses to `progress`, or raise `Diverged`. Every rank must call it.

        This waits for a GPU, so there it is called only before something is logged, validated or saved.
        """
        if not self.unread_losses:
            return
        steps, own = zip(*self.unread_losses, strict=True)
        self.unread_losses.clear()
        by_rank = self.ranks.all_gather_floats(*torch.stack(own).flatten().tolist())
        for step, losses in zip(steps, by_rank, strict=True):
            loss = sum(losses) / len(losses)
            if not math.isfinite(loss):
                raise Diverged(
                    f"Training diverged: the loss is {loss} at step {step}. "
                    "Try a lower optimizer.lr, or trainer.gradient_clip_val=1."
                )
            self.progress.unlogged_loss += loss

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
            for callback in self.users_callbacks:
                if state := (self.start.callbacks or {}).get(callback.state_key):
                    callback.load_state_dict(state)
        self.clock_zero = work_clock() - self.progress.seconds

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int) -> None:
        step = self.progress.step
        place = batch_idx % self.epochs.accumulate
        replica = [self.ranks.replica] if self.ranks.replica else []  # the ranks on one sequence must draw alike
        # torch.manual_seed would also format the Python stack, for each kind of device that is absent.
        set_seed = torch.default_generator.manual_seed if self.ranks.device.type == "cpu" else torch.manual_seed
        set_seed(derive_seed(self.settings.seed, "step", step, place, *replica))
        self.strategy.weight = self.ranks.share_of(self.batches[batch_idx])[1]
        self.strategy.ends_step = place + 1 == self.epochs.accumulate or batch_idx + 1 == len(self.batches)
        self.counted = replace(self.ranks.traffic)
        self.rate = self.settings.optimizer.rate_at(step, self.total_steps)
        for group in trainer.optimizers[0].param_groups:
            group["lr"] = self.rate

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        progress = self.progress
        traffic = self.ranks.traffic
        self.unread_losses.append((progress.step + 1, outputs["loss"]))  # divided among the step's batches already
        if self.ranks.device.type == "cpu":
            self.read_losses()
        sent = traffic.bytes - self.counted.bytes, traffic.hops - self.counted.hops
        clocks, signals, stops, sizes, hops = self.ranks.all_gather_floats(
            self._clock(), self.signal, trainer.should_stop, *sent
        )
        self.agreed_signal = int(max(signals))
        progress.stopped_by_callback |= any(stops)
        trainer.should_stop = False  # not before the step is whole
        progress.samples += len(self.batches[batch_idx])
        progress.bytes_sent += int(max(sizes))
        progress.hops += int(max(hops))
        self.stepped = self.strategy.ends_step
        if self.stepped:
            progress.step += 1
            progress.seconds = clocks[0]
            # Lightning still validates, and ends the epoch.
            trainer.should_stop = progress.stopped_by_callback or selection.is_out_of_time(progress, self.settings)
            self.report()
        if trainer.should_stop or batch_idx + 1 == len(self.batches):
            self.read_losses()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        clocks, signals = self.ranks.all_gather_floats(self._clock(), self.signal)
        self.progress.seconds = clocks[0]
        self.agreed_signal = int(max(signals))
        trainer.should_stop |= self.is_over()

    def _clock(self) -> float:
        return work_clock() - self.clock_zero
