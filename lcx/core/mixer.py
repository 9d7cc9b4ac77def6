"""The contract between a backbone and the token mixer in its slot."""

import math
from collections import UserDict
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from lcx.core.sequence import Splitter, unsplit
from lcx.kernels.attention import attention

Attend = Callable[..., tuple[Tensor, Tensor]]
"""The attention primitive, with the arguments and results of `lcx.kernels.attention.attention`."""


@dataclass(frozen=True)
class Cache:
    """What the mixers remember while a sequence is fed to them in pieces."""

    length: int
    """How long the whole sequence will be. Some position schemes stretch with it, and no room is made past it."""

    states: dict[nn.Module, Any] = field(default_factory=dict)

    keeps_all: bool = False
    """Set where the latest tokens are not one sequence, so that a window cannot tell which keys it is done with."""

    def fork(self) -> Self:
        """A cache that goes on from here by itself. Mixers never change what a state holds, so tensors are shared."""
        return replace(self, states=dict(self.states))

    @property
    def nbytes(self) -> int:
        """Measured on the tensors' storage, so a slice counts for all that it keeps alive."""
        storages = [leaf.untyped_storage() for leaf in tree_leaves([*self.states.values()]) if isinstance(leaf, Tensor)]
        return sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())


class Measures(dict[str, tuple[float, float]]):
    """What is reported beside the scores, by name. Each is the sum of all its parts over the sum of all its wholes."""

    @torch.compiler.disable
    def add(self, name: str, parts: Tensor | float, wholes: Tensor | float = 1) -> None:
        part, whole = (each.double().sum().item() if isinstance(each, Tensor) else each for each in (parts, wholes))
        if math.isfinite(part):  # a rollout that has blown up says nothing of a mixer
            before = self.get(name, (0.0, 0.0))
            self[name] = before[0] + part, before[1] + whole

    def merge(self, other: Mapping[str, Sequence[float]]) -> None:
        for name, pair in other.items():
            self.add(name, *pair)

    def ratios(self) -> dict[str, float]:
        return {name: part / whole for name, (part, whole) in self.items() if whole}


@dataclass(frozen=True, kw_only=True)
class Host:
    """A pretrained attention layer. It keeps its projections, and hands the mixer their results."""

    scale: float | None
    window: int | None
    softcap: float | None = None


@dataclass(frozen=True, kw_only=True)
class Context:
    """What one forward pass tells its mixers, beside the tokens."""

    positions: Tensor | None = None
    """Each token's place in the whole sequence, [batch, length]. None means that the real tokens count 0, 1, 2..."""

    length: int | None = None
    """The length of the whole sequence, where the tokens are one rank's part of it."""

    mask: Tensor | None = None
    """False at padding, which stands at either end, [batch, length]. None means that there is no padding."""

    cache: Cache | None = None
    """Set when the tokens continue those of earlier calls."""

    recurrent: Cache | None = None
    """In place of `cache`, where `attend` holds the keys. Only a pretrained model's recurrent layers use it."""

    losses: MutableMapping[str, Tensor] = field(default_factory=UserDict)
    """Auxiliary losses, already weighted. The runner adds them to the task's.

    Not a dict, which FSDP2 would copy on its way into a layer, and what that layer added would be lost.
    """

    measures: Measures | None = None
    """Set while a split is scored."""

    attend: Attend = attention
    """Softmax mixers call this, so that whoever replaces it changes where their keys come from."""

    rotate: Callable[[Tensor], Tensor] | None = None
    """A host's own rotation of queries and keys, where it has been undone for the mixer and is still to be applied."""

    sink_logits: Tensor | None = None
    """A host's learned sinks, [heads]. They come with each call, since FSDP gathers weights anew for it."""

    split_sequence: Splitter = unsplit
    """A task or a backbone that can work on part of a sequence asks this for its part."""

    def __post_init__(self) -> None:
        if self.cache is not None and self.mask is not None:
            raise ValueError("A cache cannot be used with padding. Decode sequences of different lengths one by one.")

    def fresh(self) -> "Context":
        """The context of a further pass, whose losses and measures are not to count."""
        return Context(split_sequence=self.split_sequence)

    def add_loss(self, name: str, loss: Tensor) -> None:
        self.losses[name] = self.losses[name] + loss if name in self.losses else loss

    def recall(self, mixer: nn.Module) -> Any:
        """The state that this mixer last kept, or None at the start of a sequence."""
        return None if self.cache is None else self.cache.states.get(mixer)

    def keep(self, mixer: nn.Module, state: Any) -> None:
        """Save a tensor, or tuples, lists and dicts of them, for the next call. Without a cache it does nothing."""
        if self.cache is not None:
            self.cache.states[mixer] = state


class MixerFactory(Protocol):
    """Builds the chosen mixer for one layer: a module with `forward(x [B, L, D], ctx) -> [B, L, D]`.

    The mixer owns its projections and its position scheme. The backbone owns norms, residuals and the MLP. `length` is
    that of a training sequence, from which windows and blocks take their default sizes. `needs_positions` says that
    the backbone itself does nothing to tell its tokens' order.
    """

    def __call__(
        self, *, dim: int, heads: int, causal: bool, layer: int, length: int, needs_positions: bool = False,
        host: Host | None = None,
    ) -> nn.Module: ...  # fmt: skip
