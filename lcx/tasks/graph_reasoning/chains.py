"""The paper's four chains of thought. Each leads from a puzzle's start to its answer."""

from collections import deque
from dataclasses import dataclass
from random import Random
from statistics import fmean
from typing import Literal, NamedTuple

from lcx.tasks.graph_reasoning.graphs import Puzzle, Shape

Name = Literal["shortest", "path", "dfs", "walk"]


@dataclass(frozen=True)
class Strategy:
    name: Name
    walk_steps: int

    def chain(self, puzzle: Puzzle, random: Random) -> list[int]:
        if self.name == "shortest":
            return shortest(puzzle)
        if self.name == "walk":
            return walk(puzzle, self.walk_steps, random)
        found = search(puzzle, random)
        return found.stack if self.name == "path" else found.visited

    def most_nodes(self, shape: Shape) -> int:
        """No chain has more."""
        steps = {"shortest": shape.distance, "path": shape.longest_path, "walk": self.walk_steps}
        return 1 + steps.get(self.name, shape.nodes - 1)


class Search(NamedTuple):
    visited: list[int]
    """The nodes, in the order of their first visits."""
    stack: list[int]


def search(puzzle: Puzzle, random: Random) -> Search:
    """Depth first: on to any neighbour that is new, or else one step back."""
    visited = {puzzle.start: None}
    stack = [puzzle.start]
    while stack[-1] not in puzzle.targets:
        if new := [node for node in puzzle.neighbours[stack[-1]] if node not in visited]:
            stack.append(random.choice(new))
            visited[stack[-1]] = None
        else:
            stack.pop()
    return Search(list(visited), stack)


def shortest(puzzle: Puzzle) -> list[int]:
    onward = {puzzle.answer: puzzle.answer}
    queue = deque([puzzle.answer])
    while puzzle.start not in onward:
        node = queue.popleft()
        new = [other for other in puzzle.neighbours[node] if other not in onward]
        onward |= dict.fromkeys(new, node)
        queue += new
    chain = [puzzle.start]
    while chain[-1] != puzzle.answer:
        chain.append(onward[chain[-1]])
    return chain


def walk(puzzle: Puzzle, steps: int, random: Random) -> list[int]:
    """A random walk, given that it meets the answer within `steps`."""
    neighbours = puzzle.neighbours
    chances = [{node: float(node == puzzle.answer) for node in neighbours}]  # of meeting it, by the steps that are left
    for _ in range(steps - 1):
        onward = {node: fmean([chances[-1][other] for other in others]) for node, others in neighbours.items()}
        chances.append(onward | {puzzle.answer: 1.0})
    chain = [puzzle.start]
    while chain[-1] != puzzle.answer:
        chance = chances.pop()
        others = neighbours[chain[-1]]
        chain += random.choices(others, [chance[other] for other in others])
    return chain
