"""Peak memory, for one run of the several that a process may do."""

import ctypes
import resource
import sys
from contextlib import suppress
from pathlib import Path

from lcx.kernels.peak_memory import peak_device_bytes, reset_device_peak


def reset_peak_memory() -> None:
    """Measure the peak from now on."""
    with suppress(AttributeError):  # glibc keeps what an earlier run has freed, and that would count against this one
        ctypes.CDLL(None).malloc_trim(0)
    with suppress(OSError):  # only Linux can
        Path("/proc/self/clear_refs").write_text("5")
    reset_device_peak()


def peak_memory(device: str = "cpu") -> dict[str, float]:
    """The process's resident memory, its libraries included, and torch's on the GPU."""
    if sys.platform == "linux":  # where getrusage also counts the process that started this one
        resident = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024
    else:
        resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    on_gpu = {"cost/peak_device_bytes": peak_device_bytes()} if device == "cuda" else {}
    return {"cost/peak_memory_bytes": resident, **on_gpu}
