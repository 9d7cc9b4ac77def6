"""The classifiers that need no language model: linear ones, on TF-IDF and on sentence embeddings."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

HASHES = 2**22
"""For each kind of n-gram."""
MAX_WEIGHTS = 4_000_000
"""Of TF-IDF. Past this, the rarest n-grams are left out."""
MAX_CHARACTERS = 10_000
"""Of a text, for TF-IDF."""
MARGIN_SCALE = 4.0
"""It brings a support vector machine's margins to roughly the scale of logits."""
ABSENT = -10.0
"""The score of a class that has no labelled row."""


class Linear(NamedTuple):
    weights: np.ndarray
    """[features, classes]."""
    bias: np.ndarray

    @classmethod
    def of(cls, fitted: LinearSVC | LogisticRegression, classes: int, scale: float = 1) -> Self:
        coefficients = scale * fitted.coef_
        intercepts = scale * fitted.intercept_
        if len(fitted.classes_) == 2:  # for which scikit-learn has one score
            coefficients = np.concatenate([-coefficients, coefficients]) / 2
            intercepts = np.concatenate([-intercepts, intercepts]) / 2
        linear = cls.constant(coefficients.shape[1], classes, fitted.classes_[0])
        linear.weights[:, fitted.classes_] = coefficients.T
        linear.bias[fitted.classes_] = intercepts
        return linear

    @classmethod
    def constant(cls, features: int, classes: int, label: int) -> Self:
        bias = np.where(np.arange(classes) == label, 0, ABSENT)
        return cls(np.zeros((features, classes), np.float32), bias.astype(np.float32))

    def scores(self, features: np.ndarray | sparse.csr_matrix) -> np.ndarray:
        """Logits, [texts, classes]."""
        return (features @ self.weights + self.bias).astype(np.float64)


def fit_to_embeddings(embeddings: np.ndarray, labels: Sequence[int], classes: int) -> Linear:
    """Logistic regression on vectors of length 1, [texts, size]."""
    if len(set(labels)) == 1:
        return Linear.constant(embeddings.shape[1], classes, labels[0])
    with _few_rows_allowed():
        return Linear.of(LogisticRegression(C=20, max_iter=300).fit(embeddings, labels), classes)


class Tfidf(NamedTuple):
    """A linear support vector machine on n-grams of words and of characters. It keeps their hashes, and no words."""

    hashes: np.ndarray
    idf: np.ndarray
    weights: np.ndarray
    bias: np.ndarray

    @classmethod
    def fit(cls, texts: Sequence[str], labels: Sequence[int], classes: int) -> Self:
        counts = _counts(texts)
        hashes, frequencies = np.unique(counts.indices, return_counts=True)
        kept = np.sort(np.argsort(-frequencies, kind="stable")[: MAX_WEIGHTS // classes])
        hashes = hashes[kept]
        idf = (1 + np.log((1 + len(texts)) / (1 + frequencies[kept]))).astype(np.float32)
        if len(set(labels)) == 1:
            return cls(hashes, idf, *Linear.constant(len(hashes), classes, labels[0]))
        with _few_rows_allowed():
            fitted = LinearSVC(C=1, dual=True, tol=1e-2, random_state=0).fit(_features(counts, hashes, idf), labels)
        return cls(hashes, idf, *Linear.of(fitted, classes, MARGIN_SCALE))

    def scores(self, texts: Sequence[str]) -> np.ndarray:
        """Logits, [texts, classes]."""
        return Linear(self.weights, self.bias).scores(_features(_counts(texts), self.hashes, self.idf))


def _counts(texts: Sequence[str]) -> sparse.csr_matrix:
    """The counts of words' n-grams, and after them those of characters', [texts, 2 * HASHES]."""
    cut = [text[:MAX_CHARACTERS] for text in texts]
    shared = {"n_features": HASHES, "alternate_sign": False, "norm": None, "dtype": np.float32}
    words = HashingVectorizer(ngram_range=(1, 2), token_pattern=r"\w+|[^\w\s]", **shared)
    characters = HashingVectorizer(analyzer="char_wb", ngram_range=(2, 4), **shared)
    return sparse.hstack([words.transform(cut), characters.transform(cut)], format="csr")


def _features(counts: sparse.csr_matrix, hashes: np.ndarray, idf: np.ndarray) -> sparse.csr_matrix:
    """Each kind of n-gram has the same length, or the characters' would outweigh the words' by their number."""
    known = counts[:, hashes]
    known.data = (1 + np.log(known.data)) * idf[known.indices]
    words = np.searchsorted(hashes, HASHES)
    kinds = [normalize(part) for part in (known[:, :words], known[:, words:]) if part.shape[1]]
    return sparse.hstack(kinds, format="csr") / np.sqrt(np.float32(2))


@contextmanager
def _few_rows_allowed() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        yield
