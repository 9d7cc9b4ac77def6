"""Times lcx beside its rivals, in one process on one machine. The rivals come with `pip install ".[bench]"`.

python tools/bench.py [scan] [step] [run] [--json FILE]
"""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

import lcx
from lcx.core.mixer import Context
from lcx.kernels.scan import selective_scan
from lcx.models.forecast.base import History
from lcx.run import overrides, provenance, start
from lcx.run.catalog import Catalog
from lcx.run.compose import compose
from lcx.run.execute import Job
from lcx.run.fit import plan


@dataclass(frozen=True)
class Row:
    case: str
    rival: str
    lcx_seconds: float
    rival_seconds: float
    target_speedup: float

    def __str__(self) -> str:
        speedup = self.rival_seconds / self.lcx_seconds
        verdict = "met" if speedup >= self.target_speedup else "MISSED"
        return (
            f"{self.case:48} lcx {self.lcx_seconds:8.4f} s   {self.rival:14} {self.rival_seconds:8.4f} s   "
            f"{speedup:5.2f}x (target {self.target_speedup:.2f}x: {verdict})"
        )


def timed(work: Callable[[], object]) -> Callable[[], float]:
    def seconds() -> float:
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    return seconds


def race(ours: Callable[[], float], theirs: Callable[[], float], rounds: int) -> tuple[float, float]:
    """Median seconds of each after one warm-up. They take turns, so that a change in load falls on both."""
    times = [(ours(), theirs()) for _ in range(1 + rounds)][1:]
    return statistics.median(pair[0] for pair in times), statistics.median(pair[1] for pair in times)


def build(*texts: str) -> Job:
    return start.check(compose(overrides.parse(texts), Catalog()))


def scan() -> Iterator[Row]:
    for shape in ((224, 64, 32), (4, 1024, 128)):
        yield Row(f"scan, forward and backward, {shape}", "mambapy", *_race_scans(*shape), 8)


def _race_scans(batch: int, length: int, width: int, state: int = 16) -> tuple[float, float]:
    from mambapy.mamba import MambaBlock, MambaConfig

    x, upstream = torch.randn(2, batch, length, width)
    B, C = torch.randn(2, batch, length, state)
    delta, A = torch.rand_like(x) / 10, -torch.arange(1.0, state + 1).repeat(width, 1)
    inputs = [tensor.clone().requires_grad_() for tensor in (x, delta, A, B, C, torch.ones(width))]
    rival = MambaBlock(MambaConfig(d_model=width // 2, n_layers=1)).selective_scan

    def through(implementation: Callable[..., Tensor]) -> tuple[Tensor, ...]:
        y = implementation(*inputs)
        return y, *torch.autograd.grad(y, inputs, upstream)

    for ours, theirs in zip(through(selective_scan), through(rival), strict=True):
        torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-4 * float(theirs.detach().abs().max()))
    return race(timed(lambda: through(selective_scan)), timed(lambda: through(rival)), rounds=11)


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
    yield Row("PatchTST training step, 896 series of 336", "neuralforecast", *times, 2)


def run() -> Iterator[Row]:
    """A whole fit, with its validation, checkpoints and MLflow, against a loop that only trains and validates."""
    with tempfile.TemporaryDirectory() as scratch:

        def whole_run() -> float:
            places = {"output_dir": tempfile.mkdtemp(dir=scratch), "tracking.uri": f"{scratch}/mlruns"}
            return lcx.launch("ltsf/quick", places).metrics["cost/train_seconds"]

        yield Row("the fit of ltsf/quick", "a bare loop", *race(whole_run, _bare_loop, rounds=3), 1 / 1.1)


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


def main() -> None:
    cases = {case.__name__: case for case in (scan, step, run)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(cases)} (default: all)")
    parser.add_argument("--json", type=Path, help="also write the figures here")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - cases.keys():
        parser.error(f"there is no case {unknown.pop()}")

    setting = {
        "threads": torch.get_num_threads(),
        "simd": torch.backends.cpu.get_cpu_capability(),
    } | provenance.versions()
    print(", ".join(f"{key} {value}" for key, value in setting.items()))
    rows = []
    for name in arguments.cases or cases:
        for row in cases[name]():
            print(row, flush=True)
            rows.append(asdict(row))
    if arguments.json:
        arguments.json.write_text(json.dumps(setting | {"rows": rows}, indent=2))


if __name__ == "__main__":
    main()
