"""A vector of 16 floats as a Numba type, so that CPU kernels say where their SIMD goes.

LLVM maps it to the registers that the processor has. Vectors support +, -, * and / with each other and with scalars.
Numba's disk cache does not notice edits to this file: delete the kernels' __pycache__ folders after one.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numba
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16

parallel_kernel = numba.njit(parallel=True, cache=True, error_model="numpy")
serial_kernel = numba.njit(cache=True, error_model="numpy")


def launch(kernel: Callable[..., None], *arguments: Any) -> None:
    """Run a parallel kernel on CPU tensors and scalars, with as many threads as torch uses."""
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    # Numba shares torch's OpenMP runtime, and resets its thread count on first use.
    torch.set_num_threads(threads)
    kernel(*(value.detach().numpy() if isinstance(value, torch.Tensor) else value for value in arguments))


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), LANES))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The LANES values that start at `index`, a tuple, along the last axis of a C-ordered array. Unchecked."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4)

    return (Vector(array.dtype)(array, index), build) if array.layout == "C" else None


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """The inverse of `load`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return (types.void(array, index, vector), build) if array.layout == "C" and array.dtype == vector.dtype else None


@intrinsic
def filled(_: Any, like: Any, scalar: Any) -> Any:
    """`scalar` in every lane, with the dtype of the array or vector `like`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _as_vector(context, builder, values[1], scalar, signature.return_type)

    return Vector(like.dtype)(like, scalar), build


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def build(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        sums = values[0]
        while half := sums.type.count // 2:
            low, high = (_shuffle(builder, sums, list(range(start, start + half))) for start in (0, half))
            sums = builder.fadd(low, high)
        return builder.extract_element(sums, ir.IntType(32)(0))

    return vector.dtype(vector), build


@intrinsic
def replace_first(_: Any, vector: Any, count: Any, scalar: Any) -> Any:
    """`vector` with its first `count` lanes set to `scalar`."""

    def build(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        lanes = ir.Constant(values[0].type, [float(lane) for lane in range(LANES)])
        replaced = builder.fcmp_ordered("<", lanes, _as_vector(context, builder, values[1], count, vector))
        return builder.select(replaced, _as_vector(context, builder, values[2], scalar, vector), values[0])

    return vector(vector, count, scalar), build


@intrinsic
def exp(_: Any, vector: Any) -> Any:
    """e**vector. In float32 it is a polynomial, good to 3e-7 near zero, since a call to libm would end the SIMD."""

    def library(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return _call(builder, "exp", values[0])

    def polynomial(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        floats, integers = values[0].type, ir.VectorType(ir.IntType(32), LANES)
        power = builder.fmul(values[0], floats(math.log2(math.e)))
        # These two ends have the exponent bits of zero and of infinity. NaN passes through.
        power = builder.select(builder.fcmp_ordered("<", power, floats(-127.0)), floats(-127.0), power)
        power = builder.select(builder.fcmp_ordered(">", power, floats(128.0)), floats(128.0), power)
        # Adding 1.5 * 2**23 rounds to a whole number, and leaves that number in the lowest bits.
        rounded = builder.fadd(power, floats(1.5 * 2**23))
        fraction = builder.fsub(power, builder.fsub(rounded, floats(1.5 * 2**23)))
        exponent = builder.shl(builder.add(builder.bitcast(rounded, integers), integers(127)), integers(23))
        terms = [floats(math.log(2) ** k / math.factorial(k)) for k in range(7)]  # Taylor's series of 2**fraction
        series = terms.pop()
        while terms:
            series = _call(builder, "fmuladd", series, fraction, terms.pop())
        return builder.fmul(series, builder.bitcast(exponent, floats))

    return vector(vector), polynomial if vector.dtype == types.float32 else library


def _lanewise(emit: Callable[[Any, Any, Any], Any]) -> Any:
    """An intrinsic of two operands, either of which may be a scalar."""

    @intrinsic
    def operation(_: Any, left: Any, right: Any) -> Any:
        result = left if isinstance(left, Vector) else right

        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            operands = zip(values, signature.args, strict=True)
            return emit(builder, *(_as_vector(context, builder, value, kind, result) for value, kind in operands))

        return result(left, right), build

    return operation


def _define_operator(instruction: str, *symbols: Callable[[Any, Any], Any]) -> None:
    operation = _lanewise(lambda builder, left, right: getattr(builder, instruction)(left, right, flags=["contract"]))

    def for_vectors(left, right):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202  (Numba compares signatures)
        if isinstance(left, Vector) or isinstance(right, Vector):
            return lambda left, right: operation(left, right)
        return None

    for symbol in symbols:
        overload(symbol)(for_vectors)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv, operator.itruediv)
maximum = _lanewise(lambda builder, left, right: builder.select(builder.fcmp_ordered(">", left, right), left, right))


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, values[0])
    index = zip(cgutils.unpack_tuple(builder, values[1]), index_type, strict=True)
    offsets = [context.cast(builder, value, kind, types.intp) for value, kind in index]
    first = cgutils.get_item_pointer(context, builder, array_type, array, offsets)
    return builder.bitcast(first, context.get_value_type(Vector(array_type.dtype)).as_pointer())


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if kind == vector:
        return value
    scalar = context.cast(builder, value, kind, vector.dtype)
    first_lane = builder.insert_element(context.get_value_type(vector)(ir.Undefined), scalar, ir.IntType(32)(0))
    return _shuffle(builder, first_lane, [0] * LANES)


def _shuffle(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(lanes))(lanes))


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    kind = vectors[0].type
    function_type = ir.FunctionType(kind, [kind] * len(vectors))
    symbol = f"llvm.{name}.v{LANES}{kind.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, symbol), vectors)
