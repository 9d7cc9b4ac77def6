"""The contract of a task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol, Self, runtime_checkable

from pytorch_lightning import LightningModule
from pytorch_lightning.trainer.states import TrainerFn
from torch import Tensor, nn

from lcx.core.data import Data, Progress, Split, SplitName
from lcx.core.mixer import Measures
from lcx.core.result_cache import ResultCache

if TYPE_CHECKING:
    from matplotlib.animation import Animation
    from matplotlib.figure import Figure
    from pandas import DataFrame


@dataclass(frozen=True)
class Selection:
    """The validation metric that picks the best checkpoint."""

    metric: str
    goal: Literal["minimize", "maximize"]

    def gain(self, old: float, new: float) -> float:
        return old - new if self.goal == "minimize" else new - old


@runtime_checkable
class FitsItself(Protocol):
    """A model that is fitted without gradients, as in closed form. What it learns must lie in its `state_dict`."""

    def fit(self, train: Any, val: Any) -> None:
        """Learn from `train`, and choose any settings on `val`. The task says what those are.

        `val` is None when a fitted model is fitted again to more data, with the settings that it chose.
        """


class Scorer(ABC):
    """Scores one pass over one split. It keeps sums and counts, so that the batch size cannot matter."""

    @abstractmethod
    def add(self, batch: Any, output: Any) -> None:
        """Take in a batch, with what the task's `forward` returned for it."""

    @abstractmethod
    def finish(self) -> dict[str, float]:
        """The metrics, under their full names, such as `val/mse`."""

    def figures(self) -> dict[str, "Figure"]:
        return {}

    def animations(self) -> dict[str, "Animation"]:
        return {}

    def tables(self) -> dict[str, "DataFrame"]:
        return {}


class Task(LightningModule, ABC):
    """A loss, scores and predictions around a model. `forward(batch)` returns what the scorer is given.

    With several ranks, any of them may run `forward`, and what it returns is pickled for the scorer on the first.
    Whatever a task fits must be in its `state_dict`. The runner owns the optimiser, the order of the data and the
    seeds, and restores progress itself: Lightning's `current_epoch` and `global_step` restart when a run resumes.
    """

    selection: ClassVar[Selection]
    headline: tuple[str, ...]
    """The metrics that the summary shows, without their `val/`, `test/` or `baseline/`."""
    prediction_suffixes: ClassVar[tuple[str, ...]]
    """The endings that `--output` may have, the usual one first."""
    predicts_into_folders: ClassVar[bool] = False
    """Whether `--output` may be a folder."""
    can_refit: ClassVar[bool] = False
    """Whether what `predict` is given can also be trained on."""
    artifact_names: ClassVar[tuple[str, ...]] = ()
    """The files that `artifacts` adds to a run folder."""
    refits_before_test = False
    """Whether `before_test` asks for refits."""
    scored_model: ClassVar[str] = "model"
    """Where in the `state_dict` the weights that are scored lie. `init_from` takes those."""

    passes_once: ClassVar[bool] = False
    """Whether `loss` runs each layer once, whatever the batch. FSDP can then gather one layer at a time."""

    optimizer_factory: Callable[[nn.Module], Any]

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model
        self.measures: Measures | None = None
        """For the `Context` of a scored pass. The runner sets it, and reports what it holds."""
        self.progress: Progress = lambda stage, done, total: None
        """Shows how far a direct fit has come."""
        self.cache = ResultCache()
        """For costly work outside gradient descent. The runner sets one that a resumed run finds again."""
        self.max_time: float | None = None
        """`trainer.max_time`, for a direct fit that can keep to it."""
        if parts := self.parts_that_train_alone():
            model.requires_grad_(False)
            for part in parts:
                part.requires_grad_(True)

    @property
    def is_fitting(self) -> bool:
        """True in the validations between epochs too, where costly scores can wait for the chosen weights."""
        return self.trainer.state.fn == TrainerFn.FITTING

    @property
    def can_fit_directly(self) -> bool:
        """Whether `fit` would fit this model."""
        return type(self).fit is not Task.fit

    def loss(self, batch: Any) -> Tensor:
        """What gradient descent minimises, for a model that offers `gradient`."""
        raise NotImplementedError(f"{type(self).__name__} has no loss, so it cannot train a model by gradient.")

    def fit(self, train: Split) -> int:
        """Fit any other model: in closed form, by search, or not at all. Returns the number of items read."""
        return 0

    @abstractmethod
    def scorer(self, name: SplitName, split: Split) -> Scorer: ...

    @abstractmethod
    def write_predictions(self, inputs: Split, output: Path, batch_size: int) -> None:
        """Predict from what `Data.new_input` returned."""

    def items(self, data: Data, name: SplitName) -> Split:
        """What the runner goes through. A task may make items of its own from a source that it shares with others."""
        return data.items(name)

    def prepare(self, data: Data, names: Sequence[SplitName]) -> None:
        """Before anything runs, download what the stages on these splits need, and refuse what they could not do."""

    def before_test(self, refit: Callable[[Split], nn.Module]) -> None:
        """A backtest fits more models here. `refit` returns one that is fitted to a split with the chosen settings."""

    def use_refitted(self, model: nn.Module) -> None:
        """Predict with this model from now on."""
        self.model = model

    def notes(self, metrics: Mapping[str, float]) -> list[str]:
        """Lines for the summary, which say in words what the metrics do not."""
        return []

    def artifacts(self) -> dict[str, str]:
        """What was fitted, as text for people and other programs, by the names in `artifact_names`."""
        return {}

    def parts_that_train_alone(self) -> list[nn.Module]:
        """A module with `trains_alone` set, such as a gate under distillation, freezes the rest of the model."""
        return [module for module in self.model.modules() if getattr(module, "trains_alone", False)]

    def train(self, mode: bool = True) -> Self:
        parts = self.parts_that_train_alone()
        super().train(mode and not parts)  # what is frozen drops nothing out, and leaves its statistics alone
        for part in parts:
            part.train(mode)
        return self

    def training_step(self, batch: Any) -> Tensor:
        return self.loss(batch)

    def validation_step(self, batch: Any) -> Any:
        return self(batch)

    def test_step(self, batch: Any) -> Any:
        return self(batch)

    def configure_optimizers(self) -> Any:
        return self.optimizer_factory(self)
