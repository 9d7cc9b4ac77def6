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
    """A loss, scores and predictions around a model. Only `forward` is required.

    The type parameters are the model's class, and those of the splits that are trained on, scored, and predicted from.

    Whatever a task fits must be in its `state_dict`. The runner owns the optimiser, the order of the data and the
    seeds, and restores progress itself: Lightning's `current_epoch` and `global_step` restart when a run resumes.

    Args:
        model: The chosen model. A subclass's constructor takes its YAML options, and may also take `spec`, `seed`,
            `device`, `memory` (the cache policy), `progress`, `cache` (a `ResultCache`) and `max_time`.
    """

    monitor: str = "val/loss"
    """The validation metric that picks the best checkpoint."""
    directions: Directions = MappingProxyType({})
    """The metrics for which lower is not better, as {"accuracy": "higher"}."""
    headline: tuple[str, ...] = ()
    """The metrics that the summary shows, without their split. A report ranks by the first. By default, the monitor."""
    baseline_name: str | None = None
    """What the `baseline/` metrics score, such as "a bigram model". The summary names it, and says if it wins."""
    costs: tuple[str, ...] = USUAL_COSTS
    """The `cost/` metrics that a report shows, without that prefix. It charts quality against the first two.

    A pattern, such as "state_bytes_at_*", stands for the match with the highest number.
    """
    prediction_suffixes: ClassVar[tuple[str, ...]] = (".csv",)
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
    fastest_format: ClassVar[Format] = "float32"
    """What training steps use on a GPU under `trainer.precision=auto`: this, "tf32" or "bfloat16"."""

    def __init__(self, model: ModelT) -> None:
        super().__init__()
        self.model = model
        if parts := self.parts_that_train_alone():
            model.requires_grad_(False)
            for part in parts:
                part.requires_grad_(True)

    @classmethod
    def uses_model(cls, options: Mapping[str, Any]) -> bool:
        """Whether a task with these options runs its model. If not, none is loaded, and it gets an `nn.Identity`."""
        return True

    @abstractmethod
    def forward(self, batch: Any, ctx: Context) -> Any:
        """What the scorer is given for a batch. For the default scorer that is {metric: [batch] values}.

        A model with mixers takes `ctx`. With several ranks any of them may run this, and the result is pickled.
        """

    def loss(self, batch: Any, ctx: Context) -> Tensor:
        """The mean loss of a batch, for gradient descent. The runner adds the auxiliary losses in `ctx`.

        By default it is the mean of the "loss" that `forward` returns.
        """
        output = self(batch, ctx)
        if not isinstance(output, Mapping) or "loss" not in output:
            raise UserError(f"{type(self).__name__} needs a method loss(batch, ctx), or a 'loss' from its forward.")
        return output["loss"].mean()

    def fit(self, train: TrainT) -> int:
        """Fit a model without gradients, in closed form or by search. Returns the number of items read."""
        return 0

    def scorer(self, name: SplitName, split: ScoredT) -> Scorer:
        """A new scorer for one pass over `split`. By default it averages what `forward` returns."""
        return MeanScorer()

    def predict(self, inputs: InputT, batch_size: int) -> Any:
        """The predictions for what `Data.new_input` returned. `lcx predict` and `lcx.load` need this.

        A table is returned as a DataFrame or as a list of dicts. Anything else also needs `write_predictions`.
        """
        raise NotImplementedError

    def write_predictions(self, inputs: InputT, output: Path, batch_size: int) -> str | None:
        """Write the predictions to the file `output`. By default the runner writes the table that `predict` returns.

        It may return what it wrote, such as "16 images", for `lcx predict` to print.
        """
        raise NotImplementedError

    def example_input(self, data: Data) -> Any:
        """A small input from which the loaded model can predict, for its signature. By default it is the source's."""
        return data.example_input()

    def example_output(self, example_input: Any) -> Any:
        """Any values with the types and shapes of that input's prediction. Only the signature uses them."""
        return None

    def items(self, data: Data, name: SplitName) -> TrainT | ScoredT:
        """What the runner goes through. A task may make items of its own from a source that it shares with others."""
        return data.items(name)

    def prepare(self, data: Data, names: Sequence[SplitName]) -> None:
        """Before anything runs, download what the stages on these splits need, and refuse what they could not do."""

    def before_test(self, refit: Callable[[TrainT], ModelT]) -> None:
        """A backtest fits more models here. `refit` returns one that is fitted to a split with the chosen settings."""

    def use_refitted(self, model: ModelT) -> None:
        """Predict with this model from now on."""
        self.model = model

    def notes(self, metrics: Mapping[str, float]) -> list[str]:
        """Lines for the summary, which say in words what the run's `metrics` do not."""
        return []

    def artifacts(self) -> dict[str, str]:
        """What was fitted, as text for people and other programs, by the names in `artifact_names`."""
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
        """Whether training is under way. In the validations between epochs, costly scores can then be left out."""
        return self.trainer.state.fn == TrainerFn.FITTING

    @property
    def float_dtype(self) -> torch.dtype:
        """The dtype of the weights. Lightning's own `dtype` is declared as possibly being a string."""
        assert isinstance(self.dtype, torch.dtype)
        return self.dtype

    def placed(self, values: Tensor) -> Tensor:
        """`values` on the task's device, as floats of its dtype."""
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
