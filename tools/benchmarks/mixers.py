"""How each mixer's cost grows when the sequence gets ten times as long."""

import itertools
from collections.abc import Callable, Iterator

import torch
from torch import nn

from benchmarks.measure import Row, race, timed
from lcx.config import overrides
from lcx.config.catalog import Catalog
from lcx.config.compose import compose
from lcx.core.mixer import Context
from lcx.run.build import Builder

DIM, HEADS, TRAINED_AT, SHORT, LONG = 64, 2, 256, 2048, 20480


def growth() -> Iterator[Row]:
    """One layer's forward and backward pass. Here the rival is the same layer on the longer sequence."""
    catalog = Catalog()
    linear = [name for name, about in catalog.describe("attention").items() if "constant_state" in about.offers]
    for name in ("dense", *linear):
        builder = Builder(compose(overrides.parse(["task=lm", f"attention={name}"]), catalog))
        mixer = builder.mixer(dim=DIM, heads=HEADS, causal=True, layer=0, length=TRAINED_AT, needs_positions=True)
        short, long = _passes(mixer, SHORT), _passes(mixer, LONG)
        rival = f"{LONG:,} tokens"
        yield Row(f"{name}: time at {SHORT:,} tokens", rival, *race(timed(short), timed(long), 3), None)
        yield Row(f"{name}: peak memory at {SHORT:,} tokens", rival, _peak(short), _peak(long), None, "bytes")


def _passes(mixer: nn.Module, length: int) -> Callable[[], None]:
    x = torch.randn(1, length, DIM, requires_grad=True)
    return lambda: mixer(x, Context()).square().sum().backward()


def _peak(work: Callable[[], None]) -> int:
    """The most bytes that torch had allocated at once."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profile:
        work()
    events = [event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
    return max(itertools.accumulate(event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())))
