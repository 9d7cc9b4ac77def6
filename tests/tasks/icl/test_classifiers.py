"""Calibration against known answers, and the cheap classifiers against scikit-learn's own pipelines."""

import numpy as np
import pytest
from scipy.special import log_softmax
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.svm import LinearSVC

from lcx.data.labelled.spec import Examples
from lcx.models.pretrained.embedder import load_embedder
from lcx.run.build import Builder
from lcx.tasks.icl import cheap
from lcx.tasks.icl.calibration import Calibration, fit_weights
from lcx.tasks.icl.clusters import typical
from lcx.tasks.icl.rows import divide
from tests.helpers import config_of


def drawn_from(logits, random):
    return (logits + random.gumbel(size=logits.shape)).argmax(1)


def test_calibration_undoes_a_bias_whatever_it_is_and_too_much_confidence():
    random = np.random.default_rng(0)
    truth = log_softmax(random.normal(size=(20_000, 3)) + np.array([1, 0, 0]), 1)
    labels = drawn_from(truth, random)
    for bias in ([0, 0, 0], [-9, 4, 0]):
        distorted = log_softmax(2 * truth + bias, 1)
        np.testing.assert_allclose(np.exp(Calibration.fit(distorted, labels)(distorted)), np.exp(truth), atol=0.02)


def test_the_weights_of_a_sum_are_those_that_made_the_labels_and_never_negative():
    random = np.random.default_rng(0)
    scores = random.normal(size=(3, 20_000, 4))
    labels = drawn_from(np.tensordot([1.5, 0.4, -0.1], scores, 1), random)
    assert fit_weights(list(scores), labels, np.full(3, 1 / 3)) == pytest.approx([1.5, 0.4, 0], abs=0.05)


def test_spare_rows_calibrate_first_and_no_class_loses_its_only_demonstration():
    rows = Examples(list("abcdefghijk"), [0, 1, 0, 1, 0, 1, 0, 1, 2, 0, 0])
    assert divide(rows, 9, 2) == (list(range(9)), [9, 10])
    assert divide(rows, 9, 32) == ([0, 1, 2, 3, 4, 8], [9, 10, 7, 6, 5])
    assert divide(rows, 9, 0) == (list(range(9)), [])


def test_tfidf_has_the_margins_of_a_pipeline_that_keeps_its_words():
    data = Builder(config_of("+experiment=icl/tiny")).data()
    texts, labels = data.items("train").examples
    new = data.items("val").examples.texts
    words = TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"\w+|[^\w\s]", sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), sublinear_tf=True)
    kinds = {"words": words, "characters": characters}
    union = FeatureUnion(list(kinds.items()), transformer_weights=dict.fromkeys(kinds, 0.5**0.5))
    expected = make_pipeline(union, LinearSVC()).fit(texts, labels).decision_function(new)
    np.testing.assert_allclose(cheap.Tfidf.fit(texts, labels, 6).scores(new) / cheap.MARGIN_SCALE, expected, atol=0.02)


@pytest.mark.parametrize("present", [[1, 3], [0, 1, 3]])
def test_a_class_with_no_row_is_never_named_and_the_others_keep_their_chances(present):
    random = np.random.default_rng(0)
    vectors = random.normal(size=(60, 5)) / 3
    labels = random.choice(present, 60)
    found = np.exp(log_softmax(cheap.fit_to_embeddings(vectors, labels, 4).scores(vectors), 1))
    expected = LogisticRegression(C=20).fit(vectors, labels).predict_proba(vectors)
    np.testing.assert_allclose(found[:, present], expected, atol=1e-3)


def test_rows_of_one_class_and_texts_with_no_known_word_are_no_trouble():
    assert cheap.Tfidf.fit(["a", "b"], [2, 2], 3).scores(["a", "字"]).argmax(1).tolist() == [2, 2]
    assert np.isfinite(cheap.Tfidf.fit(["a", "b"], [0, 2], 3).scores(["字"])).all()


def test_a_texts_embedding_does_not_depend_on_its_neighbours():
    embed = load_embedder("toy", "task.embedder")
    texts = ["abc", "a longer one", "xyz", "long " * 999]
    np.testing.assert_allclose(embed(texts), np.concatenate([embed([text]) for text in texts]), atol=1e-5)


def test_a_typical_row_is_the_middle_one_of_its_group():
    angles = np.array([0.0, 0.1, 0.2, 1.0, 1.1, 1.2, 2.0, 2.1, 2.2])
    vectors = np.stack([np.cos(angles), np.sin(angles)], 1)
    assert sorted(typical(vectors, np.array([0] * 6 + [1] * 3), np.array([0, 1, 0]), seed=0)) == [1, 4, 7]
