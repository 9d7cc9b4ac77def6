"""Compiling is charged to no method."""

import time
from types import SimpleNamespace

import numba
import pytest
import torch

import lcx
from lcx.kernels import compile_time
from lcx.kernels.compile_time import compile_seconds, compiling, watch_numba, work_clock
from lcx.memory.costs import Costs
from lcx.tasks.ltsf.task import Forecasting

HOUR = 3600


@pytest.fixture
def wait(monkeypatch):
    """Moves the clock on by an hour."""
    real = time.perf_counter
    skipped = []
    monkeypatch.setattr(time, "perf_counter", lambda: real() + sum(skipped))
    monkeypatch.setattr(compile_time, "_compilers", compile_time._Stopwatch())
    return lambda: skipped.append(HOUR)


def hours(seconds):
    return round(seconds / HOUR)


def test_what_numba_compiles_is_counted_once_however_deep_it_nests(wait):
    def slow_to_type():
        pass

    @numba.extending.overload(slow_to_type)
    def _():
        wait()
        return lambda: 7

    watch_numba()
    costs = Costs()
    with costs.compressing():
        assert numba.njit(lambda: slow_to_type())() == 7
        wait()
    assert (hours(compile_seconds()), hours(costs.ratios()["cost/compress_seconds"])) == (1, 1)


def test_only_the_first_launch_of_a_triton_binary_is_compiling(wait):
    gpu = pytest.importorskip("lcx.kernels.gpu")

    def run(size, **_):
        wait()
        return SimpleNamespace(hash=f"a test's, of size {size}")

    began = work_clock()
    for size in (16, 16, 32, 16, 32):
        gpu.launch({(1,): run}, 1, torch.device("cpu"), size)
    assert (hours(compile_seconds()), hours(work_clock() - began)) == (2, 3)


@pytest.mark.parametrize(("model", "fits_in"), [("ridge", "fit"), ("dlinear", "loss")])
def test_a_run_records_compiling_as_its_own_cost(wait, monkeypatch, model, fits_in):
    def compile_at_first_call(name):
        original = getattr(Forecasting, name)

        def method(*arguments):
            monkeypatch.setattr(Forecasting, name, original)
            with compiling():
                wait()
            wait()
            return original(*arguments)

        monkeypatch.setattr(Forecasting, name, method)

    compile_at_first_call(fits_in)
    compile_at_first_call("before_test")
    metrics = lcx.launch("ltsf/tiny", {"model": model}).metrics
    assert [hours(metrics[f"cost/{name}_seconds"]) for name in ("train", "eval", "compile")] == [1, 1, 2]
