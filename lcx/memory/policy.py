"""The base classes of memory policies."""

import logging
import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from copy import copy
from functools import cache
from itertools import chain
from typing import Annotated, Any, ClassVar, Self, dataclass_transform

import torch
from pydantic import BeforeValidator, ByteSize, ConfigDict, TypeAdapter
from pydantic.dataclasses import dataclass
from torch import Tensor
from torch.utils._pytree import tree_leaves

from lcx.core.errors import UserError
from lcx.core.options import Auto, Count, Natural, Positive, Share
from lcx.generation.model import LanguageModel
from lcx.generation.prompt_format import PromptFormat
from lcx.kernels.inputs import without_autocast
from lcx.memory.costs import Costs
from lcx.memory.layer import CacheLayer, SlidingLayer, slides
from lcx.memory.memory import PolicyMemory
from lcx.memory.prefill import LayerPrefill, Prefill, prefill
from lcx.memory.storage import BytesHeld, Storage, added_on_device

log = logging.getLogger(__name__)

USUAL_KEEP = 0.3
USUAL_BYTES = 0.75  # of the full cache's: the most that `keep=auto` holds, unless the context is too short for that


def _without_unit(size: Any) -> Any:
    if not isinstance(size, str):
        return size
    try:
        return TypeAdapter(ByteSize).validate_python(size) if size[-1:].isalpha() else size
    except ValueError:
        raise ValueError("should be a share such as 0.25, or a size such as 500MB or 2GiB") from None


Size = Annotated[Positive | None, BeforeValidator(_without_unit)]


@dataclass_transform(kw_only_default=True, eq_default=False)
class Options:
    """A subclass's annotated attributes become keyword arguments, which are checked even where no runner builds it."""

    def __init_subclass__(cls) -> None:
        if "__init__" not in vars(cls):
            dataclass(cls, kw_only=True, eq=False, config=ConfigDict(extra="forbid", arbitrary_types_allowed=True))


class Policy(Options):
    """What a cache keeps and reads. This base is the full cache, and a subclass overrides `make_layer`.

    Args:
        keep: The share of the tokens that a head keeps or reads. `auto` is 0.3, or less if the device would then hold
            over three quarters of the full cache's bytes.
        tokens: Their number, which takes the place of `keep`.
        bytes: The most that a context may hold on the device, which takes the place of `keep`. Up to 1 it is a share of
            the full cache's. Otherwise it is a size, such as `"500MB"`.
    """

    keep: Share | Auto = USUAL_KEEP
    tokens: Count | None = None
    bytes: Size = None

    headroom: ClassVar[int] = 0
    """The positions that `analyse` needs behind a context."""

    @property
    def kept_share(self) -> float:
        """`keep` as a number."""
        return USUAL_KEEP if self.keep == "auto" else self.keep

    def budget(self, length: int) -> int:
        """How many of `length` tokens a head may keep or read."""
        return min(length, self.tokens or max(1, math.floor(self.kept_share * length + 1e-9)))

    def with_keep(self, keep: float) -> Self:
        """The same policy with another budget."""
        return self.with_options(keep=keep, tokens=None, bytes=None)

    def with_options(self, **options: Any) -> Self:
        other = copy(self)
        vars(other).update(options)
        return other

    def queries_needed(self, length: int) -> int:
        """How many of a context's last queries the prefill is to keep, on the host."""
        return 0

    def analyse(self, prefill: Prefill) -> Sequence[Any]:
        """For each layer, whatever does not depend on the budget, so that several budgets can share it."""
        return [None] * len(prefill.layers)

    def acts_on(self, layer: LayerPrefill) -> bool:
        """False leaves this layer the full cache."""
        return True

    def make_layer(self, layer: LayerPrefill, analysis: Any) -> CacheLayer:
        """The cache of one layer, from its part of what `analyse` returned."""
        return CacheLayer(layer.store, layer.rules)

    def make_layers(self, layers: Sequence[LayerPrefill], analyses: Sequence[Any]) -> Iterable[CacheLayer]:
        return map(self.make_layer, layers, analyses)

    def device_bytes(self, layer: LayerPrefill) -> int:
        """The most that `make_layer` will hold on the device, from which a budget in bytes becomes one in tokens."""
        return layer.store.bytes_for(layer.prefill.length)

    def within_bytes(self, allowed: float, layers: Sequence[LayerPrefill], most: float = 1) -> Self | None:
        """This policy with the highest `keep`, up to `most`, at which these layers stay within `allowed` bytes."""
        length = layers[0].prefill.length

        def size(count: int) -> int:
            return sum(map(self.with_keep(count / length).device_bytes, layers))

        count = bisect_right(range(1, max(1, math.floor(most * length + 1e-9)) + 1), allowed, key=size)
        return self.with_keep(count / length) if count else None

    def part_ends(self, length: int) -> list[int]:
        """Where each of the parts ends that are read and compressed in turn. By default a context is one part."""
        return [length]

    @torch.inference_mode()
    def prefill(
        self, model: LanguageModel, tokens: Tensor, *, room: int, protected: int = 0,
        prompt_format: PromptFormat | None = None, earlier: PolicyMemory | None = None, end: int | None = None,
    ) -> Prefill:  # fmt: skip
        """Read `tokens`, [length], or the part of them from `earlier` to `end`. `Prefill` explains the arguments."""
        queries = self.queries_needed((end or len(tokens)) - (earlier.length if earlier else 0))
        return prefill(
            model, tokens, queries=queries, room=room, protected=protected, prompt_format=prompt_format,
            earlier=earlier, end=end,
        )  # fmt: skip

    @torch.inference_mode()
    def compress(self, prefill: Prefill, analyses: Sequence[Any] | None = None) -> PolicyMemory:
        """The memory of a context, as far as it has been read. A layer with a sliding window keeps just that window.

        The full cache is freed once the caller lets go of `prefill`. Its `earlier` memory is used up.
        """
        if analyses is None:
            analyses = self.analyse(prefill)
        sliding = [layer for layer in prefill.layers if slides(layer.rules, len(prefill.context))]
        others = [layer for layer in prefill.layers if not slides(layer.rules, len(prefill.context))]
        dense = [layer for layer in others if not self.acts_on(layer)]
        own = [layer for layer in others if self.acts_on(layer)]
        if not others and type(self) is not Policy:
            _warn_that_all_layers_slide()
        with without_autocast(prefill.tokens):
            policy = self._in_tokens(own, dense, sliding) if own else FULL
            made = policy.make_layers(own, [analyses[layer.index] for layer in own])
            caches = chain(map(_sliding_layer, sliding), FULL.make_layers(dense, analyses), made)
            return _assembled(prefill, analyses, zip([*sliding, *dense, *own], caches, strict=True))

    def read(self, model: LanguageModel, tokens: Tensor, costs: Costs | None = None, **options: Any) -> PolicyMemory:
        """Prefill with these `options` and compress, part by part. The time of each is added to `costs`."""
        memory = None
        spent = Costs()
        for end in self.part_ends(len(tokens)):
            with spent.prefilling(end - (memory.length if memory else 0)):
                part = self.prefill(model, tokens, earlier=memory, end=end, **options)
            with spent.compressing(contexts=end // len(tokens)):
                memory = self.compress(part)
            del part  # before the next is read
        if costs is not None:
            costs.merge(spent)
        assert memory is not None
        return memory

    def _in_tokens(
        self, own: Sequence[LayerPrefill], dense: Sequence[LayerPrefill], sliding: Sequence[LayerPrefill]
    ) -> "Policy":
        """The policy with its budget as a share of this prefill's tokens, or as their number."""
        read = own[0].prefill
        whole = sum(map(FULL.device_bytes, own))
        if self.tokens and self.bytes:
            raise UserError("memory.tokens and memory.bytes are both budgets. Set one of them to null.")
        if self.bytes is None:
            if self.keep != "auto" or self.tokens:
                return self
            saving = self.within_bytes(USUAL_BYTES * whole, own, USUAL_KEEP)
            return saving or self.within_bytes(whole, own, USUAL_KEEP) or FULL
        spared = sum(map(FULL.device_bytes, dense))
        if self.bytes <= 1:
            allowed = self.bytes * (whole + spared)
        else:
            windows = sum(each.store.bytes_for(each.rules["window"] + each.rules.get("sinks", 0)) for each in sliding)
            fixed = windows + sum(each.nbytes for each in read.state.values())
            allowed = (self.bytes - fixed) * read.length / len(read.context)
        if fitted := self.within_bytes(allowed - spared, own):
            return fitted
        raise UserError(
            f"{type(self).__name__} cannot hold {read.length:,} tokens within memory.bytes={self.bytes:.10g}, where "
            f"the full cache takes {whole + spared:,} bytes. Raise it, or choose another policy."
        )


FULL = Policy(keep=1)


class EvictingPolicy(Policy):
    """A policy that drops tokens for good, and so can compress a context that does not fit the device once.

    Args:
        prefill_chunk: Read the context in parts of at most so many tokens, and compress each before the next is read.
    """

    prefill_chunk: Count | None = None

    def part_ends(self, length: int) -> list[int]:
        parts = math.ceil(length / (self.prefill_chunk or length))
        return [length * (part + 1) // parts for part in range(parts)]

    def device_bytes(self, layer: LayerPrefill) -> int:
        return layer.store.bytes_for(self.budget(layer.prefill.length))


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


def _sliding_layer(layer: LayerPrefill) -> SlidingLayer:
    store = layer.earlier.store.context.unpacked().joined(layer.store) if layer.earlier else layer.store
    return SlidingLayer(store, layer.rules, layer.prefill.end)


def _assembled(
    prefill: Prefill, analyses: Sequence[Any], made: Iterable[tuple[LayerPrefill, CacheLayer]]
) -> PolicyMemory:
    """Each layer takes its earlier self's place as soon as it is made, so that only one is ever held twice."""
    earlier = prefill.earlier
    layers = earlier.layers if earlier else [CacheLayer(layer.store, layer.rules) for layer in prefill.layers]
    read: Storage = {
        "kv": [*prefill.state.values(), *(tensor for store in prefill.stores for tensor in store.tensors)],
        "index": [leaf for leaf in tree_leaves(analyses) if isinstance(leaf, Tensor)],
    }
    held = BytesHeld.of([read, *(earlier.storage() if earlier else [])]).device
    peak = earlier.peak_bytes if earlier else 0
    for layer, cache_ in made:
        # Of what has been read, a layer can share only its own part.
        own: Storage = {"kv": layer.store.tensors}
        held += added_on_device([cache_.storage()], [own])
        peak = max(peak, held)
        held -= added_on_device([layers[layer.index].storage()], [own])
        layers[layer.index] = cache_
    return PolicyMemory(prefill.model, layers, prefill.end, prefill.planned_length, prefill.state, peak)


@cache
def _warn_that_all_layers_slide() -> None:
    log.warning("Every layer has a window shorter than the context and keeps just that, so the policy does nothing.")
