"""Checkpoints: tensors and plain values in a layout of lcx's own, so that they outlive Lightning's internals."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from lcx.config.migration import FORMAT
from lcx.config.override_grammar import to_paste
from lcx.config.saved import require_format
from lcx.core.data import spec_as_dict
from lcx.core.errors import UserError
from lcx.core.task import Task
from lcx.core.tensor_files import load_tensors, save_tensors
from lcx.core.transfer import state_on_host
from lcx.parallel.strategy import Replicated
from lcx.records.folder import RunFolder
from lcx.records.migration import order_of_format_1, spec_of_format_1, state_of_format_1


@dataclass
class FitState:
    """How far a fit has come. With the weights and the optimiser's state, it is all that resuming needs."""

    step: int = 0
    planned_steps: int = 0
    samples: int = 0
    seconds: float = 0.0
    best_score: float | None = None
    best_step: int = 0
    stale_epochs: int = 0
    unlogged_loss: float = 0.0
    bytes_sent: int = 0
    hops: int = 0
    """The bytes that the busiest rank has sent, and in how many transfers."""
    stopped_by_callback: bool = False
    epochs: int = 0
    """The epochs that a plain LightningModule has done, which do not follow from its steps."""


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    state_dict: dict[str, Any]
    spec: dict[str, Any]
    global_step: int
    """The step at which the weights were taken. In best.ckpt, `progress` may have gone further."""
    progress: FitState
    optimizer: dict[str, Any] | None = None
    precision: dict[str, Any] | None = None
    callbacks: dict[str, Any] | None = None
    """The states of the user's callbacks."""
    lightning: dict[str, Any] | None = None
    """Lightning's own checkpoint of a plain LightningModule, less the weights."""

    @classmethod
    def best(cls, task: Task, spec: Any, progress: FitState) -> Self:
        return cls(
            state_dict=state_on_host(task), spec=spec_as_dict(spec), global_step=progress.best_step, progress=progress
        )

    @classmethod
    def last(cls, strategy: Replicated, spec: Any, progress: FitState, callbacks: dict[str, Any]) -> Self:
        """Every rank must call it. It is the same under any strategy."""
        strategy.gather()
        return cls(
            state_dict=strategy.task.state_dict(),
            spec=spec_as_dict(spec),
            global_step=progress.step,
            progress=progress,
            optimizer=strategy.whole_optimizer_state(),
            precision=strategy.precision_plugin.state_dict(),
            callbacks=callbacks,
        )

    def save(self, path: Path) -> None:
        save_tensors({"format": FORMAT, **vars(self), "progress": asdict(self.progress)}, path)

    @classmethod
    def load(cls, path: Path) -> Self:
        if not path.is_file():
            resume = RunFolder(path.parents[1]).command("resume")
            raise UserError(f"{path} does not exist. If the run stopped early, finish it: {resume}")
        try:
            stored = load_tensors(path)
        except Exception as error:  # an unpickler fed the wrong bytes can raise anything
            init_from = to_paste("init_from", str(path.parents[1]))
            otherwise = f", or give the run's command again with {init_from}, for its best weights"
            raise UserError(
                f"{path} is damaged, or holds more than tensors and plain values. Restore it from a copy"
                f"{otherwise * (path.stem == 'last')}."
            ) from error
        if require_format(stored, path).pop("format") == 1:
            config = RunFolder(path.parents[1]).read_config()
            stored["spec"] = spec_of_format_1(stored["spec"], config)
            stored["state_dict"] = state_of_format_1(stored["state_dict"], config)
            if config["choices"]["task"] == "icl":
                stored["state_dict"] = order_of_format_1(stored["state_dict"], stored["spec"])
        return cls(progress=FitState(**stored.pop("progress")), **stored)

    def restore(self, task: Task) -> None:
        try:
            task.load_state_dict(self.state_dict)
        except RuntimeError as error:
            first_fault = str(error).splitlines()[1].strip()[:200]
            raise UserError(
                f"The saved weights do not fit the model as it is now configured: {first_fault}\n"
                "Leave out the overrides that change the model's shape, or train a new run with them."
            ) from error
