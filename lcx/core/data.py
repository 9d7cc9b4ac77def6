"""The contract of a data source."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, is_dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar, Generic, Literal, Protocol, get_args

import torch
from torch import Tensor
from typing_extensions import TypeVar

from lcx.core.content_hash import content_hash
from lcx.core.errors import UserError

SplitName = Literal["train", "val", "test"]
SPLIT_NAMES: tuple[SplitName, ...] = get_args(SplitName)

Progress = Callable[[str, int, int], None]
"""A component that takes `progress` calls it with a stage, how much is done and the total, during long work."""

NOT_EXPORTED = {"exported": False}
"""The metadata of a spec's field that only a run needs, such as hashes of its data. `lcx export` leaves it empty."""

Item = TypeVar("Item")
BatchT = TypeVar("BatchT", covariant=True, default=Any)


class Split(Protocol[BatchT]):
    """Items numbered from 0. The runner decides which ids make a batch. torch's `TensorDataset` is such a split."""

    def __len__(self) -> int: ...

    def __getitem__(self, ids: Tensor, /) -> BatchT:
        """The batch of the items with these ids, a tensor of integers."""


@dataclass(frozen=True)
class Listed(Generic[Item]):
    """A split whose batches are lists."""

    each: list[Item]

    def __len__(self) -> int:
        return len(self.each)

    def __getitem__(self, ids: Tensor) -> list[Item]:
        return [self.each[at] for at in ids.tolist()]


class Spec(SimpleNamespace):
    """What a model is built from, for a source with no dataclass of its own, as in `Spec(features=4, classes=3)`."""


SpecT = TypeVar("SpecT", covariant=True, default=Any)
SplitT = TypeVar("SplitT", bound=Split, covariant=True, default=Any)


class Data(ABC, Generic[SpecT, SplitT]):
    """A data source, generic in its spec and its splits. Only `items` is required.

    Its constructor takes its YAML options, the task's options that the task itself does not take, and optionally
    `seed`, `device` and `progress`. It should read nothing, so that a saved run predicts without its training data.
    """

    spec_type: ClassVar[type] = Spec
    """The class of `spec`, with which a saved one is made again."""
    size_unit: ClassVar[str] = "items"
    """What `split_size` counts, in the plural."""

    @abstractmethod
    def items(self, name: SplitName) -> SplitT:
        """The split "train", "val" or "test". It must be the same at every call."""

    @property
    def spec(self) -> SpecT:
        """Shapes, classes and scaling, as plain values. Models are built from it, and checkpoints store it.

        Nothing in it may depend on the test split's values.
        """
        return self.spec_type()

    @property
    def fingerprint(self) -> str:
        """A hash of the content, whatever file it came from. By default, every item is read for it."""
        return self._hash_of_items

    def split_size(self, name: SplitName) -> int:
        """The size of a split in the user's own `size_unit`, for `lcx check`."""
        return len(self.items(name))

    @property
    def summary(self) -> str:
        """A line on how the data was understood, for `lcx check` and the run's log."""
        return ""

    def prepare(self) -> None:
        """Download and cache whatever a machine with no network would lack."""

    def expect(self, splits: Sequence[SplitName]) -> None:
        """Learn which splits the run will use. An evaluation uses no training split. Nothing is read yet."""

    def adopt(self, spec: Any) -> None:
        """Take from a saved `spec` whatever need then not be found again, such as a tokenizer. Nothing is read yet."""

    def require_like(self, spec: Any, *, same_data: bool) -> None:
        """Raise `UserError` unless a model fitted under `spec` can fairly be scored on this data.

        By default that is only the data that it was fitted on, since other data might hold its training items.
        """
        if not same_data:
            raise UserError(
                f"The data differs from the saved run's, and {type(self).__name__} cannot tell whether its test items "
                "were trained on. Restore the data, or give the class a method require_like(spec, same_data)."
            )

    def require_unseen(self) -> None:
        """Raise `UserError` if a split that will be scored holds only what the model is trained or selected on."""

    def new_input(self, spec: Any, source: Path | None) -> Split:
        """All of `source`, or of this data, prepared as a saved `spec` says: to predict from, or to refit on."""
        if source:
            raise UserError(f"{type(self).__name__} cannot read new input. Give it a method new_input(spec, source).")
        return self.items("test")

    def save_input(self, given: Any, stem: Path) -> Path:
        """Save data that was given in Python as a file that this source reads, at `stem` with an ending.

        By default a DataFrame becomes .csv, a text .txt, an array .npy, and a dict of arrays .npz.
        """
        from lcx.core.in_memory import save_plainly  # pandas is slow to import

        return save_plainly(given, stem)

    def example_input(self) -> Any:
        """A small input for `save_input`, made up and not taken from the data. The run's MLflow model shows it."""
        return None

    @cached_property
    def _hash_of_items(self) -> str:
        splits = [self.items(name) for name in SPLIT_NAMES]
        batches = (split[ids] for split in splits for ids in torch.arange(len(split)).split(256) if len(ids))
        return content_hash(chain(map(len, splits), batches))


def spec_as_dict(spec: Any) -> dict[str, Any]:
    """A spec in the form that checkpoints store."""
    return asdict(spec) if is_dataclass(spec) and not isinstance(spec, type) else dict(vars(spec))
