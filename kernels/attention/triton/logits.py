"""From products to logits, inside a kernel. Logits are in units of ln 2, since the hardware's exponential is 2**x.

`query` and `key` are indices, one a column and the other a row, so the same code serves a tile and its transpose.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl
from triton.language.extra import libdevice

from lcx.kernels.attention import tiles
from lcx.kernels.gpu import INF, INTERPRETED, LN_2, LOG2_E

FARTHEST = tl.constexpr(tiles.FARTHEST)
LARGEST_TILE = tl.constexpr(128)


class Problem(NamedTuple):
    """The sizes and rules of one call. A field that is None is compiled away.

    Triton specialises on every number in a tuple, so a kernel takes the two lengths apart and puts them back in.
    """

    queries: int
    keys: int
    heads: int
    group: int  # query heads to a key head
    scale: float
    causal: bool | None  # True or None. This and the next two are None where `first` and `last` stand for them
    window: int | None
    sinks: int | None
    q_positions: Any  # as in `lists.Marks`, down to k_segments
    k_positions: Any
    first: Any
    last: Any
    q_segments: Any
    k_segments: Any
    slopes: Any
    tau: float | None
    softcap: float | None
    fine_mask: Any  # a block mask whose blocks end inside tiles, [batch, heads, query blocks, key blocks]
    block_size: int


def whole_tiles(tokens: int) -> int:
    """The length of a row that has a value for each token, and that any tiling can read aligned and without a mask."""
    return triton.cdiv(tokens, LARGEST_TILE.value) * LARGEST_TILE.value


@triton.jit
def row_start(row: tl.tensor, tokens: tl.tensor) -> tl.tensor:
    """The offset of a row in a contiguous [rows, whole_tiles(tokens)]."""
    return row * tl.cdiv(tokens, LARGEST_TILE) * LARGEST_TILE


@triton.jit
def to_logits(
    products: tl.tensor,
    problem: Problem,
    b: tl.tensor,
    h: tl.tensor,
    query: tl.tensor,
    key: tl.tensor,
    MASKED: tl.constexpr,
) -> tuple[tl.tensor, ...]:
    """The logits, and the derivative of each by its scaled product."""
    q_at = row_start(b, problem.queries) + query
    k_at = row_start(b, problem.keys) + key
    if problem.q_positions is None:
        q_position = query + (problem.keys - problem.queries)
        k_position = key
    else:
        q_position = tl.load(problem.q_positions + q_at)
        k_position = tl.load(problem.k_positions + k_at)
    slope = None if problem.slopes is None else tl.load(problem.slopes + h)
    logits, gain = transformed(products, problem.scale, problem.softcap, q_position - k_position, problem.tau, slope)
    if MASKED:
        if problem.first is None:
            seen = _seen_by_index(problem, q_position, key)
        else:
            seen = (tl.load(problem.first + k_at) <= q_position) & (q_position <= tl.load(problem.last + k_at))
        if problem.k_segments is not None:
            k_segment = tl.load(problem.k_segments + k_at)
            seen = seen & ((tl.load(problem.q_segments + q_at) == k_segment) | (k_segment < 0))
        if problem.fine_mask is not None:
            is_pair = (query < problem.queries) & (key < problem.keys)
            seen = seen & tl.load(problem.fine_mask + block_at(problem, b, h, query, key), is_pair, other=0)
        logits = tl.where(seen, logits, -INF)
    return logits, gain


@triton.jit
def _seen_by_index(problem: Problem, q_position: tl.tensor, key: tl.tensor) -> tl.tensor:
    seen = key < problem.keys
    if problem.causal is not None:
        seen = seen & (key <= q_position)
    if problem.window is not None:
        near = key > q_position - problem.window
        if problem.causal is None:
            near = near & (key < q_position + problem.window)
        seen = seen & (near if problem.sinks is None else near | (key < problem.sinks))
    return seen


@triton.jit
def transformed(
    products: tl.tensor, scale: tl.tensor, softcap: tl.tensor, offset: tl.tensor, tau: tl.tensor, slope: tl.tensor
) -> tuple[tl.tensor, ...]:
    """`to_logits` before any key is hidden. `offset` is a query's position minus a key's."""
    if softcap is None:
        logits = products * (scale * LOG2_E)
        gain = 1.0
    else:
        squashed = _tanh(products * (scale / softcap))
        logits = squashed * (softcap * LOG2_E)
        gain = 1 - squashed * squashed
    distance = tl.abs(offset.to(tl.float32))
    if tau is not None:
        bits = _log2(1 + distance * (1 / tau))
        factor = tl.sqrt(1 + bits * (2 * LN_2))
        logits = factor * logits - 2 * bits
        gain = gain * factor
    if slope is not None:
        logits -= (slope * LOG2_E) * distance
    return logits, gain


@triton.jit
def block_at(problem: Problem, b: tl.tensor, h: tl.tensor, query: tl.tensor, key: tl.tensor) -> tl.tensor:
    """The offset of a pair's block in a contiguous [batch, heads, query blocks, key blocks]."""
    size = problem.block_size
    row = (b * problem.heads + h) * ((problem.queries + size - 1) // size) + query // size
    return row * ((problem.keys + size - 1) // size) + key // size


@triton.jit
def load_level(lse: tl.tensor, is_query: tl.tensor) -> tl.tensor:
    """The log-sum-exp in units of ln 2, with +inf for spare queries and those that saw no key, to weigh nothing."""
    level = tl.load(lse, is_query, other=-INF)
    return tl.where(level == -INF, INF, level * LOG2_E)


@triton.jit
def _tanh(x: tl.tensor) -> tl.tensor:
    if INTERPRETED:  # which has no libdevice
        decay = tl.exp(-2 * tl.abs(x))
        squashed = tl.where(x < 0, decay - 1, 1 - decay) / (1 + decay)
    else:
        squashed = libdevice.tanh(x)
    return squashed


@triton.jit
def _log2(x: tl.tensor) -> tl.tensor:
    # One instruction, where tl.log2 is a polynomial of twenty. The interpreter has no libdevice.
    return tl.log2(x) if INTERPRETED else libdevice.fast_log2f(x)
