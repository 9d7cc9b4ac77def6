"""The hierarchical search over orders."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

Block = tuple[int, ...]
Order = tuple[Block, ...]
Ranking = Callable[[int, Sequence[Order], Sequence[Order]], list[float]]
"""From the round, the orders to write probes from, and the candidates, to the candidates' scores on probes."""

MAX_MISSES = 200


@dataclass(frozen=True, kw_only=True)
class Hido:
    """He et al., "Hierarchical Demonstration Order Optimization for Many-shot In-Context Learning", NeurIPS 2025.

    In a round, each cluster's inner order is searched with the others as the last round left them, and then the order
    of the clusters. The paper gives no numbers of rounds, candidates and orders kept, so the defaults are ours. It
    shuffles a tenth of a cluster, which in a small cluster is a single swap, and our default is half.
    """

    rounds: int
    candidates: int
    """The orders tried beside the incumbent. The other orders that were kept count among them."""
    keep: int
    shuffled_share: float
    within: bool
    between: bool

    def budget(self, clusters: int, *, same_probes: bool) -> int:
        """The most orders that a search scores. With the `same_probes` in a round, the incumbent is scored once."""
        between = math.factorial(clusters) if self.between and clusters > 1 else 0
        incumbents = 1 if same_probes else clusters
        return self.rounds * (self.within * (incumbents + clusters * self.candidates) + between)

    def search(self, start: Order, ranking: Ranking, random: np.random.Generator) -> Order:
        best = start
        kept = {frozenset(block): [block] for block in start}
        for round_ in range(self.rounds):
            rank = partial(ranking, round_)
            if self.within:
                for place, block in enumerate(best):
                    kept[frozenset(block)] = self._search_within(best, place, kept[frozenset(block)], rank, random)
                best = tuple(kept[frozenset(block)][0] for block in best)
            if self.between and len(best) > 1:
                orders = list(itertools.permutations(best))  # in this order, each shares the most with the last
                best = orders[int(np.argmax(rank(orders, orders)))]
        return best

    def _search_within(
        self, order: Order, place: int, kept: list[Block], rank: Callable[..., list[float]], random: np.random.Generator
    ) -> list[Block]:
        def whole(blocks: Sequence[Block]) -> list[Order]:
            return [(*order[:place], block, *order[place + 1 :]) for block in blocks]

        if len(kept[0]) == 1:
            return kept
        blocks = dict.fromkeys(kept)
        for parent in itertools.islice(itertools.cycle(kept), self.candidates + MAX_MISSES):
            if len(blocks) > self.candidates:
                break
            blocks.setdefault(perturbed(parent, self.shuffled_share, random))
        tried = list(blocks)
        scores = np.array(rank(whole(kept), whole(tried)))
        return [tried[at] for at in np.argsort(-scores, kind="stable")[: self.keep]]


def perturbed(block: Block, share: float, random: np.random.Generator) -> Block:
    """The block with that share of its entries, and at least two, shuffled among their places."""
    places = random.choice(len(block), max(2, round(share * len(block))), replace=False)
    moved = np.array(block)
    moved[np.sort(places)] = moved[places]
    return tuple(moved.tolist())
