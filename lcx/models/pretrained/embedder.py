"""Texts as vectors of length 1."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from torch.nn import functional as F

from lcx.core.extras import library
from lcx.models.pretrained import toy
from lcx.models.pretrained.hub import Source
from lcx.models.pretrained.weights import load_weights

Embedder = Callable[[Sequence[str]], np.ndarray]

TFIDF = "tfidf"
"""The embedder with no model. Its vectors compare only with those of the same call."""
TOKENS_IN_A_PASS = 2048
LONGEST = 512
"""The tokens that are read of a text, if the encoder does not take fewer."""


def load_embedder(name: str, key: str, device: str = "cpu") -> Embedder:
    """The embedder `tfidf`, or `toy` or a Hugging Face encoder, whose token states are averaged.

    Args:
        name: One of those two words, a name on the Hub, or a folder.
        key: The option that gave it, for messages.
        device: Where the encoder runs.
    """
    if name == TFIDF:
        return lambda texts: TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4)).fit_transform(texts).toarray()
    if name == toy.NAME:
        tokenizer = toy.tokenizer()
        encoder = toy.network().model
    else:
        source = Source(key, name)
        tokenizer = source.tokenizer()
        encoder = load_weights(source, library("transformers").AutoModel, may_lack="pooler.")
    encoder.float().eval().to(device)
    longest = min(LONGEST, tokenizer.model_max_length)

    @torch.inference_mode()
    def embed(texts: Sequence[str]) -> np.ndarray:
        """Texts of one length share a pass, so nothing is padded."""
        encoded = tokenizer(list(texts), truncation=True, max_length=longest, split_special_tokens=True)["input_ids"]
        by_length = defaultdict(list)
        for place, tokens in enumerate(encoded):
            by_length[len(tokens)].append(place)
        vectors: dict[int, np.ndarray] = {}
        for length, places in by_length.items():
            size = TOKENS_IN_A_PASS // length
            for batch in (places[first : first + size] for first in range(0, len(places), size)):
                states = encoder(input_ids=torch.tensor([encoded[at] for at in batch], device=device)).last_hidden_state
                vectors.update(zip(batch, F.normalize(states.float().mean(1)).cpu().numpy(), strict=True))
        return np.stack([vectors[place] for place in range(len(texts))])

    return embed
