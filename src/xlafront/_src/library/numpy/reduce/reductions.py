"""Sums, products, extrema and truth over axes."""

import math
from typing import Any

from xlafront._src.api.staging.fused import fused
from xlafront._src.library.numpy.arithmetic import imag, real
from xlafront._src.library.numpy.promotion import is_large, operand, refuse_out
from xlafront._src.ops.parallel.placement import place
from xlafront._src.ops.pointwise.arithmetic import max_p, min_p
from xlafront._src.ops.pointwise.complex_parts import complex as make_complex
from xlafront._src.ops.pointwise.elementwise import (
    add_p,
    convert,
    convert_element_type,
    mul_p,
    select,
)
from xlafront._src.ops.products.precision import refuse_reduction_order
from xlafront._src.ops.reduce.reductions import (
    highest,
    lowest,
    reduce_and_p,
    reduce_max_p,
    reduce_min_p,
    reduce_or_p,
    reduce_prod_p,
)
from xlafront._src.ops.shape.broadcasting import broadcast_shapes, reduce_sum_p
from xlafront._src.ops.shape.shapes import reshape_p
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import scalar_like
from xlafront._src.values.dtypes import DType, DTypeLike, accumulator
from xlafront._src.values.types import Shape, as_axes

Axes = Any  # None, an integer or a sequence of integers.


def start_reduction(name: str, a: ArrayLike, axis: Axes, out: Any) -> tuple[Array, Shape]:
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


def fold(name: str, primitive: Any, x: Array, axes: Shape, where: Any, unit: Any) -> Array:
    if where is not None:
        x = select(as_mask(name, where, x.shape), x, scalar_like(x, unit))
    return primitive.bind(x, axes=axes) if axes else x


def _initial(name: str, initial: ArrayLike, dtype: DType) -> Array:
    if not isinstance(initial, int) and operand(name, initial).ndim:
        raise ValueError(f"{name}: initial must be a scalar.")
    return convert_element_type(initial, dtype)


def cast(x: Array, dtype: DType) -> Array:
    """`convert`, which warns when it drops imaginary parts."""
    return convert_element_type(x, dtype) if x.aval.kind == "c" else convert(x, dtype)


def widened_integer(dtype: DType) -> DType:
    kind = dtypes.KINDS[dtype]
    if kind not in "biu":
        return dtype
    default = dtypes.default_uint() if kind == "u" else dtypes.default_int()
    return default if dtype.itemsize < default.itemsize else dtype


def _sum_or_product(
    name: str,
    a: ArrayLike,
    axis: Axes,
    dtype: DTypeLike,
    out: Any,
    keepdims: bool,
    initial: Any,
    where: Any,
    promote_integers: bool,
) -> Array:
    x, axes = start_reduction(name, a, axis, out)
    aval = x.aval
    if dtype is not None:
        dtype = dtypes.requested_dtype(dtype, name)
        x = cast(x, dtype)
    else:
        dtype = widened_integer(aval.dtype) if promote_integers else aval.dtype
    wide = accumulator(dtype)
    if wide is dtypes.bool_:
        primitive, combine = (reduce_or_p, max_p) if name == "sum" else (reduce_and_p, min_p)
    else:
        primitive, combine = (reduce_sum_p, add_p) if name == "sum" else (reduce_prod_p, mul_p)
    result = fold(name, primitive, convert(x, wide), axes, where, name != "sum")
    if initial is not None:
        result = combine.bind(result, _initial(name, initial, wide))
    if wide is not dtype:
        result = convert(result, dtype)
    return keep_dims(result, aval.shape, axes) if keepdims else result


_in_one_pass = fused("a", "initial", "where", name="sum")(_sum_or_product)


def sum(
    a: ArrayLike,
    axis: Axes = None,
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
    add_up = _in_one_pass if is_large(a) else _sum_or_product
    total = add_up("sum", a, axis, dtype, out, keepdims, initial, where, promote_integers)
    return place(total, out_sharding)


def prod(
    a: ArrayLike,
    axis: Axes = None,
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
    name: str, a: ArrayLike, axis: Axes, out: Any, keepdims: bool, initial: Any, where: Any
) -> Array:
    x, axes = start_reduction(name, a, axis, out)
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
        result = fold(name, primitive, x, axes, where, unit)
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
    axis: Axes = None,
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
    axis: Axes = None,
    out: None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Array:
    """The minimum over axes. NaN wins, and ties share the derivative."""
    return _extremum("min", a, axis, out, keepdims, initial, where)


amax, amin = max, min


@fused("a")
def ptp(a: ArrayLike, axis: Axes = None, out: None = None, keepdims: bool = False) -> Array:
    """The maximum less the minimum."""
    return max(a, axis, out, keepdims) - min(a, axis, out, keepdims)


def any(
    a: ArrayLike,
    axis: Axes = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike | None = None,
) -> Array:
    """Whether some element is nonzero."""
    x, axes = start_reduction("any", a, axis, out)
    result = fold("any", reduce_or_p, convert(x, dtypes.bool_), axes, where, False)
    return keep_dims(result, x.shape, axes) if keepdims else result


def all(
    a: ArrayLike,
    axis: Axes = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike | None = None,
) -> Array:
    """Whether every element is nonzero."""
    x, axes = start_reduction("all", a, axis, out)
    result = fold("all", reduce_and_p, convert(x, dtypes.bool_), axes, where, True)
    return keep_dims(result, x.shape, axes) if keepdims else result


@fused("a")
def count_nonzero(a: ArrayLike, axis: Axes = None, keepdims: bool = False) -> Array:
    """The number of nonzero elements."""
    return sum(convert(operand("count_nonzero", a), dtypes.bool_), axis, keepdims=keepdims)
