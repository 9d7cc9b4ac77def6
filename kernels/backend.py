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
from typing import NamedTuple, Self

import torch
from torch import Tensor

from lcx.kernels.compile_time import compiling

SDPA = ("sdpa", "sdpa_flash", "sdpa_efficient", "sdpa_cudnn")  # torch's own choice of kernel, and each by name
AVAILABLE = ("auto", "reference", "cpu", "triton", "chunked", *SDPA)
WIDEST = 256  # the largest head or state that the Triton kernels hold on chip
LARGEST_MASK = 2**22  # cells. `auto` makes no larger mask for SDPA, so that its memory stays linear in length


class BackendRefused(ValueError):
    """A named back end cannot do a call. The message says what can."""


class Workload(NamedTuple):
    """The sizes of a call that SDPA could do, which decide whether it is the faster."""

    batch: int
    heads: int
    key_heads: int
    queries: int
    keys: int
    window: int  # or 0
    gradients: bool
    mask_cells: int  # of a mask that grows with queries times keys, or 0

    def in_buckets(self) -> Self:
        """The workload that is timed for this one. Past 4,096 queries, more length is taken not to change the order."""
        queries = _bucket(self.queries, 4096)
        keys = _bucket(self.keys, 4096 if self.queries > 16 else 32768)
        if self.queries == self.keys:
            keys = queries
        elif queries == keys:  # unequal lengths take other code, so they must stay unequal
            keys += keys // 2 + 1
        return self._replace(
            batch=_bucket(self.batch, 4096),
            heads=index(self.heads),
            key_heads=index(self.key_heads),
            queries=queries,
            keys=keys,
            window=_bucket(self.window, 4096) if self.window else 0,
            mask_cells=0,
        )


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
    if backend in ("sdpa_efficient", "sdpa_cudnn") and device.type != "cuda":
        return f"{backend} needs a GPU. Use backend=auto."
    if backend in ("sdpa_flash", "sdpa_cudnn") and device.type == "cuda" and dtype.itemsize > 2:
        return f"{backend} takes only 16-bit numbers. Use backend=auto."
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
        return f"The triton kernels take heads, states and chunks of up to {WIDEST}, not {size}. Use backend=auto."
    return None


def requested(backend: str | None) -> str:
    """The back end that a call names, or else the run's."""
    return backend or _scope.backend


def pick(
    operator: str, backend: str | None, like: Tensor, size: int, options: tuple[str, ...] = (),
    workload: Workload | None = None,
) -> str:  # fmt: skip
    """The back end of one call, which is recorded. A named one is used or refused, never swapped.

    Args:
        operator: Its name in the record.
        backend: The one that the call names, if any.
        like: A tensor of the call's device and dtype.
        size: Of a head, of a scan's state, or of Titans' chunk.
        options: Those that change which code runs.
        workload: The call's sizes, if SDPA can do it.
    """
    backend = requested(backend)
    size = index(size)  # this makes torch.compile treat the size as fixed
    if reason := obstacle(backend, like.device, like.dtype, size):
        raise BackendRefused(reason)
    if backend in SDPA and workload is None:
        raise BackendRefused(
            f"{backend} cannot do this call of {operator}: it gives attention's output alone, with no log-sum-exp, no "
            "softcap and no tau. Use backend=auto."
        )
    if backend == "auto" and not obstacle("cpu", like.device, like.dtype):
        backend = "cpu"
    elif backend == "auto":
        timed = tuple(workload.in_buckets()) if workload is not None and workload.mask_cells <= LARGEST_MASK else None
        backend = _on_a_gpu(operator, like.device, like.dtype, size, options, timed, torch.compiler.is_compiling())
    _scope.ran[operator, backend] = True
    return backend


@functools.cache
def implementation(package: str, backend: str) -> ModuleType:
    """Imported on first use, since Numba takes a moment and Triton may be absent."""
    with compiling():
        return import_module(f"{package}.{backend}")


@torch.compiler.assume_constant_result
def _on_a_gpu(
    operator: str, device: torch.device, dtype: torch.dtype, size: int, options: tuple[str, ...],
    workload: tuple | None, compiled: bool,
) -> str:  # fmt: skip
    if not size:
        return "reference"
    from lcx.kernels import auto  # it calls the operators that call this

    sizes = None if workload is None else Workload(*workload)
    return auto.choose(auto.Case(operator, dtype, size, options), device, sizes, compiled)


def _bucket(size: int, most: int) -> int:
    """A power of two, found by comparisons, so that torch.compile traces again only for a new bucket."""
    bucket = 1
    while bucket < most and bucket < size:
        bucket *= 2
    return bucket


@functools.cache
def _has_triton() -> bool:
    return find_spec("triton") is not None
