"""A context that has been read, and the tokens that have followed it."""

from abc import ABC, abstractmethod
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from lcx.core.mixer import Cache, Context
from lcx.generation.loop import Replies, generate, sample
from lcx.generation.model import LanguageModel, Tokens
from lcx.memory.layer import BytesHeld, CacheLayer
from lcx.memory.prefill import CHUNK, run
from lcx.memory.store import Rules


class Memory(ABC):
    """A model with its cache of one sequence."""

    @abstractmethod
    def feed(self, tokens: Tensor, last: int = 1) -> Tensor:
        """Go on with these tokens, [length], and return the logits after the `last` of them."""

    @abstractmethod
    def fork(self) -> Self:
        """A memory that goes on from here by itself. It is good until this one, or another fork of it, is fed."""

    @abstractmethod
    def held(self) -> BytesHeld: ...

    @property
    def bytes_moved(self) -> int:
        """The bytes moved between host and device, by this memory and all of its forks."""
        return 0

    def generate(
        self, logits: Tensor, max_new_tokens: int, temperature: float, end_tokens: Container[object]
    ) -> Tokens:
        """A reply without its end token. The first token is drawn from `logits`, which `feed` returned last."""

        def next_token(replies: Replies) -> Tensor:
            latest = self.feed(logits.new_tensor(replies[0][-1:], dtype=torch.int64)) if replies[0] else logits
            return sample(latest[-1:].double(), temperature)

        reply = generate(next_token, [0], max_new_tokens, lambda _, reply: reply[-1] in end_tokens)[0]
        return reply[:-1] if reply[-1] in end_tokens else reply


@dataclass
class PolicyMemory(Memory):
    """A memory whose layers a policy has made. They stand in for the mixers' caches."""

    model: LanguageModel
    layers: Sequence[CacheLayer]
    length: int
    planned_length: int

    @torch.inference_mode()
    def feed(self, tokens: Tensor, last: int = 1) -> Tensor:
        first = self.length
        self.length += len(tokens)

        def for_layer(index: int, q: Tensor, k: Tensor, v: Tensor, _rules: Rules) -> Tensor:
            return self.layers[index].attend(q, k, v, first)

        return run(self.model, tokens, first, self.planned_length, last, for_layer)

    @torch.inference_mode()
    def fork(self) -> Self:
        return replace(self, layers=[layer.fork() for layer in self.layers])

    def held(self) -> BytesHeld:
        return BytesHeld.total(layer.held() for layer in self.layers)

    @property
    def bytes_moved(self) -> int:
        return sum(layer.transfers.bytes for layer in self.layers)


@dataclass
class MixerMemory(Memory):
    """A memory of whatever the mixers keep by themselves, be it keys and values or a recurrent state."""

    model: LanguageModel
    cache: Cache

    @classmethod
    def after(cls, model: LanguageModel, tokens: Tensor, room: int) -> Self:
        memory = cls(model, Cache(len(tokens) + room))
        for chunk in tokens.split(CHUNK):
            memory.feed(chunk)
        return memory

    @torch.inference_mode()
    def feed(self, tokens: Tensor, last: int = 1) -> Tensor:
        return self.model(tokens[None], Context(cache=self.cache, length=self.cache.length), last)[0]

    def fork(self) -> Self:
        return replace(self, cache=self.cache.fork())

    def held(self) -> BytesHeld:
        return BytesHeld(kv=self.cache.nbytes)
