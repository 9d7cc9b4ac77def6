"""The task that stands for a plain LightningModule. lcx/run/plain_lightning.py runs the module's own steps."""

import re
from collections.abc import Mapping
from typing import Any, Literal

from pytorch_lightning import LightningModule

from lcx.core.mixer import Context
from lcx.core.options import ForFit
from lcx.core.task import Task

_PREFIXES = {"train": "train(ing)?", "val": "val(id(ation)?)?", "test": "test"}


def metric_name(logged: str, split: str) -> str:
    """lcx's name for what a module logs in a split: `val_loss`, `val/loss`, `loss/val` and `loss` give `val/loss`."""
    word = _PREFIXES[split]
    bare = re.sub(rf"^{word}[/_.-]|[/_.-]{word}$", "", logged, count=1, flags=re.IGNORECASE)
    return f"{split}/{bare}"


class PlainLightning(Task[LightningModule]):
    """Holds a LightningModule, so that it is saved, restored and reported on as any task's model is.

    Args:
        model: The module.
        monitor: The metric, of those that it logs in validation, that picks the best checkpoint.
        mode: Whether that is best at its minimum or its maximum. With auto, `maximize` decides.
        maximize: Patterns for the metrics for which higher is better, without their split.
    """

    def __init__(
        self,
        *,
        model: LightningModule,
        monitor: ForFit[str],
        mode: ForFit[Literal["auto", "min", "max"]],
        maximize: list[str],
    ) -> None:
        super().__init__(model)
        self.monitor = metric_name(monitor, "val")
        monitored = (
            {} if mode == "auto" else {self.monitor.removeprefix("val/"): "higher" if mode == "max" else "lower"}
        )
        self.directions = monitored | {pattern: "higher" for pattern in maximize if pattern not in monitored}

    def forward(self, batch: Any, ctx: Context) -> Any:
        return self.model(batch)

    def notes(self, metrics: Mapping[str, float]) -> list[str]:
        shown = self.monitor.removeprefix("val/")
        scores = {name: value for name, value in metrics.items() if not name.startswith("cost/")}
        others = [f"{name} {value:.4g}" for name, value in scores.items() if name.partition("/")[2] != shown]
        return [f"Also logged: {', '.join(others)}."] if others else []
