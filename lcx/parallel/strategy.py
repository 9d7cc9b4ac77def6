"""Lightning's side of a run: steps on one rank's items, with gradients averaged over all ranks."""

from contextlib import nullcontext
from typing import Any

from pytorch_lightning import Trainer
from pytorch_lightning.strategies import SingleDeviceStrategy
from torch import Tensor, nn
from torch import distributed as dist
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.futures import Future
from torch.nn.parallel import DistributedDataParallel

from lcx.core.sequence import Splitter, unsplit
from lcx.core.task import Task
from lcx.parallel.ranks import Ranks


class Replicated(SingleDeviceStrategy):
    """Every rank holds all weights, under DistributedDataParallel if there are several.

    Lightning is told of one device only. Told of more, it starts processes by running the command line again, and
    broadcasts from inside its handler of SIGTERM.
    """

    def __init__(self, task: Task, ranks: Ranks) -> None:
        super().__init__(ranks.device)
        self.task, self.ranks = task, ranks
        self.trainee = task
        """What Lightning is to train. `task` is what is scored and saved, once `gather` has brought it up to date."""
        self.weight, self.ends_step = 1.0, True
        """Of the coming batch."""

    def setup(self, trainer: Trainer) -> None:
        self._set_splitter(self.ranks.split_sequence)
        if trainer.training:
            self.model_to_device()
            self.step = self.spread(Step(self.trainee))
        super().prepare(trainer)

    def teardown(self) -> None:
        self._set_splitter(unsplit)
        vars(self).pop("step", None)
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

    def training_step(self, batch: Any) -> Tensor:
        step = self.step
        waiting = step.no_sync if isinstance(step, DistributedDataParallel) and not self.ends_step else nullcontext
        with self.precision_plugin.train_step_context(), waiting():
            return step(batch) * self.weight

    def validation_step(self, batch: Any) -> Any:
        """There is no batch for a rank that the last items do not reach."""
        with self.precision_plugin.val_step_context():
            return None if batch is None else self.task.validation_step(batch)

    def test_step(self, batch: Any) -> Any:
        with self.precision_plugin.test_step_context():
            return None if batch is None else self.task.test_step(batch)

    def gather(self) -> None:
        """Every rank must call it."""

    def ready_to_score(self, trainer: Trainer) -> None:
        self.ranks.broadcast_state(self.task, weights=not hasattr(self, "step"))

    def whole_optimizer_state(self) -> dict[str, Any]:
        """As one process would have it. Every rank must call it, and only the leader's is sure to be whole."""
        return self.optimizers[0].state_dict()

    def load_whole_optimizer_state(self, state: dict[str, Any]) -> None:
        self.optimizers[0].load_state_dict(state)

    def _set_splitter(self, splitter: Splitter) -> None:
        for module in (*self.task.modules(), *self.trainee.modules()):
            if hasattr(module, "split_sequence"):
                vars(module)["split_sequence"] = splitter


class Step(nn.Module):
    """A task's training step as a `forward`, which is what torch's wrappers take hold of."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task = task

    def forward(self, batch: Any) -> Tensor:
        return self.task.training_step(batch)


def _counted_all_reduce(ranks: Ranks, bucket: dist.GradBucket) -> Future[Tensor]:
    ranks.traffic.add(bucket.buffer().nbytes // ranks.count, 2 * (ranks.count - 1))
    return allreduce_hook(None, bucket)  # type: ignore[arg-type]
