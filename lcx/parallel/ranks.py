"""The processes of one run, as one of them sees them."""

import io
from functools import cache
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch import distributed as dist
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh

from lcx.parallel.base import Parallelism
from lcx.parallel.links import GlooLink, Link, Traffic

T = TypeVar("T")


class Ranks:
    """One rank's place among the others, and its collectives with them.

    With more than one rank, the default process group must be open, and every rank must make the same calls. Rank 0
    (`is_rank_zero`) alone scores, and writes the run folder. A replica is the ranks that work on the same items.
    """

    def __init__(self, parallelism: Parallelism, device: torch.device) -> None:
        self.parallelism = parallelism
        self.device = device
        self.count = parallelism.ranks
        self.rank = dist.get_rank() if self.count > 1 else 0
        self.is_rank_zero = self.rank == 0
        self.traffic = Traffic()
        self.replica = self.rank // parallelism.sequence_ranks
        self.replicas = self.count // parallelism.sequence_ranks
        self.speaks_for_replica = self.rank % parallelism.sequence_ranks == 0
        self.shards_weights = parallelism.shards_weights and self.count > 1
        self.split_sequence = parallelism.splitter(cache(self._link), device)

    def mesh(self, *shape: int) -> DeviceMesh:
        return init_device_mesh(self.device.type, shape)

    def share_of(self, ids: Tensor) -> tuple[Tensor, float]:
        """This replica's items of a batch, and the weight that makes the mean of all replicas' losses the batch's.

        One that is left without an item still has to take part, so it repeats the first at no weight.
        """
        own = ids.tensor_split(self.replicas)[self.replica]
        return own if len(own) else ids[:1], len(own) * self.replicas / len(ids)

    def all_gather_floats(self, *numbers: float) -> list[tuple[float, ...]]:
        """Return, for each of `numbers`, its value on every rank."""
        if self.count == 1:
            return [(number,) for number in numbers]
        own = torch.tensor(numbers, dtype=torch.float64)
        dist.all_gather(rows := [torch.empty_like(own) for _ in range(self.count)], own)
        return list(zip(*torch.stack(rows).tolist(), strict=True))

    def broadcast(self, value: T) -> T:
        """Return rank 0's `value` on every rank. Tensors arrive on the CPU."""
        if self.count == 1:
            return value
        dist.broadcast_object_list(box := [_packed(value) if self.is_rank_zero else b""])
        return value if self.is_rank_zero else _unpacked(box[0], torch.device("cpu"))

    def gather(self, value: T) -> list[T]:
        """Return each replica's `value` to rank 0, on its device. The other ranks get an empty list."""
        if self.count == 1:
            return [value]
        packed = _packed(value) if self.speaks_for_replica and not self.is_rank_zero else b""
        dist.gather_object(packed, box := [b""] * self.count if self.is_rank_zero else None)
        return [value, *(_unpacked(each, self.device) for each in box if each)] if box else []

    def broadcast_state(self, module: nn.Module, *, weights: bool) -> None:
        """Give every rank the state of rank 0: all of it, or only what gradient descent does not keep equal."""
        if self.count > 1:
            skipped = set() if weights else {name for name, _ in module.named_parameters(remove_duplicate=False)}
            state = self.broadcast({name: each for name, each in module.state_dict().items() if name not in skipped})
            if not self.is_rank_zero:
                module.load_state_dict(state, strict=False)

    def _link(self, size: int) -> Link:
        group = self.mesh(self.count // size, size).get_group(1)
        # NCCL needs every member in a group's first call, and some members sit out StarTrail's first exchange.
        dist.all_reduce(torch.zeros(1, device=self.device), group=group)
        return (GlooLink if self.device.type == "cpu" else Link)(group, self.traffic)


def _packed(value: Any) -> bytes:
    """Serialise a value through torch, since a plain pickle would put a tensor back on the sender's GPU."""
    torch.save(value, buffer := io.BytesIO())
    return buffer.getvalue()


def _unpacked(packed: bytes, device: torch.device) -> Any:
    """Load a value from one of this run's own ranks, and so trusted. What it had on its CPU stays on the CPU."""

    def place(storage: Any, location: str) -> Any:
        return storage if location == "cpu" or device.type == "cpu" else storage.to(device=device)

    return torch.load(io.BytesIO(packed), place, weights_only=False)
