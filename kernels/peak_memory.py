"""The most memory that torch has held on the GPU, leaving out what the timing of kernels took."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch


@dataclass
class _Peak:
    earlier: int = 0  # up to the latest block that was left out
    depth: int = 0


_peak = _Peak()  # one for the process, as torch's own count is


def peak_device_bytes() -> int:
    """The peak on the current GPU since `reset_device_peak`."""
    return max(_peak.earlier, torch.cuda.max_memory_allocated())


def reset_device_peak() -> None:
    """Measure the peak from now on."""
    _peak.earlier = 0
    if torch.cuda.is_initialized():
        torch.cuda.reset_peak_memory_stats()


@contextmanager
def left_out_of_peak() -> Iterator[None]:
    """What the block allocates and frees again does not count. torch's own peak is reset by it. Blocks may nest."""
    if not _peak.depth:
        _peak.earlier = peak_device_bytes()
    _peak.depth += 1
    try:
        yield
    finally:
        _peak.depth -= 1
        if not _peak.depth and torch.cuda.is_initialized():
            torch.cuda.reset_peak_memory_stats()
