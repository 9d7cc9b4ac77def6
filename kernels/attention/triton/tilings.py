"""Tile sizes: a default for each kernel, and the variants that are timed against it on the user's card.

The defaults have the fewest spilled registers that `tools/compile_kernels.py` reports. None has been timed.
"""

from typing import NamedTuple, TypeVar

Entry = TypeVar("Entry")


class Tiling(NamedTuple):
    held: int  # rows of the tile that stays on chip: queries, or keys in a kernel that walks the queries
    streamed: int
    warps: int
    stages: int
    tma: bool = False  # whether the streamed tiles are copied through tensor descriptors
    overlap: bool = False  # as in `attend`

    def __str__(self) -> str:
        return f"{self.held}x{self.streamed} w{self.warps} s{self.stages}{' tma' * self.tma}{' overlap' * self.overlap}"


class Backward(NamedTuple):
    """The tilings of a backward pass. With none for the queries, it takes five products and atomic sums."""

    keys: Tiling
    queries: Tiling | None

    def __str__(self) -> str:
        return f"keys {self.keys}, {'atomic sums' if self.queries is None else f'queries {self.queries}'}"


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

# For 16 bits, by the widest head that they serve. Each costs a compilation on first use, so there are few.
ROOMY_FORWARD_VARIANTS = {
    64: [
        Tiling(128, 128, 8, 3, tma=True),
        Tiling(64, 128, 4, 3, tma=True),
        Tiling(64, 64, 4, 3, tma=True, overlap=True),
    ],
    128: [
        Tiling(128, 128, 8, 3, tma=True),
        Tiling(64, 64, 4, 3, tma=True),
        Tiling(128, 64, 8, 3, tma=True, overlap=True),
    ],
    256: [Tiling(128, 64, 8, 2, tma=True)],
}
ROOMY_BACKWARD_VARIANTS = {
    64: [
        Backward(Tiling(64, 64, 4, 3, tma=True), Tiling(64, 128, 4, 2, tma=True)),
        Backward(Tiling(128, 64, 8, 3, tma=True), None),
        Backward(Tiling(64, 64, 4, 3, tma=True), None),
    ],
    128: [
        Backward(Tiling(128, 64, 8, 3, tma=True), Tiling(128, 128, 8, 2, tma=True)),
        Backward(Tiling(128, 64, 8, 2, tma=True), None),
    ],
    256: [],
}
CRAMPED_FORWARD_VARIANTS = {
    64: [Tiling(128, 64, 8, 3), Tiling(64, 64, 4, 3)],
    128: [Tiling(128, 64, 8, 3), Tiling(64, 64, 4, 2)],
    256: [],
}
CRAMPED_BACKWARD_VARIANTS = {
    64: [Backward(Tiling(128, 32, 8, 3), Tiling(128, 64, 8, 3)), Backward(Tiling(128, 32, 8, 2), None)],
    128: [Backward(Tiling(64, 32, 8, 2), None)],
    256: [],
}


def tiling(kernel: str, width: int, itemsize: int, roomy: bool) -> Tiling:
    half, single = (ROOMY_16_BITS, ROOMY_32_BITS) if roomy else (CRAMPED_16_BITS, CRAMPED_32_BITS)
    return for_width((half if itemsize == 2 else single)[kernel], width)


def for_width(table: dict[int, Entry], width: int) -> Entry:
    return next(entry for widest, entry in table.items() if width <= widest)
