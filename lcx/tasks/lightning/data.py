"""A plain LightningDataModule as a data source."""

import random
from collections.abc import Iterator, Sized
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningDataModule
from pytorch_lightning.utilities.model_helpers import is_overridden
from torch import Tensor
from torch.utils._pytree import tree_leaves
from torch.utils.data import DataLoader, IterableDataset

from lcx.core.content_hash import content_hash
from lcx.core.data import SPLIT_NAMES, Data, Spec, SplitName
from lcx.core.errors import UserError

SPLIT_SEED = 0
"""The seed under which `setup` runs, so that a random split is the same in every stage, rank and run."""
HASHED_ITEMS = 1000


def seed_all(seed: int) -> None:
    """Seed Python, NumPy and torch. Lightning's `seed_everything` would also leave its seed in the environment."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.manual_seed(seed)


class PlainData(Data[Spec, Tensor]):
    """Tells the runner the sizes and the identity of a data module's splits. Lightning reads the module itself."""

    def __init__(self, module: LightningDataModule) -> None:
        self.module = module

    def has_split(self, name: SplitName) -> bool:
        return is_overridden(f"{name}_dataloader", self.module)

    def prepare(self) -> None:
        self.module.prepare_data()

    def items(self, name: SplitName) -> Tensor:
        """The ids of a split's items. A stream of unknown length has none."""
        return torch.arange(sum(len(each) for each in self._datasets[name] if isinstance(each, Sized)))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of each split's size, and of up to `HASHED_ITEMS` of its items."""
        hashes = [_hash_of_some_items(dataset) for name in SPLIT_NAMES for dataset in self._datasets[name]]
        return content_hash([*map(self.split_size, SPLIT_NAMES), *hashes])

    @cached_property
    def _datasets(self) -> dict[SplitName, list[Any]]:
        self.prepare()
        for stage in ("fit", "test") if self.has_split("test") else ("fit",):
            seed_all(SPLIT_SEED)
            self.module.setup(stage)
        return {name: self._datasets_of(name) if self.has_split(name) else [] for name in SPLIT_NAMES}

    def _datasets_of(self, name: SplitName) -> list[Any]:
        loaders = tree_leaves(getattr(self.module, f"{name}_dataloader")())
        return [loader.dataset for loader in loaders if isinstance(loader, DataLoader)]


def _hash_of_some_items(dataset: Any) -> str:
    """Empty if two readings differ, as they do where a transform has a random generator of its own."""
    readings = set()
    for _ in range(2):
        seed_all(SPLIT_SEED)
        readings.add(content_hash(map(_hash_of, _some_items(dataset))))
    return readings.pop() if len(readings) == 1 else ""


def _some_items(dataset: Any) -> Iterator[Any]:
    if isinstance(dataset, IterableDataset) or not isinstance(dataset, Sized):
        return islice(dataset, HASHED_ITEMS)
    step = max(1, -(-len(dataset) // HASHED_ITEMS))
    return (dataset[index] for index in range(0, len(dataset), step))  # type: ignore[index]


def _hash_of(item: Any) -> str:
    """An item that holds other things than tensors, arrays, numbers and text counts only by its class."""
    try:
        return content_hash([item])
    except UserError:
        return type(item).__name__
