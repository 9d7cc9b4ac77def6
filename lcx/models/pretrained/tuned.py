"""A pretrained model as an earlier run has fine-tuned it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from torch import Tensor

from lcx.core.content_hash import content_hash
from lcx.core.errors import UserError
from lcx.core.seeds import digest
from lcx.models.pretrained.hub import Source


@dataclass(frozen=True, kw_only=True)
class Tuned:
    """What the runner has read from a run of `lm` that a model's option names.

    Attributes:
        source: The model that the run started from.
        source_hash: The identity that it had then, if the run recorded one.
        lora_rank: The rank of the adapter that the run added, if it added one.
        dtype: The type of its weights.
        length: The length that it was trained at, from which a mixer's `auto` sizes follow.
        mixer: Its mixer's options, with the choice under "name".
        read_weights: Returns the part of a `Pretrained`'s `state_dict` that the run saved.
    """

    source: Source
    source_hash: str | None
    lora_rank: int | None
    dtype: str
    length: int
    mixer: dict[str, Any]
    read_weights: Callable[[], dict[str, Tensor]]

    @property
    def has_stock_attention(self) -> bool:
        """Whether its mixer computes what the model's own attention does."""
        stock = {"name": "dense", "positions": "auto", "qk_norm": False}
        return "_target_" not in self.mixer and stock.items() <= self.mixer.items()

    def identity(self, weights: Mapping[str, Tensor]) -> str:
        """A hash of `weights`, of the model that they change, and of all else that decides the logits."""
        base = self.source.hashes("name").get("name")
        if base and self.source_hash and base != self.source_hash:
            raise UserError(
                f"What {self.source.key}, {self.source.name}, holds has changed since it was tuned. Restore it."
            )
        base = self.source_hash or base or self.source.name
        return digest([content_hash([weights]), base, self.length, sorted(self.mixer.items())])


NOT_TUNED: Mapping[str, Tuned] = MappingProxyType({})


def source_of(option: str, tuned: Mapping[str, Tuned], named: Source) -> Source:
    """Where an option's network and tokenizer come from: the model behind its run, or else the `named` one."""
    return tuned[option].source if option in tuned else named
