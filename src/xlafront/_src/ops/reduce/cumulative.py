"""Running sums, products and extrema along an axis."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.backend.emit_control import emit_while
from xlafront._src.base.naming import named
from xlafront._src.core.primitive import LINEAR, Primitive, is_undefined_primal
from xlafront._src.ops.index.dynamic_slicing import dynamic_slice_in_dim
from xlafront._src.ops.pointwise import arithmetic
from xlafront._src.ops.pointwise.arithmetic import max_p, min_p
from xlafront._src.ops.pointwise.elementwise import (
    add_p,
    common_dtype,
    convert,
    mul_p,
    select,
    widened,
)
from xlafront._src.ops.pointwise.transcendental import exp, log1p
from xlafront._src.ops.reduce.pooling import lower_reduce_window
from xlafront._src.ops.reduce.reductions import highest, lowest
from xlafront._src.ops.reduce.window import Window
from xlafront._src.ops.shape.broadcasting import batch_all_first, filled
from xlafront._src.ops.shape.shapes import Batched, rev
from xlafront._src.ops.shape.slicing import concatenate, pad, replaced, slice_in_dim
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array, scalar_like
from xlafront._src.values.sizes.dims import max_dim
from xlafront._src.values.types import INDEX, ShapedArray, as_axis


def previous(x: Array, first: Any, axis: int, reverse: bool) -> Array:
    """Each element's predecessor in the direction of travel."""
    edges = (-1, 1, 0) if reverse else (1, -1, 0)
    return pad(x, scalar_like(x, first), replaced([(0, 0, 0)] * x.ndim, axis, edges))


def _solve_recurrence(decay: Array, x: Array, *, axis: int, reverse: bool) -> Array:
    """Merge neighbours, solve the recurrence of half the length, and fill in the gaps."""
    if x.dtype != dtypes.accumulator(x.dtype):
        wide = _solve_recurrence(widened(decay), widened(x), axis=axis, reverse=reverse)
        return convert(wide, x.dtype, wide.weak_type)
    if reverse:
        forward = _solve_recurrence(rev(decay, [axis]), rev(x, [axis]), axis=axis, reverse=False)
        return rev(forward, [axis])
    size = x.shape[axis]
    if size < 2:
        return x
    every_other = lambda v, start, stop=size: slice_in_dim(v, start, stop, 2, axis)
    decay_odd = every_other(decay, 1)
    odd = _solve_recurrence(
        decay_odd * every_other(decay, 0, -1),
        decay_odd * every_other(x, 0, -1) + every_other(x, 1),
        axis=axis,
        reverse=False,
    )
    even = slice_in_dim(x, 0, 1, axis=axis)
    if size > 2:
        carried = every_other(decay, 2) * slice_in_dim(odd, 0, (size - 1) // 2, axis=axis)
        even = concatenate([even, carried + every_other(x, 2)], axis)
    spread = lambda v, *edges: pad(v, 0, replaced([(0, 0, 0)] * x.ndim, axis, (*edges, 1)))
    return spread(even, 0, 1 - size % 2) + spread(odd, 1, size % 2)


def _lower_recurrence(
    ctx: Emitter, out: ShapedArray, decay: Value, x: Value, *, axis: int, reverse: bool
) -> Value:
    """A symbolic length cannot be halved until it is one, so a loop doubles the reach."""
    size = out.shape[axis]
    if type(size) is int:
        return ctx.call(_solve_recurrence, decay, x, axis=axis, reverse=reverse)

    def double(reach: Array, decay: Array, y: Array) -> list[Array]:
        def earlier(v: Array) -> Array:
            padded = concatenate([filled(v.aval, 0), v][:: -1 if reverse else 1], axis)
            return dynamic_slice_in_dim(padded, reach if reverse else size - reach, size, axis)

        carried = select(earlier(filled(y.aval, 1)) == 0, 0, decay * earlier(y))
        return [2 * reach, decay * earlier(decay), y + carried]

    test = lambda reach, *_: ctx.compare("LT", reach, ctx.constant(size, INDEX))
    state = [ctx.constant(1, INDEX), decay, x]
    return emit_while(ctx, state, test, functools.partial(ctx.call, double))[2]


def _transpose_recurrence(ct: Array, decay: Any, x: Any, *, axis: int, reverse: bool) -> list[Any]:
    if is_undefined_primal(decay):
        raise TypeError("Cannot transpose a recurrence in its decay: the function is not linear.")
    following = previous(decay, 0, axis, not reverse)
    return [None, linear_recurrence_p.bind(following, ct, axis=axis, reverse=not reverse)]


# y[i] = decay[i] * y[i - 1] + x[i], which the derivative of every running fold satisfies.
linear_recurrence_p: Primitive = Primitive(
    "linear_recurrence",
    infer=lambda decay, x, **_: x.update(weak_type=x.weak_type and decay.weak_type),
    lower=_lower_recurrence,
    expand=_solve_recurrence,
    partials=[
        lambda t, y, decay, x, **along: linear_recurrence_p.bind(
            decay, t * previous(y, 0, **along), **along
        ),
        LINEAR,
    ],
    transpose=_transpose_recurrence,
    batch=lambda args, axes, *, axis, reverse: (
        linear_recurrence_p.bind(*batch_all_first(args, axes), axis=axis + 1, reverse=reverse),
        0,
    ),
)


def _cumulative(
    name: str,
    kinds: str,
    ufunc: Any,
    combine: Callable[[Array, Array], Array],
    identity: Callable[[ShapedArray], Any],
    slopes: Callable[[Array, Array, Array], tuple[Array, Array]] | None,
    **rules: Any,
) -> Primitive:
    """`slopes(a, b, combine(a, b))` gives the derivatives of `combine` in `a` and in `b`."""

    def infer(x: ShapedArray, *, axis: int, reverse: bool) -> ShapedArray:
        common_dtype(name, [x], kinds)
        return x

    def numpy(x: np.ndarray, *, axis: int, reverse: bool) -> np.ndarray:
        wide = dtypes.accumulator(x.dtype)
        if reverse:
            return np.flip(ufunc.accumulate(np.flip(x, axis), axis, wide), axis)
        return ufunc.accumulate(x, axis, wide)

    def lower(ctx: Emitter, out: ShapedArray, x: Value, *, axis: int, reverse: bool) -> Value:
        if not out.size or out.shape[axis] == 1:
            return x
        if out.dtype != dtypes.accumulator(out.dtype):
            along = lambda v: primitive.bind(widened(v), axis=axis, reverse=reverse)
            return ctx.call(lambda v: convert(along(v), out.dtype), x)
        return _lower_as_window(ctx, x, combine, identity(out), axis, reverse)

    def partial(t: Array, out: Array, x: Array, *, axis: int, reverse: bool) -> Array:
        if slopes is None or x.shape[axis] in (0, 1):
            return t
        decay, gain = slopes(previous(out, identity(x.aval), axis, reverse), x, out)
        return linear_recurrence_p.bind(decay, t * gain, axis=axis, reverse=reverse)

    def batch(args: Sequence[Array], axes: Sequence[int], *, axis: int, reverse: bool) -> Batched:
        return primitive.bind(*args, axis=axis + (axis >= axes[0]), reverse=reverse), axes[0]

    partials = [LINEAR if slopes is None else partial]
    primitive = Primitive(
        name, infer=infer, numpy=numpy, lower=lower, partials=partials, batch=batch, **rules
    )
    return primitive


def _lower_as_window(
    ctx: Emitter, x: Value, combine: Callable[..., Array], unit: Any, axis: int, reverse: bool
) -> Value:
    """A window as long as the axis, which XLA recognises and rewrites as a tree."""
    aval, scalar = x.aval, x.aval.update(())
    size, ones = max_dim(aval.shape[axis], 1), (1,) * aval.ndim
    padding = replaced([(0, 0)] * aval.ndim, axis, (0, size - 1) if reverse else (size - 1, 0))
    window = Window(replaced(ones, axis, size), ones, padding, ones, ones)
    return lower_reduce_window(ctx, [aval], [x], [ctx.constant(unit, scalar)], window, combine)[0]


def _extremum_slopes(a: Array, b: Array, out: Array) -> tuple[Array, Array]:
    share = select(a == b, 0.5, convert(a == out, out.dtype))
    return share, 1 - share


def log_add_exp(a: Array, b: Array) -> Array:
    high, low = max_p.bind(a, b), min_p.bind(a, b)
    return high + log1p(exp(select(a == b, 0, low - high)))  # Equal infinities have no difference.


def _log_add_exp_slopes(a: Array, b: Array, out: Array) -> tuple[Array, Array]:
    shift = select(out == -np.inf, 0, out)
    return exp(a - shift), exp(b - shift)


cumsum_p: Primitive = _cumulative(
    "cumsum",
    "iufc",
    np.add,
    add_p.bind,
    lambda aval: -0.0 if aval.kind == "f" else 0,  # Adding +0 would turn -0 into +0.
    None,
    transpose=lambda ct, x, *, axis, reverse: [cumsum_p.bind(ct, axis=axis, reverse=not reverse)],
)
cumprod_p = _cumulative(
    "cumprod", "iufc", np.multiply, mul_p.bind, lambda aval: 1, lambda a, b, out: (b, a)
)
cummax_p = _cumulative("cummax", "biuf", np.maximum, max_p.bind, lowest, _extremum_slopes)
cummin_p = _cumulative("cummin", "biuf", np.minimum, min_p.bind, highest, _extremum_slopes)
cumlogsumexp_p = _cumulative(
    "cumlogsumexp", "f", np.logaddexp, log_add_exp, lambda aval: -np.inf, _log_add_exp_slopes
)


def _by_doubling(extremum: Callable[..., Array], x: Array, axis: int, reverse: bool) -> Array:
    """A running extremum from elementwise ones: each round doubles how far an element has seen."""
    x, size, reach = rev(x, [axis]) if reverse else x, x.shape[axis], 1
    while reach < size:
        part = functools.partial(slice_in_dim, x, axis=axis)
        x = concatenate([part(0, reach), extremum(part(0, size - reach), part(reach, size))], axis)
        reach *= 2
    return rev(x, [axis]) if reverse else x


class _Cumulative(Protocol):
    def __call__(self, operand: ArrayLike, axis: int = 0, reverse: bool = False) -> Array: ...


def _function(
    primitive: Primitive, doc: str, of_complex: Callable[..., Array] | None = None
) -> _Cumulative:
    def function(operand: ArrayLike, axis: int = 0, reverse: bool = False) -> Array:
        x = as_array(operand)
        along = as_axis(axis, x.aval.ndim)
        if x.aval.kind == "c" and of_complex is not None:
            return _by_doubling(of_complex, x, along, bool(reverse))
        return primitive.bind(x, axis=along, reverse=bool(reverse))

    doc = f"""{doc}

    Args:
        operand: an array.
        axis: the axis to run along.
        reverse: run from the last element to the first.

    Returns:
        An array like `operand`. The result at each position includes that position's element.
    """
    return named(function, primitive.name, doc)


cumsum = _function(cumsum_p, "The running sum along an axis.")
cumprod = _function(cumprod_p, "The running product along an axis.")
cummax = _function(cummax_p, "The running maximum along an axis.", arithmetic.max)
cummin = _function(cummin_p, "The running minimum along an axis.", arithmetic.min)
cumlogsumexp = _function(cumlogsumexp_p, "The running `log(sum(exp(x)))` along an axis.")
