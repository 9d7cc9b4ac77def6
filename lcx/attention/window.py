"""Sliding-window attention."""

from dataclasses import dataclass
from typing import Any

import torch

from lcx.attention.base import Keys, SoftmaxMixer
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

    def still_visible(self, keys: Keys) -> Keys:
        count = keys.k.shape[2]
        if count <= self.sinks + self.reach:
            return keys
        kept = torch.cat([torch.arange(self.sinks), torch.arange(count - self.reach, count)]).to(keys.k.device)
        return Keys(keys.k[:, :, kept], keys.v[:, :, kept], keys.positions[:, kept])


def window_size(chosen: int | Auto, length: int) -> int:
    return max(2, length // 4) if chosen == "auto" else chosen
