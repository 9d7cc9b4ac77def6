"""The contract of a scorer, which turns a task's outputs into metrics."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Generic

import numpy as np
from torch import Tensor
from typing_extensions import TypeVar

from lcx.core.errors import UserError
from lcx.core.item_scores import ItemScores
from lcx.core.metrics import Directions

if TYPE_CHECKING:
    from matplotlib.animation import Animation
    from matplotlib.figure import Figure
    from pandas import DataFrame

BatchT = TypeVar("BatchT", default=Any)
OutputT = TypeVar("OutputT", default=Any)


class Scorer(ABC, Generic[BatchT, OutputT]):
    """Computes the metrics of one pass over one split. Keep sums and counts, so that the batch size has no effect."""

    directions: ClassVar[Directions] = {}
    """The direction of each metric for which lower is not better, as in {"accuracy": "higher"}."""
    keeps_items = True
    """Whether the runner will call `item_scores`. It is False in the validations during training."""

    @abstractmethod
    def add(self, batch: BatchT, output: OutputT) -> None:
        """Take in a batch, with what the task's `forward` returned for it. Batches come in the split's order."""

    @abstractmethod
    def finish(self) -> dict[str, float]:
        """Return the metrics by name. The runner puts `val/` or `test/` before a name that has no such prefix."""

    def item_scores(self) -> Mapping[str, ItemScores]:
        """Each item's score, for any of the metrics, by their names. It is called after `finish`.

        With these, a report's verdict on a metric allows for noise from the test data as well as from the seeds.
        """
        return {}

    def figures(self) -> dict[str, "Figure"]:
        """Figures of the test, by name, for the run's `figures` folder."""
        return {}

    def animations(self) -> dict[str, "Animation"]:
        """Animations of the test, by name, for the run's `figures` folder."""
        return {}

    def tables(self) -> dict[str, "DataFrame"]:
        """Tables of the test, by name, for the run's `tables` folder."""
        return {}


class MeanScorer(Scorer[Any, Mapping[str, Tensor]]):
    """The mean of each metric over a split, for a task whose `forward` returns {name: [batch] values}."""

    def __init__(self) -> None:
        self.sums: dict[str, float] = {}
        self.counts: Counter[str] = Counter()
        self.items: defaultdict[str, list[tuple[np.ndarray, int]]] = defaultdict(list)
        """For each batch: its items' means, and the number of values in an item."""

    def add(self, batch: Any, output: Mapping[str, Tensor]) -> None:
        if not isinstance(output, Mapping):
            raise UserError(
                f"The task's forward returns a {type(output).__name__}. Without a scorer of its own, it must return a "
                "dict of metrics, each with one value for each item."
            )
        for name, values in output.items():
            if not isinstance(values, Tensor) or values.ndim == 0:
                raise UserError(
                    f"The task's forward must give {name} as a tensor with one value for each item. A mean over the "
                    "batch would make the score depend on the batch size."
                )
            self.sums[name] = self.sums.get(name, 0.0) + values.double().sum().item()
            self.counts[name] += values.numel()
            if self.keeps_items and values.numel():
                by_item = values.detach().cpu().double().reshape(len(values), -1)
                self.items[name].append((by_item.mean(1).numpy(), by_item.shape[1]))

    def finish(self) -> dict[str, float]:
        return {name: total / self.counts[name] for name, total in self.sums.items() if self.counts[name]}

    def item_scores(self) -> dict[str, ItemScores]:
        """The items count as being in order, since they may well be windows of one series or one text."""
        return {
            name: ItemScores(
                values=np.concatenate([means for means, _ in batches]),
                weights=np.concatenate([np.full(len(means), size) for means, size in batches]),
                span=1,
            )
            for name, batches in self.items.items()
        }
