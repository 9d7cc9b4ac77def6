"""How the Numba kernels are compiled and launched.

A kernel is a function of `(worker, workers, *arguments)` that does one thread's share of the jobs. No sum crosses
jobs, so results do not depend on the thread count.
"""

import ctypes
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.extending import intrinsic
from torch import Tensor

from lcx.kernels.compile_time import watch_numba

watch_numba()

Array = np.ndarray

# For kernels to call. Without the runtime, a helper cannot allocate, and counts no references to its arrays.
helper = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False, error_model="numpy")

_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))))
_compiled: dict[tuple[Any, ...], Callable[..., None]] = {}


def kernel(function: Any) -> Any:
    """Cached on disk. Numba watches only a kernel's own file, so its name changes with every file here."""
    function.__qualname__ += f"_{_SOURCES}"
    return numba.njit(cache=True, nogil=True, no_cfunc_wrapper=True, error_model="numpy")(function)


def launch(function: Any, *arguments: Any) -> None:
    """Run a kernel on as many threads as torch uses. Tensors reach it as arrays, those in a named tuple too."""
    workers = min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)
    values = _as_arrays(arguments)
    key = function, _kinds(values)
    if key not in _compiled:
        _compiled[key] = function.compile(tuple(_with_any_strides(numba.typeof(x)) for x in (0, 0, *values)))
    _on_each_thread(lambda worker: _compiled[key](worker, workers, *values), workers)


def _on_each_thread(work: Callable[[int], None], workers: int) -> None:
    """On OpenMP's threads, which torch leaves spinning: threads of our own would have to fight them for the cores.

    One loop serves every kernel, since a `prange` in each would double its time to compile.
    """
    if workers == 1:
        work(0)
        return
    # ctypes swallows an exception, and only an interrupt can come before the `try`.
    failures: dict[int, BaseException] = dict.fromkeys(range(workers), KeyboardInterrupt())

    def guarded(worker: int) -> None:
        try:
            work(worker)
            del failures[worker]
        except BaseException as error:
            failures[worker] = error

    threads = torch.get_num_threads()
    numba.set_num_threads(workers)
    torch.set_num_threads(threads)  # Numba shares torch's OpenMP runtime, and resets its thread count on first use
    callback = ctypes.CFUNCTYPE(None, ctypes.c_int64)(guarded)
    # ctypes.cast would make a cycle of references, which keeps the kernel's tensors until garbage is collected.
    _fork(ctypes.c_void_p.from_buffer(callback).value, workers)
    for error in failures.values():
        raise error


@numba.njit(parallel=True, cache=True, nogil=True)
def _fork(address: int, workers: int) -> None:
    for worker in numba.prange(workers):
        _call_back(address, worker)


@intrinsic
def _call_back(_: Any, _address: Any, _worker: Any) -> Any:
    def build(_context: Any, builder: Any, _signature: Any, values: Any) -> None:
        callback = ir.FunctionType(ir.VoidType(), [ir.IntType(64)]).as_pointer()
        builder.call(builder.inttoptr(values[0], callback), values[1:])

    return numba.void(numba.uintp, numba.int64), build


@intrinsic
def never_inline(_: Any) -> Any:
    """Keep the helper that calls this a function of its own. Copies of it in dozens of places take long to compile."""

    def build(_context: Any, builder: Any, _signature: Any, _values: Any) -> None:
        builder.function.attributes.add("noinline")

    return numba.void(), build


def _as_arrays(value: Any) -> Any:
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_as_arrays, value))
    # Not by .numpy(), which fixes the storage's size for good, so that FSDP could not free a weight.
    return np.from_dlpack(value.detach()) if isinstance(value, Tensor) else value


def _kinds(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_kinds, value))
    return (value.dtype, value.ndim) if isinstance(value, Array) else type(value)


def _with_any_strides(kind: Any) -> Any:
    """Left to itself, Numba would compile a kernel anew for each mix of contiguous arrays and views."""
    if isinstance(kind, numba.types.BaseTuple):
        members = [_with_any_strides(member) for member in kind]
        return numba.types.BaseTuple.from_types(members, getattr(kind, "instance_class", None))
    return kind.copy(layout="A") if isinstance(kind, numba.types.Array) else kind


def dense_rows(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """`tensor` with a dense last axis, as vector loads need."""
    tensor = tensor.to(dtype)  # first, since a cast may reorder the strides
    return tensor if tensor.stride(-1) == 1 else tensor.contiguous()


@helper
def share(worker: int, workers: int, jobs: int) -> range:
    return range(jobs * worker // workers, jobs * (worker + 1) // workers)
