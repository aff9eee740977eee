"""Fixed-width SIMD vectors for kernels.

Numba vectorises only simple loops, and keeps their accumulators in memory. These intrinsics give
kernels LLVM's portable vector type, which stays in registers on any processor. Operators act lane
by lane, and a scalar right operand is broadcast to every lane. A comparison returns a *mask*: a
vector of booleans.
"""

import math
import operator
from collections.abc import Callable

from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.types import IntegerLiteral, Type
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, models, overload, register_model

from xspatial2d.kernels.integers import WORD_BITS
from xspatial2d.kernels.intrinsics import INT32, INT64, Intrinsic, Values, call_llvm_function

_FLOAT32_MANTISSA_BITS = 23
# The Taylor series of 2ˣ of this degree is accurate to 1e-8 for |x| ≤ ½.
_EXP2_DEGREE = 7


class Vector(types.Type):
    """The Numba type of `lane_count` scalars of type `dtype`."""

    def __init__(self, dtype: Type, lane_count: int) -> None:
        self.dtype = dtype
        self.lane_count = lane_count
        super().__init__(f"Vector({dtype}, {lane_count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    """Represents a `Vector` as an LLVM vector."""

    def __init__(self, manager: DataModelManager, vector: Vector) -> None:
        lane_type = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane_type, vector.lane_count))


def _emit_pointer(
    context: BaseContext, builder: IRBuilder, sig: Signature, args: Values, *, vector: Vector
) -> Value:
    """Emit a pointer to the `vector` in the array `args[0]` at the flat index `args[1]`."""
    data = context.make_array(sig.args[0])(context, builder, args[0]).data
    index = context.cast(builder, args[1], sig.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [index]), context.get_value_type(vector).as_pointer())


def _emit_broadcast(
    context: BaseContext, builder: IRBuilder, value: Value, *, source: Type, target: Vector
) -> Value:
    """Emit `value`, of type `source`, as a vector of type `target`. A vector is unchanged."""
    if isinstance(source, Vector):
        return value
    undefined = ir.Constant(context.get_value_type(target), ir.Undefined)
    scalar = context.cast(builder, value, source, target.dtype)
    first_lane = builder.insert_element(undefined, scalar, INT32(0))
    zero_indices = ir.VectorType(INT32, target.lane_count)(None)
    return builder.shuffle_vector(first_lane, undefined, zero_indices)


def _call_float_intrinsic(builder: IRBuilder, name: str, *args: Value) -> Value:
    """Emit a call to `llvm.<name>`, specialised for the float vector type of `args[0]`."""
    vector_type = args[0].type
    suffix = f"v{vector_type.count}{vector_type.element.intrinsic_name}"
    return call_llvm_function(builder, f"llvm.{name}.{suffix}", *args)


@intrinsic(prefer_literal=True)
def load_vector(
    _: Context, array: types.Array, index: Type, lane_count: IntegerLiteral
) -> Intrinsic:
    """Return `lane_count` elements of the C-contiguous `array`, from the flat `index`."""
    vector = Vector(array.dtype, lane_count.literal_value)

    def emit_ir(context: BaseContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
        return builder.load(_emit_pointer(context, builder, sig, args, vector=vector), align=1)

    return vector(array, index, lane_count), emit_ir


@intrinsic
def store_vector(_: Context, array: types.Array, index: Type, vector: Vector) -> Intrinsic | None:
    """Write `vector` to the C-contiguous `array` of the same dtype, at the flat `index`."""
    if array.dtype != vector.dtype:
        return None  # Numba raises a typing error

    def emit_ir(context: BaseContext, builder: IRBuilder, sig: Signature, args: Values) -> None:
        builder.store(args[2], _emit_pointer(context, builder, sig, args, vector=vector), align=1)

    return types.none(array, index, vector), emit_ir


@intrinsic(prefer_literal=True)
def broadcast_scalar(_: Context, value: Type, lane_count: IntegerLiteral) -> Intrinsic:
    """Return a vector with `value` in each of its `lane_count` lanes."""
    vector = Vector(types.unliteral(value), lane_count.literal_value)

    def emit_ir(context: BaseContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
        return _emit_broadcast(context, builder, args[0], source=value, target=vector)

    return vector(value, lane_count), emit_ir


@intrinsic
def select_lanes(_: Context, mask: Vector, if_true: Vector, if_false: Type) -> Intrinsic:
    """Return `numpy.where(mask, if_true, if_false)`. `if_false` may be a scalar."""

    def emit_ir(context: BaseContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
        false_lanes = _emit_broadcast(context, builder, args[2], source=if_false, target=if_true)
        return builder.select(args[0], args[1], false_lanes)

    return if_true(mask, if_true, if_false), emit_ir


@intrinsic
def multiply_add(_: Context, left: Vector, right: Type, addend: Type) -> Intrinsic:
    """Return `left * right + addend`, fused into one instruction if the processor has FMA."""

    def emit_ir(context: BaseContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
        right_lanes = _emit_broadcast(context, builder, args[1], source=right, target=left)
        addend_lanes = _emit_broadcast(context, builder, args[2], source=addend, target=left)
        return _call_float_intrinsic(builder, "fmuladd", args[0], right_lanes, addend_lanes)

    return left(left, right, addend), emit_ir


@intrinsic
def compute_sqrt(_: Context, vector: Vector) -> Intrinsic:
    """Return the square root of each lane."""

    def emit_ir(context: BaseContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
        return _call_float_intrinsic(builder, "sqrt", args[0])

    return vector(vector), emit_ir


@intrinsic
def compute_exp2(_: Context, vector: Vector) -> Intrinsic:
    """Return 2ˣ for each float32 lane x, where −126 < x ≤ 0.

    With n the integer nearest to x, 2ˣ = 2ⁿ · 2ˣ⁻ⁿ. The second factor is a Taylor series, and n is
    added to the bits of its exponent.
    """
    lane_count = vector.lane_count

    def emit_ir(context: BaseContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
        x = args[0]
        float_type = x.type
        integer_type = ir.VectorType(INT32, lane_count)
        n = builder.fptosi(builder.fsub(x, float_type([0.5] * lane_count)), integer_type)
        remainder = builder.fsub(x, builder.sitofp(n, float_type))
        series = float_type(None)  # zeros
        for order in range(_EXP2_DEGREE, -1, -1):
            coefficient = float_type([math.log(2) ** order / math.factorial(order)] * lane_count)
            series = _call_float_intrinsic(builder, "fmuladd", series, remainder, coefficient)
        exponent_bits = builder.shl(n, integer_type([_FLOAT32_MANTISSA_BITS] * lane_count))
        result_bits = builder.add(builder.bitcast(series, integer_type), exponent_bits)
        return builder.bitcast(result_bits, float_type)

    return vector(vector), emit_ir


@intrinsic
def pack_mask(_: Context, mask: Vector) -> Intrinsic:
    """Return the uint64 whose bit i is lane i of `mask`, which has at most 64 lanes."""

    def emit_ir(context: BaseContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.lane_count)), INT64)

    return types.uint64(mask), emit_ir


@intrinsic
def unpack_mask(_: Context, word: Type) -> Intrinsic:
    """Return the mask of 64 lanes whose lane i is bit i of the uint64 `word`."""

    def emit_ir(context: BaseContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
        return builder.bitcast(args[0], ir.VectorType(ir.IntType(1), WORD_BITS))

    return Vector(types.boolean, WORD_BITS)(types.uint64), emit_ir


@intrinsic
def add_bit_counts(_: Context, totals: Vector, words: Vector) -> Intrinsic:
    """Return `totals`, of narrower integers, plus the number of set bits in the uint64 `words`."""

    def emit_ir(context: BaseContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
        counts = call_llvm_function(builder, f"llvm.ctpop.v{words.lane_count}i64", args[1])
        return builder.add(args[0], builder.trunc(counts, args[0].type))

    return totals(totals, words), emit_ir


@intrinsic
def add_masked(_: Context, totals: Vector, mask: Vector, increment: Type) -> Intrinsic:
    """Return the integers `totals`, plus `increment` in the lanes where `mask` is true."""

    def emit_ir(context: BaseContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
        increments = _emit_broadcast(context, builder, args[2], source=increment, target=totals)
        zeros = args[0].type(None)
        return builder.add(args[0], builder.select(args[1], increments, zeros))

    return totals(totals, mask, increment), emit_ir


def _register_operator(
    function: Callable[..., object],
    emit_operation: Callable[[IRBuilder, Value, Value], Value],
    emit_float_operation: Callable[[IRBuilder, Value, Value], Value] | None = None,
    *,
    returns_mask: bool = False,
) -> None:
    """Overload the binary operator `function` for a `Vector` left operand.

    `emit_float_operation` replaces `emit_operation` for float lanes.
    """

    @intrinsic
    def apply_operator(_: Context, left: Vector, right: Type) -> Intrinsic:
        def emit_ir(
            context: BaseContext, builder: IRBuilder, sig: Signature, args: Values
        ) -> Value:
            right_lanes = _emit_broadcast(context, builder, args[1], source=right, target=left)
            if emit_float_operation and isinstance(left.dtype, types.Float):
                return emit_float_operation(builder, args[0], right_lanes)
            return emit_operation(builder, args[0], right_lanes)

        return_type = Vector(types.boolean, left.lane_count) if returns_mask else left
        return return_type(left, right), emit_ir

    @overload(function, strict=False)
    def get_implementation(left: Type, right: Type) -> Callable[[Vector, object], Vector] | None:
        if not isinstance(left, Vector):
            return None
        return lambda left, right: apply_operator(left, right)


def _register_comparison(function: Callable[..., object], symbol: str) -> None:
    """Overload the comparison `function`. Integers compare as signed, and NaN compares false."""
    _register_operator(
        function,
        lambda builder, left, right: builder.icmp_signed(symbol, left, right),
        lambda builder, left, right: builder.fcmp_ordered(symbol, left, right),
        returns_mask=True,
    )


_register_operator(operator.add, IRBuilder.add, IRBuilder.fadd)
_register_operator(operator.sub, IRBuilder.sub, IRBuilder.fsub)
_register_operator(operator.mul, IRBuilder.mul, IRBuilder.fmul)
_register_operator(operator.truediv, IRBuilder.sdiv, IRBuilder.fdiv)
_register_operator(operator.and_, IRBuilder.and_)
_register_operator(operator.or_, IRBuilder.or_)
_register_operator(operator.xor, IRBuilder.xor)
_register_comparison(operator.lt, "<")
_register_comparison(operator.gt, ">")
_register_comparison(operator.eq, "==")
