"""Titans and Gated DeltaNet beside Mamba-2, and Titans beside its form before it had a kernel."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import lcx
from benchmarks.measure import Row, race

ROOT = Path(__file__).parents[2]
RELEASE = "a0a2ace"
TIMES_MAMBA_2 = {"titans_lmm": 1.5, "titans_mac": 2.5, "gated_deltanet": 1.5}  # at most
LAYER = """
import statistics, timeit, torch
from lcx.attention.titans.lmm import MemoryAlone
from lcx.core.mixer import Context

torch.manual_seed(0)
layer = MemoryAlone(dim=64, heads=2, length=256)
x = torch.randn(1, 2048, 64, requires_grad=True)
times = timeit.repeat(lambda: layer(x, Context()).square().sum().backward(), number=1, repeat=8)
print(statistics.median(times[1:]))
"""


def fits() -> Iterator[Row]:
    for mixer, most in TIMES_MAMBA_2.items():
        times = race(partial(_fit_seconds, mixer), partial(_fit_seconds, "mamba2"), rounds=3)
        yield Row(f"the fit of lm/mixers with {mixer}", "mamba2", *times, 1 / most)


def titans_against_its_release() -> Iterator[Row]:
    """One layer's forward and backward pass, each version in a process of its own. It needs the clone's history."""
    with tempfile.TemporaryDirectory() as release:
        files = subprocess.check_output(["git", "archive", RELEASE, "lcx", "kernels", "conf", "sweeps"], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=files, cwd=release, check=True)
        times = race(partial(_layer_seconds, ROOT), partial(_layer_seconds, Path(release)), rounds=3)
    yield Row("titans_lmm, forward and backward, 2,048 tokens", f"commit {RELEASE}", *times, 4)


def _fit_seconds(mixer: str) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        overrides = {"attention": mixer, "output_dir": f"{scratch}/run", "tracking.uri": "none"}
        return lcx.launch("lm/mixers", overrides).metrics["cost/train_seconds"]


def _layer_seconds(source: Path) -> float:
    environment = os.environ | {"PYTHONPATH": str(source)}
    return float(subprocess.check_output([sys.executable, "-c", LAYER], cwd=source, env=environment))
