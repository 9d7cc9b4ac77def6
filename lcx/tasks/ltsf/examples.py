"""A split's windows as a model that fits itself is given them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from lcx.models.forecast.base import History
from lcx.tasks.ltsf.windows import Windows

RECENT_SHARE = 0.5
IN_PHASE_SHARE = 0.75


@dataclass(frozen=True)
class WindowExamples:
    """Implements `lcx.models.forecast.base.Examples`."""

    windows: Windows

    def __len__(self) -> int:
        return len(self.windows)

    def __getitem__(self, ids: Tensor) -> tuple[History, Tensor]:
        batch = self.windows[ids]
        return batch.history, batch.truth

    def batches(self, ids: Tensor | None = None) -> Iterator[tuple[History, Tensor]]:
        chosen = torch.arange(len(self)) if ids is None else ids
        return ((batch.history, batch.truth) for batch in self.windows.batches(chosen))

    def evenly(self, budget: int) -> Tensor:
        return self.windows.evenly(budget)

    def with_lookback(self, steps: int) -> Self:
        return replace(self, windows=self.windows.with_lookback(steps))

    def naive_error(self, ids: Tensor) -> Tensor:
        return self.windows.naive_error(ids)

    def count_values(self) -> int:
        return self.windows.count_values()

    def draw(self, count: int, generator: torch.Generator) -> Tensor:
        windows = self.windows
        spec = self.windows.panel.spec
        place, age, is_recent, is_in_phase = torch.rand(4, count, generator=generator, dtype=torch.float64).numpy()
        series = windows.id_ends.searchsorted(place * len(windows), side="right")
        counts = windows.counts[series]
        # Cubing puts half of these draws in the newest eighth of a series.
        within = counts - 1 - (np.where(is_recent < RECENT_SHARE, age**3, age) * counts).astype(int)
        origin = windows.first[series] + within
        # A backtest of whole seasons begins each forecast at the phase at which its series ends.
        period = spec.season if windows.panel.rules.test_windows and spec.horizon % spec.season == 0 else 1
        shifted = within - (origin - windows.panel.lengths[series]) % period
        within = np.where((is_in_phase < IN_PHASE_SHARE) & (shifted >= 0), shifted, within)
        return torch.from_numpy(windows.id_ends[series] - counts + within)
