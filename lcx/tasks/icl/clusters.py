"""Grouping the demonstrations by what they say."""

import numpy as np
from sklearn.cluster import KMeans


def cluster(embeddings: np.ndarray, count: int, seed: int) -> list[int]:
    """Each text's cluster, by k-means. There are fewer clusters if there are fewer different texts."""
    count = min(count, len(np.unique(embeddings, axis=0)))
    return KMeans(count, n_init=10, random_state=seed % 2**32).fit_predict(embeddings).tolist()
