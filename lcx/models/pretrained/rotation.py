"""Undoing a pretrained layer's rotary embedding, and doing it again."""

from typing import NamedTuple

import torch
from torch import Tensor


class Rotation(NamedTuple):
    """A layer's rotary embedding, [batch, length, turned channels]. It pairs channels i and i + half."""

    cos: Tensor
    sin: Tensor

    def apply(self, x: Tensor) -> Tensor:
        return _turn(x, *self._like(x))

    def undo(self, x: Tensor) -> Tensor:
        cos, sin = self._like(x)
        gain = cos.square() + sin.square()  # YaRN scales both
        return _turn(x, cos / gain, -sin / gain)

    def doubled(self) -> "Rotation":
        """The rotation whose angles these are, where a layer gives each only once for its pair of channels."""
        return Rotation(self.cos.repeat(1, 1, 2), self.sin.repeat(1, 1, 2))

    def _like(self, x: Tensor) -> tuple[Tensor, Tensor]:
        precise = torch.promote_types(x.dtype, torch.float32)
        return self.cos[:, None].to(x.device, precise), self.sin[:, None].to(x.device, precise)


def _turn(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    turned, rest = x.tensor_split([cos.shape[-1]], dim=-1)
    first, second = turned.chunk(2, dim=-1)
    return torch.cat([(turned * cos + torch.cat([-second, first], -1) * sin).to(x.dtype), rest], -1)
