"""The puzzles: two copies of one shape, and the question which of two targets lies in the start's copy."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count, islice, pairwise
from random import Random

Edge = tuple[int, int]


@dataclass(frozen=True)
class Shape:
    """One copy. Its nodes count from 0, which is the start."""

    edges: list[Edge]
    target: int
    distance: int
    longest_path: int
    """The number of edges from the start to the target."""

    @cached_property
    def nodes(self) -> int:
        return 1 + max(map(max, self.edges))


def bridge(depth: int, short: int, long: int, dead_end: int) -> Shape:
    """From each junction a short and a long path lead to the next, and a dead end leads nowhere.

    There are `depth` such segments, as in the authors' code and their probabilities. The paper's text has one fewer.
    """
    fresh = count(depth + 1)
    edges = list[Edge]()
    for junction in range(depth):
        for length in (short, long):
            edges += pairwise([junction, *islice(fresh, length - 1), junction + 1])
        edges += pairwise([junction, *islice(fresh, dead_end)])
    return Shape(edges, depth, depth * short, depth * long)


def path(length: int) -> Shape:
    return Shape(list(pairwise(range(length + 1))), length, length, length)


@dataclass(frozen=True)
class Puzzle:
    edges: list[Edge]
    start: int
    targets: tuple[int, int]
    answer: int

    @cached_property
    def neighbours(self) -> dict[int, list[int]]:
        found: dict[int, list[int]] = {}
        for one, other in self.edges:
            found.setdefault(one, []).append(other)
            found.setdefault(other, []).append(one)
        return found

    def is_proved_by(self, chain: Sequence[int]) -> bool:
        """The evidence check: from the start to a target, with each node beside some earlier one."""
        within_reach: set[int] = set()
        for place, node in enumerate(chain):
            if not (node in within_reach if place else node == self.start):
                return False
            within_reach.update(self.neighbours[node])
        return bool(chain) and chain[-1] in self.targets


def draw(shape: Shape, pool: int, random: Random) -> Puzzle:
    """The nodes' names, and the order of the edges, of their ends and of the targets, would each give it away."""
    names = random.sample(range(pool), 2 * shape.nodes)
    copies = names[: shape.nodes], names[shape.nodes :]

    def either_way(one: int, other: int) -> Edge:
        return (one, other) if random.random() < 0.5 else (other, one)

    edges = [either_way(copy[one], copy[other]) for copy in copies for one, other in shape.edges]
    random.shuffle(edges)
    answer, decoy = (copy[shape.target] for copy in copies)
    return Puzzle(edges, names[0], either_way(answer, decoy), answer)
