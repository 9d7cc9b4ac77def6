"""Scoring a task on a split, through Lightning's evaluation loops."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.plugins.environments import LightningEnvironment
from torch import Tensor

from lcx.config.settings import Settings
from lcx.core.data import Split, SplitName
from lcx.core.errors import Diverged
from lcx.core.mixer import Measures
from lcx.core.task import Task
from lcx.parallel.ranks import Ranks
from lcx.parallel.strategy import Replicated
from lcx.run.build import device_type
from lcx.run.status import Status, Watcher, unwatched
from lcx.training.sampling import Loader


def make_trainer(settings: Settings, strategy: Replicated, callbacks: list[Callback], **options: Any) -> Trainer:
    """A trainer that only runs loops: lcx does its own logging, checkpoints and display."""
    return Trainer(
        accelerator=device_type(settings),
        devices=1,
        strategy=strategy,
        inference_mode=strategy.ranks.count == 1,  # gloo cannot write into its tensors
        precision=settings.trainer.precision,
        plugins=[LightningEnvironment()],  # one process, even inside a Slurm allocation
        callbacks=callbacks,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        num_sanity_val_steps=0,
        **options,
    )


class Scoring(Callback):
    """Feeds each pass over a split to a fresh scorer, on the leader.

    At each turn every replica takes the next batch, and the scorer is given their outputs in the split's own order. So
    it cannot tell how many ranks there are.
    """

    def __init__(
        self, task: Task, name: SplitName, split: Split, settings: Settings, ranks: Ranks, watch: Watcher = unwatched
    ) -> None:
        self.task, self.name, self.settings, self.watch = task, name, settings, watch
        self.ranks, size = ranks, min(settings.data.eval_batch_size, math.ceil(len(split) / ranks.replicas))
        batches = torch.arange(len(split)).split(max(1, size))
        self.turns: list[Sequence[Tensor]] = [
            batches[first : first + ranks.replicas] for first in range(0, len(batches), ranks.replicas)
        ]
        self.split = split

    @cached_property
    def loader(self) -> Loader:
        own = self.ranks.replica
        return Loader(self.split, [turn[own] if own < len(turn) else None for turn in self.turns])

    def run(self) -> dict[str, float]:
        """One pass, outside a fit."""
        trainer = make_trainer(self.settings, Replicated(self.task, self.ranks), [self])
        (trainer.test if self.name == "test" else trainer.validate)(self.task, self.loader, verbose=False)
        return self.finish()

    def finish(self) -> dict[str, float]:
        return self.ranks.broadcast(self._metrics() if self.ranks.is_leader else {})

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        assert isinstance(trainer.strategy, Replicated)
        trainer.strategy.ready_to_score(trainer)
        if self.ranks.is_leader:
            self.scorer = self.task.scorer(self.name, self.split)
        self.measures = Measures()

    def on_validation_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        for place, (ids, scored) in enumerate(zip(self.turns[batch_idx], self.ranks.gather(outputs), strict=False)):
            if place:
                batch = trainer.strategy.batch_to_device(trainer.precision_plugin.convert_input(self.split[ids]))
            self.scorer.add(batch, scored["output"])
            self.measures.merge(scored["measures"])
        self.watch(Status(f"scoring {self.name}", batch_idx + 1, len(self.loader)))

    on_test_start = on_validation_start
    on_test_batch_end = on_validation_batch_end

    def _metrics(self) -> dict[str, float]:
        found = self.scorer.finish() | self.measures.ratios()
        metrics = {key if "/" in key else f"{self.name}/{key}": value for key, value in found.items()}
        for name, value in metrics.items():
            if not math.isfinite(value):
                raise Diverged(f"The model has diverged: {name} is {value}. Try a lower optimizer.lr.")
        return metrics
