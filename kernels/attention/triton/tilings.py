"""Tile sizes, chosen for the fewest spilled registers that `tools/compile_kernels.py` reports. None has been timed."""

from typing import NamedTuple


class Tiling(NamedTuple):
    held: int  # rows of the tile that stays on chip: queries, or keys in a kernel that walks the queries
    streamed: int
    warps: int
    stages: int


# By kernel, and then by the widest head that a tiling serves. Hopper's wgmma needs 64 rows for every four warps.
ROOMY_16_BITS = {
    "attend": {64: Tiling(128, 128, 8, 3), 128: Tiling(128, 64, 8, 3), 256: Tiling(128, 32, 8, 3)},
    "query_gradients": {128: Tiling(128, 64, 8, 3), 256: Tiling(64, 32, 4, 2)},
    "key_gradients": {64: Tiling(128, 64, 8, 3), 128: Tiling(128, 32, 8, 3), 256: Tiling(64, 16, 8, 2)},
    "summarise": {128: Tiling(128, 64, 8, 3), 256: Tiling(64, 32, 4, 2)},
}
ROOMY_32_BITS = {
    "attend": {64: Tiling(64, 32, 4, 2), 256: Tiling(64, 16, 4, 1)},
    "query_gradients": {64: Tiling(64, 32, 4, 2), 128: Tiling(32, 32, 8, 1), 256: Tiling(16, 16, 8, 1)},
    "key_gradients": {
        16: Tiling(64, 32, 4, 2),
        64: Tiling(128, 16, 8, 2),
        128: Tiling(32, 32, 8, 1),
        256: Tiling(16, 16, 8, 1),
    },
    "summarise": {64: Tiling(64, 32, 4, 2), 256: Tiling(64, 16, 4, 1)},
}
CRAMPED_16_BITS = {
    "attend": {64: Tiling(128, 64, 4, 3), 128: Tiling(128, 32, 8, 3), 256: Tiling(64, 32, 8, 2)},
    "query_gradients": {128: Tiling(64, 32, 4, 2), 256: Tiling(32, 32, 8, 1)},
    "key_gradients": {64: Tiling(64, 32, 4, 2), 128: Tiling(64, 32, 8, 2), 256: Tiling(32, 32, 8, 1)},
    "summarise": {128: Tiling(64, 64, 4, 2), 256: Tiling(64, 32, 4, 2)},
}
CRAMPED_32_BITS = {
    kernel: {32: Tiling(64, 32, 4, 2), 64: Tiling(32, 32, 4, 1), 128: Tiling(32, 16, 8, 1), 256: Tiling(16, 16, 8, 1)}
    for kernel in CRAMPED_16_BITS
}


def tiling(kernel: str, width: int, itemsize: int, roomy: bool) -> Tiling:
    half, single = (ROOMY_16_BITS, ROOMY_32_BITS) if roomy else (CRAMPED_16_BITS, CRAMPED_32_BITS)
    return next(choice for widest, choice in (half if itemsize == 2 else single)[kernel].items() if width <= widest)
