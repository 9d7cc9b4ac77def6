"""From single chains to the accuracy of several together."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.stats import binom

from lcx.tasks.graph_reasoning.graphs import Puzzle
from lcx.tasks.graph_reasoning.notation import Reply


class Verdict(NamedTuple):
    nodes: int
    is_proof: bool
    vote: int
    """1 for the answer, -1 for the decoy, and 0 for anything else."""

    @classmethod
    def on(cls, reply: Reply, puzzle: Puzzle) -> Self:
        vote = 1 if reply.decision == puzzle.answer else -(reply.decision in puzzle.targets)
        return cls(len(reply.chain), puzzle.is_proved_by(reply.chain), vote)


@dataclass(frozen=True)
class Chains:
    """The fields of `Verdict`, each [puzzles, chains].

    A chain of more than `budget` nodes is cut off: it proves nothing, and its decision is a guess. Guesses and ties
    count at their expectation, so no coin adds noise. Each disjoint group of `count` chains is one trial.
    """

    nodes: np.ndarray
    is_proof: np.ndarray
    vote: np.ndarray

    @classmethod
    def of(cls, verdicts: list[list[Verdict]]) -> Self:
        return cls(*np.array(verdicts).transpose(2, 0, 1))

    def evidence(self, budget: int) -> float:
        return self._proofs(budget).mean()

    def decision(self, budget: int) -> float:
        return self._decisions(budget).mean()

    def best_of(self, count: int, budget: int) -> float:
        """A chain that passes the evidence check gives the answer. With none, guess."""
        return self._best_of(count, budget).mean()

    def majority(self, count: int, budget: int) -> float:
        return self._majorities(count, budget).mean()

    def by_puzzle(self, budget: int) -> dict[str, np.ndarray]:
        """Each of those four scores, [puzzles], with all of a puzzle's chains as one trial."""
        count = self.nodes.shape[1]
        return {
            "evidence": self._proofs(budget).mean(1),
            "decision": self._decisions(budget).mean(1),
            "best_of_n": self._best_of(count, budget),
            "majority": self._majorities(count, budget),
        }

    def _decisions(self, budget: int) -> np.ndarray:
        return np.where(self.nodes > budget, 0.5, self.vote > 0)

    def _best_of(self, count: int, budget: int) -> np.ndarray:
        return np.where(_sums(self._proofs(budget), count), 1, 0.5)

    def _majorities(self, count: int, budget: int) -> np.ndarray:
        is_cut = self.nodes > budget
        lead = _sums(self.vote * ~is_cut, count)
        guesses = _sums(is_cut, count)
        to_tie = (guesses - lead) / 2  # the right guesses that it takes
        return binom.sf(to_tie, guesses, 0.5) + binom.pmf(to_tie, guesses, 0.5) / 2

    def _proofs(self, budget: int) -> np.ndarray:
        return self.is_proof * (self.nodes <= budget)


def _sums(values: np.ndarray, count: int) -> np.ndarray:
    return values[:, : values.shape[1] // count * count].reshape(-1, count).sum(1)
