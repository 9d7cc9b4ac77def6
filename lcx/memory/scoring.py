"""The contract of a policy that evicts by a score."""

from collections.abc import Iterator, Sequence
from typing import Any

from torch import Tensor

from lcx.core.errors import UserError
from lcx.memory.layer import CacheLayer
from lcx.memory.policy import EvictingPolicy
from lcx.memory.prefill import LayerPrefill, Prefill
from lcx.memory.quantised_store import Bits, QuantisedKV
from lcx.memory.rows import best, marked
from lcx.memory.store import PackedKV


class ScoringPolicy(EvictingPolicy):
    """A policy that compresses a context once, keeping the tokens with the highest scores in each head.

    A subclass defines `score`. Any annotated attribute, as in `power: float = 2.0`, becomes one of its options. The
    tokens that follow the context are all kept. They do not count towards the budget, and are not quantised.
    """

    bits: Bits | None = None
    """The bits to which the kept keys and values are quantised: 8, 4 or 2. None keeps the model's dtype."""

    def __post_init__(self) -> None:
        if type(self).score is ScoringPolicy.score:
            raise UserError(f"{type(self).__name__} must define score(self, layer), which returns [key heads, tokens].")

    def score(self, layer: LayerPrefill) -> Tensor:
        """A score for each token of the context, [key heads, tokens]. The highest are kept.

        Args:
            layer: One layer's `keys`, `values`, `queries`, `positions` and `index`.
        """
        raise NotImplementedError

    def queries_needed(self, length: int) -> int:
        """Return how many of the context's last queries `score` reads. The default is all, and fewer save memory."""
        return length

    def select(self, scores: Sequence[Tensor], prefill: Prefill) -> Sequence[Tensor]:
        """Choose the tokens to keep from each layer's scores. Return boolean masks of the same shapes."""
        return [marked(best(each, self.budget(prefill.length)), prefill.length) for each in scores]

    def analyse(self, prefill: Prefill) -> list[Tensor]:
        return [self._checked_score(layer) for layer in prefill.layers]

    def device_bytes(self, layer: LayerPrefill) -> int:
        if self.bits is None:
            return super().device_bytes(layer)
        return QuantisedKV.bytes_for(layer.store, self.budget(layer.prefill.length), self.bits)

    def make_layers(self, layers: Sequence[LayerPrefill], analyses: Sequence[Tensor]) -> Iterator[CacheLayer]:
        prefill = layers[0].prefill
        policy = self
        if self.tokens and prefill.length < len(prefill.context):  # each part has its share of them
            policy = self.with_keep(min(1, self.tokens / len(prefill.context)))
        for layer, kept in zip(layers, policy.select(analyses, prefill), strict=True):
            yield CacheLayer(self._packed(layer, kept), layer.rules)

    def _packed(self, layer: LayerPrefill, kept: Tensor) -> PackedKV | QuantisedKV:
        plain = layer.store.keeping(kept.to(layer.keys.device))
        store: Any = plain if self.bits is None else QuantisedKV.of(plain, self.bits)
        return layer.earlier.store.context.joined(store) if layer.earlier else store

    def _checked_score(self, layer: LayerPrefill) -> Tensor:
        scores = self.score(layer)
        wanted = list(layer.positions.shape)
        if not isinstance(scores, Tensor):
            fault = f"a value of type {type(scores).__name__}"
        elif list(scores.shape) != wanted:
            fault = f"the shape {list(scores.shape)}"
        elif scores.isnan().any():
            fault = "NaN"
        else:
            return scores if scores.is_floating_point() else scores.double()
        raise UserError(
            f"{type(self).__name__}.score returned {fault} for layer {layer.index}. It must return a tensor of the "
            f"shape [key heads, tokens], here {wanted}, with no NaN."
        )
