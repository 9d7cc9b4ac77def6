"""Which keys a query sees, and what is done to its logits."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from torch import Tensor

from lcx.kernels.inputs import accumulator, require, require_count


class Rules(NamedTuple):
    """The options of `attention`, which explains them."""

    causal: bool
    scale: float | None = None
    key_mask: Tensor | None = None
    q_positions: Tensor | None = None
    k_positions: Tensor | None = None
    q_segments: Tensor | None = None
    k_segments: Tensor | None = None
    window: int | None = None
    sinks: int = 0
    alibi: Tensor | None = None
    tau: float | None = None
    block_mask: Tensor | None = None
    block_size: int = 64
    softcap: float | None = None
    sink_logits: Tensor | None = None

    @classmethod
    def of(cls, causal: bool, options: Mapping[str, Any]) -> Self:
        if unknown := options.keys() - set(cls._fields):
            raise TypeError(f"There is no option {min(unknown)}. The options are: {', '.join(cls._fields)}.")
        return cls(causal, **options)

    def checked(self, q: Tensor, k: Tensor) -> Self:
        """These rules, if they suit q and k, with a batch axis on each tensor over tokens."""
        batch, heads, queries, _ = q.shape
        keys = k.shape[2]
        self.check_common(q)
        if (self.q_segments is None) != (self.k_segments is None):
            raise ValueError("q_segments and k_segments go together. In self-attention, pass the same tensor twice.")
        require_count("block_size", self.block_size, 1)
        if self.block_mask is not None:
            blocks = [(length + self.block_size - 1) // self.block_size for length in (queries, keys)]
            shape = [_or_one(self.block_mask, 0, batch), _or_one(self.block_mask, 1, heads), *blocks]
            require("block_mask", self.block_mask, "boolean", shape, q.device)
        return self._replace(
            key_mask=per_token("key_mask", self.key_mask, "boolean", q, keys),
            q_positions=per_token("q_positions", self.q_positions, "integer", q, queries),
            k_positions=per_token("k_positions", self.k_positions, "integer", q, keys),
            q_segments=per_token("q_segments", self.q_segments, "integer", q, queries),
            k_segments=per_token("k_segments", self.k_segments, "integer", q, keys),
        )

    def check_common(self, q: Tensor) -> None:
        """Check the options that `attention` and `decode` have in common."""
        if not isinstance(self.causal, bool):
            raise ValueError(f"causal must be True or False; got {self.causal!r}.")
        if (self.q_positions is None) != (self.k_positions is None):
            raise ValueError("q_positions and k_positions go together. In self-attention, pass the same tensor twice.")
        if self.window is not None:
            require_count("window", self.window, 1)
        require_count("sinks", self.sinks, 0)
        for name, number in (("scale", self.scale), ("tau", self.tau), ("softcap", self.softcap)):
            if number is not None and not (isinstance(number, int | float) and number > 0):
                raise ValueError(f"{name} must be a positive number; got {number!r}.")
        if self.softcap == math.inf:
            raise ValueError("softcap must be finite. For no cap, give None.")
        if self.sink_logits is not None:
            require("sink_logits", self.sink_logits, "floating-point", [q.shape[1]], q.device)
        if self.alibi is not None:
            require("alibi", self.alibi, "floating-point", [q.shape[1]], q.device)
            if self.alibi.requires_grad:
                raise ValueError("alibi's slopes get no gradient, so they cannot be learned. Detach them.")

    def in_use(self) -> tuple[str, ...]:
        """The names of the options that change which code runs."""
        given = [name for name in _SWITCHES if getattr(self, name) is not None]
        given += ["fine_blocks"] if cuts_tiles(self.block_size) else []
        return ("causal", *given) if self.causal else tuple(given)

    def for_operator(self) -> tuple[Any, ...]:
        """The fields in `SCHEMA`. No kernel sees `sink_logits`, which are applied to its results."""
        return self[:-1]

    def scale_for(self, q: Tensor) -> float:
        return float(q.shape[-1] ** -0.5 if self.scale is None else self.scale)

    def slopes(self, q: Tensor) -> Tensor | None:
        return None if self.alibi is None else self.alibi.to(accumulator(q)).contiguous()


_SWITCHES = ("key_mask", "q_positions", "q_segments", "window", "alibi", "tau", "block_mask", "softcap", "sink_logits")

# `Rules.for_operator`, as the last arguments of a torch.library operator.
SCHEMA = (
    "bool causal, float? scale, Tensor? key_mask, Tensor? q_positions, Tensor? k_positions, Tensor? q_segments, "
    "Tensor? k_segments, SymInt? window, SymInt sinks, Tensor? alibi, float? tau, Tensor? block_mask, "
    "SymInt block_size, float? softcap"
)


def cuts_tiles(block_size: int) -> bool:
    """Whether such blocks end inside the smallest tiles, so that a kernel must look at them token by token."""
    return block_size % 16 != 0


def require_heads(q: Tensor, key_heads: int) -> None:
    if not key_heads or q.shape[1] % key_heads:
        raise ValueError(f"The {q.shape[1]} query heads cannot be shared evenly among {key_heads} key heads.")
    require_count("The head size", q.shape[3], 1)


def per_token(name: str, tensor: Tensor | None, kind: str, q: Tensor, length: int) -> Tensor | None:
    """A value for each token, as [batch or 1, length]."""
    if tensor is None:
        return None
    if isinstance(tensor, Tensor) and tensor.ndim == 1:
        tensor = tensor[None]
    require(name, tensor, kind, [_or_one(tensor, 0, len(q)), length], q.device)
    return tensor


def _or_one(tensor: Tensor, axis: int, size: int) -> int:
    """`size`, or 1 where the tensor is to be broadcast along this axis."""
    return 1 if isinstance(tensor, Tensor) and tensor.ndim > axis and tensor.shape[axis] == 1 else size
