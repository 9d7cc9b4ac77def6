"""Lightning's `Trainer` as lcx uses it: it runs the loops, and lcx does the logging, checkpoints and display."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import Checkpoint, ProgressBar
from pytorch_lightning.loggers.logger import DummyLogger
from pytorch_lightning.plugins.environments import LightningEnvironment

from lcx.config.settings import Settings
from lcx.run.build import device_type


def make_trainer(settings: Settings, callbacks: Sequence[Callback], **options: Any) -> Trainer:
    """A trainer on one device that writes and shows only what its `callbacks` do. `options` go over its defaults."""
    precision = settings.trainer.precision
    defaults: dict[str, Any] = {
        "accelerator": device_type(settings),
        "devices": 1,
        "precision": "32-true" if precision in ("auto", "tf32") else precision,  # `Arithmetic` does the rest
        "plugins": [LightningEnvironment()],  # one process, even inside a Slurm allocation
        "logger": DummyLogger(),  # a module may use `self.logger.experiment`
        "log_every_n_steps": settings.trainer.log_every_n_steps,
        "default_root_dir": settings.output_dir,
        "enable_checkpointing": any(isinstance(each, Checkpoint) for each in callbacks),
        "enable_progress_bar": any(isinstance(each, ProgressBar) for each in callbacks),
        "enable_model_summary": False,
        "num_sanity_val_steps": 0,
    }
    return Trainer(callbacks=list(callbacks), **defaults | options)


class CurveLogger(DummyLogger):
    """Hands what a module or a callback logs to `write`, less Lightning's own `epoch` and what is not finite."""

    def __init__(self, write: Callable[[dict[str, float]], None]) -> None:
        super().__init__()
        self.write = write

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        values = {name: float(value) for name, value in metrics.items() if name != "epoch"}
        if finite := {name: value for name, value in values.items() if math.isfinite(value)}:
            self.write(finite)
