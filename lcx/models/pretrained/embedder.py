"""Texts as vectors of length 1."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from torch.nn import functional as F

from lcx.core.extras import library
from lcx.models.pretrained.hub import Source
from lcx.models.pretrained.weights import load_weights

Embedder = Callable[[Sequence[str]], np.ndarray]


def load_embedder(name: str, key: str) -> Embedder:
    """The embedder `tfidf`, or a Hugging Face encoder whose token states are averaged. `key` is for messages."""
    if name == "tfidf":
        return lambda texts: TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4)).fit_transform(texts).toarray()
    source = Source(key, name)
    tokenizer = source.tokenizer()
    encoder = load_weights(source, library("transformers").AutoModel, may_lack="pooler.").float()

    @torch.inference_mode()
    def embed(texts: Sequence[str]) -> np.ndarray:
        each = (tokenizer(text, truncation=True, return_tensors="pt", split_special_tokens=True) for text in texts)
        return F.normalize(torch.cat([encoder(**inputs).last_hidden_state.mean(1) for inputs in each])).numpy()

    return embed
