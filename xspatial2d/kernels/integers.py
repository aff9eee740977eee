"""Integer and bit operations for kernels. A *word* is a uint64, and bit 0 is its lowest."""

from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.types import Type
from numba.core.typing import Context, Signature
from numba.extending import intrinsic
from numpy import uint64

from xspatial2d.arrays import Array
from xspatial2d.kernels.compile import inlined
from xspatial2d.kernels.intrinsics import INT64, Intrinsic, Values, call_llvm_function

WORD_BITS = 64
# Bit i of a bitset is in word `i >> WORD_SHIFT`.
WORD_SHIFT = 6
ALL_BITS = uint64(2**WORD_BITS - 1)
INT32_MAX = 2**31 - 1

# These processors have the instruction PDEP, but it takes them hundreds of cycles.
_SLOW_PDEP_PROCESSORS = ("znver1", "znver2")


@inlined
def ceil_divide(dividend: int, divisor: int) -> int:
    """Return ⌈dividend / divisor⌉."""
    return -(-dividend // divisor)


@inlined
def get_bit_mask(index: int) -> uint64:
    """Return the mask that selects bit `index` of a bitset within its word."""
    return uint64(1) << uint64(index & (WORD_BITS - 1))


@intrinsic
def count_bits(_: Context, word: Type) -> Intrinsic:
    """Return the number of set bits in `word`."""

    def emit_ir(context: BaseContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
        return builder.ctpop(args[0])

    return types.int64(types.uint64), emit_ir


@intrinsic
def find_lowest_bit(_: Context, word: Type) -> Intrinsic:
    """Return the index of the lowest set bit in `word`, or 64 if it is zero."""

    def emit_ir(context: BaseContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
        return builder.cttz(args[0], cgutils.false_bit)

    return types.int64(types.uint64), emit_ir


@inlined
def clear_lowest_bit(word: uint64) -> uint64:
    """Return `word` without its lowest set bit."""
    return word & (word - uint64(1))


@intrinsic
def clear_lowest_bits(_: Context, word: Type, count: Type) -> Intrinsic:
    """Return `word` without its `count` lowest set bits."""

    def emit_ir(context: BaseContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
        word, count = args
        _, processor, features = context.codegen().magic_tuple()
        if "+bmi2" in features and processor not in _SLOW_PDEP_PROCESSORS:
            high_bits = builder.shl(INT64(-1), count)
            return call_llvm_function(builder, "llvm.x86.bmi.pdep.64", high_bits, word)
        # Binary search for the highest index that has at most `count` set bits below it.
        index = INT64(0)
        for step in (32, 16, 8, 4, 2, 1):
            candidate = builder.add(index, INT64(step))
            low_bits = builder.and_(word, builder.not_(builder.shl(INT64(-1), candidate)))
            is_within_count = builder.icmp_unsigned("<=", builder.ctpop(low_bits), count)
            index = builder.select(is_within_count, candidate, index)
        return builder.and_(word, builder.shl(INT64(-1), index))

    return types.uint64(types.uint64, types.int64), emit_ir


@inlined
def append_bit_indices(word: uint64, offset: int, out: Array, count: int) -> int:
    """Append `offset` plus each set bit's index to `out[:count]`, and return the new count."""
    while word:
        out[uint64(count)] = offset + find_lowest_bit(word)
        word = clear_lowest_bit(word)
        count += 1
    return count
