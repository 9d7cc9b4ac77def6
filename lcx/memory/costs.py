"""What a memory costs, as sums that a run adds up over its contexts."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

import torch

from lcx.core.mixer import Measures
from lcx.kernels.compile_time import work_clock
from lcx.memory.memory import Memory, PolicyMemory


class Costs(Measures):
    def add_held(self, memory: Memory) -> None:
        held = memory.held()
        for tier, size in (asdict(held) | {"device": held.device}).items():
            self.add(f"cost/{tier}_bytes", size)
        if isinstance(memory, PolicyMemory):
            self.add("cost/prefill_peak_bytes", memory.peak_bytes)

    def add_decoding(self, steps: int, seconds: float, moved: int) -> None:
        self.add("cost/decode_tokens_per_second", steps, seconds)
        self.add("cost/bytes_moved_per_step", moved, steps)

    @contextmanager
    def decoding(self, memory: Memory, steps: int) -> Iterator[None]:
        began = clock()
        moved_before = memory.bytes_moved
        yield
        self.add_decoding(steps, clock() - began, memory.bytes_moved - moved_before)

    @contextmanager
    def prefilling(self, tokens: int) -> Iterator[None]:
        began = clock()
        yield
        self.add("cost/prefill_tokens_per_second", tokens, clock() - began)

    @contextmanager
    def compressing(self, already: float = 0, contexts: int = 1) -> Iterator[None]:
        began = clock()
        yield
        self.add("cost/compress_seconds", already + clock() - began, contexts)


def clock() -> float:
    """Seconds, once the GPU has caught up, and less those spent on compiling kernels."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return work_clock()
