"""Lightning's side of a run: steps on one rank's items, with gradients averaged over all ranks."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypedDict

from pytorch_lightning import Trainer
from pytorch_lightning.strategies import SingleDeviceStrategy
from torch import Tensor, nn
from torch import distributed as dist
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.futures import Future
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from lcx.core.mixer import Context, Measures
from lcx.core.sequence import Splitter
from lcx.core.task import Task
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

    def __init__(self, task: Task, ranks: Ranks, make_optimizer: OptimizerFactory | None = None) -> None:
        super().__init__(ranks.device)
        self.task = task
        self.ranks = ranks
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
        self.step = None
        super().teardown()

    def spread(self, step: "Step") -> nn.Module:
        if self.ranks.count == 1:
            return step
        # Searching for unused weights also keeps the buckets fixed, which makes a resumed run add up as an unbroken
        # one. A search that finds none prints a warning from C++, so there is always one.
        step.unused = nn.Parameter(next(step.parameters()).new_zeros(1))
        spread = DistributedDataParallel(step, broadcast_buffers=False, find_unused_parameters=True, init_sync=False)
        spread.register_comm_hook(self.ranks, _counted_all_reduce)
        return spread

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        step = self.step
        assert step is not None
        waiting = step.no_sync if isinstance(step, DistributedDataParallel) and not self.ends_step else nullcontext
        with self.precision_plugin.train_step_context(), waiting():
            return step(batch) * self.weight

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
        self.optimizers[0].load_state_dict(state)

    def _score(self, step: Callable[[Any, Context], Any], batch: Any) -> Scored:
        measures = Measures()
        if batch is None:  # the last items do not reach this rank
            return Scored(output=None, measures=measures)
        ctx = Context(measures=measures, split_sequence=self.ranks.split_sequence)
        return Scored(output=step(batch, ctx), measures=measures)


class Step(nn.Module):
    """A task's training step as a `forward`, which is what torch's wrappers take hold of."""

    def __init__(self, task: Task, split_sequence: Splitter) -> None:
        super().__init__()
        self.task = task
        self.split_sequence = split_sequence

    def forward(self, batch: Any) -> Tensor:
        return self.task.training_step(batch, Context(split_sequence=self.split_sequence))


def _counted_all_reduce(ranks: Ranks, bucket: dist.GradBucket) -> Future[Tensor]:
    ranks.traffic.add(bucket.buffer().nbytes // ranks.count, 2 * (ranks.count - 1))
    return allreduce_hook(None, bucket)  # type: ignore[arg-type]
