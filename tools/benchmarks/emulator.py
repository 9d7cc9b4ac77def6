"""The default emulator beside neuraloperator's FNO, with the same seconds of training.

Both learn through lcx's task, so they have the same loss, schedule, weight averaging and test rollouts. lcx keeps its
defaults. The FNO tries changes to its settings one by one, each for the whole time, and keeps those that help on
validation.
"""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from benchmarks.measure import Row
from benchmarks.training import build
from lcx.core.data import SplitName
from lcx.core.mixer import Context
from lcx.models.emulator.base import ConditionedEmulator, StepConditions, input_channels, stacked_inputs
from lcx.run.job import Job
from lcx.tasks.pde.spec import FieldSpec
from lcx.tasks.pde.task import Emulation
from lcx.training.ema import MovingAverage

SCORING = "task.horizon=25 task.rollouts=16 task.together=16 task.long_rollouts=0"
TYPICAL_CHANGE = 0.1  # in a step, so that the FNO too starts close to persistence
SCHEDULE_POINTS = 10_000


@dataclass(frozen=True)
class Settings:
    """The FNO's size and training. `modes` is neuraloperator's count, of both signs."""

    width: int
    modes: int
    layers: int
    batch_size: int
    lr: float = 1e-2
    pushforward: int = 0
    noise: float = 0.03


@dataclass(frozen=True)
class Family:
    typed: str
    seconds: float
    first: Settings
    changes: Sequence[dict[str, Any]]


ON_A_LINE = Settings(width=32, modes=32, layers=4, batch_size=16)
ON_A_SQUARE = Settings(width=16, modes=24, layers=3, batch_size=4)
CHANGES: list[dict[str, Any]] = [{"lr": 3e-3}, {"pushforward": 3}, {"layers": 2}]
FAMILIES = {
    "Burgers": Family("task=pde data=burgers", 10, ON_A_LINE, [*CHANGES, {"modes": 64}, {"noise": 0.0}]),
    "Kuramoto-Sivashinsky": Family(
        "task=pde data=kuramoto_sivashinsky", 10, ON_A_LINE, [*CHANGES, {"modes": 64}, {"noise": 0.0}]
    ),
    "Kolmogorov flow": Family("+experiment=pde/quick", 20, ON_A_SQUARE, [*CHANGES, {"modes": 32}]),
    "Reaction-diffusion": Family("task=pde data=reaction_diffusion", 20, ON_A_SQUARE, [*CHANGES, {"modes": 32}]),
}


class Peer(ConditionedEmulator):
    """neuraloperator's FNO, predicting the change in a step."""

    def __init__(self, spec: FieldSpec, settings: Settings) -> None:
        from neuralop.models import FNO

        super().__init__()
        self.network = FNO(
            n_modes=(settings.modes,) * len(spec.grid),
            in_channels=input_channels(spec, self.history),
            out_channels=len(spec.channels),
            hidden_channels=settings.width,
            n_layers=settings.layers,
        )

    def forward(
        self, past: Tensor, drafts: Sequence[Tensor], mode: Tensor, ctx: Context, given: StepConditions | None = None
    ) -> list[Tensor]:
        return [past[:, -1] + TYPICAL_CHANGE * self.network(stacked_inputs(past, given))]


def against_fno() -> Iterator[Row]:
    for name, family in FAMILIES.items():
        job = _job(family)
        _fit(job, family.seconds)
        ours = _scores(job, "test")
        settings, rival = _tuned_rival(family)
        theirs = _scores(rival, "test")
        print(f"{name}: the FNO's best is {settings}")
        subject = f"{name}, {family.seconds:g} s"
        for metric, target in (("mse", 2), ("vrmse", None)):
            case = f"{subject}: {metric.upper()} over 25 steps"
            yield Row(case, "tuned FNO", ours[f"test/{metric}"], theirs[f"test/{metric}"], target, "")
        times = ours["cost/step_seconds"], ours["cost/solver_step_seconds"]
        yield Row(f"{subject}: a step", "the solver", *times, None)


def _tuned_rival(family: Family) -> tuple[Settings, Job]:
    tried: list[tuple[float, Settings, Job]] = []
    best = family.first
    for change in ({}, *family.changes):
        settings = replace(best, **change)
        job = _job(
            family,
            f"data.batch_size={settings.batch_size}",
            f"optimizer.lr={settings.lr}",
            f"task.pushforward={settings.pushforward}",
            f"task.noise={settings.noise}",
        )
        task = _task(job)
        task.model = Peer(task.spec, settings)
        task.average = MovingAverage(task.model, task.average.decay)
        _fit(job, family.seconds)
        tried.append((_scores(job, "val")["val/mse"], settings, job))
        _, best, best_job = min(tried, key=lambda each: each[0])
    return best, best_job


def _job(family: Family, *typed: str) -> Job:
    job = build(*family.typed.split(), *SCORING.split(), *typed)
    job.data.prepare()
    return job


def _task(job: Job) -> Emulation:
    assert isinstance(job.task, Emulation)
    return job.task


def _fit(job: Job, seconds: float) -> None:
    """Trains for that long, with the learning rate's schedule spread over the time."""
    task = _task(job).train()
    settings = job.config.settings
    items = job.data.items("train")
    optimizer = settings.optimizer.build(task.model)
    torch.manual_seed(0)
    began = time.perf_counter()
    while (done := (time.perf_counter() - began) / seconds) < 1:
        for group in optimizer.param_groups:
            group["lr"] = settings.optimizer.rate_at(math.floor(done * SCHEDULE_POINTS), SCHEDULE_POINTS)
        optimizer.zero_grad()
        task.loss(items[torch.randint(len(items), (settings.data.batch_size,))], Context()).backward()
        torch.nn.utils.clip_grad_norm_(task.model.parameters(), settings.trainer.gradient_clip_val or math.inf)
        optimizer.step()
        task.average.update_parameters(task.model)


@torch.no_grad()
def _scores(job: Job, split: SplitName) -> dict[str, float]:
    task = _task(job).eval()
    items = job.data.items(split)
    scorer = task.scorer(split, items)
    scorer.add(items.bundles, task(items.bundles, Context()))
    return scorer.finish()
