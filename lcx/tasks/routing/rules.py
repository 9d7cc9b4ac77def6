"""The rules that choose between the two models, and the thresholds at which each is tried."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import torch
from torch import Tensor

from lcx.core.seeds import derive_seed
from lcx.generation.model import Tokens
from lcx.models.pair import Pair
from lcx.models.thresholds import Rule
from lcx.tasks.routing.decoding import Proposals


class Setting(NamedTuple):
    rule: Rule | Literal["small", "large"]
    aim: str
    """`chosen`, or else the share of tokens that the threshold routed on validation."""
    threshold: float


SMALL = Setting("small", "chosen", math.inf)
LARGE = Setting("large", "chosen", 0)


@dataclass(frozen=True, kw_only=True)
class RoutingRules:
    """The router and its two baselines, entropy and chance, each with its thresholds."""

    pair: Pair
    recall: float
    threshold: float | None
    shares: Sequence[float]
    seed: int

    def chosen(self, rule: Rule) -> Setting:
        """A rule's threshold. The router's follows from the recall, and the others route as many tokens as it does."""
        tables = self.pair.thresholds
        own = tables.for_recall(self.recall) if self.threshold is None else self.threshold
        return Setting(rule, "chosen", own if rule == "router" else tables.for_share(rule, tables.share_at(own)))

    def to_compare(self) -> list[Setting]:
        curves = [
            Setting(rule, f"{share:g}", self.pair.thresholds.for_share(rule, share))
            for rule in get_args(Rule)
            for share in dict.fromkeys(self.shares)
        ]
        return [SMALL, LARGE, *map(self.chosen, get_args(Rule)), *curves]

    def chances(self, proposals: Proposals) -> Tensor:
        """The router's probability that each proposal is divergent."""
        return self.pair(proposals.token, proposals.hidden, proposals.top_logits).double().sigmoid()

    def route(self, setting: Setting, proposals: Proposals, texts: list[Tokens]) -> Tensor:
        if setting.rule == "random":  # by the text, so that it does not matter which others share its batch
            scores = torch.tensor([derive_seed(self.seed, *text) / 2**63 for text in texts], dtype=torch.float64)
        else:
            scores = self.chances(proposals) if setting.rule == "router" else proposals.entropy.double()
        return scores >= setting.threshold
