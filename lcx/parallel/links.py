"""Moving tensors among a group of ranks, and counting what is sent."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch import distributed as dist

Arrival = Callable[[], list[Tensor]]
"""A call that waits for tensors that are on their way, and returns them."""


@dataclass
class Traffic:
    """What one rank has sent. A collective counts as the least that it can send: a share to each of the others."""

    bytes: int = 0
    hops: int = 0

    def add(self, share: int, peers: int = 1) -> None:
        self.bytes += share * peers
        self.hops += peers


class Link:
    """A process group. Every member must make the same calls, in the same order, with tensors of the same shape."""

    def __init__(self, group: dist.ProcessGroup, traffic: Traffic) -> None:
        self.group = group
        self.traffic = traffic
        self.rank = group.rank()
        self.size = group.size()

    def gather(self, x: Tensor, dim: int) -> Tensor:
        """Every member's `x`, joined along `dim`."""
        if self.size == 1:
            return x
        self.traffic.add(x.nbytes, self.size - 1)
        return torch.cat(self._all_gather(x.contiguous()), dim)

    def scatter_sum(self, x: Tensor, dim: int) -> Tensor:
        """This member's share, along `dim`, of the sum of every member's `x`."""
        if self.size == 1:
            return x
        self.traffic.add(x.nbytes // self.size, self.size - 1)
        return self._reduce_scatter([share.contiguous() for share in x.chunk(self.size, dim)])

    def transpose(self, x: Tensor, cut: int, join: int) -> Tensor:
        """Each member gets its share along `cut` of every member's `x`, joined along `join`."""
        self.traffic.add(x.nbytes // self.size, self.size - 1)
        return torch.cat(self._all_to_all(torch.stack(x.chunk(self.size, cut))).unbind(), join)

    def shift(self, tensors: Sequence[Tensor], to: int, source: int) -> Arrival:
        """Begin to send these to one member, and to receive their like from another."""
        if to == self.rank:
            return lambda: list(tensors)
        self.traffic.add(sum(tensor.nbytes for tensor in tensors))
        return self._exchange([tensor.contiguous() for tensor in tensors], to, source)

    def _all_gather(self, x: Tensor) -> list[Tensor]:
        dist.all_gather(shares := [torch.empty_like(x) for _ in range(self.size)], x, self.group)
        return shares

    def _reduce_scatter(self, shares: list[Tensor]) -> Tensor:
        dist.reduce_scatter(own := torch.empty_like(shares[0]), shares, group=self.group)
        return own

    def _all_to_all(self, shares: Tensor) -> Tensor:
        dist.all_to_all_single(received := torch.empty_like(shares), shares, group=self.group)
        return received

    def _exchange(self, tensors: list[Tensor], to: int, source: int) -> Arrival:
        received = [torch.empty_like(tensor) for tensor in tensors]
        sends = [dist.P2POp(dist.isend, each, group=self.group, group_peer=to) for each in tensors]
        receipts = [dist.P2POp(dist.irecv, each, group=self.group, group_peer=source) for each in received]
        # A gloo peer sends only once it is told of the receipt, and that notice must not queue behind our own data.
        requests = dist.batch_isend_irecv(receipts + sends)

        def arrive() -> list[Tensor]:
            for request in requests:
                request.wait()
            return received

        return arrive


class GlooLink(Link):
    """A link whose collectives are made of plain messages, since gloo's own take up to twice as long on a slow network.

    Its reduce-scatter sends twice the bytes that are needed, and in the others a late rank's peers send in turn.
    """

    def _all_gather(self, x: Tensor) -> list[Tensor]:
        return list(self._all_to_all(x.expand(self.size, *x.shape)))

    def _reduce_scatter(self, shares: list[Tensor]) -> Tensor:
        return self._all_to_all(torch.stack(shares)).sum(0)

    def _all_to_all(self, shares: Tensor) -> Tensor:
        received = shares.new_empty(shares.shape)
        peers = [(self.rank + step) % self.size for step in range(1, self.size)]
        receipts = [dist.P2POp(dist.irecv, received[peer], group=self.group, group_peer=peer) for peer in peers]
        sends = [dist.P2POp(dist.isend, shares[peer].contiguous(), group=self.group, group_peer=peer) for peer in peers]
        received[self.rank] = shares[self.rank]
        for request in dist.batch_isend_irecv(receipts + sends):
            request.wait()
        return received
