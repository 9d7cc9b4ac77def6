"""Grouping texts by what they say."""

import numpy as np
from sklearn.cluster import KMeans


def cluster(embeddings: np.ndarray, count: int, seed: int, starts: int = 10) -> list[int]:
    """Each text's cluster, by k-means. There are fewer clusters if there are fewer different texts."""
    count = min(count, len(np.unique(embeddings, axis=0)))
    return KMeans(count, n_init=starts, random_state=seed % 2**32).fit_predict(embeddings).tolist()


def typical(embeddings: np.ndarray, labels: np.ndarray, wanted: np.ndarray, seed: int) -> list[int]:
    """The places of rows that stand for their classes: those nearest to the centres of k-means in each class.

    Args:
        embeddings: The rows', [rows, size].
        labels: The rows' labels.
        wanted: A label for each row that is to be chosen.
        seed: For k-means.
    """
    chosen = []
    for label, count in zip(*np.unique(wanted, return_counts=True), strict=True):
        members = np.flatnonzero(labels == label)
        clusters = np.array(cluster(embeddings[members], count, seed, starts=1) if len(members) else [])
        for each in np.unique(clusters):
            own = members[clusters == each]
            chosen.append(int(own[(embeddings[own] @ embeddings[own].mean(0)).argmax()]))
    return chosen
