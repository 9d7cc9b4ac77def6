"""Whole training steps and runs."""

import tempfile
import time
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

import lcx
from benchmarks.measure import Row, race, timed
from lcx.config import overrides
from lcx.config.catalog import Catalog
from lcx.config.compose import compose
from lcx.core.mixer import Context
from lcx.models.emulator.base import Emulator
from lcx.models.forecast.base import History
from lcx.run import start
from lcx.run.fit import plan
from lcx.run.job import Job
from lcx.tasks.pde.hierarchy import roll_out


def build(*texts: str) -> Job:
    return start.check(compose(overrides.parse(texts), Catalog()))


def step() -> Iterator[Row]:
    from neuralforecast.models import PatchTST

    ours = build("model=patchtst", "task.lookback=336", "task.horizon=96").task.model
    theirs = PatchTST(
        h=96, input_size=336, encoder_layers=3, n_heads=4, hidden_size=16, linear_hidden_size=128, dropout=0.3
    )
    sizes = [sum(parameter.numel() for parameter in model.parameters()) for model in (ours, theirs)]
    if abs(sizes[0] / sizes[1] - 1) > 0.01:
        raise AssertionError(f"The two models differ in size: {sizes}")
    past, future = torch.randn(896, 336, 1), torch.randn(896, 96, 1)

    def stepper(model: nn.Module, forecast: Callable[[], Tensor]) -> Callable[[], float]:
        optimizer = torch.optim.AdamW(model.parameters())
        return timed(lambda: _descend(optimizer, F.mse_loss(forecast(), future)))

    times = race(
        stepper(ours, lambda: ours(History(past), Context())),
        stepper(theirs, lambda: theirs({"insample_y": past})),
        rounds=15,
    )
    yield Row("A training step of PatchTST, on 896 series of 336 steps", "neuralforecast", *times, 2)


def levels() -> Iterator[Row]:
    """What the emulator's drafts cost, on 8 fields of pde/multiscale. The paper has 7% for three levels."""

    def timers(count: int) -> dict[str, Callable[[], float]]:
        job = build("+experiment=pde/multiscale", "data.count=3", "data.frames=60", f"model.levels={count}")
        task, batch = job.task, job.data.items("train")[torch.arange(8)]
        optimizer = job.config.settings.optimizer.build(task.model)
        frames = roll_out(cast(Emulator, deepcopy(task.model).requires_grad_(False)), batch.frames(0, 0))
        return {
            "training": timed(lambda: _descend(optimizer, task.training_step(batch, Context()))),
            "rollout": timed(frames.__next__),
        }

    plain = timers(1)
    for count in (2, 3):
        for kind, timer in timers(count).items():
            yield Row(
                f"A {kind} step of the UNet with {count} levels", "one level", *race(timer, plain[kind], 60), None
            )


def many_classes() -> Iterator[Row]:
    """A step of mutual learning on 100 classes beside one on 10, with the MLP and nine peers."""

    def timer(classes: int, networks: str) -> Callable[[], float]:
        with tempfile.NamedTemporaryFile(suffix=".npz") as file:
            np.savez(file, np.random.default_rng(0).random((20 * classes, 8, 8)), np.arange(20 * classes) % classes)
            data = ["data=images", f"data.path={file.name}", "data.held_out=2"]
            method = ["model=mlp", "task.sampling=balanced", "task.peers=9", f"task.networks={networks}"]
            job = build("+experiment=diffusion/digits", *method, *data)
        batch, optimizer = job.data.items("train")[torch.arange(64)], job.config.settings.optimizer.build(job.task)
        return timed(lambda: _descend(optimizer, job.task.training_step(batch, Context())))

    for networks in ("shared", "separate"):
        times = race(timer(100, networks), timer(10, networks), rounds=15)
        yield Row(f"A step of mutual learning on 100 classes, `task.networks={networks}`", "10 classes", *times, None)


def run() -> Iterator[Row]:
    """A whole fit, with its validation, checkpoints and MLflow, against a loop that only trains and validates."""
    with tempfile.TemporaryDirectory() as scratch:

        def whole_run() -> float:
            places = {"output_dir": tempfile.mkdtemp(dir=scratch), "tracking.uri": f"{scratch}/mlruns"}
            return lcx.launch("ltsf/quick", places).metrics["cost/train_seconds"]

        times = race(whole_run, _bare_loop, rounds=3)
        yield Row("The fit of `ltsf/quick`, with checkpoints and MLflow", "a bare PyTorch loop", *times, 1 / 1.1)


def _bare_loop() -> float:
    job = build("+experiment=ltsf/quick")
    model, settings, train, val = job.task.model, job.config.settings, job.data.items("train"), job.data.items("val")
    epochs, steps = plan(len(train), settings)
    optimizer = settings.optimizer.build(model)
    began = time.perf_counter()
    for _ in range(steps // epochs.steps):
        model.train()
        for ids in torch.randperm(len(train)).split(epochs.batch_size)[: epochs.batches]:
            batch, ctx = train[ids], Context()
            _descend(optimizer, F.mse_loss(model(History(batch.past), ctx), batch.future) + sum(ctx.losses.values()))
        model.eval()
        with torch.inference_mode():
            for ids in torch.arange(len(val)).split(settings.data.eval_batch_size):
                batch = val[ids]
                F.mse_loss(model(History(batch.past), Context()), batch.future)
    return time.perf_counter() - began


def _descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
