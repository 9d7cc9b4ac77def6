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
    """The information that a forward pass gives its mixers beside the tokens, such as padding and the cache."""

    positions: Tensor | None = None
    """Each token's position in the whole sequence, [batch, length]. None numbers the unpadded tokens from 0."""

    length: int | None = None
    """The length of the whole sequence, if it is split over devices and the tokens are only one device's part."""

    mask: Tensor | None = None
    """The padding mask, [batch, length], or None without padding. It is False at padding, on either end."""

    cache: Cache | None = None
    """The mixers' states from earlier calls, if the tokens continue a sequence. `recall` and `keep` use it."""

    recurrent: Cache | None = None
    """The states of a pretrained model's recurrent layers. It replaces `cache` when `attend` holds the KV cache."""

    losses: MutableMapping[str, Tensor] = field(default_factory=UserDict)
    """Auxiliary losses by name, already weighted. The runner adds them to the task's loss.

    This is not a plain dict, because FSDP2 would copy one on its way into a layer and lose that layer's losses.
    """

    measures: Measures | None = None
    """Collects the statistics that mixers report, such as sparsity. It is set only while a split is scored."""

    attend: Attend = attention
    """The attention function that softmax mixers call. Memory policies and parallel strategies replace it."""

    rotate: Callable[[Tensor], Tensor] | None = None
    """A pretrained model's own rotary embedding, if the mixer still has to apply it to the queries and keys."""

    sink_logits: Tensor | None = None
    """A pretrained model's learned sink logits, [heads]. They come with each call, because FSDP gathers them anew."""

    split_sequence: Splitter = unsplit
    """The function that gives a task or a model this device's part of a sequence that is split over devices."""

    def __post_init__(self) -> None:
        if self.cache is not None and self.mask is not None:
            raise ValueError("A cache cannot be used with padding. Decode sequences of different lengths one by one.")

    def fresh(self) -> "Context":
        """Return a context for an extra forward pass, whose auxiliary losses and statistics are discarded."""
        return Context(split_sequence=self.split_sequence)

    def add_loss(self, name: str, loss: Tensor) -> None:
        self.losses[name] = self.losses[name] + loss if name in self.losses else loss

    def recall(self, mixer: nn.Module) -> Any:
        """Return the state that this mixer last saved with `keep`, or None at the start of a sequence."""
        return None if self.cache is None else self.cache.states.get(mixer)

    def keep(self, mixer: nn.Module, state: Any) -> None:
        """Save a mixer's state for the next call. Without a cache, this does nothing.

        The state may be a tensor, or tuples, lists and dicts of tensors.
        """
        if self.cache is not None:
            self.cache.states[mixer] = state


class MixerFactory(Protocol):
    """Builds the chosen mixer for one layer: a module whose `forward(x, ctx)` keeps x's shape, [batch, length, dim].

    The mixer holds its own projections and position encoding. The model around it holds the normalisation, the
    residual connections and the MLP. `length` is the number of tokens in a training sequence, from which windows and
    blocks take their default sizes. `needs_positions` is True if the model has no position embeddings of its own.
    `host` describes the attention layer of a pretrained model that the mixer replaces, if there is one.
    """

    def __call__(
        self, *, dim: int, heads: int, causal: bool, layer: int, length: int, needs_positions: bool = False,
        host: Host | None = None,
    ) -> nn.Module: ...  # fmt: skip
