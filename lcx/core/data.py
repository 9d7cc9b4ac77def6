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
    """A data set whose items are numbered from 0, and which is indexed by a batch of ids, as `TensorDataset` is."""

    def __len__(self) -> int: ...

    def __getitem__(self, ids: Tensor, /) -> BatchT:
        """Return the batch of the items with these ids, which the runner chooses and passes as a tensor of integers."""


@dataclass(frozen=True)
class Listed(Generic[Item]):
    """A split whose batches are lists."""

    each: list[Item]

    def __len__(self) -> int:
        return len(self.each)

    def __getitem__(self, ids: Tensor) -> list[Item]:
        return [self.each[at] for at in ids.tolist()]


class Spec(SimpleNamespace):
    """A data source's description from which a model is built, as in `Spec(features=4, classes=3)`.

    A source may use a dataclass of its own instead.
    """


SpecT = TypeVar("SpecT", covariant=True, default=Any)
SplitT = TypeVar("SplitT", bound=Split, covariant=True, default=Any)


class Data(ABC, Generic[SpecT, SplitT]):
    """A data source, which provides the training, validation and test splits. Only `items` is required.

    The constructor takes the source's YAML options, the task's options that the task itself does not take, and
    optionally `seed`, `device` and `progress`. It should read no files, so that a saved run can predict without its
    training data.
    """

    spec_type: ClassVar[type] = Spec
    """The class of `spec`, which lcx uses to rebuild a spec from a checkpoint."""
    size_unit: ClassVar[str] = "items"
    """The plural noun for what `split_size` counts, such as "rows"."""

    @abstractmethod
    def items(self, name: SplitName) -> SplitT:
        """Return the split "train", "val" or "test". Every call must return the same items."""

    @property
    def spec(self) -> SpecT:
        """The data's shapes, classes and scaling, as plain values. Models are built from it, and checkpoints store it.

        Nothing in the spec may depend on the test split's values.
        """
        return self.spec_type()

    @property
    def fingerprint(self) -> str:
        """A hash of the data's content, which does not depend on its file. The default reads every item."""
        return self._hash_of_items

    def split_size(self, name: SplitName) -> int:
        """Return the size of a split in `size_unit`, for `lcx check`."""
        return len(self.items(name))

    @property
    def summary(self) -> str:
        """A line on how the data was understood, for `lcx check` and the run's log."""
        return ""

    def prepare(self) -> None:
        """Download and cache whatever a machine with no network would lack."""

    def expect(self, splits: Sequence[SplitName]) -> None:
        """Receive the names of the splits that the run will use, before any data is read.

        `lcx evaluate`, for example, uses no training split.
        """

    def adopt(self, spec: Any) -> None:
        """Receive a saved run's `spec` before any data is read, to reuse parts of it, such as its tokenizer."""

    def require_like(self, spec: Any, *, same_data: bool) -> None:
        """Raise `UserError` unless a model that was fitted under `spec` can fairly be scored on this data.

        `same_data` says whether the model was fitted on this very data. The default refuses any other data, because its
        test split might hold the model's training items.
        """
        if not same_data:
            raise UserError(
                f"The data differs from the saved run's, and {type(self).__name__} cannot tell whether its test items "
                "were trained on. Restore the data, or give the class a method require_like(spec, same_data)."
            )

    def require_unseen(self) -> None:
        """Raise `UserError` if a split to be scored holds only items that the model was trained or selected on."""

    def new_input(self, spec: Any, source: Path | None) -> Split:
        """Return the items to predict from or to refit on, prepared as the saved run's `spec` says.

        `source` is the file given as `--input`, or None for this source's own data. The default reads no file, and
        returns the test split.
        """
        if source:
            raise UserError(f"{type(self).__name__} cannot read new input. Give it a method new_input(spec, source).")
        return self.items("test")

    def save_input(self, given: Any, stem: Path) -> Path:
        """Save data that was passed in Python as a file that this source reads. Return `stem` with its extension.

        By default a DataFrame becomes .csv, a text .txt, an array .npy, and a dict of arrays .npz.
        """
        from lcx.core.in_memory import save_plainly  # pandas is slow to import

        return save_plainly(given, stem)

    def example_input(self) -> Any:
        """Return a small made-up input, which the run's MLflow model shows. Do not take it from the user's data."""
        return None

    @cached_property
    def _hash_of_items(self) -> str:
        splits = [self.items(name) for name in SPLIT_NAMES]
        batches = (split[ids] for split in splits for ids in torch.arange(len(split)).split(256) if len(ids))
        return content_hash(chain(map(len, splits), batches))


def spec_as_dict(spec: Any) -> dict[str, Any]:
    """A spec in the form that checkpoints store."""
    return asdict(spec) if is_dataclass(spec) and not isinstance(spec, type) else dict(vars(spec))
