"""The baseline for text."""

import numpy as np

MOST_TOKENS = 2**23


class Bigram:
    """Predicts a token from the one before it, with Witten and Bell's smoothing towards add-one unigram counts.

    Of a long training split, it counts only the start.
    """

    def __init__(self, tokens: np.ndarray, vocabulary: int) -> None:
        tokens = tokens[:MOST_TOKENS].astype(np.int64)
        self.vocabulary = vocabulary
        self.unigram = (np.bincount(tokens, minlength=vocabulary) + 1) / (len(tokens) + vocabulary)
        self.pairs, self.counts = np.unique(tokens[:-1] * vocabulary + tokens[1:], return_counts=True)
        self.seen = np.bincount(tokens[:-1], minlength=vocabulary)
        self.followers = np.bincount(self.pairs // vocabulary, minlength=vocabulary).clip(min=1)

    def loss(self, before: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        pairs = before * self.vocabulary + tokens
        at = np.searchsorted(self.pairs, pairs).clip(max=len(self.pairs) - 1)
        counts = np.where(self.pairs[at] == pairs, self.counts[at], 0)
        followers = self.followers[before]
        return -np.log((counts + followers * self.unigram[tokens]) / (self.seen[before] + followers))
