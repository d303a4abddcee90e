"""Sums, products, extrema, means and variances over axes."""

import math
from collections.abc import Callable
from typing import Any

from xlafront._src.numpy.arithmetic import imag, real
from xlafront._src.numpy.promotion import operand
from xlafront._src.ops import cumulative
from xlafront._src.ops.arithmetic import div_p, max_p, min_p
from xlafront._src.ops.broadcasting import broadcast_shapes, broadcast_to, reduce_sum_p
from xlafront._src.ops.complex_parts import complex as make_complex
from xlafront._src.ops.dot import refuse_reduction_order
from xlafront._src.ops.elementwise import (
    add_p,
    convert,
    convert_element_type,
    mul_p,
    select,
    sub_p,
)
from xlafront._src.ops.placement import place
from xlafront._src.ops.reductions import (
    highest,
    lowest,
    reduce_and_p,
    reduce_max_p,
    reduce_min_p,
    reduce_or_p,
    reduce_prod_p,
)
from xlafront._src.ops.shapes import reshape, reshape_p
from xlafront._src.ops.slicing import pad, replaced
from xlafront._src.ops.transcendental import sqrt
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import literal, scalar_like
from xlafront._src.values.dtypes import DType, DTypeLike
from xlafront._src.values.types import Shape, as_axes, as_axis

Axis = Any  # None, an integer or a sequence of integers.

_NARROW_FLOATS = frozenset([dtypes.float16, dtypes.bfloat16, *dtypes.NARROW_FLOATS])


def refuse_out(name: str, out: Any) -> None:
    if out is not None:
        raise NotImplementedError(f"{name} does not support out=, since arrays are immutable.")


def accumulator(dtype: DType) -> DType:
    """The dtype in which to add up values of `dtype`."""
    return dtypes.float32 if dtype in _NARROW_FLOATS else dtype


def _start(name: str, a: ArrayLike, axis: Axis, out: Any) -> tuple[Array, Shape]:
    if out is not None:
        refuse_out(name, out)
    x = a if isinstance(a, Array) else operand(name, a)
    axes = as_axes(axis, x.aval.ndim)
    return x, axes if len(axes) < 2 else tuple(sorted(axes))


def keep_dims(result: Array, shape: Shape, axes: Shape) -> Array:
    """Put the reduced axes back, with size one."""
    if not axes:
        return result
    kept = tuple([1 if axis in axes else size for axis, size in enumerate(shape)])
    return reshape_p.bind(result, new_sizes=kept)


def as_mask(name: str, where: ArrayLike, shape: Shape) -> Array:
    mask = operand(name, where)
    if mask.aval.kind != "b":
        raise ValueError(f"{name}: where must be a boolean array, got dtype {mask.dtype}.")
    if broadcast_shapes(mask.shape, shape) != shape:
        raise ValueError(f"{name}: where of shape {mask.shape} does not broadcast to {shape}.")
    return mask


def _fold(name: str, primitive: Any, x: Array, axes: Shape, where: Any, unit: Any) -> Array:
    if where is not None:
        x = select(as_mask(name, where, x.shape), x, scalar_like(x, unit))
    return primitive.bind(x, axes=axes) if axes else x


def _initial(name: str, initial: ArrayLike, dtype: DType) -> Array:
    if operand(name, initial).ndim if not isinstance(initial, int) else False:
        raise ValueError(f"{name}: initial must be a scalar.")
    return convert_element_type(initial, dtype)


def _cast(x: Array, dtype: DType) -> Array:
    """`convert`, which warns when it drops imaginary parts."""
    return convert_element_type(x, dtype) if x.aval.kind == "c" else convert(x, dtype)


def _widened_integer(dtype: DType) -> DType:
    kind = dtypes.KINDS[dtype]
    if kind not in "biu":
        return dtype
    default = dtypes.default_uint() if kind == "u" else dtypes.default_int()
    return default if dtype.itemsize < default.itemsize else dtype


def _sum_or_product(
    name: str,
    a: ArrayLike,
    axis: Axis,
    dtype: DTypeLike,
    out: Any,
    keepdims: bool,
    initial: Any,
    where: Any,
    promote_integers: bool,
) -> Array:
    x, axes = _start(name, a, axis, out)
    aval = x.aval
    if dtype is not None:
        dtype = dtypes.requested_dtype(dtype, name)
        x = _cast(x, dtype)
    else:
        dtype = _widened_integer(aval.dtype) if promote_integers else aval.dtype
    wide = accumulator(dtype)
    if wide is dtypes.bool_:
        primitive, combine = (reduce_or_p, max_p) if name == "sum" else (reduce_and_p, min_p)
    else:
        primitive, combine = (reduce_sum_p, add_p) if name == "sum" else (reduce_prod_p, mul_p)
    result = _fold(name, primitive, convert(x, wide), axes, where, name != "sum")
    if initial is not None:
        result = combine.bind(result, _initial(name, initial, wide))
    if wide is not dtype:
        result = convert(result, dtype)
    return keep_dims(result, aval.shape, axes) if keepdims else result


def sum(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike = None,
    out: None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike | None = None,
    promote_integers: bool = True,
    *,
    out_sharding: Any = None,
    reduction_order: Any = None,
) -> Array:
    """The sum over axes. Floats narrower than 32 bits accumulate in float32."""
    refuse_reduction_order(reduction_order)
    total = _sum_or_product("sum", a, axis, dtype, out, keepdims, initial, where, promote_integers)
    return place(total, out_sharding)


def prod(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike = None,
    out: None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike | None = None,
    promote_integers: bool = True,
) -> Array:
    """The product over axes."""
    return _sum_or_product("prod", a, axis, dtype, out, keepdims, initial, where, promote_integers)


def _extremum(
    name: str, a: ArrayLike, axis: Axis, out: Any, keepdims: bool, initial: Any, where: Any
) -> Array:
    x, axes = _start(name, a, axis, out)
    aval = x.aval
    if initial is None:
        if where is not None:
            raise ValueError(f"{name} has no identity, so where= needs initial= as well.")
        if not aval.size and 0 in [aval.shape[axis] for axis in axes]:
            raise ValueError(
                f"zero-size array to reduction operation {name}, which has no identity"
            )
    else:
        initial = _initial(name, initial, aval.dtype)
    if aval.kind == "c":
        result = _complex_extremum(name, x, axes, initial, where)
    else:
        primitive, combine = (reduce_max_p, max_p) if name == "max" else (reduce_min_p, min_p)
        unit = None if where is None else lowest(aval) if name == "max" else highest(aval)
        result = _fold(name, primitive, x, axes, where, unit)
        result = result if initial is None else combine.bind(result, initial)
    result = convert(result, aval.dtype)
    return keep_dims(result, aval.shape, axes) if keepdims else result


def _complex_extremum(name: str, x: Array, axes: Shape, initial: Any, where: Any) -> Array:
    """By real part, and among equal real parts by imaginary part."""
    worst = -math.inf if name == "max" else math.inf
    mask = True if where is None else as_mask(name, where, x.shape)
    re = _extremum(name, real(x), axes, None, False, worst, mask)
    if initial is not None:
        re = (max_p if name == "max" else min_p).bind(re, real(initial))
    ties = (real(x) == keep_dims(re, x.shape, axes)) | (real(x) != real(x))
    im = _extremum(name, imag(x), axes, None, False, worst, ties & mask)
    if initial is not None:
        rival = select(real(initial) == re, imag(initial), worst)
        im = (max_p if name == "max" else min_p).bind(im, rival)
    return make_complex(re, im)


def max(
    a: ArrayLike,
    axis: Axis = None,
    out: None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike | None = None,
    *,
    out_sharding: Any = None,
    reduction_order: Any = None,
) -> Array:
    """The maximum over axes. NaN wins, and ties share the derivative."""
    refuse_reduction_order(reduction_order)
    return place(_extremum("max", a, axis, out, keepdims, initial, where), out_sharding)


def min(
    a: ArrayLike,
    axis: Axis = None,
    out: None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Array:
    """The minimum over axes. NaN wins, and ties share the derivative."""
    return _extremum("min", a, axis, out, keepdims, initial, where)


amax, amin = max, min


def ptp(a: ArrayLike, axis: Axis = None, out: None = None, keepdims: bool = False) -> Array:
    """The maximum less the minimum."""
    return max(a, axis, out, keepdims) - min(a, axis, out, keepdims)


def any(
    a: ArrayLike,
    axis: Axis = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike | None = None,
) -> Array:
    """Whether some element is nonzero."""
    x, axes = _start("any", a, axis, out)
    result = _fold("any", reduce_or_p, convert(x, dtypes.bool_), axes, where, False)
    return keep_dims(result, x.shape, axes) if keepdims else result


def all(
    a: ArrayLike,
    axis: Axis = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike | None = None,
) -> Array:
    """Whether every element is nonzero."""
    x, axes = _start("all", a, axis, out)
    result = _fold("all", reduce_and_p, convert(x, dtypes.bool_), axes, where, True)
    return keep_dims(result, x.shape, axes) if keepdims else result


def count_nonzero(a: ArrayLike, axis: Axis = None, keepdims: bool = False) -> Array:
    """The number of nonzero elements."""
    return sum(convert(operand("count_nonzero", a), dtypes.bool_), axis, keepdims=keepdims)


def _count(name: str, shape: Shape, axes: Shape, where: Any, dtype: DType) -> Array:
    """How many elements each result of a reduction takes in."""
    if where is None:
        return literal(math.prod([shape[axis] for axis in axes]), dtype)
    return convert(sum(broadcast_to(as_mask(name, where, shape), shape), axes), dtype)


def _average(name: str, x: Array, axes: Shape, where: Any) -> Array:
    aval = x.aval
    total = _fold(name, reduce_sum_p, x, axes, where, 0)
    return div_p.bind(total, _count(name, aval.shape, axes, where, aval.dtype))


def mean(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike | None = None,
) -> Array:
    """The arithmetic mean over axes. Integers give floats of the same width, at least 32."""
    x, axes = _start("mean", a, axis, out)
    if dtype is None:
        dtype = dtypes.to_inexact(x.aval.dtype)
    else:
        dtype = dtypes.requested_dtype(dtype, "mean")
    wide = accumulator(_widened_integer(dtype))
    result = convert(_average("mean", _cast(x, wide), axes, where), dtype)
    return keep_dims(result, x.aval.shape, axes) if keepdims else result


def _variance(
    name: str,
    x: Array,
    axes: Shape,
    dtype: DTypeLike,
    ddof: Any,
    where: Any,
    centre: Any,
    correction: Any,
) -> tuple[Array, DType]:
    """The variance in the dtype of its accumulator, and the dtype that the result should have."""
    if correction is not None:
        if not (type(ddof) is int and ddof == 0):
            raise ValueError(f"{name} takes ddof or correction, not both.")
        ddof = correction
    aval = x.aval
    wide = accumulator(dtypes.to_inexact(aval.dtype))
    if dtype is None:
        dtype = dtypes.to_real(dtypes.to_inexact(aval.dtype))
    else:
        dtype = dtypes.requested_dtype(dtype, name)
        if name == "std" and dtypes.KINDS[dtype] not in "fc":
            raise ValueError(f"std needs an inexact dtype, got {dtype}.")
        if dtypes.KINDS[dtype] in "fc":
            wide = dtypes.join((wide, False), (accumulator(dtype), False))[0]
    x = convert(x, wide)
    if centre is None:
        centre = keep_dims(_average(name, x, axes, where), aval.shape, axes)
    deviation = sub_p.bind(x, convert(operand(name, centre), wide))
    if where is not None:
        deviation = select(where, deviation, 0)
    parts = [real(deviation), imag(deviation)] if dtypes.KINDS[wide] == "c" else [deviation]
    squares = [mul_p.bind(part, part) for part in parts]
    total = sum(add_p.bind(*squares) if len(squares) > 1 else squares[0], axes)
    if where is None and type(ddof) in (int, float):
        freedom = math.prod([aval.shape[axis] for axis in axes]) - ddof
        return div_p.bind(total, literal(freedom if freedom > 0 else math.nan, total.dtype)), dtype
    count = _count(name, aval.shape, axes, where, total.dtype)
    freedom = count - convert(operand(name, ddof), total.dtype)
    return select(freedom > 0, total / freedom, math.nan), dtype


def _spread(name: str, doc: str) -> Callable[..., Array]:
    def function(
        a: ArrayLike,
        axis: Axis = None,
        dtype: DTypeLike = None,
        out: None = None,
        ddof: ArrayLike = 0,
        keepdims: bool = False,
        *,
        where: ArrayLike | None = None,
        mean: ArrayLike | None = None,
        correction: ArrayLike | None = None,
    ) -> Array:
        x, axes = _start(name, a, axis, out)
        variance, dtype = _variance(name, x, axes, dtype, ddof, where, mean, correction)
        result = convert(sqrt(variance) if name == "std" else variance, dtype)
        return keep_dims(result, x.aval.shape, axes) if keepdims else result

    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


var = _spread("var", "The variance over axes. It is NaN without degrees of freedom.")
std = _spread("std", "The standard deviation over axes.")


def _running(name: str, a: ArrayLike, axis: int | None, dtype: DTypeLike, out: Any) -> Array:
    refuse_out(name, out)
    x = operand(name, a)
    if axis is None or not x.ndim:
        x, axis = reshape(x, (x.size,)), axis or 0
    if dtype is not None:
        x = _cast(x, dtypes.requested_dtype(dtype, name))
    elif x.aval.kind == "b":
        x = convert(x, dtypes.default_int())
    if x.aval.kind == "b":
        return (cumulative.cummax if name.endswith("sum") else cumulative.cummin)(x, axis)
    function = cumulative.cumsum if name.endswith("sum") else cumulative.cumprod
    return function(convert(x, x.dtype), axis)


def cumsum(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None, out: None = None
) -> Array:
    """The running sum. Unlike NumPy, it keeps the dtype of small integers."""
    return _running("cumsum", a, axis, dtype, out)


def cumprod(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None, out: None = None
) -> Array:
    """The running product. Unlike NumPy, it keeps the dtype of small integers."""
    return _running("cumprod", a, axis, dtype, out)


def _standard_running(
    name: str, a: ArrayLike, axis: int | None, dtype: DTypeLike, first: int | None
) -> Array:
    x = operand(name, a)
    if not x.ndim or (axis is None and x.ndim > 1):
        raise ValueError(f"{name} needs a vector, or an array and an axis; got shape {x.shape}.")
    axis = as_axis(axis or 0, x.ndim)
    result = _running(name, x, axis, _widened_integer(x.dtype) if dtype is None else dtype, None)
    if first is None:
        return result
    return pad(result, scalar_like(result, first), replaced([(0, 0, 0)] * x.ndim, axis, (1, 0, 0)))


def cumulative_sum(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike = None,
    include_initial: bool = False,
) -> Array:
    """The running sum, as the Array API standard defines it."""
    return _standard_running("cumulative_sum", x, axis, dtype, 0 if include_initial else None)


def cumulative_prod(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike = None,
    include_initial: bool = False,
) -> Array:
    """The running product, as the Array API standard defines it."""
    return _standard_running("cumulative_prod", x, axis, dtype, 1 if include_initial else None)
