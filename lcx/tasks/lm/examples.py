"""What every source of this task gives: its spec, and batches of examples."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

IGNORED = -100


class Examples(NamedTuple):
    """`inputs` is [batch, length]. The others are [batch, n], for the tokens that follow the last n inputs."""

    inputs: Tensor
    targets: Tensor
    """IGNORED where nothing is scored."""
    sizes: Tensor
    """Each target's size in bytes."""
    baseline: Tensor
    """The baseline's loss."""


class Batch(NamedTuple):
    examples: Examples
    """The examples at the training length."""
    probes: dict[int, Examples]
    """By length: the same targets, behind more and more context. Only a split's first items have them."""


class Sequences(ABC):
    """A split. Its first `probes` items also come at each of `lengths`."""

    left_out = 0
    """The tokens that are not scored, since the model was trained or selected on them."""

    def __init__(self, lengths: Sequence[int] = (), probes: int = 0) -> None:
        self.lengths = lengths
        self.probes = probes

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def examples(self, ids: Tensor) -> Examples: ...

    @abstractmethod
    def probe(self, ids: Tensor, length: int) -> Examples: ...

    def __getitem__(self, ids: Tensor) -> Batch:
        probed = ids[ids < self.probes]
        return Batch(self.examples(ids), {length: self.probe(probed, length) for length in self.lengths if len(probed)})
