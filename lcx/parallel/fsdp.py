"""Fully sharded data parallelism, on torch's FSDP2."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import torch
from pytorch_lightning import Trainer
from torch import Tensor, nn
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, distribute_tensor
from torch.utils._pytree import tree_map_only

from lcx.core.arithmetic import Arithmetic
from lcx.core.block import Block
from lcx.core.task import Task
from lcx.parallel.base import Parallelism
from lcx.parallel.ddp import Step
from lcx.parallel.ranks import Ranks
from lcx.parallel.strategy import OptimizerFactory, Replicated


@dataclass(frozen=True, kw_only=True)
class FullySharded(Parallelism):
    """Zhao et al., "PyTorch FSDP", 2023, arXiv 2304.11277: weights, gradients and the optimiser's state are sharded."""

    @property
    def shards_weights(self) -> bool:
        return True


class Sharded(Replicated):
    """The strategy that trains a sharded copy. The task waits on the CPU, and is filled in to be scored and saved.

    So scoring needs no collective, and ranks can take unequal numbers of passes through it, as rollouts do.
    """

    def __init__(self, task: Task, ranks: Ranks, arithmetic: Arithmetic, make_optimizer: OptimizerFactory) -> None:
        super().__init__(task, ranks, arithmetic, make_optimizer)
        self.trainee = deepcopy(task)
        self.exchanges: list[int] = []
        """The bytes of one rank's share, for each collective of a training step."""

    def model_to_device(self) -> None:
        """`fully_shard` moves the parts one at a time, so the whole never has to fit."""
        self.trainee._device = self.root_device

    def spread(self, step: Step) -> nn.Module:
        mesh = self.ranks.mesh(self.ranks.count)
        task = step.task
        for resting in task.children():  # such as a moving average, which no training step calls
            if resting is not task.model and next(resting.parameters(), None) is not None:
                fully_shard(resting, mesh=mesh)
        for layer in filter(_is_layer, reversed([*task.model.modules()])) if task.passes_once else ():
            self._shard(layer, mesh, gathers=2)
        if not task.passes_once:
            step.register_forward_hook(_touch_every_weight)
        return self._shard(step, mesh, gathers=1)

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        for share in self.exchanges:
            self.ranks.traffic.add(share, self.ranks.count - 1)
        return super().training_step(batch, batch_idx)

    def gather(self) -> None:
        self.task.load_state_dict(tree_map_only(DTensor, _whole, self.trainee.state_dict()))

    def ready_to_score(self, trainer: Trainer) -> None:
        self.gather()
        super().ready_to_score(trainer)
        self.task.to(self.root_device).eval().trainer = trainer

    def on_validation_end(self) -> None:
        self.task.cpu()

    def whole_optimizer_state(self) -> dict[str, Any]:
        def on_rank_0(shard: DTensor) -> Tensor | None:
            whole = _whole(shard)
            return whole if self.ranks.is_rank_zero else None

        return tree_map_only(DTensor, on_rank_0, super().whole_optimizer_state())

    def load_whole_optimizer_state(self, state: dict[str, Any]) -> None:
        weights = [weight for group in self.optimizers[0].param_groups for weight in group["params"]]

        def like(weight: DTensor, value: Tensor) -> Tensor:
            is_moment = value.shape == weight.shape
            return distribute_tensor(value, weight.device_mesh, weight.placements) if is_moment else value

        sharded = {
            number: {name: like(weights[number], value) for name, value in entries.items()}
            for number, entries in state["state"].items()
        }
        super().load_whole_optimizer_state(state | {"state": sharded})

    def _shard(self, unit: nn.Module, mesh: Any, gathers: int) -> nn.Module:
        weights = [weight for weight in unit.parameters() if not isinstance(weight, DTensor)]
        shares = [-(-len(weight) // self.ranks.count) * weight[0].nbytes for weight in weights]
        trained = sum(share for share, weight in zip(shares, weights, strict=True) if weight.requires_grad)
        self.exchanges += filter(None, [*[sum(shares)] * gathers, trained])
        fully_shard(unit, mesh=mesh)
        return unit


def _is_layer(module: nn.Module) -> bool:
    """Whether a module is a layer of lcx's own, or of transformers'."""
    return isinstance(module, Block) or any(cls.__name__ == "GradientCheckpointingLayer" for cls in type(module).mro())


def _touch_every_weight(step: Step, _inputs: Any, loss: Tensor) -> Tensor:
    """FSDP2 reduces only the gradients that there are, which must then be the same ones on every rank."""
    return loss + 0 * torch.stack([each.sum() for each in step.task.model.parameters() if each.requires_grad]).sum()


def _whole(shard: DTensor) -> Tensor:
    return shard.full_tensor().cpu()
