"""A wide vector type for numba, which LLVM splits into whatever registers the CPU has.

A vector is ROWS groups of LANES numbers. Unlike a small array it stays in registers through a loop, and it compiles
quickly because nothing is left for the auto-vectoriser to find. Offsets count groups, and are not checked.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

# A group should fill one register. With two, the sweep runs out of them.
LANES = 16 if binding.get_host_cpu_features().get("avx512f") else 8
ROWS = 8
WIDTH = ROWS * LANES

Typed = tuple[Any, Callable[..., Any]]
# numba's own annotation of this decorator miscounts the arguments.
intrinsic: Callable[[Callable[..., Typed]], Any] = extending.intrinsic


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), WIDTH))


def _pick(builder: Any, first: Any, second: Any, indices: Any) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(indices)), [int(index) for index in indices])
    return builder.shuffle_vector(first, second, mask)


def _spread(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if kind == vector:
        return value
    empty = ir.Constant(context.get_value_type(vector), None)
    one = builder.insert_element(empty, context.cast(builder, value, kind, vector.dtype), ir.IntType(32)(0))
    return _pick(builder, one, one, [0] * WIDTH)


def _operands(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    vector = next(kind for kind in signature.args if isinstance(kind, Vector))
    return [_spread(context, builder, value, kind, vector) for value, kind in zip(values, signature.args, strict=True)]


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any, count: int) -> Any:
    group = ir.ArrayType(context.get_data_type(kind.dtype), LANES)
    start = builder.bitcast(context.make_array(kind)(context, builder, array).data, group.as_pointer())
    return builder.bitcast(builder.gep(start, [offset]), ir.VectorType(group.element, count).as_pointer())


def _define_operator(symbol: Any, instruction: str) -> None:
    @type_callable(symbol)
    def infer(context: Any) -> Any:
        return lambda a, b: next((kind for kind in (a, b) if isinstance(kind, Vector)), None)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*_operands(context, builder, signature, values), flags=["contract"])

    for kinds in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(symbol, *kinds)(emit)


for _pair in (operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul"), (operator.truediv, "fdiv"):
    _define_operator(*_pair)


@intrinsic
def full_like(typing: Any, like: Any, value: Any) -> Typed:
    return like(like, value), lambda *call: _operands(*call)[1]


@intrinsic
def if_less(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b, then, otherwise = _operands(context, builder, signature, values)
        return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)

    return a(a, b, then, otherwise), emit


@intrinsic
def group_numbers(typing: Any, like: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return ir.Constant(values[0].type, [float(index // LANES) for index in range(WIDTH)])

    return like(like), emit


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values[0], values[1], WIDTH), align=4)

    return Vector(array.dtype)(array, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, values[0], values[1], WIDTH), align=4)

    return types.void(array, types.intp, vector), emit


@intrinsic
def store_less(typing: Any, words: Any, offset: Any, a: Any, b: Any, c: Any, d: Any) -> Typed:
    """Writes a uint16 for each lane: bit g is `a < b` in group g, and bit ROWS + g is `c < d`. None may be negative.

    Such floats order as their bits do, so the sign of an integer difference tells, faster than a comparison's mask.
    """
    integers = ir.VectorType(ir.IntType(a.dtype.bitwidth), LANES)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        name, kind = f"llvm.fshl.v{LANES}{integers.element}", ir.FunctionType(integers, [integers] * 3)
        shift_in = cgutils.get_or_insert_function(builder.module, kind, name)
        word, one = ir.Constant(integers, None), ir.Constant(integers, [1] * LANES)
        for pair in values[4:], values[2:4]:
            for first in reversed(range(0, WIDTH, LANES)):
                sides = [builder.bitcast(_pick(builder, v, v, range(first, first + LANES)), integers) for v in pair]
                word = builder.call(shift_in, [word, builder.sub(*sides), one])
        target = _address(context, builder, words, values[0], values[1], LANES)
        builder.store(builder.trunc(word, ir.VectorType(ir.IntType(16), LANES)), target, align=2)

    return types.void(words, types.intp, a, b, c, d), emit


def _group_movers(end: int, shifted: list[int]) -> tuple[Any, Any]:
    """A push that loads a group at one end of a vector, and a store of the group that it would drop at the other."""

    @intrinsic
    def push(typing: Any, vector: Any, array: Any, offset: Any) -> Typed:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            group = builder.load(_address(context, builder, array, values[1], values[2], LANES), align=4)
            return _pick(builder, values[0], _pick(builder, group, group, list(range(LANES)) * ROWS), shifted)

        return vector(vector, array, types.intp), emit

    @intrinsic
    def store_group(typing: Any, array: Any, offset: Any, vector: Any) -> Typed:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
            group = _pick(builder, values[2], values[2], range(end, end + LANES))
            builder.store(group, _address(context, builder, array, values[0], values[1], LANES), align=4)

        return types.void(array, types.intp, vector), emit

    return push, store_group


push_last, store_first = _group_movers(0, [*range(LANES, WIDTH + LANES)])
push_first, store_last = _group_movers(WIDTH - LANES, [*range(WIDTH, WIDTH + LANES), *range(WIDTH - LANES)])


def _polynomial(builder: Any, x: Any, function: Any, reach: float, degree: int) -> Any:
    """Approximates the function from -reach to reach."""
    fitted = np.polynomial.Chebyshev.interpolate(function, degree, [-reach, reach])
    terms = [ir.Constant(x.type, [float(c)] * WIDTH) for c in fitted.convert(kind=np.polynomial.Polynomial).coef[::-1]]
    return reduce(lambda y, c: builder.fadd(builder.fmul(y, x, flags=["contract"]), c, flags=["contract"]), terms)


@intrinsic
def exp2(typing: Any, x: Any) -> Typed:
    """For x from -100 to 100."""
    bits, degree = x.dtype.bitwidth, 5 if x.dtype == types.float32 else 10
    mantissa = np.finfo(x.dtype.name).nmant

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats, integers = values[0].type, ir.VectorType(ir.IntType(bits), WIDTH)
        # Adding this rounds to a whole number, and leaves that number in the lowest bits.
        rounder = ir.Constant(floats, [1.5 * 2.0**mantissa] * WIDTH)
        whole = builder.fadd(values[0], rounder)
        power = _polynomial(builder, builder.fsub(values[0], builder.fsub(whole, rounder)), np.exp2, 0.5, degree)
        exponent = builder.shl(builder.bitcast(whole, integers), ir.Constant(integers, [int(mantissa)] * WIDTH))
        return builder.bitcast(builder.add(builder.bitcast(power, integers), exponent), floats)

    return x(x), emit


@intrinsic
def log2_of_two_plus(typing: Any, x: Any) -> Typed:
    """For x from -1 to 1."""
    degree = 10 if x.dtype == types.float32 else 20
    return x(x), lambda context, builder, _, values: _polynomial(
        builder, values[0], lambda x: np.log2(2 + x), 1, degree
    )
