"""What a policy leaves in each attention layer, to answer the tokens that follow."""

from collections.abc import Iterable
from copy import copy
from dataclasses import astuple, dataclass
from typing import Self

import torch
from torch import Tensor

from lcx.memory.store import PackedKV, Rules


@dataclass(frozen=True)
class BytesHeld:
    """The bytes that a memory holds, measured on the storage that it keeps alive."""

    kv: int = 0
    host: int = 0
    """Keys and values, on the device and on the host."""
    index: int = 0
    host_index: int = 0
    """Whatever else a policy keeps in order to choose among them."""

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(sum, zip(*map(astuple, parts), strict=True)))


def storage_bytes(*tensors: Tensor) -> int:
    return sum(tensor.untyped_storage().nbytes() for tensor in tensors)


@dataclass
class TransferCounter:
    """Counts what crosses between host and device. On a CPU both are the same memory, and the count is the same."""

    bytes: int = 0

    def count(self, *tensors: Tensor) -> None:
        self.bytes += sum(tensor.nbytes for tensor in tensors)


class CacheLayer:
    """One layer's cache. This base keeps and reads every token. Tensors are [heads, tokens, head size]."""

    def __init__(self, store: PackedKV, rules: Rules) -> None:
        self.store = store
        self.rules = rules
        self.transfers = TransferCounter()  # which its forks share

    def attend(self, q: Tensor, k: Tensor, v: Tensor, first: int) -> Tensor:
        """Take in the tokens from position `first` on, and return their outputs."""
        self.store = self.store.appended(k, v, first)
        return self.store.attend(q, first, self.rules)[0]

    def fork(self) -> Self:
        """A copy that can go on while this one waits. It must have its own of whatever is changed in place."""
        return copy(self)

    def held(self) -> BytesHeld:
        return BytesHeld(kv=storage_bytes(*self.store.tensors))


def slides(rules: Rules, length: int) -> bool:
    return rules.get("window", length) < length


class SlidingLayer(CacheLayer):
    """A layer with a window of its own. Whenever it runs out of room, it drops what no later token can see."""

    def __init__(self, store: PackedKV, rules: Rules, length: int, room: int) -> None:
        super().__init__(store, rules)
        self.room = room
        self._trim(length, room)

    def attend(self, q: Tensor, k: Tensor, v: Tensor, first: int) -> Tensor:
        if self.store.room < q.shape[1]:
            self._trim(first, max(self.room, q.shape[1]))
        return super().attend(q, k, v, first)

    def _trim(self, length: int, room: int) -> None:
        positions = self.store.even()[2]
        is_visible = (positions > length - self.rules["window"]) | (positions < self.rules.get("sinks", 0))
        self.store = self.store.keeping(is_visible, room)


class TokenwiseLayer(CacheLayer):
    """A cache that chooses anew at each token, so that a question's tokens get no more than those of its answer."""

    def attend(self, q: Tensor, k: Tensor, v: Tensor, first: int) -> Tensor:
        tokens = zip(q.split(1, 1), k.split(1, 1), v.split(1, 1), strict=True)
        return torch.cat([self.step(*token, first + at) for at, token in enumerate(tokens)], 1)

    def step(self, q: Tensor, k: Tensor, v: Tensor, position: int) -> Tensor:
        raise NotImplementedError
