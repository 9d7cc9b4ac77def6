"""What the four Titans share: their options, the memory and the persistent tokens."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from lcx.attention.padding import with_padding_last
from lcx.attention.titans.memory import NeuralMemory
from lcx.attention.window import Window
from lcx.core.mixer import Context
from lcx.core.options import Auto, Count, Natural, Positive


@dataclass(eq=False, repr=False, kw_only=True)
class Titans(nn.Module, ABC):
    """A neural memory with persistent tokens. docs/reference/mixers.md explains the options."""

    dim: int
    heads: int
    length: int

    chunk: Count | Auto = "auto"
    depth: Count = 2
    conv: Count = 4
    step: Positive = 1.0
    momentum: bool = True
    forgetting: bool = True
    persistent: Natural = 4

    def __post_init__(self) -> None:
        super().__init__()
        self.memory = NeuralMemory(
            self.dim,
            self.heads,
            chunk=default_chunk(self.length) if self.chunk == "auto" else self.chunk,
            depth=self.depth,
            conv=self.conv,
            step=self.step,
            momentum=self.momentum,
            forgetting=self.forgetting,
        )
        self.persistent_tokens = nn.Parameter(torch.randn(self.persistent, self.dim))

    @abstractmethod
    def mix(self, x: Tensor, ctx: Context) -> Tensor:
        """Mix tokens that have neither padding nor positions of their own."""

    def forward(self, x: Tensor, ctx: Context) -> Tensor:
        # Nothing here looks ahead, so padding at the end needs no mask.
        return with_padding_last(lambda x, ctx: self.mix(x, replace(ctx, mask=None, positions=None)), x, ctx)

    def with_persistent(self, x: Tensor, ctx: Context) -> Tensor:
        """Put the persistent tokens in front of `x`, if a sequence starts here."""
        if ctx.recall(self.memory) is not None:
            return x
        return torch.cat([self.persistent_tokens.expand(len(x), -1, -1), x], 1)


@dataclass(eq=False, repr=False, kw_only=True)
class WithAttention(Titans):
    """A memory beside sliding-window attention, to which the persistent tokens are always visible."""

    window: Count | Auto = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        # No pair of channels turns slowly, so far-off persistent tokens lie at angles that training has seen.
        self.attention = Window(
            dim=self.dim,
            heads=self.heads,
            causal=True,
            length=self.length,
            positions="p_rope",
            window=self.window,
            sinks=self.persistent,
        )


def default_chunk(length: int) -> int:
    """A chunk has 16 tokens, but at most half of a short sequence, and up to 64 in a long one, to save time."""
    return min(max(16, length // 32), 64, max(1, length // 2))
