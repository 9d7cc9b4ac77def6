"""A kernel with nothing of lcx in it, to tell a broken interpreter from a broken kernel."""

import triton
import triton.language as tl


@triton.jit
def count_to(counter, limit):
    for _ in range(limit):
        tl.store(counter, tl.load(counter) + 1)
