"""How often reports claim a difference between equal methods, and how often they find one of 10%.

Simulated item scores go through the code that a run and a report use. docs/explanations/verdicts.md shows the output.
"""

import argparse
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit

from lcx.core.item_scores import ItemScores
from lcx.core.metrics import Direction
from lcx.records.blocks import Blocks
from lcx.report.grouping import Group
from lcx.report.record import Curves, Record
from lcx.report.statistics import Difference
from lcx.report.verdicts import Contrast, differences

METRIC = "test/error"
METHODS = 10
SEED_NOISE = 0.01  # the standard deviation that a seed gives to a score, as a share of it
GAIN = 0.1
SEEDS = {"Seedless": 0, "1 seed": 1, "2 seeds": 2, "3 seeds": 3, "5 seeds": 5}

Draw = Callable[[float, bool], ItemScores]
"""Gives a run's item scores, from the factor on its expected error and whether a seed reaches each item."""
Method = Callable[[], Draw]
"""Draws a method's own strengths and weaknesses on one test set."""


def independent(random: np.random.Generator) -> Method:
    """500 items with skewed errors."""
    return _losses(lambda: random.normal(size=500), 0.2, ItemScores)


def right_or_wrong(random: np.random.Generator) -> Method:
    """5,000 answers, of which about a third are wrong."""
    difficulty = random.normal(-2.5, 6, 5000)

    def method() -> Draw:
        chances = 0.95 * expit(difficulty + random.normal(size=5000))
        luck = random.random(5000)
        return lambda factor, seeded: ItemScores(
            np.where(seeded & (random.random(5000) < 0.3), random.random(5000), luck) < chances * factor
        )

    return method


def documents(random: np.random.Generator) -> Method:
    """40 documents with 1 to 20 questions each, which share half of their variance."""
    groups = np.repeat(np.arange(40), random.integers(1, 21, 40))

    def noise() -> np.ndarray:
        return (random.normal(size=40)[groups] + random.normal(size=len(groups))) / np.sqrt(2)

    return _losses(noise, 0.08, lambda values: ItemScores(values, groups=groups))


def series(steps: int, horizon: int, persistence: float, interaction: float) -> Callable[[np.random.Generator], Method]:
    """A window at every step of a series whose errors follow an AR(1) process with this `persistence`."""

    def test_set(random: np.random.Generator) -> Method:
        def noise() -> np.ndarray:
            shocks = random.normal(size=steps)
            shocks[1:] *= np.sqrt(1 - persistence**2)
            return lfilter([1], [1, -persistence], shocks)

        def windows(errors: np.ndarray) -> ItemScores:
            totals = np.append(0, errors.cumsum())
            return ItemScores((totals[horizon:] - totals[:-horizon]) / horizon, span=horizon)

        return _losses(noise, interaction, windows)

    return test_set


DATA = {
    "500 items": independent,
    "5,000 right or wrong": right_or_wrong,
    "40 documents": documents,
    "2,880 steps, horizon 96": series(2880, 96, 0.9, 0.1),
    "2,880 steps, horizon 720": series(2880, 720, 0.9, 0.1),
    "2,880 steps, slow drift": series(2880, 24, 0.99, 0.04),
}


def _losses(noise: Callable[[], np.ndarray], interaction: float, scored: Callable[[np.ndarray], ItemScores]) -> Method:
    """Log-normal errors: an item's difficulty, times a method's own luck on it, times a seed's."""
    difficulty = np.exp(0.5 * noise())

    def luck(size: float) -> np.ndarray:
        return np.exp(size * noise() - size**2 / 2)

    def method() -> Draw:
        errors = difficulty * luck(interaction)
        return lambda factor, seeded: scored(factor * errors * (luck(interaction / 2) if seeded else 1))

    return method


@dataclass(frozen=True, kw_only=True, eq=False)
class SimulatedRun(Record):
    stored: Blocks | None

    def read_blocks(self) -> dict[str, Blocks]:
        return {METRIC: self.stored} if self.stored else {}

    def curves(self, metrics: list[str]) -> Curves:
        return {}

    def figures(self) -> dict[str, bytes]:
        return {}


def simulated_run(items: ItemScores, seed: int) -> Record:
    weights = None if items.weights is None else np.asarray(items.weights, float)
    return SimulatedRun(
        name="",
        status="finished",
        error=None,
        settings={"seed": str(seed)},
        metrics={METRIC: float(np.average(np.asarray(items.values, float), weights=weights))},
        headline="error",
        directions={},
        costs=[],
        data_hash="",
        source_hashes={},
        is_trial=False,
        is_evaluation=False,
        started=0,
        stored=Blocks.of(items),
    )


def report(groups: list[Group]) -> list[Difference]:
    """Each group against the first."""
    contrasts = [Contrast(group, groups[0], METRIC, Direction("lower")) for group in groups[1:]]
    return [each for each in differences(contrasts) if each]


def simulate(data: str, reports: int, seeds: dict[str, int] = SEEDS) -> dict[tuple[str, str], float]:
    """The share of reports with each outcome, by the number of seeds and the outcome."""
    random = np.random.default_rng(0)

    def groups_of(draw: Draw, level: float) -> dict[str, Group]:
        factors = level * (1 + SEED_NOISE * random.normal(size=max(seeds.values())))
        runs = [simulated_run(draw(factor, True), seed) for seed, factor in enumerate(factors)]
        exact = Group({}, True, [simulated_run(draw(level, False), 0)])
        return {name: Group({}, False, runs[:count]) if count else exact for name, count in seeds.items()}

    counts: Counter[tuple[str, str]] = Counter()
    for _ in range(reports):
        method = DATA[data](random)
        equal = [groups_of(method(), 1) for _ in range(METHODS)]
        better = groups_of(method(), 1 - GAIN)
        for name in seeds:
            for count in (2, METHODS):
                groups = [each[name] for each in equal[:count]]
                found = report(groups)
                counts[name, f"claims among {count}"] += any(each.verdict in ("better", "worse") for each in found)
                counts[name, f"finds among {count}"] += report([*groups[:-1], better[name]])[-1].verdict == "better"
    return {key: count / reports for key, count in counts.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reports", type=int, default=1000)
    reports = parser.parse_args().reports
    found = {data: simulate(data, reports) for data in DATA}
    for outcome in ("claims", "finds"):
        print(f"\n| {outcome.capitalize()} | {' | '.join(SEEDS)} |\n|---{'|---' * len(SEEDS)}|")
        for data, shares in found.items():
            pairs = ([100 * shares[name, f"{outcome} among {count}"] for count in (2, METHODS)] for name in SEEDS)
            print(f"| {data} | {' | '.join(f'{few:.1f} / {many:.1f}' for few, many in pairs)} |")


if __name__ == "__main__":
    main()
