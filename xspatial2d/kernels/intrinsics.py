"""Types and helpers for writing Numba intrinsics.

An `@intrinsic` function runs at compile time. It receives the Numba *types* of its arguments, and
returns a signature and a code generator, which receives their LLVM *values*.
"""

from collections.abc import Callable, Sequence

from llvmlite import ir
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature

type Values = Sequence[ir.Value]
type CodeGenerator = Callable[[BaseContext, ir.IRBuilder, Signature, Values], ir.Value | None]
type Intrinsic = tuple[Signature, CodeGenerator]

INT32 = ir.IntType(32)
INT64 = ir.IntType(64)


def call_llvm_function(builder: ir.IRBuilder, name: str, *args: ir.Value) -> ir.Value:
    """Emit a call to the LLVM function `name`, which returns the type of its first argument."""
    function_type = ir.FunctionType(args[0].type, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), args)
