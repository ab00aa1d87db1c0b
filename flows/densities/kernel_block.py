"""The innermost loops of a kernel estimate, in vector operations that Numba's compiler does not find by itself."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 8

_INT, _INDEX, _REAL = ir.IntType(64), ir.IntType(32), ir.DoubleType()
_REALS = ir.VectorType(_REAL, LANES)
_FAST = ("contract", "reassoc")


@intrinsic
def block_moments(_: Any, values: Any, first: Any, factors: Any, lows: Any, highs: Any) -> Any:
    """Σ t, Σ i t, Σ j t and Σ k t of t = factors[0, i] factors[1, j] factors[2, k] values[first + (i, j, k)].

    (i, j) runs from `lows` up to `highs`, and k over a whole row of `factors`, whose length is a multiple of LANES.
    No index is checked.
    """
    if not all(array.layout == "C" and array.dtype == types.float64 for array in (values, factors)):
        return None
    result = types.UniTuple(types.float64, 4)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        block, table = (context.make_array(signature.args[n])(context, builder, arguments[n]) for n in (0, 2))
        corner, low, high = (cgutils.unpack_tuple(builder, arguments[n]) for n in (1, 3, 4))
        shape, width = cgutils.unpack_tuple(builder, block.shape), builder.extract_value(table.shape, 1)

        def vector_at(pointer: Any) -> Any:
            return builder.load(builder.bitcast(pointer, _REALS.as_pointer()), align=8)

        def factor(axis: int, index: Any) -> Any:
            return builder.gep(table.data, [builder.add(builder.mul(width, _INT(axis)), index)])

        def repeated(value: Any) -> Any:
            value = builder.sitofp(value, _REAL) if value.type == _INT else value
            vector = builder.insert_element(_REALS(ir.Undefined), value, _INDEX(0))
            return builder.shuffle_vector(vector, vector, ir.VectorType(_INDEX, LANES)(None))

        def add(total: Any, *parts: Any) -> None:
            term = parts[0]
            for part in parts[1:]:
                term = builder.fmul(term, part, flags=_FAST)
            builder.store(builder.fadd(builder.load(total), term, flags=_FAST), total)

        def zeros(count: int) -> list[Any]:
            return [cgutils.alloca_once_value(builder, _REALS(None)) for _ in range(count)]

        moments = zeros(4)
        with cgutils.for_range_slice(builder, _INT(0), width, _INT(LANES)) as (k, _):
            places = builder.fadd(repeated(k), _REALS([float(lane) for lane in range(LANES)]))
            with cgutils.for_range_slice(builder, low[0], high[0], _INT(1)) as (i, _):
                plain, running = zeros(2)
                with cgutils.for_range_slice(builder, low[1], high[1], _INT(1)) as (j, _):
                    offset = _INT(0)
                    for size, start, index in zip(shape, corner, (i, j, k), strict=True):
                        offset = builder.add(builder.mul(offset, size), builder.add(start, index))
                    add(plain, repeated(builder.load(factor(1, j))), vector_at(builder.gep(block.data, [offset])))
                    add(running, builder.load(plain))
                # The partial sums add up to Σ (high − j) t.
                weights = builder.fmul(repeated(builder.load(factor(0, i))), vector_at(factor(2, k)))
                term = builder.fmul(weights, builder.load(plain))
                add(moments[0], term)
                add(moments[1], term, repeated(i))
                add(moments[2], term, repeated(high[1]))
                add(moments[2], builder.fneg(weights), builder.load(running))
                add(moments[3], term, places)
        kind = ir.FunctionType(_REAL, [_REAL, _REALS])
        summed = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{LANES}f64")
        totals = [builder.call(summed, [_REAL(0), builder.load(moment)], fastmath=_FAST) for moment in moments]
        return context.make_tuple(builder, result, totals)

    triple, pair = types.UniTuple(types.int64, 3), types.UniTuple(types.int64, 2)
    return result(values, triple, factors, pair, pair), generate
