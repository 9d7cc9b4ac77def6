"""The graphs, the chains and the votes, against closed forms and enumeration."""

from collections import Counter
from fractions import Fraction
from itertools import product
from math import prod
from random import Random

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, shortest_path
from scipy.stats import chisquare

from lcx.models.pretrained import toy
from lcx.tasks.graph_reasoning import chains, graphs
from lcx.tasks.graph_reasoning.notation import WORDS, Prose, Reply, Symbols
from lcx.tasks.graph_reasoning.voting import Chains, Verdict


def bridge(depth, seed=0):
    shape = graphs.bridge(depth, 3, 5, 3)
    return graphs.draw(shape, 2 * shape.nodes, Random(seed))


def matrix_of(puzzle):
    return coo_array((np.ones(len(puzzle.edges)), np.array(puzzle.edges).T), shape=[len(puzzle.neighbours)] * 2)


@pytest.mark.parametrize("depth", [1, 3, 5])
def test_a_bridge_has_the_papers_counts(depth):
    puzzle, symbols = bridge(depth), Symbols(commas=False)
    count, copies = connected_components(matrix_of(puzzle), directed=False)
    assert (count, np.bincount(copies).tolist(), len(puzzle.edges)) == (2, [10 * depth + 1] * 2, 22 * depth)
    distances = shortest_path(matrix_of(puzzle).tocsr(), directed=False, indices=puzzle.start)
    assert (distances[puzzle.answer], max(distances[list(puzzle.targets)])) == (3 * depth, np.inf)
    chain = chains.shortest(puzzle)
    assert (len(chain), len(symbols.prompt(puzzle))) == (3 * depth + 1, 44 * depth + 13)
    assert len(symbols.solution(chain, puzzle.answer)) == 10 + len(chain)


@pytest.mark.parametrize(("commas", "edges"), [(False, "3 0 2 1"), (True, "3 0 , 2 1 ,")])
def test_the_tokens_spell_the_papers_prompt(commas, edges):
    tokens = Symbols(commas).prompt(graphs.Puzzle([(3, 0), (2, 1)], 0, (1, 3), 3))
    assert " ".join([*WORDS, *"0123"][token] for token in tokens) == f"BOS graph : [ {edges} ] task : 0 to 1 or 3 /"


@pytest.mark.parametrize("make", [lambda: Symbols(commas=False), lambda: Prose(toy.tokenizer(), "")])
def test_a_solution_parses_back_and_a_broken_one_decides_nothing(make):
    notation, chain = make(), [12, 0, 7]
    written = notation.solution(chain, 7)
    assert notation.parse(written) == Reply(chain, 7)
    assert [notation.is_done(written[:end]) for end in range(1, len(written) + 1)].index(True) == len(written) - 1
    assert {notation.parse(written[:end]).decision for end in range(1, len(written))} == {None}
    assert notation.parse(written[::-1]).decision is None


def test_no_order_gives_the_answer_away():
    puzzles = [bridge(1, seed) for seed in range(1000)]
    for is_so in (
        lambda it: it.targets[0] == it.answer,
        lambda it: it.answer == min(it.targets),
        lambda it: next(edge[0] == it.start for edge in it.edges if it.start in edge),
        lambda it: next(it.answer in edge for edge in it.edges if {*edge} & {*it.targets}),
    ):
        assert np.mean(list(map(is_so, puzzles))) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("name", ["shortest", "path", "dfs", "walk"])
@pytest.mark.parametrize("shape", [graphs.bridge(2, 3, 5, 3), graphs.path(4)], ids=["bridge", "two_path"])
def test_every_chain_is_a_proof_and_none_with_a_node_of_the_other_copy(name, shape):
    strategy = chains.Strategy(name, walk_steps=12)
    for seed in range(20):
        puzzle = graphs.draw(shape, 50, random := Random(seed))
        chain, (decoy,) = strategy.chain(puzzle, random), {*puzzle.targets} - {puzzle.answer}
        assert puzzle.is_proved_by(chain)
        assert len(chain) <= strategy.most_nodes(shape)
        spoilt = [[*chain[:at], decoy, *chain[at:]] for at in range(len(chain) + 1)]
        assert not any(map(puzzle.is_proved_by, [*spoilt, chain[1:], chain[:-1], [], [*chain[:-1], 999, chain[-1]]]))


def every_search(puzzle):
    """Each outcome with its exact chance, found by replaying the search with every sequence of choices."""

    class Scripted:
        def __init__(self, script):
            self.script, self.ways = script, []

        def choice(self, options):
            if len(self.ways) == len(self.script):
                scripts.extend([*self.script, other] for other in range(1, len(options)))
                self.script = [*self.script, 0]
            self.ways.append(len(options))
            return options[self.script[len(self.ways) - 1]]

    scripts = [[]]
    while scripts:
        found = chains.search(puzzle, random := Scripted(scripts.pop()))
        yield found, Fraction(1, prod(random.ways))


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_the_random_search_has_exactly_the_closed_forms(depth):
    outcomes = list(every_search(bridge(depth)))
    assert sum(chance for _, chance in outcomes) == 1
    scale = 3 * 4 ** (depth - 1)
    assert sum(chance for found, chance in outcomes if len(found.visited) == 3 * depth + 1) == Fraction(1, scale)
    assert sum(chance for found, chance in outcomes if found.visited == found.stack) == Fraction(2**depth, scale)
    assert max(len(found.visited) for found, _ in outcomes) == 10 * depth - 1


def test_a_walk_is_a_random_one_given_that_it_arrives():
    puzzle, steps, random = graphs.draw(graphs.bridge(1, 2, 3, 1), 12, Random(0)), 4, Random(1)
    going, arrived = {(puzzle.start,): 1.0}, {}
    for _ in range(steps):
        onward = ((walk, chance, puzzle.neighbours[walk[-1]]) for walk, chance in going.items())
        longer = {(*walk, node): chance / len(nodes) for walk, chance, nodes in onward for node in nodes}
        arrived |= {walk: chance for walk, chance in longer.items() if walk[-1] == puzzle.answer}
        going = {walk: chance for walk, chance in longer.items() if walk not in arrived}
    drawn = Counter(tuple(chains.walk(puzzle, steps, random)) for _ in range(1000))
    expected = 1000 * np.array([*arrived.values()]) / sum(arrived.values())
    assert drawn.keys() == arrived.keys()
    assert chisquare([drawn[walk] for walk in arrived], expected).pvalue > 0.001


@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_the_votes_equal_tossing_every_coin(count):
    kinds = [
        Verdict(3, True, 1),
        Verdict(3, False, 1),
        Verdict(3, False, -1),
        Verdict(3, False, 0),
        Verdict(9, True, 1),
    ]
    for verdicts in product(kinds, repeat=count):
        tosses = product(*([1, -1] if each.nodes > 5 else [each.vote] for each in verdicts))
        found = Chains.of([list(verdicts)])
        assert found.majority(count, 5) == pytest.approx(np.mean([(np.sign(sum(it)) + 1) / 2 for it in tosses]))
        assert found.best_of(count, 5) == (1 if kinds[0] in verdicts else 0.5)
