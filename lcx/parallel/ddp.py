"""A task's training step under torch's DistributedDataParallel."""

from typing import Any

import torch
from torch import Tensor, nn
from torch import distributed as dist
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.futures import Future
from torch.nn.parallel import DistributedDataParallel

from lcx.core.mixer import Context
from lcx.core.sequence import Splitter
from lcx.core.task import Task
from lcx.kernels.inputs import without_autocast
from lcx.parallel.ranks import Ranks

KNOWN_CODE = ("lcx.", "torch.nn.")
"""The packages whose modules choose no weights by their input, as a mixture of experts does."""


class Step(nn.Module):
    """A task's training step as a `forward`, which is what torch's wrappers take hold of."""

    def __init__(self, task: Task, split_sequence: Splitter) -> None:
        super().__init__()
        self.task = task
        self.split_sequence = split_sequence

    def forward(self, batch: Any, touches_only: bool = False) -> Tensor:
        """With `touches_only` the loss is a stand-in, whose gradients come in the reverse order of the weights."""
        if touches_only:
            return torch.stack([weight.sum() for weight in _trained(self)]).sum()
        return self.task.training_step(batch, Context(split_sequence=self.split_sequence))


def replicated(step: Step, ranks: Ranks, batch: Any) -> DistributedDataParallel:
    """`step` with its gradients averaged over the ranks. Every rank must call it, with a batch of its own.

    DDP's search for unused weights costs each step a walk over its graph, and may cost a wait for the device, so it
    is on only where there can be some. Either way the buckets are the same at every step, which makes a resumed run
    add up as an unbroken one.
    """
    counted = vars(ranks.traffic).copy()
    (verdicts,) = ranks.all_gather_floats(_may_leave_weights_unused(step, ranks.device, batch))
    searches = any(verdicts)
    if searches:  # A search that finds none prints a warning from C++, so there is always one.
        step.unused = nn.Parameter(next(step.parameters()).new_zeros(1))
    spread = DistributedDataParallel(step, broadcast_buffers=False, find_unused_parameters=searches, init_sync=False)
    spread.register_comm_hook(ranks, _counted_all_reduce)
    if not searches:  # DDP then sorts its buckets anew after its first step, so that one must not count
        spread(None, touches_only=True).backward()
        step.zero_grad()
    vars(ranks.traffic).update(counted)
    return spread


def _may_leave_weights_unused(step: Step, device: torch.device, batch: Any) -> bool:
    """Where every batch uses the same weights, a trial pass shows which. It leaves no trace."""
    is_known = all(type(module).__module__.startswith(KNOWN_CODE) for module in step.modules())
    if not (is_known and step.task.uses_the_same_weights):
        return True
    buffers = [(buffer, buffer.clone()) for buffer in step.buffers()]
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        loss = step(batch)
        with without_autocast(loss):
            loss.backward()
    leaves_some = any(weight.grad is None for weight in _trained(step))
    step.zero_grad()
    with torch.no_grad():
        for buffer, before in buffers:
            buffer.copy_(before)
    return leaves_some


def _trained(module: nn.Module) -> list[nn.Parameter]:
    return [weight for weight in module.parameters() if weight.requires_grad]


def _counted_all_reduce(ranks: Ranks, bucket: dist.GradBucket) -> Future[Tensor]:
    ranks.traffic.add(bucket.buffer().nbytes // ranks.count, 2 * (ranks.count - 1))
    return allreduce_hook(None, bucket)  # type: ignore[arg-type]
