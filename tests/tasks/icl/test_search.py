"""The scores against worked values, and the search against its invariants."""

import itertools
import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import spearmanr

import lcx
from lcx.data.labelled.spec import Examples
from lcx.models.pretrained.embedder import load_embedder
from lcx.tasks.icl import scores
from lcx.tasks.icl.clusters import cluster
from lcx.tasks.icl.hido import Hido, perturbed
from lcx.tasks.icl.search import OrderSearch
from tests.helpers import job_of

HIDO = Hido(rounds=2, candidates=8, keep=2, shuffled_share=0.1, within=True, between=True)
START = (tuple(range(12)), tuple(range(12, 20)), tuple(range(20, 30)))


@pytest.mark.parametrize("form", ["entropy", "kl"])
def test_icd_ovi_has_its_worked_values_and_its_limits(form):
    p, even = np.log([[0.8, 0.2]]), np.log([0.5, 0.5])
    assert [scores.icd_ovi(p, even, np.array([label]), 0, form) for label in (0, 1)] == pytest.approx(
        [0.6781, 0.2781], abs=1e-4
    )

    random = np.random.default_rng(0)
    p, prior, labels = random.dirichlet([1] * 4, 9), random.dirichlet([1] * 4), random.integers(4, size=9)
    information = np.log2(p / prior)
    expected = (p * np.log2(p)).sum(1) - prior @ np.log2(prior) if form == "entropy" else (p * information).sum(1)
    assert scores.icd_ovi(np.log(p), np.log(prior), labels, -np.inf, form) == pytest.approx(
        information[range(9), labels].mean()
    )
    for any_labels in (labels, 3 - labels):
        assert scores.icd_ovi(np.log(p), np.log(prior), any_labels, np.inf, form) == pytest.approx(expected.mean())
    for tau in (-1, 0, 1):
        assert scores.icd_ovi(np.log([prior] * 9), np.log(prior), labels, tau, form) == pytest.approx(0, abs=1e-12)


def test_the_baselines_scores():
    assert scores.local_entropy(np.log([[0.5, 0.5], [0.8, 0.2]])) == pytest.approx((1 + 0.72193) / 2, abs=1e-5)
    hard = np.log(np.eye(4)[[0, 0, 1, 2]] + 1e-30)
    assert (scores.global_entropy(hard), scores.pdo(hard), scores.local_entropy(hard)) == pytest.approx((1.5, -0.5, 0))


def test_the_blank_prior_depends_on_the_order_of_the_labels_alone():
    task = job_of("+experiment=icl/tiny", "task.shots=12").task
    assert task.spec.labels[0] == task.spec.labels[6] != task.spec.labels[1]

    def prior(*front):
        shown = [(task.spec.texts[at], task.spec.labels[at]) for at in (*front, *range(7, 12))]
        return task._evaluator().blank_answer([shown]).tolist()

    assert prior(0, 1, 2, 3, 4, 5, 6) == prior(6, 1, 2, 3, 4, 5, 0) != prior(1, 0, 2, 3, 4, 5, 6)


def test_under_the_mean_prior_an_order_that_gives_every_probe_one_label_scores_nothing():
    options = job_of("+experiment=icl/control").task.search_options
    probes = Examples(["a", "b"], [0, 1])

    def score(p):
        evaluator = SimpleNamespace(uncalibrated=lambda *_: np.log(p))
        return OrderSearch(options, evaluator, probes, None, 0).score("hido", ((0, 1),), probes)

    assert score([[0.99, 0.01], [0.99, 0.01]]) == pytest.approx(0, abs=1e-12)
    assert score([[0.8, 0.2], [0.2, 0.8]]) == pytest.approx(np.log2(0.8 / 0.5))


def test_in_the_control_hido_finds_the_planted_order():
    run = lcx.launch("icl/control", ["stages=[fit,validate]"])
    shown = json.loads((run.run_dir / "order.json").read_text())["demonstrations"]
    found = [(each["label"], each["text"]) for each in shown]
    assert found == sorted(found)


@pytest.mark.slow
def test_a_report_of_the_control_calls_hido_better():
    runs = [
        lcx.launch("icl/control", [f"task.method={method}", f"seed={seed}", "task.random_orders=0"])
        for method in ("random", "hido")
        for seed in range(5)
    ]
    assert "Against the baseline: 1 better" in repr(lcx.compare(runs, baseline="task.method=random"))


def test_a_candidate_moves_a_tenth_of_its_block_and_stays_as_near_as_the_theorem_says():
    random, block, moved = np.random.default_rng(0), tuple(range(40)), set()
    for _ in range(200):
        other = perturbed(block, 0.1, random)
        places = np.flatnonzero(np.array(other) != block)
        assert sorted(other) == list(block)
        assert spearmanr(block, other)[0] >= 1 - 6 * np.square(places - places[::-1]).sum() / (40 * 1599) - 1e-12
        moved.add(len(places))
    assert moved == {0, 2, 3, 4}


def searched(hido, start=START):
    """With a fixed score for each place of each demonstration, as if the probes were frozen."""
    worth, steps = np.random.default_rng(1).normal(size=(30, 30)), []

    def score(order):
        return sum(worth[place, each] for place, each in enumerate(itertools.chain(*order)))

    def rank(round_, writers, orders):
        steps.append((writers, orders))
        return [score(order) for order in orders]

    return hido.search(start, rank, np.random.default_rng(0)), steps, score


def test_the_search_keeps_clusters_whole_and_its_incumbents_and_spends_its_budget():
    best, steps, score = searched(HIDO)
    assert [len(orders) for _, orders in steps] == [9, 9, 9, 6] * 2
    assert HIDO.budget(3, same_probes=False) == 66
    assert HIDO.budget(3, same_probes=True) == 2 * (len({order for _, orders in steps[:3] for order in orders}) + 6)
    for writers, orders in steps:
        assert len({*orders}) == len(orders)
        assert orders[: len(writers)] == writers
        assert all(sorted(map(sorted, order)) == sorted(map(sorted, START)) for order in orders)
    for place in range(3):  # what is best within a cluster goes on, and the others stood still meanwhile
        orders = steps[place][1]
        assert max(orders, key=score)[place] == steps[3][1][0][place]
        assert all(order[:place] + order[place + 1 :] == START[:place] + START[place + 1 :] for order in orders)
    assert steps[4][0][0] == max(steps[3][1], key=score)
    assert len(steps[4][0]) == 2
    assert score(best) == max(map(score, itertools.permutations(best))) > score(START)


def test_the_ablations_leave_out_their_step_and_small_clusters_are_no_trouble():
    assert sorted(searched(replace(HIDO, within=False))[0]) == sorted(START)
    assert list(map(sorted, searched(replace(HIDO, between=False))[0])) == list(map(sorted, START))
    assert [len(orders) for _, orders in searched(replace(HIDO, rounds=1), ((0,), (1, 2)))[1]] == [2, 2]


@pytest.mark.parametrize(
    "embedder",
    ["tfidf", pytest.param("sentence-transformers/all-MiniLM-L6-v2", marks=[pytest.mark.slow, pytest.mark.hub])],
)
def test_like_texts_fall_into_one_cluster(embedder):
    texts = ["my parcel is late", "reset the password", "the parcel never came", "password not accepted"]
    first, second, third, fourth = cluster(load_embedder(embedder, "task.embedder")(texts), 2, seed=0)
    assert first == third != second == fourth
