"""From what a model returns to what the user is given: a point, an interval and quantiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from lcx.models.forecast.base import MEDIAN
from lcx.models.forecast.calibration import Calibration
from lcx.models.forecast.quantiles import at_levels, mean_of
from lcx.tasks.ltsf.windows import Batch

Point = Literal["auto", "median", "mean"]
INTERMITTENT_ZEROS = 0.4  # the share of a history from which the median is too often 0 to plan with


@dataclass(frozen=True)
class Forecast:
    """A batch's forecast, on the standard scale and on the CPU. Each tensor is [batch, horizon, channels]."""

    point: Tensor
    lower: Tensor
    upper: Tensor
    floor: Tensor
    calibrated: Tensor
    """The quantiles, with a last axis for `LEVELS`, and not yet cut off at the floor."""

    def quantiles(self, levels: Sequence[float]) -> Tensor:
        """[batch, horizon, channels, levels]"""
        return at_levels(self.calibrated, levels).maximum(self.floor[..., None])


@dataclass(frozen=True)
class Finisher:
    """Makes a `Forecast` of a raw one. The options are the task's keys of the same names."""

    calibration: Calibration
    point: Point
    interval: float
    quantiles: list[float]

    def finish(self, batch: Batch, raw: Tensor) -> Forecast:
        batch = batch.on_cpu()
        raw = _as_floats(raw)
        point = self.point_of(batch, raw)
        floor = batch.floor[:, None].to(raw.dtype)
        calibrated = self.calibration(batch.history, raw)
        tail = (1 - self.interval) / 2
        lower, upper = at_levels(calibrated, (tail, 1 - tail)).maximum(floor[..., None]).unbind(-1)
        return Forecast(point, lower.minimum(point), upper.maximum(point), floor.expand_as(point), calibrated)

    def point_of(self, batch: Batch, raw: Tensor) -> Tensor:
        """A model's own point forecast, or else the median or the mean of its quantiles. `batch` is on the CPU.

        A series that has never changed keeps its value. A shared model would give it the others' pattern and size.
        """
        return torch.where(batch.is_flat[:, None], batch.past[:, -1:], self._models_point(batch, raw))

    def _models_point(self, batch: Batch, raw: Tensor) -> Tensor:
        floored = _as_floats(raw).maximum(batch.floor[:, None, :, None])
        if raw.shape[-1] == 1:
            return floored[..., 0]
        ordered = floored.sort(-1).values
        zeros = ((batch.past == batch.zero[:, None]) & batch.present).sum(1, keepdim=True)
        is_intermittent = zeros > INTERMITTENT_ZEROS * batch.present.sum(1, keepdim=True)
        takes_mean = is_intermittent if self.point == "auto" else torch.tensor(self.point == "mean")
        return torch.where(takes_mean, mean_of(ordered).maximum(ordered[..., 0]), ordered[..., MEDIAN])


def _as_floats(raw: Tensor) -> Tensor:
    return raw.to("cpu", torch.promote_types(raw.dtype, torch.float32))
