"""Accuracy over the length of a chain and the number of chains, beside that of a random search."""

from collections.abc import Sequence
from functools import cached_property
from random import Random
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from lcx.core.data import SplitName
from lcx.core.item_scores import ItemScores
from lcx.core.metrics import Directions
from lcx.core.scorer import Scorer
from lcx.core.seeds import derive_seed
from lcx.tasks.graph_reasoning import figures
from lcx.tasks.graph_reasoning.chains import search
from lcx.tasks.graph_reasoning.notation import Reply
from lcx.tasks.graph_reasoning.sources import Example, GraphSpec
from lcx.tasks.graph_reasoning.voting import Chains, Verdict

MAX_BUDGETS = 48


class Attempt(NamedTuple):
    replies: list[Reply]
    """The greedy one, and then those that were sampled."""
    losses: list[float]
    """The loss at each token of the strategy's own solution."""


def random_searches(example: Example, count: int, seed: int) -> list[Reply]:
    random = Random(derive_seed(seed, example.seed))
    return [Reply(chain := search(example.puzzle, random).visited, chain[-1]) for _ in range(count)]


class ChainScorer(Scorer[Sequence[Example], list[Attempt]]):
    directions: ClassVar[Directions] = {
        "chain_nodes": None,
        "evidence*": "higher",
        "decision": "higher",
        "majority": "higher",
        "best_of_n": "higher",
    }

    def __init__(self, name: SplitName, spec: GraphSpec, budget: int) -> None:
        self.name = name
        self.spec = spec
        self.budget = budget
        self.verdicts: dict[str, list[list[Verdict]]] = {name: [], **({"baseline": []} if name == "test" else {})}
        self.losses: list[list[float]] = []

    def add(self, batch: Sequence[Example], output: list[Attempt]) -> None:
        for example, (own, losses) in zip(batch, output, strict=True):
            self.losses.append(losses)
            for reasoner, verdicts in self.verdicts.items():
                replies = own if reasoner == self.name else random_searches(example, len(own), seed=-1)
                verdicts.append([Verdict.on(reply, example.puzzle) for reply in replies])

    def finish(self) -> dict[str, float]:
        metrics = {f"{self.name}/loss": float(np.concatenate(self.losses).mean())} if any(self.losses) else {}
        for reasoner, verdicts in self.verdicts.items():
            metrics |= {f"{reasoner}/{key}": float(value) for key, value in self._metrics(verdicts).items()}
        return metrics

    def item_scores(self) -> dict[str, ItemScores]:
        verdicts = self.verdicts[self.name]
        greedy = Chains.of([each[:1] for each in verdicts]).by_puzzle(self.budget)
        values = {name: greedy[name] for name in ("evidence", "decision")}
        if len(verdicts[0]) > 1:
            sampled = _sampled(verdicts).by_puzzle(self.budget)
            values |= {name: sampled[name] for name in ("majority", "best_of_n")}
            values["evidence_sampled"] = sampled["evidence"]
        loss = ItemScores.of_sums([sum(each) for each in self.losses], [len(each) for each in self.losses])
        return {name: ItemScores(each) for name, each in values.items()} | {"loss": loss}

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"scaling": self._scaling}

    def figures(self) -> dict[str, Figure]:
        return {"scaling": figures.scaling(self._scaling, self.spec.shape)}

    def _metrics(self, verdicts: list[list[Verdict]]) -> dict[str, float]:
        greedy = Chains.of([each[:1] for each in verdicts])
        budget = self.budget
        count = len(verdicts[0]) - 1
        metrics = {
            "evidence": greedy.evidence(budget),
            "decision": greedy.decision(budget),
            "chain_nodes": greedy.nodes.clip(max=budget).mean(),
            "undecided": np.mean((greedy.vote == 0) & (greedy.nodes <= budget)),
        }
        if count:
            sampled = _sampled(verdicts)
            metrics |= {
                "evidence_sampled": sampled.evidence(budget),
                "majority": sampled.majority(count, budget),
                "best_of_n": sampled.best_of(count, budget),
            }
        return metrics

    @cached_property
    def _scaling(self) -> pd.DataFrame:
        most = len(self.verdicts[self.name][0]) - 1
        counts = sorted({most, *(2**power for power in range(most.bit_length()))})
        least = min(self.spec.shortest_chain - 1, self.budget)
        budgets = np.unique(np.linspace(least, self.budget, MAX_BUDGETS).round().astype(int))
        sampled = {"model": _sampled(self.verdicts[self.name]), "random search": _sampled(self.verdicts["baseline"])}
        return pd.DataFrame(
            {
                "reasoner": reasoner,
                "budget": budget,
                "chains": count,
                "total_nodes": budget * count,
                "evidence": chains.evidence(budget),
                "majority": chains.majority(count, budget),
                "best_of_n": chains.best_of(count, budget),
            }
            for reasoner, chains in sampled.items()
            for budget in budgets
            for count in counts
        )


def _sampled(verdicts: list[list[Verdict]]) -> Chains:
    return Chains.of([each[1:] for each in verdicts])
