"""A vector of 16 numbers as a Numba type, so that CPU kernels say where their SIMD goes.

LLVM maps it to the registers that the processor has. Vectors of floats support +, -, * and / with each other and with
scalars.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
HAS_AVX_512 = "+avx512f" in (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES)
WIDE_LANES = 4 * LANES
"""Of a wide vector, which fills four of AVX-512's registers. It has `load_like`, `store` and the arithmetic."""


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int = LANES) -> None:
        self.dtype = dtype
        self.lanes = lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The LANES values that start at `index`, a tuple, along an array's last axis, which must be dense. Unchecked."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4)

    return Vector(array.dtype)(array, index), build


@intrinsic
def load_like(_: Any, like: Any, array: Any, index: Any) -> Any:
    """`load`, of as many values as the vector `like` has."""

    def build(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        address = _address(context, builder, types.void(array, index), values[1:])
        return builder.load(builder.bitcast(address, values[0].type.as_pointer()), align=4)

    return (like(like, array, index), build) if array.dtype == like.dtype else None


@intrinsic
def wide_zeros(_: Any, like: Any) -> Any:
    """A wide vector of zeros, with the dtype of the array `like`."""
    vector = Vector(like.dtype, WIDE_LANES)
    return vector(like), lambda context, *_: context.get_value_type(vector)(0.0)


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """The inverse of `load`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values)
        builder.store(values[2], builder.bitcast(address, values[2].type.as_pointer()), align=4)

    return (types.void(array, index, vector), build) if array.dtype == vector.dtype else None


@intrinsic
def widened(_: Any, value: Any) -> Any:
    """A bfloat16, or a vector of them, as float32. NumPy lacks that type, so it comes as uint16. Floats pass as is."""
    is_vector = isinstance(value, Vector)
    if (value.dtype if is_vector else value) != types.uint16:
        return value(value), lambda _context, _builder, _signature, values: values[0]

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        integers = ir.VectorType(ir.IntType(32), LANES) if is_vector else ir.IntType(32)
        bits = builder.shl(builder.zext(values[0], integers), integers(16))
        return builder.bitcast(bits, context.get_value_type(signature.return_type))

    return (Vector(types.float32) if is_vector else types.float32)(value), build


@intrinsic
def transpose_tile(_: Any, source: Any, row: Any, column: Any, target: Any) -> Any:
    """Copy the square of LANES by LANES at source[row, column] to target[column, row], transposed. Unchecked."""

    def build(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        def line(array_type: Any, array: Any, top: Any, left: Any, offset: int) -> Any:
            index_type = types.UniTuple(types.intp, 2)
            index = context.make_tuple(builder, index_type, [builder.add(top, top.type(offset)), left])
            return _address(context, builder, types.void(array_type, index_type), [array, index])

        half = LANES // 2
        lanes = ir.VectorType(ir.IntType(32), LANES)
        zipped = [lanes([first + lane // 2 + lane % 2 * LANES for lane in range(LANES)]) for first in (0, half)]
        rows = [builder.load(line(source, values[0], values[1], values[2], i), align=4) for i in range(LANES)]
        for _round in range(half.bit_length()):  # each turns the bits of (row, column) by one place
            rows = [builder.shuffle_vector(rows[i], rows[i + half], order) for i in range(half) for order in zipped]
        for i, vector in enumerate(rows):
            builder.store(vector, line(target, values[3], values[2], values[1], i), align=4)

    return types.void(source, types.intp, types.intp, target), build


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring the line of memory at `index` into the processor's cache. Past the array's end it does no harm."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, values), cgutils.voidptr_t)
        hints = [ir.IntType(32)(each) for each in (0, 2, 1)]  # for reading, into the second level, as data
        kind = ir.FunctionType(ir.VoidType(), [address.type, *(each.type for each in hints)])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), [address, *hints])

    return types.void(array, index), build


@intrinsic
def filled(_: Any, like: Any, scalar: Any) -> Any:
    """`scalar` in every lane, with the dtype of the array or vector `like`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _as_vector(context, builder, values[1], scalar, signature.return_type)

    return Vector(like.dtype)(like, scalar), build


@intrinsic
def hide_outside(_: Any, logits: Any, marks: Any, first: Any, last: Any) -> Any:
    """`logits`, with -inf in the lanes whose integer in `marks` is not between the scalars `first` and `last`."""

    def build(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        late_enough = builder.icmp_signed(">=", values[1], _as_vector(context, builder, values[2], first, marks))
        early_enough = builder.icmp_signed("<=", values[1], _as_vector(context, builder, values[3], last, marks))
        return builder.select(builder.and_(late_enough, early_enough), values[0], values[0].type(-math.inf))

    return logits(logits, marks, first, last), build


@intrinsic
def distance(_: Any, like: Any, positions: Any, origin: Any) -> Any:
    """|positions - origin|, subtracted as integers and then given the dtype of `like`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        difference = builder.sub(values[1], _as_vector(context, builder, values[2], origin, positions))
        return _call(builder, "fabs", builder.sitofp(difference, context.get_value_type(signature.return_type)))

    return Vector(like.dtype)(like, positions, origin), build


@intrinsic
def sqrt(_: Any, vector: Any) -> Any:
    return vector(vector), _from_library("sqrt")


@intrinsic
def log(_: Any, vector: Any) -> Any:
    """The natural logarithm of finite numbers from 1 up. In float32 it is a series, like `exp`."""

    def series(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        floats, integers = values[0].type, ir.VectorType(ir.IntType(32), LANES)
        # Split into 2**exponent * mantissa, with the mantissa between sqrt(1/2), whose bits these are, and sqrt(2).
        bits = builder.bitcast(values[0], integers)
        exponent = builder.ashr(builder.sub(bits, integers(0x3F3504F3)), integers(23))
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, integers(23))), floats)
        ratio = builder.fdiv(builder.fsub(mantissa, floats(1.0)), builder.fadd(mantissa, floats(1.0)))
        artanh = _polynomial(builder, builder.fmul(ratio, ratio), [2 / k for k in (1, 3, 5, 7)])
        whole = builder.fmul(builder.sitofp(exponent, floats), floats(math.log(2)))
        return _call(builder, "fmuladd", artanh, ratio, whole)

    return vector(vector), series if vector.dtype == types.float32 else _from_library("log")


@intrinsic
def exp(_: Any, vector: Any) -> Any:
    """e**vector. In float32 it is a series, good to 3e-7 near zero, since a call to libm would end the SIMD."""

    def series(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        floats, integers = values[0].type, ir.VectorType(ir.IntType(32), LANES)
        power = builder.fmul(values[0], floats(math.log2(math.e)))
        # These two ends have the exponent bits of zero and of infinity. NaN passes through.
        power = builder.select(builder.fcmp_ordered("<", power, floats(-127.0)), floats(-127.0), power)
        power = builder.select(builder.fcmp_ordered(">", power, floats(128.0)), floats(128.0), power)
        # Adding 1.5 * 2**23 rounds to a whole number, and leaves that number in the lowest bits.
        rounded = builder.fadd(power, floats(1.5 * 2**23))
        fraction = builder.fsub(power, builder.fsub(rounded, floats(1.5 * 2**23)))
        exponent = builder.shl(builder.add(builder.bitcast(rounded, integers), integers(127)), integers(23))
        two_to_the_fraction = _polynomial(builder, fraction, [math.log(2) ** k / math.factorial(k) for k in range(7)])
        return builder.fmul(two_to_the_fraction, builder.bitcast(exponent, floats))

    return vector(vector), series if vector.dtype == types.float32 else _from_library("exp")


@intrinsic
def tanh(_: Any, vector: Any) -> Any:
    """A Padé approximant, good to a few roundings. Unlike a formula in `exp`, it loses no digits near zero."""
    order, saturated = (13, 9.0) if vector.dtype == types.float32 else (29, 19.0)
    # With P(x) / P(-x) for exp(2x), tanh is the odd part of P over its even part.
    terms = [2**k * math.comb(order, k) / math.perm(2 * order, k) for k in range(order + 1)]

    def build(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        x = values[0]
        for comparison, end in (("<", x.type(-saturated)), (">", x.type(saturated))):
            x = builder.select(builder.fcmp_ordered(comparison, x, end), end, x)
        square = builder.fmul(x, x)
        odd = builder.fmul(x, _polynomial(builder, square, terms[1::2]))
        return builder.fdiv(odd, _polynomial(builder, square, terms[::2]))

    return vector(vector), build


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


def _across_lanes(emit: Callable[[Any, Any, Any], Any]) -> Any:
    """An intrinsic that folds a vector in half until a scalar is left."""

    @intrinsic
    def reduction(_: Any, vector: Any) -> Any:
        def build(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            folded = values[0]
            while half := folded.type.count // 2:
                folded = emit(builder, *(_shuffle(builder, folded, list(range(at, at + half))) for at in (0, half)))
            return builder.extract_element(folded, ir.IntType(32)(0))

        return vector.dtype(vector), build

    return reduction


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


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
maximum = _lanewise(_larger)
highest = _across_lanes(_larger)
total = _across_lanes(lambda builder, left, right: builder.fadd(left, right))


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
    return _shuffle(builder, first_lane, [0] * vector.lanes)


def _shuffle(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(lanes))(lanes))


def _polynomial(builder: Any, vector: Any, coefficients: list[float]) -> Any:
    value = vector.type(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        value = _call(builder, "fmuladd", value, vector, vector.type(coefficient))
    return value


def _from_library(name: str) -> Callable[..., Any]:
    return lambda _context, builder, _signature, values: _call(builder, name, *values)


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    kind = vectors[0].type
    function_type = ir.FunctionType(kind, [kind] * len(vectors))
    symbol = f"llvm.{name}.v{LANES}{kind.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, symbol), vectors)
