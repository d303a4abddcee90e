"""Sums, products, extrema and bitwise folds over axes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.core.primitive import Primitive
from xlafront._src.ops.parallel.placement import place
from xlafront._src.ops.pointwise.elementwise import convert, select, widened
from xlafront._src.ops.pointwise.gate import gate
from xlafront._src.ops.products.precision import refuse_reduction_order
from xlafront._src.ops.shape.broadcasting import reduce_sum_p, reduce_with, reduction
from xlafront._src.ops.shape.shapes import expand_dims, reshape
from xlafront._src.ops.shape.slicing import concatenate, split
from xlafront._src.runtime import xla
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.sizes.dims import surely_above
from xlafront._src.values.types import Shape, ShapedArray

# Before jaxlib 0.12, the CPU backend hands extrema this large to a library that skips NaNs.
_FEWEST_TO_LOSE_NANS = 4096


def lowest(aval: ShapedArray) -> Any:
    """The identity of `max`."""
    if aval.kind in "iu":
        return int(dtypes.iinfo(aval.dtype).min)
    if aval.kind == "b":
        return False
    has_infinity = np.isinf(np.array(np.inf).astype(aval.dtype))
    return -np.inf if has_infinity else float(dtypes.finfo(aval.dtype).min)


def highest(aval: ShapedArray) -> Any:
    """The identity of `min`."""
    if aval.kind in "iu":
        return int(dtypes.iinfo(aval.dtype).max)
    return True if aval.kind == "b" else -lowest(aval)


def _extremum_partial(t: Array, out: Array, x: Array, *, axes: Shape) -> Array:
    """Ties share the derivative evenly."""
    best = expand_dims(out, axes)
    wins = (x == best) | (best != best)
    if x.dtype == dtypes.float16:  # It lacks the range to count a whole vocabulary.
        t, out = widened(t), widened(out)
    winners = select(out != out, out, reduce_sum_p.bind(convert(wins, out.dtype), axes=axes))
    return convert(reduce_sum_p.bind(gate(wins, t), axes=axes) / winners, x.dtype, t.weak_type)


def _product_partial(t: Array, out: Array, x: Array, *, axes: Shape) -> Array:
    """The product rule down a tree of halves, since dividing by `x` would fail at zeros."""
    count = math.prod(x.shape[axis] for axis in axes)
    order = (*axes, *[axis for axis in range(x.ndim) if axis not in axes])
    x, t = (reshape(v, (count, *out.shape), order) for v in (x, t))
    while count > 1:
        half, odd = divmod(count, 2)
        sizes = [half, half, 1] if odd else [half, half]
        (x0, x1, *x_rest), (t0, t1, *t_rest) = split(x, sizes), split(t, sizes)
        x, t = concatenate([x0 * x1, *x_rest], 0), concatenate([t0 * x1 + x0 * t1, *t_rest], 0)
        count = half + odd
    return reduce_sum_p.bind(t, axes=(0,))


def _all_ones(aval: ShapedArray) -> Any:
    return -1 if aval.kind == "i" else highest(aval)


def _extremum(name: str, ufunc: Any, identity: Any) -> Primitive:
    primitive = reduction(
        name, "biuf", ufunc, ufunc.__name__, identity, partials=[_extremum_partial]
    )
    plain = primitive.lower

    def restore_nans(result: Array, x: Array, *, axes: Shape) -> Array:
        return select(reduce_or_p.bind(x != x, axes=axes), math.nan, result)

    def lower(ctx: Emitter, out: ShapedArray, x: Value, *, axes: Shape) -> Value:
        result = plain(ctx, out, x, axes=axes)
        is_few = surely_above(_FEWEST_TO_LOSE_NANS, x.aval.size)
        if ctx.platform == "cpu" and out.kind == "f" and not is_few:
            return ctx.call(restore_nans, result, x, axes=axes)
        return result

    if not xla.CPU_EXTREMA_KEEP_NANS:
        primitive.lower = lower
    return primitive


reduce_max_p = _extremum("reduce_max", np.maximum, lowest)
reduce_min_p = _extremum("reduce_min", np.minimum, highest)
reduce_prod_p = reduction(
    "reduce_prod", "iufc", np.multiply, "multiply", lambda aval: 1, partials=[_product_partial]
)
reduce_xor_p = reduction("reduce_xor", "biu", np.bitwise_xor, "xor", lambda aval: 0)
reduce_or_p = reduction("reduce_or", "biu", np.bitwise_or, "or", lambda aval: 0)
reduce_and_p = reduction("reduce_and", "biu", np.bitwise_and, "and", _all_ones)


def reduce_sum(
    operand: ArrayLike,
    axes: Sequence[int],
    *,
    out_sharding: Any = None,
    reduction_order: Any = None,
) -> Array:
    """The sum over some axes.

    Args:
        operand: an array.
        axes: a sequence of the axes to reduce.
        out_sharding: how the result is laid out over devices.
        reduction_order: must be None.

    Returns:
        An array of the same dtype, without those axes.
    """
    refuse_reduction_order(reduction_order)
    return place(reduce_with(reduce_sum_p, operand, axes), out_sharding)


def reduce_max(
    operand: ArrayLike,
    axes: Sequence[int],
    *,
    out_sharding: Any = None,
    reduction_order: Any = None,
) -> Array:
    """The maximum over some axes. NaN wins.

    Args:
        operand: an array.
        axes: a sequence of the axes to reduce.
        out_sharding: how the result is laid out over devices.
        reduction_order: must be None.

    Returns:
        An array of the same dtype, without those axes.
    """
    refuse_reduction_order(reduction_order)
    return place(reduce_with(reduce_max_p, operand, axes), out_sharding)


def reduce_min(operand: ArrayLike, axes: Sequence[int], *, out_sharding: Any = None) -> Array:
    """The minimum over some axes. NaN wins.

    Args:
        operand: an array.
        axes: a sequence of the axes to reduce.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array of the same dtype, without those axes.
    """
    return place(reduce_with(reduce_min_p, operand, axes), out_sharding)


def reduce_or(operand: ArrayLike, axes: Sequence[int]) -> Array:
    """The bitwise or of `operand`, booleans or integers, over the sequence `axes`."""
    return reduce_with(reduce_or_p, operand, axes)


def reduce_and(operand: ArrayLike, axes: Sequence[int]) -> Array:
    """The bitwise and of `operand`, booleans or integers, over the sequence `axes`."""
    return reduce_with(reduce_and_p, operand, axes)


def reduce_xor(operand: ArrayLike, axes: Sequence[int]) -> Array:
    """The bitwise exclusive or of `operand`, booleans or integers, over the sequence `axes`."""
    return reduce_with(reduce_xor_p, operand, axes)


def reduce_prod(operand: ArrayLike, axes: Sequence[int]) -> Array:
    """The product of `operand` over the sequence `axes`, with its dtype."""
    return reduce_with(reduce_prod_p, operand, axes)
