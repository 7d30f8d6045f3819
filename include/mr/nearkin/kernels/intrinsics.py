"""Instructions that numba has no name for."""

from typing import Any

from nearkin.kernels.compile import intrinsic

LANES = 16
ROWS = 256
"""How many rows ``descend`` takes through a tree. Their places fit the registers of AVX2."""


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


@intrinsic
def compare(_typing_context: Any, values: Any, start: Any, pivot: Any) -> tuple[Any, Any]:
    """``compare(values, start, pivot)`` gives two words, with a bit for each of ``LANES`` values from the start.

    The first marks those above the pivot, and the second those that reach it. LLVM leaves such short loops scalar.
    """
    from llvmlite import ir
    from numba import types

    answer, kind = types.UniTuple(types.uint64, 2), values.dtype

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        vector, word = ir.VectorType(arguments[2].type, LANES), ir.IntType(32)
        loaded = builder.load(builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer()), align=1)
        first = builder.insert_element(vector(None), arguments[2], word(0))
        pivots = builder.shuffle_vector(first, first, ir.VectorType(word, LANES)(None))
        test = builder.fcmp_ordered
        if isinstance(kind, types.Integer):
            test = builder.icmp_signed if kind.signed else builder.icmp_unsigned
        masks = [builder.bitcast(test(sign, loaded, pivots), ir.IntType(LANES)) for sign in (">", ">=")]
        return context.make_tuple(builder, answer, [builder.zext(mask, ir.IntType(64)) for mask in masks])

    return answer(values, types.uint64, kind), generate


@intrinsic
def dot(_typing_context: Any, one: Any, start: Any, other: Any, other_start: Any) -> tuple[Any, Any]:
    """``dot(one, start, other, other_start)`` multiplies 128 float32s from each flat index.

    The products are summed by halves: a fixed order, so the same on every processor, that still vectorises.
    """
    from llvmlite import ir
    from numba import types

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def load(at: int) -> Any:
            data = context.make_array(signature.args[at])(context, builder, arguments[at]).data
            vector = ir.VectorType(ir.FloatType(), 128).as_pointer()
            return builder.load(builder.bitcast(builder.gep(data, [arguments[at + 1]]), vector), align=4)

        sums, word = builder.fmul(load(0), load(2)), ir.IntType(32)
        for half in (64, 32, 16, 8, 4, 2, 1):
            picks = (ir.VectorType(word, half)(list(range(first, first + half))) for first in (0, half))
            sums = builder.fadd(*(builder.shuffle_vector(sums, sums, pick) for pick in picks))
        return builder.extract_element(sums, word(0))

    return types.float32(one, types.int64, other, types.int64), generate


@intrinsic
def descend(
    _typing_context: Any, bins: Any, tests: Any, start: Any, stop: Any, leaves: Any, at: Any
) -> tuple[Any, Any]:
    """``descend(bins, tests, start, stop, leaves, at)`` takes ``ROWS`` rows through a range of one tree's tests.

    A test is four uint32s: where its feature's bytes start in ``bins``, then an edge, a leaf and a skip, each a byte
    that is repeated four times. A row at that leaf whose byte exceeds the edge moves on by the skip. Every row starts
    at leaf 0, and where they end is written to ``leaves`` from the flat index ``at``.
    """
    from llvmlite import ir
    from numba import types
    from numba.core import cgutils

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows, words = ir.VectorType(ir.IntType(8), ROWS), ir.VectorType(ir.IntType(32), ROWS // 4)

        def address(array: int, index: Any) -> Any:
            return builder.gep(
                context.make_array(signature.args[array])(context, builder, arguments[array]).data, [index]
            )

        def repeated(word: Any) -> Any:
            first = builder.insert_element(words(None), word, words.element(0))
            return builder.bitcast(builder.shuffle_vector(first, first, words(None)), rows)

        places, long = cgutils.alloca_once_value(builder, rows(None)), ir.IntType(64)
        with cgutils.for_range(builder, arguments[3], start=arguments[2]) as loop:
            test = builder.mul(loop.index, long(4))
            feature, *fields = (builder.load(address(1, builder.add(test, long(field)))) for field in range(4))
            edge, leaf, skip = map(repeated, fields)
            tested = builder.load(builder.bitcast(address(0, builder.zext(feature, long)), rows.as_pointer()), align=1)
            now = builder.load(places)
            moves = builder.and_(builder.icmp_unsigned(">", tested, edge), builder.icmp_unsigned("==", now, leaf))
            builder.store(builder.select(moves, builder.add(now, skip), now), places)
        builder.store(builder.load(places), builder.bitcast(address(4, arguments[5]), rows.as_pointer()), align=1)
        return context.get_dummy_value()

    return types.void(bins, tests, types.int64, types.int64, leaves, types.int64), generate


@intrinsic
def count_bits(_typing_context: Any, word: Any) -> tuple[Any, Any]:
    from numba import types

    return types.uint64(types.uint64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@intrinsic
def lowest_bit(_typing_context: Any, word: Any) -> tuple[Any, Any]:
    """Its position, or 64."""
    from numba import types
    from numba.core.cgutils import false_bit

    return types.uint64(types.uint64), lambda context, builder, signature, arguments: builder.cttz(
        *arguments, false_bit
    )


@intrinsic
def add_lines(
    _typing_context: Any, sums: Any, at: Any, terms: Any, one: Any, other: Any, carry: Any
) -> tuple[Any, Any]:
    """A full adder for each bit of a *line* of eight words, which is given by its first.

    The terms' lines ``one`` and ``other`` are added to the sums' line ``at``, and the carries go to their ``carry``.
    """
    from llvmlite import ir
    from numba import types

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def line(array: int, index: int) -> Any:
            data = context.make_array(signature.args[array])(context, builder, arguments[array]).data
            return builder.bitcast(builder.gep(data, [arguments[index]]), ir.VectorType(ir.IntType(64), 8).as_pointer())

        a, b, c = (builder.load(line(*place), align=8) for place in ((0, 1), (2, 3), (2, 4)))
        odd = builder.xor(b, c)
        builder.store(builder.xor(a, odd), line(0, 1), align=8)
        builder.store(builder.or_(builder.and_(b, c), builder.and_(a, odd)), line(0, 5), align=8)
        return context.get_dummy_value()

    return types.void(sums, types.uint64, terms, types.uint64, types.uint64, types.uint64), generate
