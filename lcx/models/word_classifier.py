"""A small classifier of texts."""

import re
import zlib
from collections.abc import Sequence
from itertools import accumulate
from typing import Protocol

import torch
from torch import Tensor, nn

from lcx.core.options import Count


class Classes(Protocol):
    @property
    def classes(self) -> list[str]: ...


class WordClassifier(nn.Module):
    """A hidden layer on the mean of the words' embeddings, after Iyyer et al., "Deep Unordered Composition", 2015.

    Words are hashed, so there is no vocabulary to fit. Sums and counts are kept apart, so that a word is cheap to add.
    """

    def __init__(self, *, spec: Classes, dim: Count, buckets: Count) -> None:
        super().__init__()
        self.embed = nn.EmbeddingBag(buckets, dim, mode="sum")
        nn.init.normal_(self.embed.weight, std=0.01)  # so that a word that training never met says next to nothing
        self.head = nn.Sequential(nn.Linear(dim, dim), nn.Tanh(), nn.Linear(dim, len(spec.classes)))

    def read(self, texts: Sequence[str]) -> tuple[Tensor, Tensor]:
        """The sums of each text's embeddings, and its number of words as [texts, 1]."""
        words = [re.findall(r"\w+|[^\w\s]", text.casefold()) for text in texts]
        hashes = [zlib.crc32(word.encode()) % self.embed.num_embeddings for each in words for word in each]
        ids, ends = (
            torch.tensor(each, dtype=torch.int64, device=self.embed.weight.device)
            for each in (hashes, [0, *accumulate(map(len, words))])
        )
        return self.embed(ids, ends[:-1]), ends.diff()[:, None]

    def forward(self, sums: Tensor, counts: Tensor) -> Tensor:
        return self.head(sums / counts.clamp(min=1))
