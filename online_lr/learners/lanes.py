"""Eight floats that compiled code treats as one number.

`+ - * /` work lane by lane, between two `Lanes` or with a float. Each lane is rounded as a lone
float would be, so the bits are the same on any processor, whatever its vector width.
"""

import operator
from typing import Any, TypeAlias

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model

from consumers.jit import inline
from online_lr.learners.state import LANES

Lanes: TypeAlias = Any

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INDEX = ir.IntType(32)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_lanes = _LanesType()


def _address(context: Any, builder: Any, kind: Any, array: Any, start: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [start]), _VECTOR.as_pointer())


def _vectors(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """The arguments as vectors: a lone number fills every lane."""
    vectors = []
    for kind, value in zip(signature.args, values, strict=True):
        if kind != _lanes:
            number = context.cast(builder, value, kind, types.float64)
            value = _VECTOR(None)
            for index in range(LANES):
                value = builder.insert_element(value, number, _INDEX(index))
        vectors.append(value)
    return vectors


@intrinsic
def load(typing: Any, array: Any, start: Any) -> Any:
    """`array[start:start + 8]`, of a contiguous array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=8, typ=_VECTOR)

    return _lanes(array, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, start: Any, value: Any) -> Any:
    """`array[start:start + 8] = value`, of a contiguous array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=8)
        return context.get_dummy_value()

    return types.void(array, types.intp, _lanes), emit


@intrinsic
def lane(typing: Any, value: Any, index: Any) -> Any:
    """One lane as a float."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(*values)

    return types.float64(_lanes, types.int32), emit


@intrinsic
def total(typing: Any, value: Any) -> Any:
    """The sum of the lanes, always paired in the same order."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums = values[0]
        for distance in (4, 2, 1):
            partners = ir.VectorType(_INDEX, LANES)([index ^ distance for index in range(LANES)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, partners))
        return builder.extract_element(sums, _INDEX(0))

    return types.float64(_lanes), emit


@intrinsic
def first(typing: Any, count: Any, value: Any) -> Any:
    """The first `count` lanes, and zeros in the others."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        limit, kept = _vectors(context, builder, signature, values)
        chosen = builder.fcmp_ordered("<", _VECTOR([float(index) for index in range(LANES)]), limit)
        return builder.select(chosen, kept, _VECTOR(None))

    return _lanes(types.intp, _lanes), emit


def _lanewise(instruction: Any) -> Any:
    """An operation on two arguments, each a `Lanes` or a number."""

    def typed(typing: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return instruction(builder, *_vectors(context, builder, signature, values))

        return _lanes(left, right), emit

    return intrinsic(typed)


@intrinsic
def product_error(typing: Any, left: Any, right: Any) -> Any:
    """What rounding takes from `left * right`, exactly. For floats as well as `Lanes`."""
    wide = _lanes in (left, right)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b = _vectors(context, builder, signature, values) if wide else values
        name = f"llvm.fma.v{LANES}f64" if wide else "llvm.fma.f64"
        fma = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(a.type, [a.type] * 3), name
        )
        return builder.call(fma, [a, b, builder.fneg(builder.fmul(a, b))])

    return (_lanes if wide else types.float64)(left, right), emit


larger = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
"""The second, where either is NaN."""


def _define(operators: tuple[Any, Any], instruction: Any) -> None:
    operation = _lanewise(instruction)

    def choose(left, right):  # type: ignore[no-untyped-def]  # numba compares the signatures.
        return (lambda left, right: operation(left, right)) if _lanes in (left, right) else None

    for each in operators:
        overload(each, jit_options={"forceinline": True, "_nrt": False})(choose)


_define((operator.add, operator.iadd), ir.IRBuilder.fadd)
_define((operator.sub, operator.isub), ir.IRBuilder.fsub)
_define((operator.mul, operator.imul), ir.IRBuilder.fmul)
_define((operator.truediv, operator.itruediv), ir.IRBuilder.fdiv)


@inline
def magnitude(value: Lanes) -> Lanes:
    return larger(value, 0.0 - value)
