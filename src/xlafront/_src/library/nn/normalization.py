"""Functions that normalise along axes, and one-hot encoding."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.api.derivatives.custom_jvp import custom_jvp
from xlafront._src.api.staging.composite import composite
from xlafront._src.api.staging.fused import fused
from xlafront._src.core.primitive import Primitive
from xlafront._src.library.numpy import softmax as formulas
from xlafront._src.library.numpy.arithmetic import maximum
from xlafront._src.library.numpy.comparisons import truth
from xlafront._src.library.numpy.conversion import asarray
from xlafront._src.library.numpy.promotion import operand, promote_inexact
from xlafront._src.library.numpy.reduce.reductions import as_mask
from xlafront._src.ops.parallel.collective_functions import axis_index
from xlafront._src.ops.parallel.named_axes import axis_size
from xlafront._src.ops.parallel.placement import place
from xlafront._src.ops.pointwise.elementwise import convert, select, widened
from xlafront._src.ops.pointwise.transcendental import exp, log, rsqrt
from xlafront._src.ops.reduce.reductions import lowest
from xlafront._src.ops.shape.broadcasting import broadcast_to, reduce_sum
from xlafront._src.ops.shape.creation import broadcasted_iota
from xlafront._src.ops.shape.shapes import Batched, expand_dims, past
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.dtypes import DType
from xlafront._src.values.sizes.dims import as_size
from xlafront._src.values.types import Shape, as_axes, as_axis


def _over_axes(formula: Callable[..., Array], partial: Callable[..., Array]) -> Primitive:
    """`formula(x, axes)` as one equation, whose derivative keeps one array for reverse mode."""

    def batch(args: Sequence[Array], at: Sequence[int], *, axes: Shape) -> Batched:
        return primitive.bind(*args, axes=past(axes, at[0])), at[0]

    primitive = Primitive(
        formula.__name__,
        infer=lambda x, *, axes: x.update(weak_type=False),
        expand=lambda x, *, axes: convert(formula(x, axes), x.dtype),
        partials=[partial],
        batch=batch,
    )
    return primitive


def _mean_under(weights: Array, t: Array, axes: Shape) -> Array:
    return expand_dims(reduce_sum(t * weights, axes), axes)


softmax_p = _over_axes(
    formulas.softmax, lambda t, out, x, *, axes: (t - _mean_under(out, t, axes)) * out
)


def _log_softmax_partial(t: Array, out: Array, x: Array, *, axes: Shape) -> Array:
    if x.dtype == dtypes.accumulator(x.dtype):
        return t - _mean_under(exp(out), t, axes)
    # A narrow logarithm is too coarse to give its probability back. And in reverse mode this sums a
    # cotangent over all classes, for which float16 lacks the range.
    if x.dtype == dtypes.float16:
        t, x = widened(t), widened(x)
    return convert(t - _mean_under(softmax_p.bind(x, axes=axes), t, axes), out.dtype)


log_softmax_p = _over_axes(formulas.log_softmax, _log_softmax_partial)


def _masked(primitive: Primitive, x: Any, axis: Any, where: Any, fill: Callable[..., Any]) -> Array:
    if not isinstance(x, Array) or x.aval.kind != "f":
        (x,) = promote_inexact(primitive.name, x)
    if where is None:
        return primitive.bind(x, axes=as_axes(axis, x.aval.ndim))
    mask = truth(primitive.name, where)
    result = _masked(primitive, select(mask, x, lowest(x.aval)), axis, None, fill)
    return select(mask, result, fill(x.aval))


@fused("x", "where")
def softmax(x: ArrayLike, axis: Any = -1, where: ArrayLike | None = None) -> Array:
    """`exp(x)`, scaled to sum to one, without overflow.

    Args:
        x: the scores. Integers become floats.
        axis: the axis or axes to sum over; None means all.
        where: a mask that broadcasts to `x`. Elements that it leaves out give zero.

    Returns:
        Probabilities, of the shape of `x`.

    Example:
        >>> print(xf.nn.softmax(xnp.zeros(3), where=xnp.array([True, False, True])))
        [0.5 0.  0.5]
    """
    return _masked(softmax_p, x, axis, where, lambda aval: 0)


@fused("x", "where")
def log_softmax(x: ArrayLike, axis: Any = -1, where: ArrayLike | None = None) -> Array:
    """The logarithm of `softmax`, which stays accurate where that underflows.

    Args:
        x: the scores. Integers become floats.
        axis: the axis or axes to normalize over; None means all.
        where: a mask that broadcasts to `x`. Elements that it leaves out give minus infinity.

    Returns:
        Log-probabilities, of the shape of `x`.
    """
    return _masked(log_softmax_p, x, axis, where, lowest)


@fused("x", "where")
def logmeanexp(
    x: ArrayLike, axis: Any = None, where: ArrayLike | None = None, keepdims: bool = False
) -> Array:
    """`log(mean(exp(x)))`, without overflow.

    Args:
        x: an array. Integers become floats.
        axis: the axis or axes to average over; None means all.
        where: a mask of the elements that count.
        keepdims: keep the averaged axes, with size one.

    Returns:
        An array of floats.
    """
    (x,) = promote_inexact("logmeanexp", x)
    total = formulas.logsumexp(widened(x), axis, keepdims=keepdims, where=where)
    counted = broadcast_to(truth("logmeanexp", True if where is None else where), x.shape)
    count = counted.sum(axis, keepdims=keepdims)
    return convert(
        total - convert(log(convert(count, dtypes.default_float())), total.dtype), x.dtype
    )


@fused("x", "mean", "variance", "where")
def standardize(
    x: ArrayLike,
    axis: Any = -1,
    mean: ArrayLike | None = None,
    variance: ArrayLike | None = None,
    epsilon: ArrayLike = 1e-5,
    where: ArrayLike | None = None,
    *,
    algorithm: str = "fast",
) -> Array:
    """Shift and scale to mean zero and variance one.

    Args:
        x: an array. Integers become floats.
        axis: the axis or axes over which the statistics are taken; None means all.
        mean, variance: statistics to use in place of computed ones. They broadcast against `x`.
        epsilon: added to the variance.
        where: a mask of the elements that count in the statistics.
        algorithm: for the variance. "fast" is `mean(x**2) - mean**2`; "stable" subtracts the mean
            first, as 16-bit floats always do.

    Returns:
        `(x - mean) / sqrt(variance + epsilon)`.
    """
    if algorithm not in ("fast", "stable"):
        raise ValueError(f"algorithm must be 'fast' or 'stable', got {algorithm!r}.")
    (x,) = promote_inexact("standardize", x)
    if x.dtype != dtypes.accumulator(x.dtype):
        given = [
            None if y is None else operand("standardize", y) for y in (mean, variance, epsilon)
        ]
        dtype = dtypes.result_type(x, *[y for y in given if y is not None])
        mean, variance = (None if y is None else widened(y) for y in given[:2])
        return convert(
            _standardize(widened(x), axis, mean, variance, epsilon, where, "stable"), dtype
        )
    return _standardize(x, axis, mean, variance, epsilon, where, algorithm)


def _standardize(
    x: Array, axis: Any, mean: Any, variance: Any, epsilon: Any, where: Any, algorithm: str
) -> Array:
    if mean is None and variance is None and where is None and isinstance(epsilon, float):
        return _standardized(as_axes(axis, x.ndim), epsilon, algorithm, x)
    is_empty = None
    if where is not None and (mean is None or variance is None):
        # A row in which nothing counts is NaN, but its statistics must not make a gradient so.
        where = broadcast_to(as_mask("standardize", where, x.shape), x.shape)
        is_empty = ~where.any(axis, keepdims=True)
        x, where = select(is_empty, 0, x), where | is_empty
    centred, scale = _centred_and_scale(x, axis, epsilon, algorithm, mean, variance, where)
    return centred * scale if is_empty is None else select(is_empty, math.nan, centred * scale)


def _centred_and_scale(
    x: Array,
    axis: Any,
    epsilon: Any,
    algorithm: str,
    mean: Any = None,
    variance: Any = None,
    where: Any = None,
) -> tuple[Array, Array]:
    average = lambda values: values.mean(axis, keepdims=True, where=where)
    mean = average(x) if mean is None else operand("standardize", mean)
    centred = x - mean
    if variance is not None:
        variance = operand("standardize", variance)
    elif algorithm == "stable":
        variance = average(centred * centred)
    else:
        variance = maximum(average(x * x) - mean * mean, 0)
    return centred, rsqrt(*promote_inexact("standardize", variance + epsilon))


@functools.partial(custom_jvp, nondiff_argnums=(0, 1, 2))
def _standardized(axes: Shape, epsilon: float, algorithm: str, x: Array) -> Array:
    centred, scale = _centred_and_scale(x, axes, epsilon, algorithm)
    return centred * scale


@_standardized.defjvp
def _standardized_jvp(axes: Shape, epsilon: float, algorithm: str, xs: Any, ts: Any) -> Any:
    """In closed form, so that reverse mode keeps only the result and the scale."""
    (centred, scale), (t,) = _centred_and_scale(xs[0], axes, epsilon, algorithm), ts
    out, average = centred * scale, lambda values: values.mean(axes, keepdims=True)
    return out, (t - average(t) - out * average(t * out)) * scale


@composite("num_classes", "dtype", "axis")
def _one_hot(x: Array, num_classes: int, dtype: DType, axis: int) -> Array:
    if x.itemsize < 4:  # The classes may not fit in the labels' dtype.
        x = convert(x, dtypes.float32 if x.aval.kind == "f" else dtypes.int32)
    shape = [num_classes if i == axis else 1 for i in range(x.ndim + 1)]
    return convert(expand_dims(x, (axis,)) == broadcasted_iota(x.dtype, shape, axis), dtype)


@fused("x")
def one_hot(
    x: Any, num_classes: int, *, dtype: Any = None, axis: Any = -1, out_sharding: Any = None
) -> Array:
    """Encode indices as vectors that are one at the index and zero elsewhere.

    Args:
        x: the indices. One that is negative or too large gives only zeros.
        num_classes: the length of each vector, known while tracing.
        dtype: of the result; by default float32, or float64 with x64.
        axis: the position of the new axis. Or the name of a mapped axis of size `num_classes`, each
            of whose members then gets its own element.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array with the axes of `x` and, unless `axis` is a name, the new one.

    Example:
        >>> print(xf.nn.one_hot(xnp.array([2, -1]), 3))
        [[0. 0. 1.]
         [0. 0. 0.]]
    """
    x, num_classes = asarray(x), as_size(num_classes)
    dtype = dtypes.requested_dtype(float if dtype is None else dtype, "one_hot")
    if hasattr(axis, "__index__"):
        return place(_one_hot(x, num_classes, dtype, as_axis(axis, x.ndim + 1)), out_sharding)
    if axis_size(axis) != num_classes:
        raise ValueError(
            f"one_hot has {num_classes} classes, but axis {axis!r} has size {axis_size(axis)}."
        )
    return place(convert(x == axis_index(axis), dtype), out_sharding)
