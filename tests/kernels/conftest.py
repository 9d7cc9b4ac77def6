"""These tests need only torch, Triton, Numba and pytest, so that tools/gpu_check.py can run them on a bare machine."""

import os

import pytest
import torch

from tests.kernels.paths import use_the_interpreter_without_a_gpu

use_the_interpreter_without_a_gpu()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    index, count = map(int, os.environ.get("LCX_TEST_SHARD", "0/1").split("/"))
    items[:] = items[index::count]


@pytest.fixture(autouse=True)
def _fresh_buffers_hold_nan():
    """So that a cell which no kernel wrote shows up. torch does this in its deterministic mode."""
    torch.manual_seed(0)
    torch.use_deterministic_algorithms(True, warn_only=True)
    yield
    torch.use_deterministic_algorithms(False)
