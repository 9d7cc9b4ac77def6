"""What a `parallel=` choice says, before there are any processes: who shares a batch, a sequence and the weights."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import nn

from lcx.core.errors import UserError
from lcx.core.options import Count
from lcx.core.sequence import Splitter, unsplit
from lcx.parallel.layout import Layout, Shard, SpreadAttention
from lcx.parallel.links import Link

Links = Callable[[int], Link]
"""A function from a size to the link among that many adjacent ranks that this one belongs to."""


@dataclass(frozen=True, kw_only=True)
class Parallelism:
    """Data parallelism, and the base of all strategies: each rank has the whole model, and its share of a batch."""

    ranks: int

    @property
    def sequence_ranks(self) -> int:
        """How many adjacent ranks work on the same items."""
        return 1

    @property
    def shards_weights(self) -> bool:
        return False

    def require_suits(self, model: nn.Module) -> None:
        """Raise `UserError` for a model that cannot be spread so."""

    def splitter(self, links: Links, device: torch.device) -> Splitter:
        return unsplit


@dataclass(frozen=True, kw_only=True)
class SequenceParallelism(Parallelism):
    """The ranks form `replicas` groups. Each takes its own items, and shares every sequence's tokens among its ranks.

    A subclass says how attention reaches the other ranks' keys.
    """

    replicas: Count = 1
    fsdp: bool = False

    zigzags: ClassVar[bool] = True
    """Whether causal sequences get the zigzag of `Layout.of`."""

    def __post_init__(self) -> None:
        if self.ranks % self.replicas:
            raise UserError(
                f"parallel.replicas={self.replicas} does not divide the {self.ranks} ranks, which are "
                "trainer.devices times trainer.num_nodes. Choose a number that does."
            )

    @property
    def sequence_ranks(self) -> int:
        return self.ranks // self.replicas

    @property
    def shards_weights(self) -> bool:
        return self.fsdp

    def require_suits(self, model: nn.Module) -> None:
        if self.sequence_ranks > 1 and any(getattr(part, "has_recurrent_layers", False) for part in model.modules()):
            raise UserError(
                "The model has recurrent layers, which must read a whole sequence in order, so ranks cannot share its "
                "tokens. Use parallel=ddp or parallel=fsdp."
            )

    def attention(self, links: Links) -> SpreadAttention:
        raise NotImplementedError

    def splitter(self, links: Links, device: torch.device) -> Splitter:
        if self.sequence_ranks == 1:
            return unsplit
        link = links(self.sequence_ranks)
        attend = self.attention(links)

        @torch.compiler.disable
        def split(length: int, *, causal: bool) -> Shard:
            return Shard(Layout.of(length, link.size, zigzag=causal and self.zigzags, device=device), link, attend)

        return split
