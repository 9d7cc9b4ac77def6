"""Lightning's side of a run: steps on one rank's items, with gradients averaged over all ranks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, TypedDict

from pytorch_lightning import Trainer
from pytorch_lightning.strategies import SingleDeviceStrategy
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from lcx.core.arithmetic import Arithmetic
from lcx.core.mixer import Context, Measures
from lcx.core.task import Task
from lcx.parallel.ddp import Step, replicated
from lcx.parallel.ranks import Ranks

OptimizerFactory = Callable[[nn.Module], Optimizer]


class Scored(TypedDict):
    """What a scored batch gives: the task's output, and what the mixers have measured meanwhile."""

    output: Any
    measures: Measures


class Replicated(SingleDeviceStrategy):
    """Every rank holds all weights, under DistributedDataParallel if there are several.

    Lightning is told of one device only. Told of more, it starts processes by running the command line again, and
    broadcasts from inside its handler of SIGTERM.
    """

    def __init__(
        self, task: Task, ranks: Ranks, arithmetic: Arithmetic, make_optimizer: OptimizerFactory | None = None
    ) -> None:
        super().__init__(ranks.device)
        self.task = task
        self.ranks = ranks
        self.arithmetic = arithmetic
        self.make_optimizer = make_optimizer
        self.step: nn.Module | None = None
        """The training step, wrapped for the ranks. There is one only during a fit."""
        self.trainee = task
        """What Lightning is to train. `task` is what is scored and saved, once `gather` has brought it up to date."""
        self.weight = 1.0
        self.ends_step = True
        """Of the coming batch."""

    @property
    def is_global_zero(self) -> bool:
        """Callbacks ask this before they write a file."""
        return self.ranks.is_rank_zero

    def setup(self, trainer: Trainer) -> None:
        if trainer.training:
            self.model_to_device()
            self.step = self.spread(Step(self.trainee, self.ranks.split_sequence))
        super().setup(trainer)

    def setup_optimizers(self, trainer: Trainer) -> None:
        assert self.make_optimizer is not None
        self.optimizers = [self.make_optimizer(self.trainee)]

    def teardown(self) -> None:
        """After a fit, Lightning frees the device. After scoring the task stays there, since scorers go on using it."""
        if self.step is not None:
            self.step = None
            super().teardown()

    def spread(self, step: Step) -> nn.Module:
        """The step as the ranks run it. DDP needs a batch for that, and so waits for the first."""
        return step

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        if isinstance(self.step, Step) and self.ranks.count > 1 and not self.ranks.shards_weights:
            with self._training():
                self.step = replicated(self.step, self.ranks, batch)
        step = self.step
        assert step is not None
        waiting = step.no_sync if isinstance(step, DistributedDataParallel) and not self.ends_step else nullcontext
        with self._training(), waiting():
            return step(batch) * self.weight

    def backward(self, *arguments: Any, **options: Any) -> Tensor:
        with self.arithmetic.training_flags():
            return super().backward(*arguments, **options)

    def validation_step(self, batch: Any, batch_idx: int) -> Scored:
        with self.precision_plugin.val_step_context():
            return self._score(self.task.validation_step, batch)

    def test_step(self, batch: Any, batch_idx: int) -> Scored:
        with self.precision_plugin.test_step_context():
            return self._score(self.task.test_step, batch)

    def gather(self) -> None:
        """Every rank must call it."""

    def ready_to_score(self, trainer: Trainer) -> None:
        self.ranks.broadcast_state(self.task, weights=self.step is None)

    def whole_optimizer_state(self) -> dict[str, Any]:
        """As one process would have it. Every rank must call it, and only rank 0's is sure to be whole."""
        return self.optimizers[0].state_dict()

    def load_whole_optimizer_state(self, state: dict[str, Any]) -> None:
        """Whether a step is fused follows from this device, and not from the one that saved the state."""
        optimizer = self.optimizers[0]
        own = {key: value for key, value in optimizer.defaults.items() if key in ("fused", "foreach")}
        optimizer.load_state_dict(state | {"param_groups": [group | own for group in state["param_groups"]]})

    @contextmanager
    def _training(self) -> Iterator[None]:
        arithmetic = self.arithmetic
        lightnings = self.precision_plugin.train_step_context()
        with lightnings, arithmetic.training_flags(), arithmetic.autocast(arithmetic.training):
            yield

    def _score(self, step: Callable[[Any, Context], Any], batch: Any) -> Scored:
        measures = Measures()
        if batch is None:  # the last items do not reach this rank
            return Scored(output=None, measures=measures)
        ctx = Context(measures=measures, split_sequence=self.ranks.split_sequence)
        return Scored(output=step(batch, ctx), measures=measures)
