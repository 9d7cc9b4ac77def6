"""Titans and Gated DeltaNet beside Mamba-2."""

import tempfile
from collections.abc import Iterator
from functools import partial

import lcx
from benchmarks.measure import Row, race

TIMES_MAMBA_2 = {"titans_lmm": 1.5, "titans_mac": 2.5, "gated_deltanet": 1.5}  # at most


def fits() -> Iterator[Row]:
    for mixer, most in TIMES_MAMBA_2.items():
        times = race(partial(_fit_seconds, mixer), partial(_fit_seconds, "mamba2"), rounds=3)
        yield Row(f"The fit of `lm/mixers` with `{mixer}`", "`mamba2`", *times, 1 / most)


def _fit_seconds(mixer: str) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        overrides = {"attention": mixer, "output_dir": f"{scratch}/run", "tracking.uri": "none"}
        return lcx.launch("lm/mixers", overrides).metrics["cost/train_seconds"]
