"""Reading a pool of bfloat16 in place. NumPy has no such type, so the kernel is given its bits as uint16."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from lcx.kernels.cpu import Array, helper
from lcx.kernels.simd import LANES, Vector, load, store


@intrinsic
def _widened(_: Any, value: Any) -> Any:
    """The float32, or the vector of them, whose upper half is `value`. Floats pass as they are."""
    is_vector = isinstance(value, Vector)
    if (value.dtype if is_vector else value) != types.uint16:
        return value(value), lambda _context, _builder, _signature, values: values[0]

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        integers = ir.VectorType(ir.IntType(32), LANES) if is_vector else ir.IntType(32)
        bits = builder.shl(builder.zext(values[0], integers), integers(16))
        return builder.bitcast(bits, context.get_value_type(signature.return_type))

    return (Vector(types.float32) if is_vector else types.float32)(value), build


@helper
def read_rows(pool: Array, first: int, count: int, target: Array, to: int) -> None:
    """target[to:to + count] = pool[first:first + count], for a target at least as wide."""
    whole = pool.shape[1] // LANES * LANES
    for i in range(count):
        for column in range(0, whole, LANES):
            store(target, (to + i, column), _widened(load(pool, (first + i, column))))
        for column in range(whole, pool.shape[1]):
            target[np.uintp(to + i), np.uintp(column)] = _widened(pool[np.uintp(first + i), np.uintp(column)])
