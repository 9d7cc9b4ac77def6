"""Timing, and the rows of the table."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

LIMIT = "the limit"
"""The rival of a row that is held to a fixed time or size."""


@dataclass(frozen=True)
class Row:
    """lcx's seconds, bytes or error beside a rival's. The target is the least ratio of the rival's to lcx's."""

    case: str
    rival: str
    ours: float
    theirs: float
    target: float | None
    unit: str = "s"

    def __str__(self) -> str:
        ratio = self.theirs / self.ours
        verdict = (
            ""
            if self.target is None
            else f" (target {self.target:.2f}x: {'met' if ratio >= self.target else 'MISSED'})"
        )
        scale, unit = {"s": (1e3, "ms"), "": (1, "")}.get(self.unit, (1e-6, "MB"))
        form = "9.2f" if unit else "#9.3g"
        return (
            f"{self.case:58} lcx {self.ours * scale:{form}} {unit:2}   "
            f"{self.rival:16} {self.theirs * scale:{form}} {unit:2}   {ratio:5.2f}x{verdict}"
        )


def timed(work: Callable[[], object]) -> Callable[[], float]:
    def seconds() -> float:
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    return seconds


def timed_on_gpu(work: Callable[[], object], repeats: int = 10) -> Callable[[], float]:
    """Several calls back to back, so that the host's work overlaps the device's as it does in a model."""

    def seconds() -> float:
        torch.cuda.synchronize()
        began = time.perf_counter()
        for _ in range(repeats):
            work()
        torch.cuda.synchronize()
        return (time.perf_counter() - began) / repeats

    return seconds


def race(ours: Callable[[], float], theirs: Callable[[], float], rounds: int) -> tuple[float, float]:
    """Median seconds of each after one warm-up. They take turns, so that a change in load falls on both."""
    times = [(ours(), theirs()) for _ in range(1 + rounds)][1:]
    return statistics.median(pair[0] for pair in times), statistics.median(pair[1] for pair in times)


def with_gradients(function: Callable[..., Tensor], inputs: Sequence[Tensor]) -> Callable[[], tuple[Tensor, ...]]:
    """A forward and a backward pass. The first input, which is shaped like the result, serves as its gradient."""
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]

    def passes() -> tuple[Tensor, ...]:
        result = function(*leaves)
        return result.detach(), *torch.autograd.grad(result, leaves, inputs[0].detach())

    return passes


def agree(ours: Sequence[Tensor], theirs: Sequence[Tensor], tolerance: float) -> None:
    """To within a share of each result's largest value."""
    for mine, other in zip(ours, theirs, strict=True):
        torch.testing.assert_close(mine, other, rtol=0, atol=tolerance * float(other.abs().max()), check_dtype=False)
