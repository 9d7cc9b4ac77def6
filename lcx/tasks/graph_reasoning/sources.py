"""Generated puzzles. Each follows from its split and its number alone."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from random import Random
from typing import Annotated, ClassVar, NamedTuple

from pydantic import Field
from torch import Tensor

from lcx.core.data import Data, SplitName
from lcx.core.errors import UserError
from lcx.core.options import Count, ForFit, Natural, Probability
from lcx.core.seeds import derive_seed, digest
from lcx.data.draws import FEW_ITEMS, NOT_KEPT_APART, item_seed
from lcx.tasks.graph_reasoning import chains, graphs
from lcx.tasks.graph_reasoning.graphs import Puzzle, Shape
from lcx.tasks.graph_reasoning.notation import WORDS, Prose, Symbols

Size = Annotated[int, Field(ge=1, le=100)]
EASY = graphs.path(2)
"""The least shape that takes a look-up. A small model learns that here, and hardly at all in a large graph."""
SAMPLE = 1024
"""The examples from which a strategy's mean length is taken."""


@dataclass(frozen=True, kw_only=True)
class GraphSpec:
    names: int
    length: int
    commas: bool
    shape: str
    shortest_chain: int
    longest_chain: int
    shots: str
    """Solved puzzles, for the prompt of a pretrained model."""
    items_apart: bool = False
    """Whether the weights were trained only on puzzles that no test draws. In format 1 they were not."""

    @property
    def vocabulary(self) -> int:
        return len(WORDS) + self.names


class Example(NamedTuple):
    puzzle: Puzzle
    chain: list[int]
    seed: int
    """The example's own seed, for whatever else is drawn for it."""


@dataclass(frozen=True, kw_only=True)
class GraphSource(Data[GraphSpec, "Examples"]):
    spec_type: ClassVar[type] = GraphSpec
    size_unit: ClassVar[str] = "puzzles"

    strategy: ForFit[chains.Name]
    walk_steps: ForFit[Annotated[int, Field(ge=1, le=10_000)] | None]
    shots: Annotated[Natural, Field(le=1000)]
    commas: bool
    easy_share: ForFit[Probability]
    pool: Count | None
    train_items: ForFit[Count]
    eval_items: Count

    def __post_init__(self) -> None:
        if self.names < 2 * self.shape.nodes:
            raise UserError(f"data.pool={self.pool} cannot name all {2 * self.shape.nodes} nodes. Raise it to that.")
        if self.writer.walk_steps < self.shape.distance:
            raise UserError(f"The target is {self.shape.distance} steps away. Raise task.walk_steps to that.")

    @abstractmethod
    def make_shape(self) -> Shape: ...

    @cached_property
    def shape(self) -> Shape:
        return self.make_shape()

    @cached_property
    def names(self) -> int:
        return self.pool or 2 * self.shape.nodes

    @cached_property
    def writer(self) -> chains.Strategy:
        return chains.Strategy(self.strategy, self.walk_steps or 2 * self.shape.nodes)

    @cached_property
    def spec(self) -> GraphSpec:
        longest = self.writer.most_nodes(self.shape)
        return GraphSpec(
            names=self.names,
            length=self._tokens(self.example("val", 0).puzzle, [0] * longest),
            commas=self.commas,
            shape=self.summary,
            shortest_chain=self.shape.distance + 1,
            longest_chain=longest,
            shots="".join(Prose.shot(*self.example("shots", number)[:2]) for number in range(self.shots)),
            items_apart=True,
        )

    @property
    def fingerprint(self) -> str:
        """A hash of the puzzles, so that runs with different strategies are ranked together."""
        return digest((self._draw("val", Random(derive_seed(0, "val", 0))), self.eval_items))

    @property
    def summary(self) -> str:
        return f"two copies of {self.shape.nodes} nodes and {len(self.shape.edges)} edges"

    def example(self, name: str, number: int) -> Example:
        def content(seed: int) -> Puzzle:
            return self._draw(name, Random(seed))

        # Easy puzzles are kept apart too, since an evaluation may take their shape for its own.
        fewest = self._different_puzzles(EASY if name == "train" and self._has_easy_puzzles else self.shape)
        seed = item_seed(name, number, fewest, content)
        random = Random(seed)
        puzzle = self._draw(name, random)
        return Example(puzzle, self.writer.chain(puzzle, random), seed)

    def items(self, name: SplitName) -> "Examples":
        return Examples(self, name, self._equal_tokens if name == "train" else self.eval_items)

    def expect(self, splits: Sequence[SplitName]) -> None:
        vars(self)["_is_tested"] = "test" in splits

    def adopt(self, spec: GraphSpec) -> None:
        """The mixers keep the sizes that they took from the training length."""
        vars(self)["spec"] = replace(self.spec, length=spec.length, items_apart=spec.items_apart)

    def require_unseen(self) -> None:
        are_few = self._different_puzzles(self.shape) < FEW_ITEMS
        if self._is_tested and are_few and not self.spec.items_apart:
            raise UserError(NOT_KEPT_APART)

    def require_like(self, spec: GraphSpec, *, same_data: bool) -> None:
        if self.commas != spec.commas:
            raise UserError(f"The saved model has learnt task.commas={str(spec.commas).lower()}. Keep that.")
        if self.names != spec.names:
            raise UserError(
                f"The saved model knows {spec.names} names of nodes, so set data.pool to that. To "
                "test on larger graphs, train with a larger data.pool."
            )

    def new_input(self, spec: GraphSpec, source: Path | None) -> "Examples":
        if source is not None:
            raise UserError("This task solves generated puzzles. Leave out --input, and choose them with data.* keys.")
        self.require_like(spec, same_data=False)
        return self.items("test")

    def _draw(self, name: str, random: Random) -> Puzzle:
        is_easy = name == "train" and random.random() < self.easy_share and self._has_easy_puzzles
        return graphs.draw(EASY if is_easy else self.shape, self.names, random)

    @cached_property
    def _is_tested(self) -> bool:
        return False

    @property
    def _has_easy_puzzles(self) -> bool:
        return self.easy_share > 0 and self.shape.nodes > EASY.nodes

    def _different_puzzles(self, shape: Shape) -> int:
        """The ways to name the nodes, and to order the edges, their ends and the targets."""
        edges = 2 * len(shape.edges)
        return math.perm(self.names, 2 * shape.nodes) * math.factorial(edges) * 2 ** (edges + 1)

    def _tokens(self, puzzle: Puzzle, chain: list[int]) -> int:
        return len((symbols := Symbols(self.commas)).prompt(puzzle) + symbols.solution(chain, puzzle.answer))

    @cached_property
    def _equal_tokens(self) -> int:
        """As many examples as hold the tokens of `train_items` shortest paths."""
        sample = [self.example("train", number) for number in range(min(SAMPLE, self.train_items))]
        least = sum(self._tokens(puzzle, chains.shortest(puzzle)) for puzzle, _, _ in sample)
        return max(1, round(self.train_items * least / sum(self._tokens(puzzle, chain) for puzzle, chain, _ in sample)))


@dataclass(frozen=True)
class Examples:
    source: GraphSource
    name: SplitName
    count: int

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, ids: Tensor) -> tuple[Example, ...]:
        return tuple(self.source.example(self.name, number) for number in ids.tolist())


@dataclass(frozen=True, kw_only=True)
class Bridge(GraphSource):
    depth: Size
    short: Size
    long: Size
    dead_end: Annotated[Natural, Field(le=100)]

    def make_shape(self) -> Shape:
        if self.long <= self.short:
            raise UserError(f"data.long={self.long} must be more than data.short={self.short}.")
        return graphs.bridge(self.depth, self.short, self.long, self.dead_end)


@dataclass(frozen=True, kw_only=True)
class TwoPath(GraphSource):
    length: Size

    def make_shape(self) -> Shape:
        return graphs.path(self.length)
