"""The contract of a memory policy."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

import torch
from pydantic import ConfigDict
from pydantic.dataclasses import dataclass as checked
from torch import Tensor

from lcx.core.options import Auto, Count, Natural, Share
from lcx.kernels.inputs import without_autocast
from lcx.memory.layer import Bus, Layer, Sliding, slides
from lcx.memory.memory import Managed
from lcx.memory.prefill import LanguageModel, Prefill, Seen, prefill
from lcx.memory.voice import Voice

log = logging.getLogger(__name__)

OPTIONS: dict[str, Any] = {"frozen": True, "kw_only": True, "config": ConfigDict(extra="forbid")}
"""Policies are also built from plain Python, where no runner checks their options."""


@dataclass(frozen=True)
class Site:
    """A layer for which a policy is to provide."""

    number: int
    seen: Seen
    prefill: Prefill
    bus: Bus

    def is_among_first(self, count: int) -> bool:
        """The last layer never is, so that a policy that spares the first ones acts on a shallow model too."""
        return self.number < min(count, len(self.prefill.layers) - 1)

    def all_on_device(self) -> Layer:
        return Layer(self.seen.store, self.seen.rules)

    def keeping(self, kept: Tensor) -> Layer:
        return Layer(self.seen.store.keeping(kept, self.prefill.room), self.seen.rules)


@checked(**OPTIONS)
class Policy:
    """As it stands, the full cache. A subclass gives a `layer`, and may `study` the context first."""

    keep: Share = 0.3
    tokens: Count | None = None

    headroom: ClassVar[int] = 0
    """The positions that it needs behind a context, in order to study it."""

    def budget(self, length: int) -> int:
        """The tokens that a head may keep or read, of so many."""
        return min(length, self.tokens or max(1, math.floor(self.keep * length + 1e-9)))

    def queries_needed(self, length: int) -> int:
        """How many of the context's last queries it will look at."""
        return 0

    def study(self, read: Prefill) -> Sequence[Any]:
        """For each layer, whatever does not depend on the budget, so that several budgets can share it."""
        return [None] * len(read.layers)

    def layer(self, site: Site, found: Any) -> Layer:
        return site.all_on_device()

    def layers(self, sites: Sequence[Site], findings: Sequence[Any]) -> list[Layer]:
        return [self.layer(site, found) for site, found in zip(sites, findings, strict=True)]

    @torch.inference_mode()
    def prefill(
        self, model: LanguageModel, tokens: Tensor, *, room: int, protected: int = 0, voice: Voice | None = None
    ) -> Prefill:
        queries = self.queries_needed(len(tokens))
        return prefill(model, tokens, queries=queries, room=room, protected=protected, voice=voice)

    @torch.inference_mode()
    def compress(self, read: Prefill, findings: Sequence[Any] | None = None) -> Managed:
        """A layer with a sliding window is left to that. The full cache is freed once the caller lets go of `read`."""
        bus, findings = Bus(), self.study(read) if findings is None else findings
        layers: dict[int, Layer] = {
            number: Sliding(seen.store, seen.rules, read.length, read.room)
            for number, seen in enumerate(read.layers)
            if slides(seen.rules, read.length)
        }
        if own := [number for number in range(len(read.layers)) if number not in layers]:
            sites = [Site(number, read.layers[number], read, bus) for number in own]
            with without_autocast(read.tokens):
                layers |= zip(own, self.layers(sites, [findings[number] for number in own]), strict=True)
        elif type(self) is not Policy:
            _say_that_nothing_is_left()
        return Managed(read.model, [layers[at] for at in sorted(layers)], read.length, read.length + read.room, bus)


@cache
def _say_that_nothing_is_left() -> None:
    log.warning("Every layer has a window shorter than the context and keeps just that, so the policy does nothing.")


FULL = Policy(keep=1)


@checked(**OPTIONS)
class KeepsEnds(Policy):
    """Some of its budget goes to the first tokens, and some to the latest."""

    sinks: Natural | Auto = "auto"
    recent: Count | Auto = "auto"

    papers_ends: ClassVar[tuple[int, int]]

    def ends(self, length: int) -> tuple[int, int]:
        """`auto` is the paper's number, up to an eighth of the budget for the first and a quarter for the last."""
        budget, (sinks, recent) = self.tokens or self.budget(length), self.papers_ends
        recent = min(recent, math.ceil(budget / 4)) if self.recent == "auto" else min(self.recent, budget)
        sinks = min(sinks, math.ceil(budget / 8)) if self.sinks == "auto" else self.sinks
        return min(sinks, budget - recent), recent
