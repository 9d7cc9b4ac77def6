"""The contract of a policy that evicts by a score."""

from collections.abc import Sequence

from torch import Tensor

from lcx.core.errors import UserError
from lcx.memory.layer import CacheLayer
from lcx.memory.policy import Policy
from lcx.memory.prefill import LayerPrefill, Prefill
from lcx.memory.rows import best, marked


class ScoringPolicy(Policy):
    """A policy that compresses a context once, keeping the tokens with the highest scores in each head.

    A subclass defines `score`. Any annotated attribute, as in `power: float = 2.0`, becomes one of its options beside
    `keep` and `tokens`. The tokens that follow the context are kept beside the budget.
    """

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
        """All of the queries, by default. A policy that reads fewer saves the host's memory by saying so here."""
        return length

    def select(self, scores: Sequence[Tensor], prefill: Prefill) -> Sequence[Tensor]:
        """From each layer's scores to the tokens that it keeps, as a mask of the same shape."""
        return [marked(best(each, self.budget(prefill.length)), prefill.length) for each in scores]

    def analyse(self, prefill: Prefill) -> list[Tensor]:
        return [self._checked_score(layer) for layer in prefill.layers]

    def make_layers(self, layers: Sequence[LayerPrefill], analyses: Sequence[Tensor]) -> list[CacheLayer]:
        prefill = layers[0].prefill
        return [
            CacheLayer(layer.store.keeping(kept.to(layer.keys.device), prefill.room), layer.rules)
            for layer, kept in zip(layers, self.select(analyses, prefill), strict=True)
        ]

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
