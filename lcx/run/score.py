"""Scoring a task on a split, through Lightning's evaluation loops."""

import math
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.plugins.environments import LightningEnvironment

from lcx.core.data import Split, SplitName
from lcx.core.errors import RunError
from lcx.core.mixer import Measures
from lcx.core.task import Task
from lcx.run.build import device_type
from lcx.run.settings import Settings
from lcx.run.status import Status, Watcher, unwatched
from lcx.training.sampling import Loader


def make_trainer(settings: Settings, callbacks: list[Callback], **options: Any) -> Trainer:
    """A trainer that only runs loops: lcx does its own logging, checkpoints and display."""
    return Trainer(
        accelerator=device_type(settings),
        devices=1,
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
    """Feeds each pass over a split to a fresh scorer."""

    def __init__(
        self, task: Task, name: SplitName, split: Split, settings: Settings, watch: Watcher = unwatched
    ) -> None:
        self.task, self.name, self.settings, self.watch = task, name, settings, watch
        self.loader = Loader.in_order(split, settings.data.eval_batch_size)

    def run(self) -> dict[str, float]:
        """One pass, outside a fit."""
        trainer = make_trainer(self.settings, [self])
        (trainer.test if self.name == "test" else trainer.validate)(self.task, self.loader, verbose=False)
        return self.finish()

    def finish(self) -> dict[str, float]:
        metrics = self.scorer.finish() | {f"{self.name}/{key}": value for key, value in self.measures.ratios().items()}
        for name, value in metrics.items():
            if not math.isfinite(value):
                raise RunError(f"The model has diverged: {name} is {value}. Try a lower optimizer.lr.")
        return metrics

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.scorer = self.task.scorer(self.name, self.loader.split)
        self.measures = self.task.measures = Measures()

    def on_validation_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        self.scorer.add(batch, outputs)
        self.watch(Status(f"scoring {self.name}", batch_idx + 1, len(self.loader)))

    on_test_start = on_validation_start
    on_test_batch_end = on_validation_batch_end
