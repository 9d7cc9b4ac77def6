"""Fitting a model again to other data, with what its run chose on validation."""

import math
from typing import Any

from torch import nn

from lcx.core.data import Split
from lcx.core.task import Task
from lcx.core.transfer import state_on_host
from lcx.records.checkpoint import FitState
from lcx.run.build import Builder
from lcx.run.devices import alone
from lcx.run.fit import Fit
from lcx.run.status import Watcher


def refitted(task: Task, builder: Builder, spec: Any, progress: FitState, watch: Watcher, items: Split) -> nn.Module:
    """A new model, fitted to all of `items`. With nothing to validate on, it stops where the run's fit was best."""
    settings = builder.config.settings
    fresh = builder.task(spec)
    if builder.config.trains_by_gradient and any(each.requires_grad for each in fresh.parameters()):
        fit = Fit(fresh, items, builder, alone(settings), watch)
        fit.last_step = math.ceil(fit.total_steps * min(1, progress.best_step / progress.planned_steps))
        fit.run()
    else:
        fresh.model.load_state_dict(state_on_host(task.model))  # for the settings that it chose
        fresh.fit(items)
    return fresh.model
