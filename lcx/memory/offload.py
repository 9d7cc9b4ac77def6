"""A layer whose keys and values are on the host, with slots on the device for those that are wanted now."""

from collections.abc import Callable
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from lcx.kernels.decode import decode
from lcx.memory.layer import TokenwiseLayer
from lcx.memory.prefill import LayerPrefill
from lcx.memory.rows import marked
from lcx.memory.storage import Storage
from lcx.memory.store import Rules
from lcx.memory.transfer import download, start_upload


class NewToken(NamedTuple):
    """A token's key and value, [key heads, 1, head size]."""

    k: Tensor
    v: Tensor
    position: int


class OffloadedLayer(TokenwiseLayer):
    """A cache on the host, with slots on the device for each query head. `store` holds every token.

    A step makes the host wait once, to learn which rows the device lacks. The new token goes to the host with that.
    """

    def __init__(self, layer: LayerPrefill, capacity: int, *, reuse: bool = True) -> None:
        whole = layer.store
        heads = layer.query_heads
        super().__init__(whole.on_host(), layer.rules)
        self.reuse = reuse
        self.context_length = layer.prefill.length
        self.group = heads // whole.heads
        self.kv = whole.k.new_zeros(2, heads, capacity, whole.k.shape[1])
        self.tokens = torch.full((heads, capacity), -1, dtype=torch.int32, device=whole.k.device)
        """The position in each slot, or -1."""
        self._arriving: Callable[[], list[Tensor]] | None = None

    def fetch(self, wanted: Tensor, new: NewToken | None = None) -> None:
        """Begin to hold just these tokens, [heads, n], with -1 for none. The `new` token is written to the host."""
        incoming = self._assign_slots(wanted)
        incoming = incoming.cpu() if new is None else self.write(new, incoming)[0]
        slots = (incoming >= 0).flatten().nonzero().flatten()
        key_heads = slots // (incoming.shape[1] * self.group)
        self.transfers.count(rows := self.store.gather(key_heads, incoming.flatten()[slots].long()))
        self._arriving = start_upload([slots, rows], self.kv.device)

    def write(self, new: NewToken, *others: Tensor) -> list[Tensor]:
        """Add a token to the host's store. The `others` come to the host in the same wait, and are returned."""
        *arrived, k, v = download(*others, new.k.contiguous(), new.v.contiguous())
        self.store = self.store.appended(k, v, new.position)
        self.transfers.count(k, v)
        return arrived

    def arrive(self) -> None:
        if self._arriving:
            slots, rows = self._arriving()
            self._arriving = None
            self.kv.flatten(1, 2)[:, slots] = rows

    def read(self, q: Tensor, new: NewToken) -> Tensor:
        """Attend to what was fetched and to the new token, which goes to a free slot."""
        self.arrive()
        heads = torch.arange(len(q), device=q.device)
        free = self.tokens.argmin(1)
        self.kv[:, heads, free] = torch.stack([new.k, new.v])[:, :, 0].repeat_interleave(len(q) // len(new.k), 1)
        self.tokens.scatter_(1, free[:, None], new.position)
        slots = torch.arange(self.tokens.numel(), device=q.device).view_as(self.tokens).where(self.tokens >= 0, -1)
        position = self.tokens.new_full([1], new.position)
        rules: Rules = self.rules | {"q_positions": position, "k_positions": self.tokens.flatten()}
        keys, values = self.kv.flatten(1, 2)
        return decode(q[None], keys, values, slots=slots[None], **rules)[0][0]

    def fork(self) -> Self:
        self.arrive()
        forked = super().fork()
        forked.kv = self.kv.clone()
        forked.tokens = self.tokens.clone()
        return forked

    @torch.inference_mode()
    def storage(self) -> Storage:
        self.arrive()  # or the rows on their way would go uncounted
        return {"kv": [self.kv, self.tokens], "host": self.store.tensors}

    def _assign_slots(self, wanted: Tensor) -> Tensor:
        """Give the wanted tokens their slots, and return the token that each slot has yet to receive, or -1.

        One that is here already keeps its slot, and a head's n-th miss takes its n-th free slot.
        """
        if (lacking := wanted.shape[1] + 1 - self.tokens.shape[1]) > 0:  # one slot is for the coming token
            more = max(lacking, self.tokens.shape[1] // 8)
            self.kv = F.pad(self.kv, (0, 0, 0, more))
            self.tokens = F.pad(self.tokens, (0, more), value=-1)
        length = self.context_length + self.store.added + 1  # the newest token may not be on the host yet
        is_free = ~(_is_among(self.tokens, wanted, length) & self.reuse)
        staying = self.tokens.masked_fill(is_free, -1)
        misses = (wanted >= 0) & ~_is_among(wanted, staying, length)
        # The misses stand in a row from column 1 on. Column 0 takes all the hits, and is never read.
        queue = staying.new_full((len(staying), 1 + staying.shape[1]), -1)
        queue.scatter_(1, misses.cumsum(1) * misses, wanted.int())
        self.tokens = queue.gather(1, is_free.cumsum(1)).where(is_free, staying)
        return self.tokens.where(is_free, -1)


def slot_bytes(layer: LayerPrefill, capacity: int) -> int:
    """What an `OffloadedLayer` with so many slots for each query head holds of keys and values on the device."""
    keys = layer.store.k
    return layer.query_heads * capacity * (2 * keys.shape[1] * keys.itemsize + torch.int32.itemsize)


def _is_among(tokens: Tensor, others: Tensor, length: int) -> Tensor:
    return marked(others, length).gather(1, tokens.long().clamp(min=0)) & (tokens >= 0)
