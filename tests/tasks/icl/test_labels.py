"""Skipping the labels that cannot win, against reading them all."""

import numpy as np
import pytest
from scipy.special import log_softmax

import lcx
from lcx.tasks.icl.label_tree import LabelTree
from lcx.tasks.icl.prefix_cache import PackedQueries
from tests.helpers import job_of

AVERAGED = "task.method=auto task.families=[averaged] task.pack=200"


def random_problem(seed, queries=20):
    """40 labels of several tokens, and a model that is fairly sure of each next one."""
    random = np.random.default_rng(seed)
    labels = [[*each, 5] for each in {tuple(random.integers(5, size=random.integers(1, 6))) for _ in range(40)}]
    tree = LabelTree(labels)
    table = log_softmax(3 * random.normal(size=(queries, len(tree.nodes), 6)), 2)
    plain = [
        sum(table[:, tree.nodes.index(tuple(label[:depth])), token] for depth, token in enumerate(label))
        for label in labels
    ]
    return tree, table, np.array(plain).T


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("spread", [0, 5])
def test_the_top_label_is_that_of_full_scoring_with_offsets_and_without(seed, spread):
    tree, table, plain = random_problem(seed)
    offsets = spread * np.random.default_rng(seed).normal(size=plain.shape)
    asked = []

    def read(wanted):
        asked.extend(wanted)
        return np.array([table[pair] for pair in wanted])

    np.testing.assert_allclose(tree.log_probabilities(read, len(plain)), plain)
    in_full = len(asked)
    asked.clear()
    found = tree.log_probabilities(read, len(plain), offsets)
    for added in (0, offsets):
        assert (found + added).argmax(1).tolist() == (plain + added).argmax(1).tolist()
        np.testing.assert_allclose((found + added).max(1), (plain + added).max(1))
    assert len(set(asked)) == len(asked) < 0.6 * in_full


def test_a_beginning_that_labels_share_is_read_once():
    assert LabelTree([[1, 2, 3, 4, 9], [1, 2, 3, 5, 9], [1, 2, 6]]).tokens_to_read == 5


@pytest.mark.parametrize("method", ["task.method=random", pytest.param(AVERAGED, marks=pytest.mark.slow)])
def test_a_calibrated_run_predicts_the_same_from_fewer_tokens(method, monkeypatch):
    read = PackedQueries.read
    asked = []

    def keeping_to_the_labels(queries, wanted):
        """The toy model finds every token unlikely, so that no label's beginning would rule it out."""
        asked.extend(wanted)
        tree = queries.tree
        goes_on = [
            [any(label[: len(front) + 1] == [*front, token] for label in tree.labels) for token in tree.vocabulary]
            for front in (tree.nodes[node] for _, node in wanted)
        ]
        return log_softmax(np.where(goes_on, 5 * read(queries, wanted), -np.inf), 1)

    monkeypatch.setattr(PackedQueries, "read", keeping_to_the_labels)
    options = [*method.split(), "data.val_items=2", "stages=[fit,validate]"]
    run = lcx.launch("icl/tiny", options).run_dir
    texts = job_of("+experiment=icl/tiny", "data.test_items=12").data.items("test").examples.texts
    answers = []
    counts = []
    for skip in (False, True):
        asked.clear()
        answers.append(lcx.load(run, {"task.skip_labels": skip}).predict(texts).prediction.tolist())
        counts.append(len(asked))
    assert answers[0] == answers[1]
    assert len(set(answers[0])) > 1
    assert counts[1] < 0.7 * counts[0]
