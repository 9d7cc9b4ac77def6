"""The contract of a task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, ClassVar, Generic, Self

import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.trainer.states import TrainerFn
from torch import Tensor, nn
from typing_extensions import TypeVar

from lcx.core.arithmetic import Format
from lcx.core.data import Data, Split, SplitName
from lcx.core.errors import UserError
from lcx.core.metrics import USUAL_COSTS, Directions
from lcx.core.mixer import Context
from lcx.core.protocols import MayTrainAlone
from lcx.core.scorer import MeanScorer, Scorer
from lcx.core.transfer import upload, upload_batch

ModelT = TypeVar("ModelT", bound=nn.Module, default=nn.Module)
TrainT = TypeVar("TrainT", bound=Split, default=Any)
ScoredT = TypeVar("ScoredT", bound=Split, default=TrainT)
InputT = TypeVar("InputT", default=ScoredT)


class Task(LightningModule, ABC, Generic[ModelT, TrainT, ScoredT, InputT]):
    """A task defines the loss, the scores and the predictions of a model. Only `forward` is required.

    The type parameters are the model's class, and the classes of the splits for training, scoring and prediction.

    Whatever a task fits must be in its `state_dict`. The runner, which is lcx's training loop, controls the optimiser,
    the order of the data and the seeds. It also restores progress itself, so Lightning's `current_epoch` and
    `global_step` restart when a run resumes.

    Args:
        model: The chosen model. A subclass's constructor takes its YAML options, and may also take `spec`, `seed`,
            `device`, `memory` (the cache policy), `progress`, `cache` (a `ResultCache`) and `max_time`.
    """

    monitor: str = "val/loss"
    """The validation metric that picks the best checkpoint."""
    directions: Directions = MappingProxyType({})
    """The direction of each metric for which lower is not better, as in {"accuracy": "higher"}."""
    headline: tuple[str, ...] = ()
    """The metrics that the summary shows, without `val/` or `test/`. The default is the monitor alone.

    A report ranks runs by the first.
    """
    baseline_name: str | None = None
    """The name of the baseline behind the `baseline/` metrics, such as "a bigram model", for the run's summary."""
    costs: tuple[str, ...] = USUAL_COSTS
    """The `cost/` metrics that a report shows, without that prefix. The report plots quality against the first two.

    A pattern, such as "state_bytes_at_*", stands for the matching metric with the highest number in its name.
    """
    prediction_suffixes: ClassVar[tuple[str, ...]] = (".csv",)
    """The file extensions that `lcx predict --output` accepts, with the usual one first."""
    predicts_into_folders: ClassVar[bool] = False
    """Whether `lcx predict --output` accepts a folder."""
    can_refit: ClassVar[bool] = False
    """Whether `lcx predict --refit` may train the model again on the input from which it predicts."""
    artifact_names: ClassVar[tuple[str, ...]] = ()
    """The names of the files that `artifacts` adds to the run folder."""
    refits_before_test = False
    """Whether `before_test` calls its `refit` argument."""
    scored_model: ClassVar[str] = "model"
    """The path of the submodule whose weights are scored, such as a moving average. `init_from` takes its weights."""
    passes_once: ClassVar[bool] = False
    """Whether `loss` runs each layer exactly once for every batch. FSDP can then gather one layer at a time."""
    fastest_format: ClassVar[Format] = "float32"
    """The number format of training on a GPU under `trainer.precision=auto`: "float32", "tf32" or "bfloat16"."""

    def __init__(self, model: ModelT) -> None:
        super().__init__()
        self.model = model
        if parts := self.parts_that_train_alone():
            model.requires_grad_(False)
            for part in parts:
                part.requires_grad_(True)

    @classmethod
    def uses_model(cls, options: Mapping[str, Any]) -> bool:
        """Whether a task with these options runs its model. If not, lcx passes an `nn.Identity` as the model."""
        return True

    @abstractmethod
    def forward(self, batch: Any, ctx: Context) -> Any:
        """Return a batch's output for the scorer. The default scorer expects a dict of metrics, each [batch].

        Pass `ctx` on to a model that has mixers. With several devices, any of them may run this method, so the output
        must be picklable.
        """

    def loss(self, batch: Any, ctx: Context) -> Tensor:
        """Return a batch's mean loss, for gradient descent. The runner adds the auxiliary losses in `ctx`.

        The default is the mean of the "loss" that `forward` returns.
        """
        output = self(batch, ctx)
        if not isinstance(output, Mapping) or "loss" not in output:
            raise UserError(f"{type(self).__name__} needs a method loss(batch, ctx), or a 'loss' from its forward.")
        return output["loss"].mean()

    def fit(self, train: TrainT) -> int:
        """Fit a model without gradients, in closed form or by search. Returns the number of items read."""
        return 0

    def scorer(self, name: SplitName, split: ScoredT) -> Scorer:
        """Return a new scorer for one pass over `split`. The default scorer averages what `forward` returns."""
        return MeanScorer()

    def predict(self, inputs: InputT, batch_size: int) -> Any:
        """Return the predictions for the inputs from `Data.new_input`. `lcx predict` and `lcx.load` need this method.

        Return a table as a DataFrame or as a list of dicts. Any other type also needs `write_predictions`.
        """
        raise NotImplementedError

    def write_predictions(self, inputs: InputT, output: Path, batch_size: int) -> str | None:
        """Write the predictions to the file `output`. By default the runner writes the table that `predict` returns.

        The method may return a description of what it wrote, such as "16 images", for `lcx predict` to print.
        """
        raise NotImplementedError

    def example_input(self, data: Data) -> Any:
        """Return a small input for the signature of the run's MLflow model. The default is the data source's."""
        return data.example_input()

    def example_output(self, example_input: Any) -> Any:
        """Return any values with the types and shapes of that input's prediction, for the MLflow model's signature."""
        return None

    def items(self, data: Data, name: SplitName) -> TrainT | ScoredT:
        """Return the split that the runner iterates over. Override this to derive your own items from a data source."""
        return data.items(name)

    def prepare(self, data: Data, names: Sequence[SplitName]) -> None:
        """Download what the run needs for these splits, and refuse what it cannot do. lcx calls this before the run."""

    def before_test(self, refit: Callable[[TrainT], ModelT]) -> None:
        """Fit further models before the test, as a backtest does.

        `refit(split)` returns a new model that is fitted to that split with the run's settings.
        """

    def use_refitted(self, model: ModelT) -> None:
        """Replace the task's model with a refitted one, for all later predictions."""
        self.model = model

    def notes(self, metrics: Mapping[str, float]) -> list[str]:
        """Return sentences for the run's summary, which explain what its `metrics` alone do not show."""
        return []

    def artifacts(self) -> dict[str, str]:
        """Return text files that describe what was fitted, such as a prompt, by their names in `artifact_names`."""
        return {}

    def overrides(self, method: str) -> bool:
        """Whether this task defines one of the optional methods, such as "loss"."""
        return getattr(type(self), method) is not getattr(Task, method)

    @property
    def can_fit_directly(self) -> bool:
        """Whether `fit` would fit this model."""
        return self.overrides("fit")

    @property
    def uses_the_same_weights(self) -> bool:
        """Whether `loss` reaches the same weights whatever the batch. DDP need not then look for unused ones."""
        return self.passes_once

    @property
    def is_fitting(self) -> bool:
        """Whether training is under way. A task can use this to skip costly scores in validation between epochs."""
        return self.trainer.state.fn == TrainerFn.FITTING

    @property
    def float_dtype(self) -> torch.dtype:
        """The dtype of the weights. Unlike Lightning's `dtype`, it is never typed as a string."""
        assert isinstance(self.dtype, torch.dtype)
        return self.dtype

    def placed(self, values: Tensor) -> Tensor:
        """Return `values` on the task's device, converted to the dtype of its weights."""
        return upload(values, self.device, self.float_dtype)

    def parts_that_train_alone(self) -> list[nn.Module]:
        """The modules that freeze the rest of the model."""
        return [each for each in self.model.modules() if isinstance(each, MayTrainAlone) and each.trains_alone]

    def train(self, mode: bool = True) -> Self:
        parts = self.parts_that_train_alone()
        super().train(mode and not parts)  # what is frozen drops nothing out, and leaves its statistics alone
        for part in parts:
            part.train(mode)
        return self

    # Lightning's hooks. The runner's strategy calls the steps with a context, and makes the optimiser.

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return upload_batch(batch, device)

    def training_step(self, batch: Any, ctx: Context) -> Tensor:
        return self.loss(batch, ctx) + sum(ctx.losses.values())

    def validation_step(self, batch: Any, ctx: Context) -> Any:
        return self(batch, ctx)

    def test_step(self, batch: Any, ctx: Context) -> Any:
        return self(batch, ctx)

    def configure_optimizers(self) -> None:
        return None
