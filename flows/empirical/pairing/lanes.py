"""Vector operations on one block of a tree, which Numba's compiler does not find by itself.

A set of lanes is an integer with one bit for each. Arrays must be C-contiguous.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANE_BITS = 4
LANES = 1 << LANE_BITS

_INT, _LABEL, _SET = ir.IntType(64), ir.IntType(32), ir.IntType(LANES)
_REALS, _LABELS = ir.VectorType(ir.DoubleType(), LANES), ir.VectorType(_LABEL, LANES)


def _broadcast(builder: Any, value: Any) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, LANES)(ir.Undefined), value, _LABEL(0))
    return builder.shuffle_vector(vector, vector, _LABELS(None))


def _larger(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


@intrinsic
def lanes_within(_: Any, lows: Any, highs: Any, low: Any, high: Any, norm: Any, first: Any, second: Any) -> Any:
    """The boxes (d, LANES) whose gap to the box (d,) is at most `first`, and those where it is at most `second`.

    The gap is Σ|Δ| for norm 1, ΣΔ² for norm 2, and max|Δ| otherwise.
    """
    result = types.UniTuple(types.int64, 2)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arrays = [context.make_array(signature.args[k])(context, builder, values[k]) for k in range(4)]
        linear, square = (builder.icmp_signed("==", values[4], _INT(power)) for power in (1, 2))
        total = cgutils.alloca_once_value(builder, _REALS(None))
        with cgutils.for_range(builder, arrays[2].nitems) as axis:
            rows = (builder.gep(builder.bitcast(a.data, _REALS.as_pointer()), [axis.index]) for a in arrays[:2])
            starts, ends = (builder.load(row, align=8) for row in rows)
            start, end = (_broadcast(builder, builder.load(builder.gep(a.data, [axis.index]))) for a in arrays[2:])
            gap = _larger(builder, _larger(builder, builder.fsub(starts, end), builder.fsub(start, ends)), _REALS(None))
            before = builder.load(total)
            summed = builder.fadd(before, builder.select(square, builder.fmul(gap, gap), gap))
            builder.store(builder.select(builder.or_(linear, square), summed, _larger(builder, before, gap)), total)
        tests = (builder.fcmp_ordered("<=", builder.load(total), _broadcast(builder, limit)) for limit in values[5:])
        return context.make_tuple(builder, result, [builder.zext(builder.bitcast(test, _SET), _INT) for test in tests])

    return result(lows, highs, low, high, types.int64, types.float64, types.float64), generate


@intrinsic
def least_label(_: Any, labels: Any, lanes: Any) -> Any:
    """The least of the int32 labels (LANES,) in the given lanes, and the lanes that have it; 2³² − 1 if none."""
    result = types.UniTuple(types.int64, 2)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        chosen = builder.bitcast(builder.trunc(values[1], _SET), ir.VectorType(ir.IntType(1), LANES))
        row = builder.load(builder.bitcast(data, _LABELS.as_pointer()), align=4)
        row = builder.select(chosen, row, _LABELS([-1] * LANES))
        name = f"llvm.vector.reduce.umin.v{LANES}i32"
        least = builder.call(
            cgutils.get_or_insert_function(builder.module, ir.FunctionType(_LABEL, [_LABELS]), name), [row]
        )
        holders = builder.bitcast(builder.icmp_signed("==", row, _broadcast(builder, least)), _SET)
        return context.make_tuple(builder, result, [builder.zext(least, _INT), builder.zext(holders, _INT)])

    return result(labels, types.int64), generate


@intrinsic
def first_lane(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(types.int64), generate
