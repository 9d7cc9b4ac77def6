"""Sliding-window attention."""

from dataclasses import dataclass
from typing import Any

from lcx.attention.base import SoftmaxMixer
from lcx.attention.cache import KVCache
from lcx.core.options import Auto, Count, Natural


@dataclass(eq=False, repr=False, kw_only=True)
class Window(SoftmaxMixer):
    """A token sees those less than `window` positions away (Beltagy et al., 2020, arXiv 2004.05150).

    It also sees the first `sinks` tokens, as in StreamingLLM (Xiao et al., arXiv 2309.17453). Unlike there, the sinks
    keep their true distance.
    """

    window: Count | Auto = "auto"
    sinks: Natural = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.reach = window_size(self.window, self.length)

    def rules(self) -> dict[str, Any]:
        return {"window": self.reach, "sinks": self.sinks}

    def evict(self, cache: KVCache) -> KVCache:
        return cache.within(self.reach, self.sinks)


def window_size(chosen: int | Auto, length: int) -> int:
    return max(2, length // 4) if chosen == "auto" else chosen
