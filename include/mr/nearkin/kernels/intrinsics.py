"""Instructions that numba has no name for."""

from typing import Any

from nearkin.kernels.compile import intrinsic


@intrinsic
def prefetch(_typing_context: Any, array: Any, index: Any) -> tuple[Any, Any]:
    """``prefetch(array, index)`` lets a loop wait for several cache misses at once.

    The index is flat. It can't fault, so the index may be past the end.
    """
    from llvmlite import ir
    from numba import types
    from numba.core import cgutils

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        for_reading, into_every_level, as_data = word(0), word(3), word(1)
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, for_reading, into_every_level, as_data])
        return context.get_dummy_value()

    return types.void(array, types.int64), generate


@intrinsic
def load_word(_typing_context: Any, data: Any, index: Any) -> tuple[Any, Any]:
    """``load_word(data, index)`` reads eight bytes at any alignment."""
    from llvmlite import ir
    from numba import types

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(start, [arguments[1]]), ir.IntType(64).as_pointer())
        return builder.load(address, align=1)

    return types.uint64(data, types.uint64), generate
