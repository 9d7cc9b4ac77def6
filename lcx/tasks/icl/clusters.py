"""Grouping the demonstrations by what they say."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfVectorizer
from torch.nn import functional as F

from lcx.models.pretrained.hub import Source, library

Embedder = Callable[[Sequence[str]], np.ndarray]


def load_embedder(name: str) -> Embedder:
    """`tfidf`, or a sentence encoder from Hugging Face, whose token states are averaged."""
    if name == "tfidf":
        return lambda texts: TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4)).fit_transform(texts).toarray()
    source = Source("task.embedder", name)
    tokenizer, encoder = source.tokenizer(), source.load(library("transformers").AutoModel.from_pretrained).float()

    @torch.inference_mode()
    def embed(texts: Sequence[str]) -> np.ndarray:
        each = (tokenizer(text, truncation=True, return_tensors="pt", split_special_tokens=True) for text in texts)
        return F.normalize(torch.cat([encoder(**inputs).last_hidden_state.mean(1) for inputs in each])).numpy()

    return embed


def cluster(embeddings: np.ndarray, count: int, seed: int) -> list[int]:
    """Each text's cluster, by k-means. There are fewer clusters if there are fewer different texts."""
    count = min(count, len(np.unique(embeddings, axis=0)))
    return KMeans(count, n_init=10, random_state=seed % 2**32).fit_predict(embeddings).tolist()
