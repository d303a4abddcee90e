"""Where the extremum lies along an axis."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from xlafront._src.backend.emit import Emitter, Value, i64_array
from xlafront._src.core.primitive import FEW_PASSES, Primitive
from xlafront._src.core.tiling_rules import by_reducing
from xlafront._src.ops.pointwise.elementwise import select
from xlafront._src.ops.pointwise.logic import ge_p, le_p
from xlafront._src.ops.pointwise.narrow import unpacked
from xlafront._src.ops.reduce.reductions import highest, lowest
from xlafront._src.ops.shape.shapes import Batched, past
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array
from xlafront._src.values.dtypes import DType, DTypeLike
from xlafront._src.values.sizes.dims import surely_above
from xlafront._src.values.types import Shape, ShapedArray, as_axis, without_axis

_LONG_ROW = 32  # NumPy's cost for starting on a row is that of about so many elements.


def _arg_reduction(name: str, on_host: Any, matches: Primitive, identity: Any) -> Primitive:
    def infer(x: ShapedArray, *, axes: Shape, index_dtype: DType) -> ShapedArray:
        if x.kind not in "biuf":
            raise TypeError(f"{name} does not accept dtype {x.dtype}.")
        if dtypes.KINDS[index_dtype] not in "iu":
            raise TypeError(f"{name}: index_dtype must be an integer dtype, got {index_dtype}.")
        if not x.shape[axes[0]]:
            raise ValueError(f"attempt to get {name} of an empty sequence: axis {axes[0]} of {x}.")
        if surely_above(x.shape[axes[0]] - 1, dtypes.iinfo(index_dtype).max):
            raise ValueError(f"{name}: {index_dtype} cannot index axis {axes[0]} of {x}.")
        return without_axis(x, axes[0]).update(dtype=index_dtype, weak_type=False)

    def numpy(x: np.ndarray, *, axes: Shape, index_dtype: DType) -> Any:
        return on_host(x.astype(np.float32) if x.dtype == dtypes.bfloat16 else x, axes[0])

    def numpy_limit(x: ShapedArray, *, axes: Shape, index_dtype: DType) -> float:
        """NumPy searches long rows at the speed of memory. It copies any other axis into rows."""
        return math.inf if axes[0] == x.ndim - 1 and x.shape[-1] >= _LONG_ROW else FEW_PASSES

    def better(x: Array, i: Array, y: Array, j: Array) -> list[Array]:
        x_suits, y_suits = matches.bind(x, y), matches.bind(y, x)
        if x.aval.kind == "f":
            x_suits, y_suits = x_suits | (x != x), y_suits | (y != y)
        first = select(i < j, x_suits, ~y_suits)
        return [select(first, x, y), select(first, i, j)]

    def lower(ctx: Emitter, out: ShapedArray, x: Value, *, axes: Shape, **_: Any) -> Value:
        if not out.size:
            return ctx.constant(0, out)
        counted = out.update(x.aval.shape)
        positions = ctx.iota(counted, axes[0])
        pair = [x.aval.update(()), out.update(())]
        units = [ctx.constant(identity(x.aval), pair[0]), ctx.constant(0, pair[1])]
        return ctx.op(
            "stablehlo.reduce",
            [x, positions, *units],
            [x.aval.update(out.shape), out],
            f"dimensions = {i64_array(axes)}",
            [ctx.traced_region(pair * 2, better)],
        )[1]

    def batch(args: Sequence[Array], dims: Sequence[int], *, axes: Shape, **params: Any) -> Batched:
        (at,) = dims
        return primitive.bind(*args, axes=past(axes, at), **params), at - (axes[0] < at)

    primitive = Primitive(
        name,
        infer=infer,
        tiling=by_reducing,
        numpy=numpy,
        numpy_limit=numpy_limit,
        lower=unpacked(lower),
        batch=batch,
        partials=[None],
    )
    return primitive


argmax_p = _arg_reduction("argmax", np.argmax, ge_p, lowest)
argmin_p = _arg_reduction("argmin", np.argmin, le_p, highest)


def _locate(primitive: Primitive, operand: ArrayLike, axis: int, index_dtype: DTypeLike) -> Array:
    x, dtype = as_array(operand), dtypes.canonicalize_dtype(index_dtype)
    return primitive.bind(x, axes=(as_axis(axis, x.ndim),), index_dtype=dtype)


def argmax(operand: ArrayLike, axis: int, index_dtype: DTypeLike) -> Array:
    """The position of the first maximum along an axis. NaN wins.

    Args:
        operand: an array.
        axis: the axis to search, which must not be empty.
        index_dtype: the integer dtype of the result.

    Returns:
        An array of positions, with the other axes of `operand`.
    """
    return _locate(argmax_p, operand, axis, index_dtype)


def argmin(operand: ArrayLike, axis: int, index_dtype: DTypeLike) -> Array:
    """The position of the first minimum along an axis. NaN wins.

    Args:
        operand: an array.
        axis: the axis to search, which must not be empty.
        index_dtype: the integer dtype of the result.

    Returns:
        An array of positions, with the other axes of `operand`.
    """
    return _locate(argmin_p, operand, axis, index_dtype)
