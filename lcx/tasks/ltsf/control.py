"""The positive controls of forecasting: generated series, of which a model sees only a corrupted past."""

import hashlib
from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lcx.core.data import SplitName
from lcx.core.options import Count, Probability
from lcx.data.cache import cached_file
from lcx.tasks.ltsf.data import SeriesData
from lcx.tasks.ltsf.windows import Batch, Windows

JUNK_STEPS = 16  # in one stretch of junk, as in one of PatchTST's patches
JUNK_OFFSET = 3.0  # the standard deviation of a stretch's offset, where the series' own is 1
JUNK_NOISE = 2.0  # and that of the noise on each of its steps
PERIOD = 64
HARMONICS = 3
HARMONIC_NOISE = 0.05
ECHO_STRENGTH = 0.9


class JunkWindows(Windows):
    """Windows in whose past a `share` of the stretches has a large offset and noise. The future stays clean.

    A window's junk depends only on its series and on where it ends, so that no batch size or lookback changes it.
    """

    def __init__(self, clean: Windows, share: float) -> None:
        vars(self).update(vars(clean))
        self.share = share

    def __getitem__(self, ids: Tensor) -> Batch:
        batch = super().__getitem__(ids)
        return batch._replace(past=batch.past + self.junk(ids).to(batch.past.dtype))

    def junk(self, ids: Tensor) -> Tensor:
        """What is added to the past of these windows, [batch, lookback, 1]. It is 0 at the clean steps."""
        stretches = -(-self.lookback // JUNK_STEPS)
        junk = np.zeros((len(ids), stretches, JUNK_STEPS))
        for row, place in enumerate(zip(*self.locate(ids), strict=True)):
            choosing, drawing = np.random.default_rng(place).spawn(2)
            is_junk = choosing.random((stretches, 1)) < self.share
            draws = drawing.normal(size=(stretches, 1 + JUNK_STEPS))
            junk[row] = is_junk * (JUNK_OFFSET * draws[:, :1] + JUNK_NOISE * draws[:, 1:])
        newest_first = torch.from_numpy(junk).flatten(1)[:, : self.lookback]
        return newest_first.flip(1)[..., None]

    def seasonal_naive(self, ids: Tensor, seasons: list[int]) -> Tensor:
        """The last season again, with the junk that a model would see in it."""
        last_season = self.with_lookback(seasons[-1])[ids].past
        return last_season[:, torch.arange(self.panel.spec.horizon) % seasons[-1]]


@dataclass(frozen=True, kw_only=True)
class ControlSeries(SeriesData):
    """`count` generated series of `steps` values each. A share `junk` of each window's past is corrupted."""

    count: Count
    steps: Count
    junk: Probability

    @abstractmethod
    def generate(self, random: np.random.Generator) -> np.ndarray:
        """The clean values, [count, steps]."""

    @property
    def identity(self) -> list[object]:
        """What the clean values depend on."""
        return [type(self).__name__, self.count, self.steps]

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(repr((super().fingerprint, self.junk)).encode()).hexdigest()

    def locate(self) -> Path:
        return cached_file("series", self.identity, ".csv", self._write)

    def items(self, name: SplitName) -> JunkWindows:
        return JunkWindows(super().items(name), self.junk)

    def _write(self, path: Path) -> None:
        values = pd.DataFrame(self.generate(np.random.default_rng(0))).stack()
        values.rename_axis(["id", "step"]).to_csv(path, header=["value"], float_format="%.4f")


class Harmonics(ControlSeries):
    """Sums of three harmonics with random sizes and phases. A few clean stretches tell the whole future."""

    def generate(self, random: np.random.Generator) -> np.ndarray:
        angles = 2 * np.pi / PERIOD * np.outer(np.arange(1, HARMONICS + 1), np.arange(self.steps))
        waves = np.concatenate([np.sin(angles), np.cos(angles)])
        signal = random.normal(size=(self.count, len(waves))) @ waves / HARMONICS**0.5
        return signal + HARMONIC_NOISE * random.normal(size=signal.shape)


@dataclass(frozen=True, kw_only=True)
class Echo(ControlSeries):
    """Series with x[t] = 0.9 x[t - lag] + noise, of variance 1. A lookback shorter than `lag` tells nothing."""

    lag: Count

    @property
    def identity(self) -> list[object]:
        return [*super().identity, self.lag]

    def generate(self, random: np.random.Generator) -> np.ndarray:
        values = random.normal(size=(self.count, self.steps))
        values[:, self.lag :] *= (1 - ECHO_STRENGTH**2) ** 0.5
        for step in range(self.lag, self.steps):
            values[:, step] += ECHO_STRENGTH * values[:, step - self.lag]
        return values
