import itertools
from pathlib import Path

import optuna
import pytest

from lcx.config.catalog import Catalog
from lcx.sweep import space as spaces
from lcx.sweep.plan import read_plan
from lcx.sweep.sample_points import sample_points
from lcx.sweep.winners import undominated

NESTED = {
    "a": {"low": 0.1, "high": 0.35, "step": 0.1},
    "b": {"choices": {"x": None, "y": {"c": {"low": 1, "high": 2}}, "z": {"c": [[1, 2], None]}}},
}
EVERY_POINT = [
    {"a": a} | rest
    for a in (0.1, 0.2, 0.3)
    for rest in [{"b": "x"}, *({"b": "y", "c": c} for c in (1, 2)), *({"b": "z", "c": c} for c in ([1, 2], None))]
]


def draw(space, count, fixed=lambda number: {}):
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=0))
    for number in range(count):
        study.enqueue_trial(fixed(number))
        yield spaces.suggest(space, study.ask())


def test_a_grid_a_check_and_chance_all_find_the_same_points():
    space = spaces.parse(NESTED)
    assert spaces.size(space) == len(EVERY_POINT)
    assert list(draw(space, 15, lambda number: spaces.grid_point(space, number))) == EVERY_POINT == sample_points(space)
    assert set(map(repr, draw(space, 200))) == set(map(repr, EVERY_POINT))


def test_a_log_range_is_even_in_its_decades():
    rates = [point["lr"] for point in draw(spaces.parse({"lr": {"low": 1e-4, "high": 1.0, "log": True}}), 400)]
    assert sum(rate < 1e-2 for rate in rates) == pytest.approx(200, abs=40)


def test_in_a_large_space_each_pair_of_values_is_checked():
    points = sample_points(spaces.parse({key: list(range(4)) for key in "abcdef"}))
    assert len(points) < 100
    for first, second in itertools.combinations("abcdef", 2):
        assert len({(point[first], point[second]) for point in points}) == 16


def test_fixing_a_choice_leaves_its_own_branch():
    assert spaces.pinned(spaces.parse(NESTED), "b", "y") == spaces.parse({"a": NESTED["a"], "c": {"low": 1, "high": 2}})


def test_the_pareto_front():
    assert undominated([(3, 1), (1, 3), (2, 2), (2, 3), (1, 3), (4, 1)]) == [1, 2, 0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_type_it(encoding):
    text = "experiment: x\nobjective: {val/mse: minimize}\nmax_time: 1:00:00\nspace:\n  lr: {low: 1e-4, high: 1E-2}\n"
    Path("mine.yml").write_text(text, encoding=encoding, newline="\r\n")
    plan = read_plan("mine.yml", [], Catalog())
    assert (plan.file.max_time, plan.studies[0].space) == (3600, [spaces.Range("lr", 1e-4, 1e-2)])
