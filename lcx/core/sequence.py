"""The contract by which a task or a backbone lets several ranks share the tokens of one sequence."""

from typing import TYPE_CHECKING, Protocol

from torch import Tensor

if TYPE_CHECKING:
    from lcx.core.mixer import Context


class Part:
    """The tokens that this rank works on. As it stands, all of them. Tokens lie along the second axis."""

    def take(self, x: Tensor, fill: float = 0) -> Tensor:
        """This rank's share of what all ranks hold. An `x` that is shorter than the sequence stands at its end."""
        return x

    def context(self, ctx: "Context") -> "Context":
        """A context through which the mixers reach the other ranks' tokens."""
        return ctx

    def join(self, x: Tensor) -> Tensor:
        """All ranks' shares, in order. Whatever is computed from here on, every rank must compute alike."""
        return x


class Splitter(Protocol):
    """Gives this rank's part of a sequence of `length` tokens. A forward pass finds one in `ctx.split_sequence`."""

    def __call__(self, length: int, *, causal: bool) -> Part: ...


def unsplit(length: int, *, causal: bool) -> Part:
    return Part()
