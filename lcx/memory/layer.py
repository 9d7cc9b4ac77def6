"""What a policy leaves in each attention layer, to answer the tokens that follow."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from lcx.memory.quantised_store import QuantisedKV
from lcx.memory.shared_store import SharedKV, attend_together
from lcx.memory.storage import Storage
from lcx.memory.store import PackedKV, Rules

TRIM_EVERY = 64  # tokens


@dataclass
class TransferCounter:
    """Counts what crosses between host and device. On a CPU both are the same memory, and the count is the same."""

    bytes: int = 0

    def count(self, *tensors: Tensor) -> None:
        self.bytes += sum(tensor.nbytes for tensor in tensors)


class CacheLayer:
    """One layer's cache of one sequence. This base reads all that it holds. Tensors are [heads, tokens, head size]."""

    def __init__(self, store: PackedKV | QuantisedKV | SharedKV, rules: Rules) -> None:
        self.store = store if isinstance(store, SharedKV) else SharedKV(store)
        self.rules = rules
        self.transfers = TransferCounter()  # which its forks share

    def attend(self, q: Tensor, k: Tensor, v: Tensor, first: int) -> Tensor:
        """Take in the tokens from position `first` on, and return their outputs."""
        self.store = self.store.appended(k, v, first)
        return self.store.attend(q, first, self.rules)[0]

    def attend_to_question(self, q: Tensor, k: Tensor, v: Tensor, first: int) -> Tensor:
        """`attend`, for tokens that stand between the context and a reply."""
        return self.attend(q, k, v, first)

    def fork(self) -> Self:
        """A copy that goes on by itself. It must have its own of whatever is changed in place."""
        return copy(self)

    def storage(self) -> Storage:
        """All that the layer holds, by tier."""
        return {"kv": self.store.tensors}


def attend_in_batch(
    layers: Sequence[CacheLayer], q: Tensor, k: Tensor, v: Tensor, firsts: Sequence[int], *, is_question: bool
) -> Tensor:
    """The outputs of one layer for several sequences, each with its own cache. Tensors have the batch in front."""
    context = layers[0].store.context
    if all(type(layer) is CacheLayer and layer.store.context is context for layer in layers):
        new = torch.stack([k, v], 1)
        for row, layer in enumerate(layers):
            layer.store = layer.store.extended(new[row], firsts[row])
        return attend_together([layer.store for layer in layers], q, layers[0].rules)[0]
    attends = [layer.attend_to_question if is_question else layer.attend for layer in layers]
    outputs = [attend(q[row], k[row], v[row], firsts[row]) for row, attend in enumerate(attends)]
    return torch.stack(outputs) if len(outputs) > 1 else outputs[0][None]


def slides(rules: Rules, length: int) -> bool:
    return rules.get("window", length) < length


class SlidingLayer(CacheLayer):
    """A layer with a window of its own. Now and then it drops what no later token can see."""

    def __init__(self, store: PackedKV, rules: Rules, length: int) -> None:
        super().__init__(_visible(store, rules, length), rules)

    def attend(self, q: Tensor, k: Tensor, v: Tensor, first: int) -> Tensor:
        if self.store.added >= max(TRIM_EVERY, self.rules["window"] // 4):
            self.store = SharedKV(_visible(PackedKV.of(*self.store.even()), self.rules, first))
        return super().attend(q, k, v, first)


def _visible(store: PackedKV, rules: Rules, position: int) -> PackedKV:
    """What the tokens from this position on can see."""
    positions = store.even()[2]
    return store.keeping((positions > position - rules["window"]) | (positions < rules.get("sinks", 0)))


class TokenwiseLayer(CacheLayer):
    """A cache that chooses anew at each token, so that a question's tokens get no more than those of its answer."""

    def attend(self, q: Tensor, k: Tensor, v: Tensor, first: int) -> Tensor:
        tokens = zip(q.split(1, 1), k.split(1, 1), v.split(1, 1), strict=True)
        return torch.cat([self.step(*token, first + at) for at, token in enumerate(tokens)], 1)

    def step(self, q: Tensor, k: Tensor, v: Tensor, position: int) -> Tensor:
        raise NotImplementedError
