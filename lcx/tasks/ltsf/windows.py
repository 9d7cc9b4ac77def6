"""The (series, window) pairs of one split."""

import copy
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from lcx.models.forecast.base import History
from lcx.tasks.ltsf.panel import Panel


class Batch(NamedTuple):
    """The fields from `past` on are those of a `History`. They lie side by side for Lightning to move."""

    ids: Tensor
    future: Tensor
    """[batch, horizon, channels]"""
    counted: Tensor
    """Like `future`: False where it stays out of the loss or the scores."""
    floor: Tensor
    """[batch, channels]: the least that may be forecast, which is the scaled 0 or minus infinity."""
    is_flat: Tensor
    """[batch, channels]: whether the series has so far had only one value."""
    past: Tensor
    """[batch, lookback, channels]"""
    present: Tensor
    zero: Tensor
    known: Tensor
    observed: Tensor
    static: Tensor
    calendar: Tensor

    @property
    def history(self) -> History:
        return History(self.past, self.present, self.zero, self.known, self.observed, self.static, self.calendar)

    @property
    def truth(self) -> Tensor:
        """The future, with NaN where it does not count."""
        return self.future.where(self.counted, torch.nan)

    def on_cpu(self) -> "Batch":
        return Batch(*(each.cpu() for each in self))


class Windows:
    """Every `stride`-th window whose future lies in rows [first, end) of its series. Its past may start earlier.

    Under `short_series`, a series with fewer such rows than a horizon gets one window, in which only they count.

    Args:
        from_end: Whether the last window ends at `end`. Otherwise the first begins at `first`.
        training: Whether these are trained on, and so count filled values.
        left_out: How many values of the split are not scored, since the model was trained or selected on them.
    """

    def __init__(
        self,
        panel: Panel,
        first: np.ndarray,
        end: np.ndarray,
        stride: int = 1,
        *,
        from_end: bool = False,
        training: bool = False,
        left_out: int = 0,
    ) -> None:
        self.panel = panel
        self.end = end
        self.stride = stride
        self.left_out = left_out
        self.lookback = panel.spec.lookback
        self.counted = panel.trainable if training else panel.scored
        spare = end - panel.spec.horizon - first
        self.counts = np.maximum(panel.rules.short_series & (end > first), spare // stride + 1)
        self.first = first + from_end * (np.maximum(0, spare) % stride)
        self.id_ends = self.counts.cumsum()

    @classmethod
    def to_train_on(cls, panel: Panel, end: np.ndarray) -> Self:
        """The windows before row `end` of each series. They have less history only if it has no whole window."""
        spec = panel.spec
        first = np.where(end >= spec.lookback + spec.horizon, spec.lookback, panel.least_history)
        return cls(panel, first, end, training=True)

    @classmethod
    def at_the_ends(cls, panel: Panel, chosen: np.ndarray) -> Self:
        """For each series that is `chosen`, the window whose future follows its last row."""
        return cls(panel, panel.lengths, panel.lengths + chosen * panel.spec.horizon)

    def with_lookback(self, steps: int) -> Self:
        """The same windows, with another length of history."""
        other = copy.copy(self)
        other.lookback = steps
        return other

    def __len__(self) -> int:
        return int(self.id_ends[-1])

    def __getitem__(self, ids: Tensor) -> Batch:
        panel = self.panel
        lookback = self.lookback
        series, origin = self.locate(ids)
        steps = origin[:, None] + np.arange(-lookback, panel.spec.horizon)
        has_begun = steps >= 0
        if not has_begun.all():
            steps = np.where(has_begun, steps, steps % _longest_season_within(origin, panel.spec.seasons)[:, None])
        rows = torch.from_numpy(panel.starts[series, None] + steps)
        past, ahead = rows[:, :lookback], rows[:, lookback:]
        is_in_split = torch.from_numpy(steps[:, lookback:] < self.end[series, None])
        was_negative = torch.from_numpy(panel.first_negative[series] < origin[:, None])
        return Batch(
            ids=ids,
            future=_rows(panel.values, ahead) * is_in_split[..., None],
            counted=_rows(self.counted, ahead) & is_in_split[..., None],
            floor=panel.zero[series].masked_fill(was_negative, -math.inf),
            is_flat=torch.from_numpy(panel.first_change[series] >= origin[:, None]),
            past=_rows(panel.values, past),
            present=_rows(panel.present, past) & torch.from_numpy(has_begun[:, :lookback, None]),
            zero=panel.zero[series],
            known=_rows(panel.known, rows),
            observed=_rows(panel.observed, past),
            static=panel.static[series],
            calendar=_rows(panel.calendar, rows).long(),
        )

    def batches(self, ids: Tensor, size: int | None = None) -> Iterator[Batch]:
        """The windows with these ids, `size` at a time, or by default as many as hold about a million values."""
        spec = self.panel.spec
        width = len(spec.columns) + len(spec.covariates)
        size = size or max(1, 2**20 // (width * (self.lookback + spec.horizon)))
        return (self[chunk] for chunk in ids.split(size) if len(chunk))

    def evenly(self, budget: int) -> Tensor:
        """The ids of about `budget` windows of one channel, spread evenly."""
        return torch.arange(0, len(self), stride_within(budget, self))

    def counts_for(self, name: str) -> dict[str, float]:
        """The metrics that say how much of the split `name` was scored."""
        panel = self.panel
        filled = sum(int((panel.trainable[rows] & ~panel.present[rows]).sum()) for rows in self._spans())
        unscored = {"left_out": self.left_out, "filled": filled}
        return {f"{name}/windows": len(self)} | {f"{name}/{key}": count for key, count in unscored.items() if count}

    def count_values(self) -> int:
        """How many distinct values there are to forecast."""
        return sum(int(self.counted[rows].sum()) for rows in self._spans())

    def has_values(self) -> bool:
        """Whether there is anything to forecast."""
        return any(self.counted[rows].any() for rows in self._spans())

    def locate(self, ids: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """Each window's series, and the row of that series at which its future begins."""
        numbers = ids.cpu().numpy()
        series = self.id_ends.searchsorted(numbers, side="right")
        within = numbers - (self.id_ends[series] - self.counts[series])
        return series, self.first[series] + within * self.stride

    def windows_after(self, ids: Tensor) -> np.ndarray:
        """For each window, how many follow it in its series."""
        return self.id_ends[self.locate(ids)[0]] - 1 - ids.cpu().numpy()

    def seasonal_naive(self, ids: Tensor, seasons: list[int]) -> Tensor:
        """The longest of `seasons` that a series has had, again, even one longer than the lookback."""
        series, origin = self.locate(ids)
        season = _longest_season_within(origin, seasons)[:, None]
        rows = (self.panel.starts[series] + origin)[:, None] - season + np.arange(self.panel.spec.horizon) % season
        return _rows(self.panel.values, torch.from_numpy(rows))

    def naive_error(self, ids: Tensor) -> Tensor:
        """MASE's divisor on the standard scale, [batch, channels]. NaN where it is 0, or the history is too short."""
        panel = self.panel
        series, origin = self.locate(ids)
        rows = np.minimum(panel.known_rows[series], origin) if panel.rules.mase_from_training else origin
        errors = panel.naive_error[panel.starts[series] + rows]
        return errors.where(errors > 0, torch.nan)

    def _spans(self) -> Iterator[slice]:
        """The panel's rows from each series' first origin to the end of its last window."""
        ends = np.minimum(self.end, self.first + (self.counts - 1) * self.stride + self.panel.spec.horizon)
        for start, first, end, count in zip(self.panel.starts, self.first, ends, self.counts, strict=True):
            if count:
                yield slice(start + first, start + end)


def stride_within(budget: int, windows: Windows) -> int:
    """The least stride that leaves about `budget` windows of one channel, and meets every phase of the seasons."""
    spec = windows.panel.spec
    least = max(1, math.ceil(len(windows) * len(spec.columns) / max(1, budget)))
    return next(stride for stride in itertools.count(least) if math.gcd(stride, spec.seasons[-1]) == 1)


def _longest_season_within(rows: np.ndarray, seasons: list[int]) -> np.ndarray:
    """For each number of `rows`, the longest of `seasons` that fits into it, or else 1."""
    lengths = np.array([1, *seasons])
    return lengths[lengths.searchsorted(rows, side="right") - 1]


def _rows(array: Tensor, rows: Tensor) -> Tensor:
    """[all rows, width] at `rows` [batch, steps], as [batch, steps, width]."""
    if not array.shape[1]:
        return array.new_empty(*rows.shape, 0)
    return array.index_select(0, rows.flatten()).view(*rows.shape, -1)
