"""The LLVM code behind `vectors`."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.types.containers import BaseTuple
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from online_lr.utils.vectors import LANES

_FLOATS, _BITS = ir.VectorType(ir.DoubleType(), LANES), ir.VectorType(ir.IntType(1), LANES)
_INDEX = ir.IntType(32)


class _Vector(types.Type):
    """numba's name for a vector of LLVM's."""


_lanes, _mask = _Vector("Vector"), _Vector("Mask")
register_model(_Vector)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, _BITS if kind == _mask else _FLOATS)
)


def _address(context: Any, builder: Any, kind: Any, array: Any, start: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [start]), _FLOATS.as_pointer())


def _widening(instruction: Callable[..., Any]) -> Callable[..., Any]:
    """Code for an instruction on vectors, in which a lone number fills every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = []
        for kind, value in zip(signature.args, values, strict=True):
            if not isinstance(kind, _Vector):
                number = context.cast(builder, value, kind, types.float64)
                value = builder.insert_element(_FLOATS(None), number, _INDEX(0))
                value = builder.shuffle_vector(value, value, ir.VectorType(_INDEX, LANES)(None))
            vectors.append(value)
        return instruction(builder, *vectors)

    return emit


@intrinsic
def load(typing: Any, array: Any, start: Any = 0) -> Any:
    """`array[start:start + 8]`, of a contiguous array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=8, typ=_FLOATS)

    return _lanes(array, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, start: Any, value: Any) -> Any:
    """`array[start:start + 8] = value`, of a contiguous array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=8)
        return context.get_dummy_value()

    return types.void(array, types.intp, _lanes), emit


@intrinsic
def select(typing: Any, arrays: Any, index: Any) -> Any:
    """For a named tuple of arrays, the same tuple of each `array[index]`."""
    index = types.intp if index.signed else types.uintp
    calls = [typing.resolve_function_type(operator.getitem, (each, index), {}) for each in arrays]
    kind = BaseTuple.from_types([call.return_type for call in calls], arrays.instance_class)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parts = [
            context.get_function(operator.getitem, call)(builder, (array, values[1]))
            for call, array in zip(calls, cgutils.unpack_tuple(builder, values[0]), strict=True)
        ]
        return context.make_tuple(builder, kind, parts)

    return kind(arrays, index), emit


@intrinsic
def copy_row(typing: Any, arrays: Any, target: Any, source: Any) -> Any:
    """`array[target] = array[source]`, for each of a tuple of contiguous arrays."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        for kind, part in zip(arrays, cgutils.unpack_tuple(builder, values[0]), strict=True):
            array = context.make_array(kind)(context, builder, part)
            size = builder.mul(
                builder.sdiv(array.nitems, builder.extract_value(array.shape, 0)), array.itemsize
            )
            rows = (
                cgutils.pointer_add(builder, array.data, builder.mul(size, i)) for i in values[1:]
            )
            cgutils.raw_memcpy(builder, *rows, size, 1)
        return context.get_dummy_value()

    return types.void(arrays, types.intp, types.intp), emit


@intrinsic
def prefetch(typing: Any, parts: Any) -> Any:
    """Have the contiguous arrays in a tuple brought into the cache, without waiting for them."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INDEX, _INDEX, _INDEX])
        hint = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        for kind, part in zip(parts, cgutils.unpack_tuple(builder, values[0]), strict=True):
            if isinstance(kind, types.Array):
                array = context.make_array(kind)(context, builder, part)
                size = builder.mul(array.nitems, array.itemsize)
                with cgutils.for_range_slice(builder, size.type(0), size, size.type(64)) as (at, _):
                    line = cgutils.pointer_add(builder, array.data, at, cgutils.voidptr_t)
                    builder.call(hint, [line, _INDEX(0), _INDEX(2), _INDEX(1)])
        return context.get_dummy_value()

    return types.void(parts), emit


@intrinsic
def broadcast(typing: Any, number: Any) -> Any:
    """The same number in every lane."""
    return _lanes(number), _widening(lambda builder, vector: vector)


@intrinsic
def lane(typing: Any, value: Any, index: Any) -> Any:
    """One lane as a float."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(*values)

    return types.float64(_lanes, types.int32), emit


@intrinsic
def total(typing: Any, value: Any) -> Any:
    """The sum of the lanes, always paired in the same order."""

    def add_up(builder: Any, sums: Any) -> Any:
        for distance in (4, 2, 1):
            partners = ir.VectorType(_INDEX, LANES)([index ^ distance for index in range(LANES)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, partners))
        return builder.extract_element(sums, _INDEX(0))

    return types.float64(_lanes), _widening(add_up)


@intrinsic
def every(typing: Any, condition: Any) -> Any:
    """Whether a comparison holds in all lanes."""

    def test(builder: Any, bits: Any) -> Any:
        byte = ir.IntType(LANES)
        return builder.icmp_signed("==", builder.bitcast(bits, byte), byte(-1))

    return types.boolean(_mask), _widening(test)


@intrinsic
def where(typing: Any, condition: Any, then: Any, otherwise: Any) -> Any:
    return _lanes(_mask, then, otherwise), _widening(ir.IRBuilder.select)


@intrinsic
def maximum(typing: Any, left: Any, right: Any) -> Any:
    """The larger in each lane, or the second where either is NaN."""

    def choose(builder: Any, a: Any, b: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", a, b), a, b)

    return _lanes(left, right), _widening(choose)


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, rounded once. For floats as well as vectors."""

    def call(builder: Any, *values: Any) -> Any:
        kind = values[0].type
        name = f"llvm.fma.v{LANES}f64" if kind == _FLOATS else "llvm.fma.f64"
        shape = ir.FunctionType(kind, [kind] * 3)
        return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), values)

    if _lanes in (a, b, c):
        return _lanes(a, b, c), _widening(call)
    return types.float64(*[types.float64] * 3), lambda _, builder, __, each: call(builder, *each)


def _define(operators: list[Any], result: Any, instruction: Callable[..., Any]) -> None:
    for each in operators:
        type_callable(each)(lambda _: lambda a, b: result if _lanes in (a, b) else None)
        for kinds in [(_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)]:
            lower_builtin(each, *kinds)(_widening(instruction))


_define([operator.add, operator.iadd], _lanes, ir.IRBuilder.fadd)
_define([operator.sub, operator.isub], _lanes, ir.IRBuilder.fsub)
_define([operator.mul, operator.imul], _lanes, ir.IRBuilder.fmul)
_define([operator.truediv, operator.itruediv], _lanes, ir.IRBuilder.fdiv)
_define([operator.eq], _mask, lambda builder, a, b: builder.fcmp_ordered("==", a, b))
_define([operator.lt], _mask, lambda builder, a, b: builder.fcmp_ordered("<", a, b))
_define([operator.le], _mask, lambda builder, a, b: builder.fcmp_ordered("<=", a, b))
