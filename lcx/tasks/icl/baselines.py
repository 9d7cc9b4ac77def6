"""Fitting the cheap classifiers that every run reports."""

from dataclasses import dataclass, field

import numpy as np

from lcx.core.data import Progress
from lcx.data.labelled.spec import Examples
from lcx.kernels.compile_time import work_clock
from lcx.models.pretrained.embedder import Embedder
from lcx.tasks.icl.budget import TimeBudget
from lcx.tasks.icl.cheap import Tfidf, fit_to_embeddings
from lcx.tasks.icl.fitted import Fitted

ROWS_AT_ONCE = 1024
EMBEDDING_SHARE = 0.75
"""Of the time limit, after which no more rows are embedded."""


@dataclass
class CheapFit:
    """What is left of fitting the cheap classifiers, beside the classifiers."""

    embeddings: np.ndarray | None = None
    """Those of the first rows, or of all if there was time, [rows, size]."""
    counts: dict[str, int] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    """Both are by the names of the `cost/` metrics."""


def fit_cheap(
    into: Fitted, rows: Examples, classes: int, embed: Embedder | None, budget: TimeBudget, progress: Progress
) -> CheapFit:
    """Fit TF-IDF to `rows`, and with an embedder the other classifier, to as many as there is time for."""
    result = CheapFit()
    progress("fitting TF-IDF", 0, 1)
    began = work_clock()
    into.tfidf = Tfidf.fit(*rows, classes)
    result.seconds["tfidf_seconds"] = work_clock() - began
    result.counts["tfidf_labels"] = len(rows.texts)
    if embed is None:
        return result

    began = work_clock()
    parts = []
    for first in range(0, len(rows.texts), ROWS_AT_ONCE):
        if first and not budget.allows(["embedding", first], share=EMBEDDING_SHARE):
            break
        progress("embedding", first, len(rows.texts))
        parts.append(embed(rows.texts[first : first + ROWS_AT_ONCE]))
    result.embeddings = np.concatenate(parts)
    into.embedding = fit_to_embeddings(result.embeddings, rows.labels[: len(result.embeddings)], classes)
    result.seconds["embedding_seconds"] = work_clock() - began
    result.counts["embedding_labels"] = len(result.embeddings)
    return result
