"""A layer whose keys and values are on the host, with slots on the device for those that are wanted now."""

from collections.abc import Callable
from functools import cache
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional as F

from lcx.kernels.decode import decode
from lcx.memory.layer import BytesHeld, TokenwiseLayer, storage_bytes
from lcx.memory.prefill import LayerPrefill
from lcx.memory.rows import marked
from lcx.memory.store import Rules


class OffloadedLayer(TokenwiseLayer):
    """A cache on the host, with slots on the device for each query head. `store` holds every token."""

    def __init__(self, layer: LayerPrefill, heads: int, capacity: int, *, reuse: bool = True) -> None:
        whole = layer.store
        super().__init__(whole.keeping(None, layer.prefill.room, on_host=True), layer.rules)
        self.reuse = reuse
        self.kv = whole.k.new_zeros(2, heads, capacity, whole.k.shape[1])
        self.tokens = torch.full((heads, capacity), -1, dtype=torch.int32, device=whole.k.device)
        """The position in each slot, or -1."""
        self._arriving: tuple[Tensor, Tensor, Callable[[], Tensor]] | None = None

    def fetch(self, wanted: Tensor) -> None:
        """Begin to hold just these tokens, [heads, n], with -1 for none. One that is here already keeps its slot."""
        if (lacking := wanted.shape[1] + 1 - self.tokens.shape[1]) > 0:  # one slot is for the coming token
            more = max(lacking, self.tokens.shape[1] // 8)
            self.kv = F.pad(self.kv, (0, 0, 0, more))
            self.tokens = F.pad(self.tokens, (0, more), value=-1)
        length = int(self.store.lengths[0])
        stays = _is_among(self.tokens, wanted, length) & self.reuse
        self.tokens = self.tokens.where(stays, -1)
        misses = (wanted >= 0) & ~_is_among(wanted, self.tokens, length)
        heads, places = misses.nonzero().T
        slots = stays.byte().argsort(dim=1, stable=True)[heads, misses.cumsum(1)[heads, places] - 1]
        self.tokens[heads, slots] = wanted[heads, places].int()
        on_host = self.store.slots_of(wanted.cpu())[heads.cpu(), places.cpu()]
        self.transfers.count(rows := torch.stack([self.store.k[on_host], self.store.v[on_host]]))
        self._arriving = heads, slots, _send(rows, self.kv.device)

    def arrive(self) -> None:
        if self._arriving:
            heads, slots, rows = self._arriving
            self._arriving = None
            self.kv[:, heads, slots] = rows()

    def read(self, q: Tensor, k: Tensor, v: Tensor, position: int) -> Tensor:
        """Attend to what was fetched and to the new token, which goes to a free slot and to the host."""
        self.arrive()
        self.store = self.store.appended(k, v, position)
        self.transfers.count(k, v)
        heads = torch.arange(len(q), device=q.device)
        free = self.tokens.argmin(1)
        self.kv[:, heads, free] = torch.stack([k, v])[:, :, 0].repeat_interleave(len(q) // len(k), 1)
        self.tokens[heads, free] = position
        slots = torch.arange(self.tokens.numel(), device=q.device).view_as(self.tokens).where(self.tokens >= 0, -1)
        rules: Rules = self.rules | {"q_positions": heads.new_tensor([position]), "k_positions": self.tokens.flatten()}
        keys, values = self.kv.flatten(1, 2)
        return decode(q[None], keys, values, slots=slots[None], **rules)[0][0]

    def fork(self) -> Self:
        self.arrive()
        forked = super().fork()
        forked.kv = self.kv.clone()
        forked.tokens = self.tokens.clone()
        return forked

    @torch.inference_mode()
    def held(self) -> BytesHeld:
        self.arrive()  # or the rows on their way would go uncounted
        return BytesHeld(kv=storage_bytes(self.kv, self.tokens), host=storage_bytes(*self.store.tensors))


def _is_among(tokens: Tensor, others: Tensor, length: int) -> Tensor:
    return marked(others, length).gather(1, tokens.long().clamp(min=0)) & (tokens >= 0)


def _send(rows: Tensor, device: torch.device) -> Callable[[], Tensor]:
    """Start copying rows to the device, on a GPU in a stream of their own. Calling the result waits for them."""
    if device.type != "cuda":
        return lambda: rows
    with torch.cuda.stream(_copying_stream(device)):
        sent = rows.pin_memory().to(device, non_blocking=True)
        done = _copying_stream(device).record_event()

    def arrived() -> Tensor:
        torch.cuda.current_stream(device).wait_event(done)
        sent.record_stream(torch.cuda.current_stream(device))
        return sent

    return arrived


@cache
def _copying_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
