"""The contract of a data source."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, Protocol, TypeVar

from torch import Tensor

SplitName = Literal["train", "val", "test"]
Item = TypeVar("Item")

Progress = Callable[[str, int, int], None]
"""A source that takes `progress` calls it with a stage, how much is done and the total, during long work."""


class Split(Protocol):
    """Items numbered from 0. The runner decides which ids make a batch, and in what order."""

    def __len__(self) -> int: ...

    def __getitem__(self, ids: Tensor) -> Any:
        """The batch of the items with these ids."""


@dataclass(frozen=True)
class Listed(Generic[Item]):
    """A split whose batches are lists."""

    each: list[Item]

    def __len__(self) -> int:
        return len(self.each)

    def __getitem__(self, ids: Tensor) -> list[Item]:
        return [self.each[at] for at in ids.tolist()]


class Data(ABC):
    """A data source. Building one reads nothing, so a saved run predicts without its training data."""

    spec_type: ClassVar[type]
    """A dataclass of plain values. Checkpoints store it, and models are built from it."""

    def prepare(self) -> None:  # noqa: B027  (generated data has nothing to fetch)
        """Download and cache whatever a machine with no network would lack."""

    @property
    @abstractmethod
    def spec(self) -> Any:
        """Shapes, classes and scaling, as a `spec_type`. Nothing in it may depend on the test split's values."""

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """A hash of the content, whatever file it came from."""

    @abstractmethod
    def items(self, name: SplitName) -> Split: ...

    @property
    def summary(self) -> str:
        """A line on how the data was understood, for `lcx check` and the run's log."""
        return ""

    def expect(self, splits: Sequence[SplitName]) -> None:  # noqa: B027  (most sources need not know)
        """Learn which splits the run will use. An evaluation uses no training split. Nothing is read yet."""

    def adopt(self, spec: Any) -> None:  # noqa: B027  (most sources have nothing to take)
        """Take from a saved `spec` whatever need then not be found again, such as a tokenizer. Nothing is read yet."""

    @abstractmethod
    def require_like(self, spec: Any, *, same_data: bool) -> None:
        """Raise `UserError` unless a model fitted under `spec` can fairly be scored on this data."""

    def require_unseen(self) -> None:  # noqa: B027  (a source may do all of this in `require_like`)
        """Raise `UserError` if a split that will be scored holds only what the model is trained or selected on."""

    @abstractmethod
    def new_input(self, spec: Any, source: Path | None) -> Split:
        """All of `source`, or of this data, prepared as a saved `spec` says: to predict from, or to refit on."""
