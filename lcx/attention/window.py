"""Sliding-window attention."""

from dataclasses import dataclass
from typing import Any

import torch

from lcx.attention.base import KVCache, SoftmaxMixer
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
        count = cache.k.shape[2]
        if count <= self.sinks + self.reach:
            return cache
        kept = torch.cat([torch.arange(self.sinks), torch.arange(count - self.reach, count)]).to(cache.k.device)
        return KVCache(cache.k[:, :, kept], cache.v[:, :, kept], cache.positions[:, kept])


def window_size(chosen: int | Auto, length: int) -> int:
    return max(2, length // 4) if chosen == "auto" else chosen
