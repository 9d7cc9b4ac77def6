"""The checks of a forecaster's outputs, on some validation windows."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor

from lcx.core.mixer import Context
from lcx.models.forecast.base import LEVELS, History, declared, raw_forecast
from lcx.run.job import Job
from lcx.testing.asserts import require, require_close

Check = Callable[[Job], None]
WINDOWS = 5


def shapes(job: Job) -> None:
    """The forecast is finite, and has a value for each step and channel, and for each level of its quantiles."""
    history = _history(job)
    batch, _, channels = history.values.shape
    expected = {"batch": batch, "horizon": job.data.spec.horizon, "channels": channels}
    forecast = _forecast(job, history)
    if declared(job.task.model, "has_quantiles"):
        expected["levels"] = len(LEVELS)
    else:
        forecast = forecast[..., 0]
    require(
        [*forecast.shape] == [*expected.values()],
        f"the forecast is {[*forecast.shape]}, where [{', '.join(expected)}] is {[*expected.values()]}",
    )
    require(forecast.isfinite().all(), "the forecast is not finite")


def independent_windows(job: Job) -> None:
    """A window's forecast is the same alone as in a batch, whose later windows hold its future."""
    history = _history(job)
    alone = [_forecast(job, deepcopy(history[row : row + 1])) for row in range(len(history.values))]
    complaint = "a forecast depends on the other windows of its batch, which may hold its future"
    require_close(_forecast(job, history), torch.cat(alone), complaint, 1e-4)


def leaves_its_input(job: Job) -> None:
    """The history is not changed in place, since the baseline and the figures read it afterwards."""
    history = _history(job)
    before = history.values.clone()
    _forecast(job, history)
    require(history.values.equal(before), "it changes history.values in place. Write `x = x - y`, not `x -= y`")


CHECKS: tuple[Check, ...] = (shapes, independent_windows, leaves_its_input)


def _history(job: Job) -> History:
    windows = job.items("val")
    ids = torch.linspace(0, len(windows) - 1, WINDOWS).long()
    return windows[ids].history.to(job.task.device, job.task.float_dtype)


@torch.no_grad()
def _forecast(job: Job, history: History) -> Tensor:
    """[batch, horizon, channels, levels or 1]"""
    model: Any = job.task.model.eval()
    return raw_forecast(model, history, Context())
