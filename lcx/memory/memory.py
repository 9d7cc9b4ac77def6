"""A context that has been read, and the tokens that have followed it."""

from abc import ABC, abstractmethod
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from lcx.core.mixer import Cache, Context
from lcx.memory.layer import Bus, Held, Layer
from lcx.memory.prefill import CHUNK, LanguageModel, run


class Memory(ABC):
    @abstractmethod
    def feed(self, tokens: Tensor, last: int = 1) -> Tensor:
        """Go on with these tokens, [length], and return the logits after the `last` of them."""

    @abstractmethod
    def fork(self) -> Self:
        """A memory that goes on from here by itself. It is good until this one, or another fork of it, is fed."""

    @abstractmethod
    def held(self) -> Held: ...

    @property
    def bytes_moved(self) -> int:
        """Between host and device, by this memory and all of its forks."""
        return 0

    def write(self, logits: Tensor, most: int, temperature: float, ends: Container[int | None]) -> Iterator[int]:
        """Up to `most` tokens, the first of them drawn from these logits. Temperature 0 is greedy."""
        for written in range(1, most + 1):
            logits = logits[-1].double()
            chances = ((logits - logits.max()) / temperature).softmax(-1) if temperature else None
            token = logits.argmax(-1, keepdim=True) if chances is None else chances.multinomial(1)
            if int(token) in ends:
                return
            yield int(token)
            if written < most:
                logits = self.feed(token)


@dataclass
class Managed(Memory):
    """Its layers stand in for the mixers' caches."""

    model: LanguageModel
    layers: Sequence[Layer]
    length: int
    planned_length: int
    bus: Bus

    @torch.inference_mode()
    def feed(self, tokens: Tensor, last: int = 1) -> Tensor:
        first, self.length = self.length, self.length + len(tokens)
        return run(
            self.model,
            tokens,
            first,
            self.planned_length,
            last,
            lambda at, q, k, v, _: self.layers[at].attend(q, k, v, first),
        )

    @torch.inference_mode()
    def fork(self) -> Self:
        return replace(self, layers=[layer.fork() for layer in self.layers])

    def held(self) -> Held:
        return Held.total(layer.held() for layer in self.layers)

    @property
    def bytes_moved(self) -> int:
        return self.bus.bytes


@dataclass
class OwnStates(Memory):
    """Whatever the mixers keep by themselves, of any kind."""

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

    def held(self) -> Held:
        return Held(kv=self.cache.nbytes)
