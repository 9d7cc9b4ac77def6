"""Scoring a task on a split, through Lightning's evaluation loops."""

import logging
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.trainer.states import TrainerFn
from torch import Tensor

from lcx.core.data import SplitName
from lcx.core.errors import Diverged, UserError
from lcx.core.item_scores import ItemScores
from lcx.core.mixer import Measures
from lcx.core.scorer import Scorer
from lcx.parallel.ranks import Ranks
from lcx.parallel.strategy import Replicated
from lcx.records.blocks import MAX_METRICS, Blocks
from lcx.run.job import Job
from lcx.run.status import Status, Watcher, unwatched
from lcx.run.trainer import make_trainer
from lcx.training.sampling import Loader

log = logging.getLogger(__name__)

Value = TypeVar("Value")


class Scoring(Callback):
    """Feeds each pass over a split to a fresh scorer, on rank 0.

    At each turn every replica takes the next batch, and the scorer is given their outputs in the split's own order. So
    it cannot tell how many ranks there are.
    """

    def __init__(
        self, job: Job, name: SplitName, ranks: Ranks, watch: Watcher = unwatched, batch_size: int | None = None
    ) -> None:
        self.job = job
        self.task = job.task
        self.name = name
        self.split = job.items(name)
        self.ranks = ranks
        self.watch = watch
        batch_size = batch_size or job.config.settings.data.eval_batch_size
        size = min(batch_size, math.ceil(len(self.split) / ranks.replicas))
        batches = torch.arange(len(self.split)).split(max(1, size))
        self.turns: list[Sequence[Tensor]] = [
            batches[first : first + ranks.replicas] for first in range(0, len(batches), ranks.replicas)
        ]
        self.scorers: list[Scorer] = []
        """The latest pass's scorers, on rank 0: the task's, and then those that the user has added."""
        self.metrics: dict[str, float] = {}
        """The latest pass's metrics, on every rank."""

    @cached_property
    def loader(self) -> Loader:
        own = self.ranks.replica
        return Loader(self.split, [turn[own] if own < len(turn) else None for turn in self.turns])

    def run(self) -> dict[str, float]:
        """One pass, outside a fit."""
        trainer = make_trainer(
            self.job.config.settings,
            [self, *self.job.builder.callbacks()],
            strategy=Replicated(self.task, self.ranks, self.job.builder.arithmetic(self.ranks.device)),
            inference_mode=self.ranks.count == 1,  # gloo cannot write into its tensors
        )
        (trainer.test if self.name == "test" else trainer.validate)(self.task, self.loader, verbose=False)
        return self.finish(trainer)

    def finish(self, trainer: Trainer) -> dict[str, float]:
        """The metrics of the pass that has ended. Callbacks find them in `trainer.callback_metrics`."""
        self.metrics = self.ranks.broadcast(self._metrics() if self.ranks.is_rank_zero else {})
        trainer.callback_metrics.update({name: torch.tensor(value) for name, value in self.metrics.items()})
        return dict(self.metrics)

    def blocks(self) -> dict[str, Blocks]:
        """The latest pass's scores by block, on rank 0, for the metrics that have enough items to give them."""
        found = {}
        for scorer in self.scorers:
            for name, items in self._with_split(scorer.item_scores()).items():
                try:
                    if name in self.metrics and (blocks := self._blocks(items, self.metrics[name])):
                        found[name] = blocks
                except (TypeError, ValueError) as error:  # no reason to lose a trained run
                    log.warning("Reports will do without the item scores of %s: %s.", name, error)
        return dict(list(found.items())[:MAX_METRICS])

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        assert isinstance(trainer.strategy, Replicated)
        trainer.strategy.ready_to_score(trainer)
        if self.ranks.is_rank_zero:
            self.scorers = [self.task.scorer(self.name, self.split), *self.job.builder.scorers()]
            for scorer in self.scorers:
                scorer.keeps_items = trainer.state.fn != TrainerFn.FITTING
        self.measures = Measures()

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.state.fn == TrainerFn.FITTING:
            self.finish(trainer)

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
            for scorer in self.scorers:
                scorer.add(batch, scored["output"])
            self.measures.merge(scored["measures"])
        self.watch(Status(f"scoring {self.name}", batch_idx + 1, len(self.loader)))

    on_test_start = on_validation_start
    on_test_batch_end = on_validation_batch_end

    def _metrics(self) -> dict[str, float]:
        own, *added = (self._with_split(scorer.finish()) for scorer in self.scorers)
        metrics = own | self._with_split(self.measures.ratios())
        for more in added:
            if taken := more.keys() & metrics.keys():
                raise UserError(f"One of your scorers reports {min(taken)}, which the run has already. Rename it.")
            metrics |= {name: float(value) for name, value in more.items()}
        for name, value in metrics.items():
            if not math.isfinite(value):
                raise Diverged(f"The model has diverged: {name} is {value}. Try a lower optimizer.lr.")
        return metrics

    def _blocks(self, items: ItemScores, metric: float) -> Blocks | None:
        if not isinstance(items, ItemScores):
            raise TypeError("they must be an lcx.ItemScores")
        blocks = Blocks.of(items, key=str(self.job.builder.data_seed))
        if blocks and not blocks.make_up(metric):
            raise ValueError(f"their mean is {blocks.scores.mean():.6g}, and must be the metric, {metric:.6g}")
        return blocks

    def _with_split(self, metrics: Mapping[str, Value]) -> dict[str, Value]:
        return {name if "/" in name else f"{self.name}/{name}": value for name, value in metrics.items()}
