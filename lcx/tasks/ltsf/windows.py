"""The (series, window) pairs of one split."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lcx.tasks.ltsf.panel import Panel


class Batch(NamedTuple):
    ids: Tensor
    past: Tensor
    """[batch, lookback, channels]"""
    future: Tensor
    """[batch, horizon, channels]"""
    observed: Tensor
    """False where the future is a hole."""


class Windows:
    """Every `stride`-th window whose future lies in rows [first, end) of its series. Its past may start earlier.

    `left_out` counts the values of the split that are not scored, since the model was trained or selected on them.
    """

    def __init__(self, panel: Panel, first: np.ndarray, end: np.ndarray, stride: int = 1, left_out: int = 0) -> None:
        self.panel, self.stride, self.left_out = panel, stride, left_out
        self.first = np.maximum(first, panel.spec.lookback)
        self.counts = np.maximum(0, (end - panel.spec.horizon - self.first) // stride + 1)
        self.id_ends = self.counts.cumsum()

    def __len__(self) -> int:
        return int(self.id_ends[-1])

    def __getitem__(self, ids: Tensor) -> Batch:
        panel, spec = self.panel, self.panel.spec
        series, origin = self.locate(ids)
        rows = torch.from_numpy(panel.starts[series] + origin)
        return Batch(
            ids=ids,
            past=_stretches(panel.values, rows - spec.lookback, spec.lookback),
            future=_stretches(panel.values, rows, spec.horizon),
            observed=_stretches(panel.observed, rows, spec.horizon),
        )

    def counts_for(self, name: str) -> dict[str, float]:
        """The metrics that say how much of the split `name` was scored."""
        left_out = {f"{name}/left_out": self.left_out} if self.left_out else {}
        return {f"{name}/windows": len(self), **left_out}

    def has_values(self) -> bool:
        """Whether there is anything to forecast."""
        first_rows = self.panel.starts + self.first
        spans = (self.counts - 1) * self.stride + self.panel.spec.horizon
        return any(
            self.panel.observed[row : row + span].any()
            for row, span, count in zip(first_rows, spans, self.counts, strict=True)
            if count
        )

    def locate(self, ids: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """Each window's series, and the row of that series at which its future begins."""
        numbers = ids.cpu().numpy()
        series = self.id_ends.searchsorted(numbers, side="right")
        within = numbers - (self.id_ends[series] - self.counts[series])
        return series, self.first[series] + within * self.stride

    def seasonal_naive(self, ids: Tensor) -> Tensor:
        """The baseline: the last season again, even one longer than the lookback, or else the last value."""
        spec = self.panel.spec
        series, origin = self.locate(ids)
        season = np.where(origin >= spec.season, spec.season, 1)[:, None]
        rows = (self.panel.starts[series] + origin)[:, None] - season + np.arange(spec.horizon) % season
        return self.panel.values[torch.from_numpy(rows)]

    def latest(self, series: np.ndarray) -> Tensor:
        """The last lookback of each of these series, from which its unknown future is forecast."""
        panel = self.panel
        rows = panel.starts[series] + panel.lengths[series] - panel.spec.lookback
        return _stretches(panel.values, torch.from_numpy(rows), panel.spec.lookback)


def stride_within(budget: int, windows: Windows) -> int:
    """The least stride that leaves about `budget` windows of one channel, and meets every phase of the season."""
    spec = windows.panel.spec
    least = max(1, math.ceil(len(windows) * len(spec.columns) / budget))
    return next(stride for stride in itertools.count(least) if math.gcd(stride, spec.season) == 1)


def _stretches(rows: Tensor, starts: Tensor, length: int) -> Tensor:
    return rows.unfold(0, length, 1)[starts].mT
