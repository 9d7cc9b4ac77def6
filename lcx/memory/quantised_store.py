"""Keys and values in a few bits each."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from lcx.kernels.inputs import accumulator
from lcx.memory.store import PackedKV, joined_slots, runs

Bits = Literal[8, 4, 2]

GROUP = 32  # tokens whose keys share a range in each channel
NEVER = 2**30 - 1  # the position of padding, which every query finds in its future
RANGES = torch.bfloat16
ROUNDING = 2**-7  # the most that a number changes, relative to its size, on its way into that type


class Coded(NamedTuple):
    """Numbers as `low + step * code`. A byte of `codes` holds one code from each part of the last axis."""

    codes: Tensor
    low: Tensor
    step: Tensor

    @classmethod
    def of(cls, x: Tensor, axis: int, bits: int) -> Self:
        """Each range covers one line along `axis`. It is rounded outwards, so no number is off by over half a step."""
        x = x.to(accumulator(x))
        least, most = x.aminmax(dim=axis, keepdim=True)
        low = (least - ROUNDING * least.abs()).to(RANGES)
        step = ((1 + ROUNDING) * (most - low) / (2**bits - 1)).clamp(min=1e-30).to(RANGES)
        codes = ((x - low) / step).round().to(torch.uint8)
        parts = F.pad(codes, (0, -x.shape[-1] % (8 // bits))).unflatten(-1, (8 // bits, -1))
        return cls((parts << _shifts(bits, x.device)).sum(-2, dtype=torch.uint8), low, step)

    def decoded(self, bits: int, size: int, dtype: torch.dtype) -> Tensor:
        codes = (self.codes[..., None, :] >> _shifts(bits, self.codes.device)) & (2**bits - 1)
        wide = codes.flatten(-2)[..., :size].to(torch.promote_types(dtype, torch.float32))
        return wide.mul_(self.step).add_(self.low).to(dtype)


@dataclass(frozen=True)
class QuantisedKV:
    """A `PackedKV` in a few bits a number, laid out as in KIVI (Liu et al., ICML 2024, arXiv 2402.02750).

    Keys have outliers in fixed channels, so each channel has a range for each group of tokens. Values have a range for
    each token. Every head's run is padded to whole groups, and the groups are the first axis of all tensors.
    """

    k: Coded
    v: Coded
    positions: Tensor
    groups: Tensor
    """How many each head has."""
    bits: int
    size: int
    dtype: torch.dtype

    @classmethod
    def of(cls, store: PackedKV, bits: int) -> Self:
        groups = (store.lengths + GROUP - 1) // GROUP
        slots = runs(store.starts, GROUP * groups)
        lasts = (store.starts + store.lengths - 1).repeat_interleave(GROUP * groups)
        sources = slots.minimum(lasts).view(-1, GROUP)  # padding repeats a head's last token, so that no range widens
        positions = store.positions[sources].masked_fill((slots > lasts).view(-1, GROUP), NEVER)
        k = Coded.of(store.k[sources], 1, bits)
        v = Coded.of(store.v[sources], 2, bits)
        return cls(k, v, positions, groups, bits, store.k.shape[1], store.k.dtype)

    @staticmethod
    def bytes_for(store: PackedKV, tokens: int, bits: int) -> int:
        """The most that a store like this takes once quantised, if its heads have so many tokens on average."""
        size = store.k.shape[1]
        codes = 2 * GROUP * -(-size * bits // 8)
        group = codes + 2 * RANGES.itemsize * (size + GROUP) + GROUP * store.positions.itemsize
        return store.heads * (tokens + GROUP - 1) * group // GROUP + store.lengths.nbytes

    @property
    def tensors(self) -> list[Tensor]:
        return [*self.k, *self.v, self.positions, self.groups]

    def unpacked(self) -> PackedKV:
        """A copy in the model's dtype, for the kernels to read."""
        k, v = (each.decoded(self.bits, self.size, self.dtype).flatten(0, 1) for each in (self.k, self.v))
        return PackedKV.packed(k, v, self.positions.flatten(), GROUP * self.groups)

    def joined(self, later: Self) -> Self:
        """A copy in which each head has the groups of `later` behind its own."""
        starts, later_starts = (each.groups.cumsum(0) - each.groups for each in (self, later))
        order = joined_slots(starts, self.groups, later_starts + len(self.positions), later.groups)
        parts = [torch.cat(pair)[order] for pair in zip(self.tensors[:-1], later.tensors[:-1], strict=True)]
        return self.from_tensors([*parts, self.groups + later.groups], self.bits, self.size, self.dtype)

    @classmethod
    def from_tensors(cls, tensors: list[Tensor], bits: int, size: int, dtype: torch.dtype) -> Self:
        """The inverse of `tensors`."""
        positions, groups = tensors[6:]
        return cls(Coded(*tensors[:3]), Coded(*tensors[3:6]), positions, groups, bits, size, dtype)


def _shifts(bits: int, device: torch.device) -> Tensor:
    return torch.arange(0, 8, bits, dtype=torch.uint8, device=device)[:, None]
