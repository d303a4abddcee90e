"""The general matrix product."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from xlafront._src.backend.emit import Emitter, Value, integers
from xlafront._src.base.config import local
from xlafront._src.base.lists import inverse_permutation
from xlafront._src.core.primitive import LINEAR, Primitive, is_undefined_primal
from xlafront._src.core.tiling_rules import AMBIGUOUS, Claim, claims
from xlafront._src.ops.parallel.placement import place
from xlafront._src.ops.pointwise.elementwise import BOOL, NUMBER, common_dtype, convert
from xlafront._src.ops.products.dot_algorithms import (
    DotAlgorithm,
    algorithm_text,
    as_algorithm,
    mirrored,
    spelled_out,
    stored_as,
)
from xlafront._src.ops.products.precision import (
    PrecisionLike,
    Precisions,
    canonicalize_precision,
    refuse_reduction_order,
)
from xlafront._src.ops.shape.shapes import Batched, past, transpose_p
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array
from xlafront._src.values.dtypes import DType, DTypeLike
from xlafront._src.values.types import Shape, ShapedArray, as_shape

# ((lhs contracting, rhs contracting), (lhs batch, rhs batch))
DotDimensionNumbers = tuple[
    tuple[Sequence[int], Sequence[int]], tuple[Sequence[int], Sequence[int]]
]
Dimensions = tuple[tuple[Shape, Shape], tuple[Shape, Shape]]


def _product_precision(precision: Any, x: Array, y: Array, result: DTypeLike) -> Precisions:
    chosen = local.settings.default_matmul_precision if precision is None else precision
    if chosen is None:
        return None
    algorithm = as_algorithm(chosen)
    if algorithm is None or (precision is None and x.aval.kind != "f"):
        return canonicalize_precision(precision)
    result = x.dtype if result is None else dtypes.as_dtype(result)
    return spelled_out(algorithm, x.dtype, y.dtype, result)


def contract(
    x: Array, y: Array, dimensions: Dimensions, precision: Any = None, result: DTypeLike = None
) -> Array:
    """`dot_general` for arrays of one dtype and dimension numbers that are already tuples."""
    accumulator, precision = None, _product_precision(precision, x, y, result)
    if result is not None:
        result = dtypes.requested_dtype(result, "dot_general")
        have, want = x.aval.kind, dtypes.KINDS[result]
        if "biufc".find(want) < "biufc".find(have):
            raise TypeError(f"preferred_element_type {result} cannot hold products of {x.dtype}.")
        if want != have:
            x, y = convert(x, result), convert(y, result)
        elif result.itemsize > x.dtype.itemsize:
            accumulator = result
    product = dot_general_p.bind(
        x,
        y,
        dimension_numbers=dimensions,
        precision=precision,
        preferred_element_type=accumulator,
    )
    return product if result is None else convert(product, result)


def dot_general(
    lhs: ArrayLike,
    rhs: ArrayLike,
    dimension_numbers: DotDimensionNumbers,
    precision: PrecisionLike = None,
    preferred_element_type: DTypeLike = None,
    *,
    out_sharding: Any = None,
    reduction_order: Any = None,
) -> Array:
    """Sum products over pairs of axes.

    Args:
        lhs, rhs: the arrays to multiply.
        dimension_numbers: `((lhs summed, rhs summed), (lhs batch, rhs batch))`. Each is a sequence
            of axes, and is paired in order with its neighbour.
        precision: how exactly an accelerator multiplies: a `Precision` or its name, one for each
            operand, or a `DotAlgorithm`. By default, the option `default_matmul_precision`.
        preferred_element_type: the dtype in which to sum, and of the result.
        out_sharding: how to lay the result out over devices.
        reduction_order: must be None.

    Returns:
        An array with the batch axes, then the remaining axes of `lhs`, then those of `rhs`.

    Example:
        >>> x, y = xnp.ones((5, 2, 3)), xnp.ones((5, 3, 4))
        >>> xf.lax.dot_general(x, y, (([2], [1]), ([0], [0]))).shape
        (5, 2, 4)
    """
    refuse_reduction_order(reduction_order)
    x, y = as_array(lhs), as_array(rhs)
    if x.aval.dtype != y.aval.dtype:
        if as_algorithm(precision):
            # The algorithm may depend on the operands' dtypes, which the conversion below loses.
            precision = _product_precision(precision, x, y, preferred_element_type)
        common = _common_dtype(x.aval, y.aval)
        x, y = convert(x, common), convert(y, common)
    (x_sum, y_sum), (x_batch, y_batch) = dimension_numbers
    dimensions = (as_shape(x_sum), as_shape(y_sum)), (as_shape(x_batch), as_shape(y_batch))
    return place(contract(x, y, dimensions, precision, preferred_element_type), out_sharding)


def _common_dtype(x: ShapedArray, y: ShapedArray) -> DType:
    if x.dtype in dtypes.NARROW_FLOATS or y.dtype in dtypes.NARROW_FLOATS:
        # The narrow floats have no place in the promotion lattice.
        wider = max(x.dtype, y.dtype, key=dtypes.bit_width)
        return wider if wider.itemsize > 1 else dtypes.float32
    return dtypes.join((x.dtype, x.weak_type), (y.dtype, y.weak_type))[0]


def dot(
    lhs: ArrayLike,
    rhs: ArrayLike,
    *,
    dimension_numbers: DotDimensionNumbers | None = None,
    precision: PrecisionLike = None,
    preferred_element_type: DTypeLike = None,
    out_sharding: Any = None,
    reduction_order: Any = None,
) -> Array:
    """The product of vectors or matrices.

    Args:
        lhs, rhs: arrays of one or two axes, unless `dimension_numbers` is given.
        dimension_numbers, precision, preferred_element_type, out_sharding, reduction_order: as for
            `dot_general`.

    Returns:
        The sums of products over the last axis of `lhs` and the first of `rhs`, or over the axes
        that `dimension_numbers` pairs.
    """
    x, y = as_array(lhs), as_array(rhs)
    if dimension_numbers is None:
        if not (1 <= x.ndim <= 2 and 1 <= y.ndim <= 2):
            raise ValueError(f"dot takes vectors or matrices, got shapes {x.shape} and {y.shape}.")
        dimension_numbers = ((x.ndim - 1,), (0,)), ((), ())
    refuse_reduction_order(reduction_order)
    product = dot_general(x, y, dimension_numbers, precision, preferred_element_type)
    return place(product, out_sharding)


def batch_matmul(lhs: ArrayLike, rhs: ArrayLike, precision: PrecisionLike = None) -> Array:
    """The products of the equal stacks of matrices `lhs` and `rhs`, at `dot`'s `precision`."""
    x, y = as_array(lhs), as_array(rhs)
    if x.ndim < 2 or x.ndim != y.ndim:
        raise ValueError(
            f"batch_matmul needs equal ranks of at least two, got shapes {x.shape} and {y.shape}."
        )
    batch = range(x.ndim - 2)
    return dot_general(x, y, (([x.ndim - 1], [x.ndim - 2]), (batch, batch)), precision)


def free_axes(ndim: int, summed: Shape, batch: Shape) -> Shape:
    return tuple([axis for axis in range(ndim) if axis not in summed and axis not in batch])


def _dot_type(
    x: ShapedArray,
    y: ShapedArray,
    *,
    dimension_numbers: Dimensions,
    precision: Precisions,
    preferred_element_type: DType,
) -> ShapedArray:
    dtype = common_dtype("dot_general", [x, y], BOOL + NUMBER)
    (x_sum, y_sum), (x_batch, y_batch) = dimension_numbers
    for aval, axes in (x, x_sum + x_batch), (y, y_sum + y_batch):
        if len(set(axes)) < len(axes) or not all(0 <= axis < aval.ndim for axis in axes):
            raise TypeError(
                "dot_general needs distinct, non-negative axes within each operand's rank, got "
                f"{dimension_numbers} for shapes {x.shape} and {y.shape}."
            )
    sizes = lambda aval, axes: tuple(aval.shape[axis] for axis in axes)
    for role, (x_axes, y_axes) in zip(("contracting", "batch"), dimension_numbers, strict=True):
        if sizes(x, x_axes) != sizes(y, y_axes):
            raise TypeError(
                f"dot_general requires {role} dimensions to have the same shape, got "
                f"{sizes(x, x_axes)} and {sizes(y, y_axes)}, from shapes {x.shape} and {y.shape}."
                + " In a @ b, a's last axis meets b's rows; is a .T missing?"
                * (role != "batch")
            )
    shape = sizes(x, x_batch + free_axes(x.ndim, x_sum, x_batch))
    shape += sizes(y, free_axes(y.ndim, y_sum, y_batch))
    if preferred_element_type is not None:
        return ShapedArray(shape, preferred_element_type)
    return ShapedArray(shape, dtype, x.weak_type and y.weak_type)


def _dot_tiling(
    out: ShapedArray, x: ShapedArray, y: ShapedArray, *, dimension_numbers: Dimensions, **_: object
) -> Iterator[Claim]:
    """A sum that is split on both sides could end whole or scattered, so JAX asks."""
    (x_sum, y_sum), (x_batch, y_batch) = dimension_numbers
    free = iter(range(len(x_batch), out.ndim))
    for v, summed, batch in (x, x_sum, x_batch), (y, y_sum, y_batch):
        place = lambda a: None if a in summed else batch.index(a) if a in batch else next(free)  # noqa: B023
        yield from claims(v, list(map(place, range(v.ndim))))
    if x.tiling and y.tiling:
        for i, j in zip(x_sum, y_sum, strict=True):
            yield AMBIGUOUS, x.tiling.axes[i] and y.tiling.axes[j]


class _AsMatmul(NamedTuple):
    """How to turn the operands into stacks of matrices, and the product's final shape."""

    x_order: Shape
    x_shape: Shape
    y_order: Shape
    y_shape: Shape
    shape: Shape


@functools.lru_cache(1024)
def _as_matmul(x_shape: Shape, y_shape: Shape, dimensions: Dimensions) -> _AsMatmul:
    (x_sum, y_sum), (x_batch, y_batch) = dimensions
    x_free, y_free = (
        free_axes(len(x_shape), x_sum, x_batch),
        free_axes(len(y_shape), y_sum, y_batch),
    )
    count = lambda shape, *groups: tuple(math.prod(shape[a] for a in axes) for axes in groups)
    return _AsMatmul(
        x_batch + x_free + x_sum,
        count(x_shape, x_batch, x_free, x_sum),
        y_batch + y_sum + y_free,
        count(y_shape, y_batch, y_sum, y_free),
        (*[x_shape[a] for a in x_batch + x_free], *[y_shape[a] for a in y_free]),
    )


def _dot_numpy(
    x: np.ndarray,
    y: np.ndarray,
    *,
    dimension_numbers: Dimensions,
    precision: Precisions,
    preferred_element_type: DType,
) -> np.ndarray:
    wide = x.dtype if preferred_element_type is None else preferred_element_type
    if type(precision) is DotAlgorithm:
        x_type, y_type, total = stored_as(precision)
        x, y = x.astype(x_type), y.astype(y_type)
        wide = total if total.itemsize > 2 else dtypes.float32
        plain: dict[str, Any] = {"precision": None, "preferred_element_type": None}
        product = _dot_numpy(
            x.astype(wide), y.astype(wide), dimension_numbers=dimension_numbers, **plain
        )
        return product.astype(total)
    if wide.itemsize == 2 and wide.kind not in "iu":
        wide = dtypes.float32
    if wide != x.dtype:
        x, y = x.astype(wide), y.astype(wide)
    plan = _as_matmul(x.shape, y.shape, dimension_numbers)
    x, y = x.transpose(plan.x_order), y.transpose(plan.y_order)
    return (x.reshape(plan.x_shape) @ y.reshape(plan.y_shape)).reshape(plan.shape)


@functools.lru_cache(1024)
def _attributes(dimensions: Dimensions, precision: Precisions) -> str:
    summed, batch = (" x ".join(map(integers, pair)) for pair in dimensions)
    text = f"batching_dims = {batch}, " if dimensions[1][0] else ""
    text += f"contracting_dims = {summed}"
    if type(precision) is DotAlgorithm:
        return f"{text}, precision = [DEFAULT, DEFAULT], {algorithm_text(precision)}"
    return text + (f", precision = [{precision[0]}, {precision[1]}]" if precision else "")


def _terms(x: ShapedArray, y: ShapedArray, *, dimension_numbers: Dimensions, **_: object) -> int:
    return math.prod(x.shape[axis] for axis in dimension_numbers[0][0])


def _lower_dot(
    ctx: Emitter,
    out: ShapedArray,
    x: Value,
    y: Value,
    *,
    dimension_numbers: Dimensions,
    precision: Precisions,
    preferred_element_type: DType,
) -> Value:
    if type(precision) is DotAlgorithm:
        return _lower_algorithm(ctx, out, x, y, dimension_numbers, precision)
    return _emit_dot(ctx, out, x, y, _attributes(dimension_numbers, precision))


def _lower_algorithm(
    ctx: Emitter, out: ShapedArray, x: Value, y: Value, axes: Dimensions, algorithm: DotAlgorithm
) -> Value:
    x_type, y_type, total = stored_as(algorithm)
    x, y = ctx.convert(x, x_type), ctx.convert(y, y_type)
    if ctx.platform == "cpu":
        # XLA's CPU back end knows few algorithms, and a wide product is at least as exact.
        wide = total if total.itemsize > 2 else dtypes.float32
        x, y, text = ctx.convert(x, wide), ctx.convert(y, wide), _attributes(axes, None)
    else:
        wide, text = total, _attributes(axes, algorithm)
    product = _emit_dot(ctx, out.update(dtype=wide), x, y, text)
    return ctx.convert(ctx.convert(product, total), out.dtype)


def _emit_dot(ctx: Emitter, out: ShapedArray, x: Value, y: Value, attributes: str) -> Value:
    return ctx.emit(
        f"stablehlo.dot_general {x.name}, {y.name}, {attributes} : "
        f"({x.aval.mlir}, {y.aval.mlir}) -> {out.mlir}",
        out,
    )


@functools.lru_cache(1024)
def _transposed(
    dimensions: Dimensions, ndims: tuple[int, int], side: int
) -> tuple[bool, Dimensions, Shape | None]:
    """The product that gives the cotangent of operand `side`.

    Returns whether the result's cotangent comes first in it, its dimension numbers, and the
    permutation that it still needs. The order is chosen so that it needs none, if possible.
    """
    summed, batch = dimensions
    free = [free_axes(ndims[i], summed[i], batch[i]) for i in (0, 1)]
    other = 1 - side
    start = len(batch[0]) + other * len(free[0])
    ct_sum, ct_batch = tuple(range(start, start + len(free[other]))), tuple(range(len(batch[0])))
    pairs = sorted(zip(summed[other], summed[side], strict=True))
    restored = tuple(axis for _, axis in pairs)
    in_order = tuple(range(ndims[side]))
    # With both orders possible, the cotangent goes first: `vmap` then keeps its lanes in front.
    if batch[side] + restored + free[side] == in_order and (free[side] or not restored):
        return False, ((free[other], ct_sum), (batch[other], ct_batch)), None
    axes = batch[side] + free[side] + restored
    permutation = None if axes == in_order else inverse_permutation(axes)
    return True, ((ct_sum, free[other]), (ct_batch, batch[other])), permutation


def _transpose_dot(
    ct: Array,
    x: Any,
    y: Any,
    *,
    dimension_numbers: Dimensions,
    precision: Precisions,
    preferred_element_type: DType,
) -> list[Array | None]:
    side = int(is_undefined_primal(y))
    mine, other = (y, x) if side else (x, y)
    if is_undefined_primal(other):
        raise TypeError("Cannot transpose a product of two inputs: the function is not linear.")
    ct_first, dimensions, order = _transposed(dimension_numbers, (x.aval.ndim, y.aval.ndim), side)
    if preferred_element_type is not None:
        other = convert(other, preferred_element_type)
    if precision and ct_first == bool(side):
        precision = mirrored(precision) if isinstance(precision, DotAlgorithm) else precision[::-1]
    result = dot_general_p.bind(
        *((ct, other) if ct_first else (other, ct)),
        dimension_numbers=dimensions,
        precision=precision,
        preferred_element_type=None,
    )
    if order is not None:
        result = transpose_p.bind(result, permutation=order)
    if preferred_element_type is not None:
        result = convert(result, mine.aval.dtype)
    return [None, result] if side else [result, None]


@functools.lru_cache(1024)
def _batched(dimensions: Dimensions, x_ndim: int, x_at: Any, y_at: Any) -> tuple[Dimensions, int]:
    """The dimension numbers with mapped axes, and where the result is mapped."""
    (x_sum, y_sum), (x_batch, y_batch) = dimensions
    if x_at is not None:
        x_sum, x_batch = past(x_sum, x_at), past(x_batch, x_at)
    if y_at is not None:
        y_sum, y_batch = past(y_sum, y_at), past(y_batch, y_at)
    if x_at is not None and y_at is not None:
        return ((x_sum, y_sum), ((x_at, *x_batch), (y_at, *y_batch))), 0
    if y_at is None:
        at = len(x_batch) + len(free_axes(x_at, x_sum, x_batch))
    else:
        at = x_ndim - len(x_sum) + len(free_axes(y_at, y_sum, y_batch))
    return ((x_sum, y_sum), (x_batch, y_batch)), at


def _batch_dot(
    args: Sequence[Array], axes: Sequence[Any], *, dimension_numbers: Dimensions, **params: Any
) -> Batched:
    dimensions, at = _batched(dimension_numbers, args[0].aval.ndim, *axes)
    return dot_general_p.bind(*args, dimension_numbers=dimensions, **params), at


dot_general_p: Primitive = Primitive(
    "dot_general",
    infer=_dot_type,
    tiling=_dot_tiling,
    numpy=_dot_numpy,
    lower=_lower_dot,
    cost=_terms,
    partials=[LINEAR, LINEAR],
    transpose=_transpose_dot,
    batch=_batch_dot,
)
