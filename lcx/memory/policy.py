"""The base class of memory policies."""

import logging
import math
from collections.abc import Sequence
from copy import copy
from functools import cache
from typing import Any, ClassVar, Self, dataclass_transform

import torch
from pydantic import ConfigDict
from pydantic.dataclasses import dataclass
from torch import Tensor

from lcx.core.options import Auto, Count, Natural, Share
from lcx.generation.model import LanguageModel
from lcx.generation.prompt_format import PromptFormat
from lcx.kernels.inputs import without_autocast
from lcx.memory.costs import Costs
from lcx.memory.layer import CacheLayer, SlidingLayer, slides
from lcx.memory.memory import PolicyMemory
from lcx.memory.prefill import LayerPrefill, Prefill, prefill

log = logging.getLogger(__name__)


@dataclass_transform(kw_only_default=True, eq_default=False)
class Options:
    """A subclass's annotated attributes become keyword arguments, which are checked even where no runner builds it."""

    def __init_subclass__(cls) -> None:
        if "__init__" not in vars(cls):
            dataclass(cls, kw_only=True, eq=False, config=ConfigDict(extra="forbid", arbitrary_types_allowed=True))


class Policy(Options):
    """What a cache keeps and reads. This base is the full cache, and a subclass overrides `make_layer`.

    Args:
        keep: The share of the tokens that a head keeps or reads.
        tokens: Their number, which takes the place of `keep`.
    """

    keep: Share = 0.3
    tokens: Count | None = None

    headroom: ClassVar[int] = 0
    """The positions that `analyse` needs behind a context."""

    def budget(self, length: int) -> int:
        """How many of `length` tokens a head may keep or read."""
        return min(length, self.tokens or max(1, math.floor(self.keep * length + 1e-9)))

    def with_keep(self, keep: float) -> Self:
        """The same policy with another budget."""
        other = copy(self)
        other.keep = keep
        other.tokens = None
        return other

    def queries_needed(self, length: int) -> int:
        """How many of a context's last queries the prefill is to keep, on the host."""
        return 0

    def analyse(self, prefill: Prefill) -> Sequence[Any]:
        """For each layer, whatever does not depend on the budget, so that several budgets can share it."""
        return [None] * len(prefill.layers)

    def make_layer(self, layer: LayerPrefill, analysis: Any) -> CacheLayer:
        """The cache of one layer, from its part of what `analyse` returned."""
        return CacheLayer(layer.store, layer.rules)

    def make_layers(self, layers: Sequence[LayerPrefill], analyses: Sequence[Any]) -> list[CacheLayer]:
        return [self.make_layer(layer, analysis) for layer, analysis in zip(layers, analyses, strict=True)]

    @torch.inference_mode()
    def prefill(
        self, model: LanguageModel, tokens: Tensor, *, room: int, protected: int = 0,
        prompt_format: PromptFormat | None = None,
    ) -> Prefill:  # fmt: skip
        """Read `tokens`, [length], with full attention. `Prefill` explains the arguments."""
        queries = self.queries_needed(len(tokens))
        return prefill(model, tokens, queries=queries, room=room, protected=protected, prompt_format=prompt_format)

    @torch.inference_mode()
    def compress(self, prefill: Prefill, analyses: Sequence[Any] | None = None) -> PolicyMemory:
        """The memory of a context. A layer with a sliding window keeps just that window.

        The full cache is freed once the caller lets go of `prefill`.
        """
        if analyses is None:
            analyses = self.analyse(prefill)
        caches: dict[int, CacheLayer] = {
            layer.index: SlidingLayer(layer.store, layer.rules, prefill.length, prefill.room)
            for layer in prefill.layers
            if slides(layer.rules, prefill.length)
        }
        if others := [layer for layer in prefill.layers if layer.index not in caches]:
            with without_autocast(prefill.tokens):
                made = self.make_layers(others, [analyses[layer.index] for layer in others])
            caches |= {layer.index: each for layer, each in zip(others, made, strict=True)}
        elif type(self) is not Policy:
            _warn_that_all_layers_slide()
        in_order = [caches[index] for index in sorted(caches)]
        return PolicyMemory(prefill.model, in_order, prefill.length, prefill.length + prefill.room)

    def read(self, model: LanguageModel, tokens: Tensor, costs: Costs, **options: Any) -> PolicyMemory:
        """Prefill with these `options` and compress, adding the time of each to `costs`."""
        with costs.prefilling(len(tokens)):
            prefill = self.prefill(model, tokens, **options)
        with costs.compressing():
            return self.compress(prefill)


@cache
def _warn_that_all_layers_slide() -> None:
    log.warning("Every layer has a window shorter than the context and keeps just that, so the policy does nothing.")


FULL = Policy(keep=1)


class SinksAndRecent(Policy):
    """A policy that spends some of its budget on the first tokens, and some on the latest."""

    sinks: Natural | Auto = "auto"
    recent: Count | Auto = "auto"

    paper_ends: ClassVar[tuple[int, int]]

    def ends(self, length: int) -> tuple[int, int]:
        """How many sinks and recent tokens. `auto` is the paper's, up to an eighth and a quarter of the budget."""
        budget = self.tokens or self.budget(length)
        sinks, recent = self.paper_ends
        recent = min(recent, math.ceil(budget / 4)) if self.recent == "auto" else min(self.recent, budget)
        sinks = min(sinks, math.ceil(budget / 8)) if self.sinks == "auto" else self.sinks
        return min(sinks, budget - recent), recent
