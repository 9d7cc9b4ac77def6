"""Which implementation an operator runs, and a record of those that did."""

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from operator import index
from types import ModuleType

import torch
from torch import Tensor

from lcx.kernels.compile_time import compiling

AVAILABLE = ("auto", "reference", "cpu", "triton")
WIDEST = 256  # the largest head or state that the Triton kernels hold on chip


@dataclass
class _Scope:
    backend: str = "auto"
    ran: dict[tuple[str, str], bool] = field(default_factory=dict)


# One for the process, not a context variable: autograd's threads and torch.compile must see it too.
_scope = _Scope()


@contextmanager
def use_backend(backend: str) -> Iterator[None]:
    """Make `backend` the default inside the block, and start a fresh record for `backends_used`.

    With activation checkpointing, keep the backward pass inside the block too, since it runs the layers again.
    """
    outer = _scope.backend, _scope.ran
    _scope.backend = backend
    _scope.ran = {}
    try:
        yield
    finally:
        _scope.backend, _scope.ran = outer


def backends_used() -> dict[str, list[str]]:
    """The back ends that each operator has run on, inside the current `use_backend` block."""
    used: dict[str, list[str]] = {}
    for operator, backend in sorted(_scope.ran):
        used.setdefault(operator, []).append(backend)
    return used


def interpreted() -> bool:
    """Whether Triton runs kernels as NumPy on the CPU, which checks their arithmetic and nothing else."""
    return os.environ.get("TRITON_INTERPRET") == "1"


@torch.compiler.assume_constant_result
def obstacle(backend: str, device: torch.device, dtype: torch.dtype, size: int = 1) -> str | None:
    """Why `backend` cannot run on such tensors, with heads or a state of this size. None if it can."""
    if backend not in AVAILABLE:
        return f"There is no back end {backend}. Choose from: {', '.join(AVAILABLE)}."
    if backend == "cpu" and device.type != "cpu":
        return f"The cpu kernels cannot run on {device.type}. Use backend=auto."
    if backend != "triton":
        return None
    if not _has_triton():
        return "Triton is not installed, and exists only for Linux. Use backend=auto."
    if device.type != "cuda" and not interpreted():
        return "The triton kernels need a GPU. Use backend=auto, or set TRITON_INTERPRET=1 to try them slowly on a CPU."
    if device.type == "cuda" and not interpreted() and torch.cuda.get_device_capability(device)[0] < 8:
        return "The triton kernels need a GPU from Ampere (sm_80) on. Use backend=auto."
    if dtype == torch.float64:
        return "The triton kernels have no float64. Use backend=auto."
    if dtype == torch.bfloat16 and interpreted():
        return "Triton's interpreter gets bfloat16 wrong. Use float32, or backend=auto."
    if size > WIDEST:
        return f"The triton kernels take heads and states of up to {WIDEST}, not {size}. Use backend=auto."
    return None


def pick(operator: str, backend: str | None, like: Tensor, size: int, options: tuple[str, ...] = ()) -> str:
    """The back end of one call, which is recorded. A named one is used or refused, never swapped."""
    backend = backend or _scope.backend
    size = index(size)  # this makes torch.compile treat the size as fixed
    if reason := obstacle(backend, like.device, like.dtype, size):
        raise ValueError(reason)
    if backend == "auto":
        backend = _fastest(operator, like.device, like.dtype, size, options)
    _scope.ran[operator, backend] = True
    return backend


@functools.cache
def implementation(package: str, backend: str) -> ModuleType:
    """Imported on first use, since Numba takes a moment and Triton may be absent."""
    with compiling():
        return import_module(f"{package}.{backend}")


@torch.compiler.assume_constant_result
def _fastest(operator: str, device: torch.device, dtype: torch.dtype, size: int, options: tuple[str, ...]) -> str:
    if not obstacle("cpu", device, dtype):
        return "cpu"
    if not size or obstacle("triton", device, dtype, size):
        return "reference"
    from lcx.kernels import selfcheck  # it calls the operators that call this

    return "triton" if selfcheck.trusted(selfcheck.Case(operator, dtype, size, options), device) else "reference"


@functools.cache
def _has_triton() -> bool:
    return find_spec("triton") is not None
