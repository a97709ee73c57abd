"""The vector type of compiled loops, and its operations as LLVM instructions.

Loops reach these through `simd`, which imports this module only once Numba is needed.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.polynomial import Chebyshev, Polynomial

from tailsvm._runtime.simd import VECTOR_BYTES

intrinsic: Callable[..., Any] = numba.extending.intrinsic


class Vector(types.Type):
    def __init__(self, dtype: Any, n_bytes: int = VECTOR_BYTES) -> None:
        self.dtype = dtype
        self.lanes = 8 * n_bytes // dtype.bitwidth
        self.scalar = ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType()
        self.llvm = ir.VectorType(self.scalar, self.lanes)
        self.suffix = f"v{self.lanes}f{dtype.bitwidth}"
        super().__init__(name=f"Vector({dtype}, {self.lanes})")

    def constant(self, value: float) -> Any:
        return ir.Constant(self.llvm, [value] * self.lanes)


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def _widen(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    index = ir.IntType(32)
    first = builder.insert_element(
        vector.llvm(ir.Undefined), context.cast(builder, value, given, vector.dtype), index(0)
    )
    return builder.shuffle_vector(first, first, ir.VectorType(index, vector.lanes)(None))


def _address(context: Any, builder: Any, signature: Any, args: Any, llvm: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), llvm.as_pointer())


def _call(builder: Any, name: str, returns: Any, *args: Any, **options: Any) -> Any:
    kind = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args, **options)


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Code for an operation whose first argument is a vector; numbers among the rest widen."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = signature.args[0]
        pairs = zip(args, signature.args, strict=True)
        return emit(builder, vector, *(_widen(context, builder, *pair, vector) for pair in pairs))

    return generate


def _define(function: Callable[..., Any], instruction: str) -> None:
    type_callable(function)(lambda _: lambda a, b: a if isinstance(a, Vector) else None)
    generate = _lanewise(
        lambda builder, _, a, b: getattr(builder, instruction)(a, b, flags=("contract",))
    )
    for right in (Vector, types.Number):
        lower_builtin(function, Vector, right)(generate)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@intrinsic
def lanes(_: Any, array: Any) -> Any:
    """How many elements of `array` one vector holds."""
    count = Vector(array.dtype).lanes
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def filled(_: Any, array: Any, value: Any) -> Any:
    """A vector of `array`'s type with `value` in every lane."""
    vector = Vector(array.dtype)
    return vector(array, value), lambda c, b, _, args: _widen(c, b, args[1], value, vector)


def _loaded(kind: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        llvm = context.get_value_type(kind)
        return builder.load(_address(context, builder, signature, args, llvm), align=4)

    return kind(array, types.intp), generate


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    return _loaded(Vector(array.dtype), array)


@intrinsic
def load_half(_: Any, array: Any, offset: Any) -> Any:
    """A vector of half the length, for a loop with more sums than whole ones have room for."""
    return _loaded(Vector(array.dtype, VECTOR_BYTES // 2), array)


@intrinsic
def item(_: Any, array: Any, offset: Any) -> Any:
    """One element, without the test for a negative index that `array[offset]` makes."""
    return _loaded(array.dtype, array)


@intrinsic
def spread(_: Any, array: Any, offset: Any) -> Any:
    """A vector with one element of `array` in every lane."""
    vector = Vector(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = builder.load(_address(context, builder, signature, args, vector.scalar))
        return _widen(context, builder, value, array.dtype, vector)

    return vector(array, types.intp), generate


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Ask for an element to be brought into the cache, without waiting for it."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, ir.IntType(8))
        read_near_data = map(ir.IntType(32), (0, 3, 1))
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, *read_near_data)

    return types.void(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, vector.llvm), align=4)

    return types.void(array, types.intp, vector), generate


@intrinsic
def accumulate(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Add a vector of either precision to an array of doubles."""
    doubles = ir.VectorType(ir.DoubleType(), vector.lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, doubles)
        total = builder.fadd(builder.load(address, align=8), builder.fpext(args[2], doubles))
        builder.store(total, address, align=8)

    return types.void(array, types.intp, vector), generate


@intrinsic
def where_above(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a > b, `otherwise` in the rest."""
    return a(a, b, then, otherwise), _lanewise(
        lambda builder, _, a, b, x, y: builder.select(builder.fcmp_ordered(">", a, b), x, y)
    )


@intrinsic
def where_unequal(_: Any, a: Any, b: Any, then: Any) -> Any:
    """`then` in the lanes where a ≠ b, and 0 in the rest."""
    return a(a, b, then), _lanewise(
        lambda builder, v, a, b, x: builder.select(
            builder.fcmp_unordered("!=", a, b), x, v.constant(0)
        )
    )


def _as_integers(builder: Any, vector: Vector, x: Any) -> Any:
    return builder.bitcast(x, ir.VectorType(ir.IntType(vector.dtype.bitwidth), vector.lanes))


@intrinsic
def rough_quotient(_: Any, a: Any, b: Any) -> Any:
    """a / b to within an eighth, for positive b. A float's bits are nearly its logarithm."""

    def emit(builder: Any, vector: Vector, x: Any, y: Any) -> Any:
        one, bits = (_as_integers(builder, vector, each) for each in (vector.constant(1.0), y))
        inverse = builder.bitcast(builder.sub(builder.add(one, one), bits), vector.llvm)
        return builder.fmul(x, inverse)

    return a(a, b), _lanewise(emit)


@intrinsic
def largest(_: Any, a: Any) -> Any:
    """The largest lane. No lane may be NaN."""
    name = f"llvm.vector.reduce.fmax.{a.suffix}"
    return a.dtype(a), _lanewise(
        lambda builder, v, x: _call(builder, name, v.scalar, x, fastmath=("nnan", "nsz"))
    )


@intrinsic
def total(_: Any, a: Any) -> Any:
    """The sum of the lanes."""
    name = f"llvm.vector.reduce.fadd.{a.suffix}"
    return a.dtype(a), _lanewise(
        lambda builder, v, x: _call(builder, name, v.scalar, v.scalar(0), x, fastmath=("reassoc",))
    )


@intrinsic
def sqrt(_: Any, a: Any) -> Any:
    return a(a), _lanewise(lambda builder, v, x: _call(builder, f"llvm.sqrt.{v.suffix}", v.llvm, x))


def _power_series(degree: int) -> list[float]:
    """Coefficients for 2^f on |f| ≤ ½, nearly minimax, and exactly 1 at 0."""
    taylor = Polynomial([math.log(2) ** k / math.factorial(k) for k in range(1, 20)])
    economised = taylor.convert([-0.5, 0.5], Chebyshev).truncate(degree)
    return [1.0, *map(float, economised.convert(kind=Polynomial).coef)]


@intrinsic
def half_to_the(_: Any, a: Any) -> Any:
    """2^−a to within about two roundings, for 0 ≤ a ≤ `most_halvings`."""

    def emit(builder: Any, vector: Vector, x: Any) -> Any:
        bits = vector.dtype.bitwidth
        mantissa, degree = (23, 5) if bits == 32 else (52, 11)
        # Taking x from this rounds −x to a whole number, which is left in the low bits.
        magic = vector.constant(1.5 * 2.0**mantissa)
        rounded = builder.fsub(magic, x)
        fraction = builder.fsub(builder.fsub(magic, rounded), x)
        series, *rest = map(vector.constant, reversed(_power_series(degree)))
        for coefficient in rest:
            name = f"llvm.fmuladd.{vector.suffix}"
            series = _call(builder, name, vector.llvm, series, fraction, coefficient)
        whole = ir.VectorType(ir.IntType(bits), vector.lanes)
        exponent = builder.shl(builder.bitcast(rounded, whole), whole([mantissa] * vector.lanes))
        return builder.bitcast(builder.add(builder.bitcast(series, whole), exponent), vector.llvm)

    return a(a), _lanewise(emit)


@intrinsic
def most_halvings(_: Any, a: Any) -> Any:
    """An argument beyond which 2^−a is negligible, yet far from the slow subnormal numbers."""
    limit = 50.0 if a.dtype.bitwidth == 32 else 290.0
    return a(a), lambda *_: a.constant(limit)
