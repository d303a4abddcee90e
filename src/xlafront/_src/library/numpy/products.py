"""Products of vectors, matrices and tensors."""

import functools
import operator
from typing import Any

from xlafront._src.api.staging.fused import fused
from xlafront._src.library.numpy.arithmetic import conjugate
from xlafront._src.library.numpy.promotion import check_rank_promotion, operand, promote, refuse_out
from xlafront._src.library.numpy.reduce.reductions import sum
from xlafront._src.ops.parallel.placement import place
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.products.dot import Dimensions, contract
from xlafront._src.ops.products.precision import PrecisionLike, refuse_reduction_order
from xlafront._src.ops.shape.broadcasting import broadcast_shapes
from xlafront._src.ops.shape.creation import broadcasted_iota
from xlafront._src.ops.shape.shapes import expand_dims, move_axis, reshape, transpose
from xlafront._src.ops.shape.slicing import concatenate, slice_in_dim
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import scalar_like
from xlafront._src.values.dtypes import DTypeLike
from xlafront._src.values.types import Shape, as_axes, as_axis

_OUTER: Dimensions = ((), ()), ((), ())


def _pair(name: str, a: Any, b: Any) -> Any:
    if isinstance(a, Array) and isinstance(b, Array) and a.aval.dtype is b.aval.dtype:
        return a, b
    return promote(name, a, b)


@functools.lru_cache(1024)
def _matmul_plan(a: Shape, b: Shape) -> tuple[Shape, Shape, Dimensions, Shape | None]:
    """The operands' shapes less their broadcast axes, the product, and its final permutation."""
    if not a or not b:
        raise ValueError(f"matmul needs operands of at least one dimension, got {a} and {b}.")
    if len(b) <= 2:
        return a, b, (((len(a) - 1,), (0,)), ((), ())), None
    try:
        stack = broadcast_shapes(a[:-2], b[:-2])
    except ValueError:
        raise ValueError(f"Incompatible shapes for matmul arguments: {a} and {b}.") from None
    # Axes are named by their position in the result. An operand drops those it broadcasts along.
    own = lambda shape: [
        i for i, n in enumerate(shape[:-2], len(stack) - len(shape[:-2])) if n == stack[i]
    ]
    in_a, in_b = own(a), own(b)
    shared = [i for i in in_a if i in in_b]
    rows = [len(stack)] if len(a) > 1 else []
    order = [*shared, *[i for i in in_a if i not in shared], *rows]
    order += [*[i for i in in_b if i not in shared], len(stack) + len(rows)]
    a, b = (*[stack[i] for i in in_a], *a[-2:]), (*[stack[i] for i in in_b], *b[-2:])
    batch = tuple(map(in_a.index, shared)), tuple(map(in_b.index, shared))
    permutation = None if order == sorted(order) else tuple(map(order.index, sorted(order)))
    return a, b, (((len(a) - 1,), (len(b) - 2,)), batch), permutation


def matmul(
    a: ArrayLike,
    b: ArrayLike,
    *,
    precision: PrecisionLike = None,
    preferred_element_type: DTypeLike = None,
    out_sharding: Any = None,
    reduction_order: Any = None,
) -> Array:
    """The matrix product, broadcast over leading axes."""
    x, y = _pair("matmul", a, b)
    x_shape, y_shape, dimensions, permutation = _matmul_plan(x.aval.shape, y.aval.shape)
    if x_shape != x.aval.shape or y_shape != y.aval.shape:
        x, y = reshape(x, x_shape), reshape(y, y_shape)
    product = contract(x, y, dimensions, precision, preferred_element_type)
    if permutation is not None:
        product = transpose(product, permutation)
    if out_sharding is None and reduction_order is None:
        return product
    refuse_reduction_order(reduction_order)
    return place(product, out_sharding)


def dot(
    a: ArrayLike,
    b: ArrayLike,
    *,
    precision: PrecisionLike = None,
    preferred_element_type: DTypeLike = None,
    out_sharding: Any = None,
    reduction_order: Any = None,
) -> Array:
    """Sum over the last axis of `a` and the second to last, or only, axis of `b`."""
    refuse_reduction_order(reduction_order)
    x, y = _pair("dot", a, b)
    m, n = x.aval.ndim, y.aval.ndim
    dimensions = (((m - 1,), (max(n - 2, 0),)), ((), ())) if m and n else _OUTER
    return place(contract(x, y, dimensions, precision, preferred_element_type), out_sharding)


def tensordot(
    a: ArrayLike,
    b: ArrayLike,
    axes: Any = 2,
    *,
    precision: PrecisionLike = None,
    preferred_element_type: DTypeLike = None,
    out_sharding: Any = None,
) -> Array:
    """Sum over pairs of axes: the given ones, or the last `axes` of `a` and the first of `b`."""
    x, y = _pair("tensordot", a, b)
    if not isinstance(axes, (list, tuple)):
        count = operator.index(axes)
        if not 0 <= count <= min(x.ndim, y.ndim):
            raise TypeError(f"tensordot cannot sum {count} axes of {x.shape} and {y.shape}.")
        axes = range(x.ndim - count, x.ndim), range(count)
    if len(axes) != 2:
        raise TypeError(f"tensordot: axes must be an integer or a pair, got {axes}.")
    summed = as_axes(axes[0], x.ndim), as_axes(axes[1], y.ndim)
    product = contract(x, y, (summed, ((), ())), precision, preferred_element_type)
    return place(product, out_sharding)


def inner(
    a: ArrayLike,
    b: ArrayLike,
    *,
    precision: PrecisionLike = None,
    preferred_element_type: DTypeLike = None,
) -> Array:
    """Sum over the last axes of both, without conjugating."""
    x, y = _pair("inner", a, b)
    dimensions = (((x.ndim - 1,), (y.ndim - 1,)), ((), ())) if x.ndim and y.ndim else _OUTER
    return contract(x, y, dimensions, precision, preferred_element_type)


@fused("a", "b")
def outer(a: ArrayLike, b: ArrayLike, out: None = None) -> Array:
    """The products of all pairs of elements, as a matrix."""
    refuse_out("outer", out)
    x, y = _pair("outer", a, b)
    return reshape(x, (x.size, 1)) * reshape(y, (1, y.size))


@fused("a", "b")
def vdot(
    a: ArrayLike,
    b: ArrayLike,
    *,
    precision: PrecisionLike = None,
    preferred_element_type: DTypeLike = None,
) -> Array:
    """The inner product of the flattened arrays, conjugating `a`."""
    x, y = (reshape(v, (v.size,)) for v in _pair("vdot", a, b))
    return contract(conjugate(x), y, (((0,), (0,)), ((), ())), precision, preferred_element_type)


def vecdot(
    x1: ArrayLike,
    x2: ArrayLike,
    /,
    *,
    axis: int = -1,
    precision: PrecisionLike = None,
    preferred_element_type: DTypeLike = None,
) -> Array:
    """Inner products along one axis, conjugating `x1` and broadcasting over the other axes."""
    x, y = (move_axis(v, as_axis(axis, v.ndim), v.ndim - 1) for v in _pair("vecdot", x1, x2))
    check_rank_promotion("vecdot", [x, y])
    if x.shape[-1] != y.shape[-1]:
        raise ValueError(f"vecdot: the vectors have lengths {x.shape[-1]} and {y.shape[-1]}.")
    row, column = expand_dims(conjugate(x), [-2]), expand_dims(y, [-1])
    product = matmul(
        row, column, precision=precision, preferred_element_type=preferred_element_type
    )
    return reshape(product, product.shape[:-2])


def _check_matrix_and_vector(name: str, matrix: Array, vector: Array, axis: int) -> None:
    if matrix.ndim < 2 or not vector.ndim or matrix.shape[axis] != vector.shape[-1]:
        raise ValueError(
            f"{name}: matrices of shape {matrix.shape} do not fit vectors of shape {vector.shape}."
        )


def matvec(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Matrices times vectors, broadcast over leading axes."""
    matrix, vector = _pair("matvec", x1, x2)
    _check_matrix_and_vector("matvec", matrix, vector, -1)
    product = matmul(matrix, expand_dims(vector, [-1]))
    return reshape(product, product.shape[:-1])


def vecmat(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Conjugated vectors times matrices, broadcast over leading axes."""
    vector, matrix = _pair("vecmat", x1, x2)
    _check_matrix_and_vector("vecmat", matrix, vector, -2)
    product = matmul(expand_dims(conjugate(vector), [-2]), matrix)
    return reshape(product, (*product.shape[:-2], product.shape[-1]))


@fused("a", "b")
def kron(a: ArrayLike, b: ArrayLike) -> Array:
    """The Kronecker product."""
    x, y = _pair("kron", a, b)
    ndim = max(x.ndim, y.ndim)
    outside, inside = ((1,) * (ndim - v.ndim) + v.shape for v in (x, y))
    x = reshape(x, [size for n in outside for size in (n, 1)])
    y = reshape(y, [size for n in inside for size in (1, n)])
    return reshape(x * y, list(map(operator.mul, outside, inside)))


@fused("a", "b", same_bits=True)
def cross(
    a: ArrayLike,
    b: ArrayLike,
    axisa: int = -1,
    axisb: int = -1,
    axisc: int = -1,
    axis: int | None = None,
) -> Array:
    """The cross product of 3-vectors. A 2-vector has a zero third component."""
    if axis is not None:
        axisa = axisb = axisc = axis
    x, y = (convert(v, v.dtype) for v in _pair("cross", a, b))

    def components(v: Array, along: int) -> list[Array]:
        v = move_axis(v, as_axis(along, v.ndim), v.ndim - 1)
        if v.shape[-1] not in (2, 3):
            raise ValueError(f"cross needs vectors of dimension 2 or 3, got {v.shape[-1]}.")
        return [slice_in_dim(v, i, i + 1, axis=-1) for i in range(v.shape[-1])]

    p, q = components(x, axisa), components(y, axisb)
    last = p[0] * q[1] - p[1] * q[0]
    if len(p) == len(q) == 2:
        return reshape(last, last.shape[:-1])
    p, q = [*p, scalar_like(x, 0)], [*q, scalar_like(y, 0)]
    result = concatenate([p[1] * q[2] - p[2] * q[1], p[2] * q[0] - p[0] * q[2], last], -1)
    return move_axis(result, result.ndim - 1, as_axis(axisc, result.ndim))


def on_diagonal(x: Array, axis1: int, axis2: int, offset: Any = 0) -> Array:
    """`x`, with zeros off one diagonal of two of its axes."""
    index = lambda axis: broadcasted_iota(
        dtypes.int32, [size if i == axis else 1 for i, size in enumerate(x.shape)], axis
    )
    return select(index(axis2) - index(axis1) == offset, x, scalar_like(x, 0))


@fused("a", "offset")
def trace(
    a: ArrayLike,
    offset: ArrayLike = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DTypeLike = None,
    out: None = None,
) -> Array:
    """The sum along a diagonal. `offset` may be traced."""
    refuse_out("trace", out)
    x = operand("trace", a)
    axes = as_axes((axis1, axis2), x.ndim)
    return sum(on_diagonal(x, axes[0], axes[1], offset), axes, dtype)
