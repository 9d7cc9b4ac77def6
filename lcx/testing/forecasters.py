"""The checks of a forecaster's outputs, on some validation windows."""

from collections.abc import Callable
from copy import deepcopy

import torch
from torch import Tensor

from lcx.core.mixer import Context
from lcx.models.forecast.base import History
from lcx.models.forecast.calls import raw_forecast
from lcx.run.job import Job
from lcx.testing.asserts import require, require_close

Check = Callable[[Job], None]
WINDOWS = 5


def shapes(job: Job) -> None:
    """The forecast is finite. `raw_forecast` itself refuses a wrong shape."""
    require(_forecast(job, _history(job)).isfinite().all(), "the forecast is not finite")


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
    """The model's forecast, [batch, horizon, channels, levels or 1]."""
    return raw_forecast(job.task.model.eval(), history, Context(), job.data.spec.horizon)
