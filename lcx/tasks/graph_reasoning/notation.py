"""Puzzles and their solutions as tokens: the paper's own for a new model, and text for a pretrained one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, NamedTuple, Protocol

from lcx.generation.model import Tokens
from lcx.tasks.graph_reasoning.graphs import Puzzle

WORDS = ("BOS", "EOS", "graph", "task", "work", "decision", "to", "or", ":", "[", "]", "/", ",")


class Reply(NamedTuple):
    chain: list[int]
    decision: int | None
    """None if the reply does not parse to its end."""


class Notation(Protocol):
    def prompt(self, puzzle: Puzzle) -> Tokens: ...

    def solution(self, chain: Sequence[int], decision: int) -> Tokens: ...

    def is_done(self, written: Tokens) -> bool: ...

    def parse(self, written: Tokens) -> Reply: ...


@dataclass(frozen=True)
class Symbols:
    """A token for each of `WORDS`, and then one for each name of a node."""

    commas: bool
    """After each edge. The paper has none, so that its model must count to tell which two nodes form an edge."""

    def prompt(self, puzzle: Puzzle) -> Tokens:
        comma = _encode("," * self.commas)
        first, second = puzzle.targets
        edges = [token for one, other in puzzle.edges for token in (len(WORDS) + one, len(WORDS) + other, *comma)]
        return _encode("BOS graph : [") + edges + _encode("] task :", puzzle.start, "to", first, "or", second, "/")

    def solution(self, chain: Sequence[int], decision: int) -> Tokens:
        return _encode("work : [", *chain, "] decision : [", decision, "] EOS")

    def is_done(self, written: Tokens) -> bool:
        return WORDS.index("EOS") == written[-1]

    def parse(self, written: Tokens) -> Reply:
        if written[: len(opening := _encode("work : ["))] != opening:
            return Reply([], None)
        nodes = [token - len(WORDS) for token in written[len(opening) :]]
        chain = list(takewhile(lambda node: node >= 0, nodes))
        decision = max([-1, *nodes[-3:]])
        return Reply(chain, decision if decision >= 0 and written == self.solution(chain, decision) else None)


def _encode(*parts: str | int) -> Tokens:
    return [
        token
        for part in parts
        for token in (map(WORDS.index, part.split()) if isinstance(part, str) else [len(WORDS) + part])
    ]


class Prose:
    """An instruction and some solved puzzles, in the tokens of one of transformers' tokenizers."""

    INSTRUCTION = "Follow the edges from the start until you reach one of the two targets.\n\n"
    REPLY = re.compile(r"((?: [0-9]+)*)(?:\nDecision: ([0-9]+)\n)?")

    def __init__(self, tokenizer: Any, shots: str) -> None:
        self.tokenizer = tokenizer
        self.opening = self.INSTRUCTION + shots

    @staticmethod
    def shot(puzzle: Puzzle, chain: Sequence[int]) -> str:
        return f"{_question(puzzle)}{_answer(chain, puzzle.answer)}\n"

    def prompt(self, puzzle: Puzzle) -> Tokens:
        return self.tokenizer.encode(self.opening + _question(puzzle), verbose=False)

    def solution(self, chain: Sequence[int], decision: int) -> Tokens:
        """Tokenised behind the prompt's last word, since some tokenizers add a space to the start of a text."""
        alone, joined = self.tokenizer(
            ["Work:", "Work:" + _answer(chain, decision)], add_special_tokens=False
        ).input_ids
        return joined[len(alone) :]

    def is_done(self, written: Tokens) -> bool:
        return self.tokenizer.decode(written).count("\n") >= 2

    def parse(self, written: Tokens) -> Reply:
        found = self.REPLY.match(" " + self.tokenizer.decode(written).lstrip(" "))
        chain, decision = found.groups() if found else ("", None)
        return Reply(list(map(int, chain.split())), int(decision) if decision else None)


def _question(puzzle: Puzzle) -> str:
    edges = ", ".join(f"{one}-{other}" for one, other in puzzle.edges)
    first, second = puzzle.targets
    return f"Edges: {edges}\nStart: {puzzle.start}\nTargets: {first} or {second}\nWork:"


def _answer(chain: Sequence[int], decision: int) -> str:
    return f" {' '.join(map(str, chain))}\nDecision: {decision}\n"
