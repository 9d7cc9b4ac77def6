"""The quantised cache, which saves bytes and drops no token."""

from collections.abc import Sequence
from typing import Self, get_args

import torch
from torch import Tensor

from lcx.core.options import Auto, Share
from lcx.memory.prefill import LayerPrefill
from lcx.memory.quantised_store import Bits
from lcx.memory.scoring import ScoringPolicy


class Quantised(ScoringPolicy):
    """Liu et al., "KIVI: A Tuning-Free Asymmetric 2bit Quantization for KV Cache", ICML 2024, arXiv 2402.02750.

    The policy keeps every token of the context, quantised to `bits` bits. Unlike the paper, lcx quantises a token's
    value with one range for the whole head, and leaves only the tokens after the context unquantised. A `keep` below 1
    drops the oldest tokens, except the first.
    """

    keep: Share | Auto = 1.0
    bits: Bits | None = 4

    def queries_needed(self, length: int) -> int:
        return 0

    def score(self, layer: LayerPrefill) -> Tensor:
        return layer.positions.double().masked_fill(layer.positions == 0, torch.inf)

    def within_bytes(self, allowed: float, layers: Sequence[LayerPrefill], most: float = 1) -> Self | None:
        """A budget in bytes chooses the bits: the most at which `keep` fits."""
        choices = (self.with_keep(self.kept_share).with_options(bits=bits) for bits in (None, *get_args(Bits)))
        return next((each for each in choices if sum(map(each.device_bytes, layers)) <= allowed), None)
