"""Sums, maxima and minima over sliding windows."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.core.primitive import LINEAR, Primitive
from xlafront._src.ops.pointwise.arithmetic import max_p, min_p
from xlafront._src.ops.pointwise.elementwise import add_p, select
from xlafront._src.ops.reduce.pooling_taps import holds, overlap_counts, scatter_to_winners
from xlafront._src.ops.reduce.reductions import highest, lowest
from xlafront._src.ops.reduce.window import Window
from xlafront._src.ops.shape.broadcasting import batch_all_first
from xlafront._src.ops.shape.shapes import Batched
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.types import ShapedArray

_FEW_TERMS = 4  # So many narrow floats may be added in their own dtype, which spares two copies.


def lower_reduce_window(
    ctx: Emitter,
    outs: Sequence[ShapedArray],
    operands: Sequence[Value],
    units: Sequence[Value],
    window: Window,
    reducer: Callable[..., Any],
) -> list[Value]:
    """XLA's own operation. `reducer` takes the accumulators, and then the elements."""
    if not operands[0].aval.size or not outs[0].size:
        return [ctx.broadcast(unit, out.shape) for unit, out in zip(units, outs, strict=True)]
    region = ctx.traced_region([unit.aval for unit in units] * 2, reducer)
    inputs = [*operands, *units]
    return ctx.sized_op(
        "stablehlo.reduce_window", inputs, list(outs), window.attributes(), "", [region]
    )


def _pool(name: str, kinds: str, combine: Primitive, identity: Any, **rules: Any) -> Primitive:
    def infer(x: ShapedArray, *, window: Window) -> ShapedArray:
        if x.kind not in kinds:
            raise TypeError(f"{name} does not accept dtype {x.dtype}.")
        return x.update(window.positions(x.shape))

    def numpy(x: np.ndarray, *, window: Window) -> np.ndarray:
        unit = identity(ShapedArray((), x.dtype))
        wide = x.astype(dtypes.accumulator(x.dtype), copy=False)
        taps = tuple(range(x.ndim, 2 * x.ndim))
        return ufunc.reduce(window.view(wide, unit), taps, wide.dtype, initial=unit)

    def lower(ctx: Emitter, out: ShapedArray, x: Value, *, window: Window) -> Value:
        wide = dtypes.accumulator(out.dtype)
        if combine is add_p and wide != out.dtype:
            total = lower(ctx, out.update(dtype=wide), ctx.convert(x, wide), window=window)
            return ctx.convert(total, out.dtype)
        units = [ctx.constant(identity(out), out.update(()))]
        return lower_reduce_window(ctx, [out], [x], units, window, combine.bind)[0]

    def batch(args: Sequence[Array], axes: Sequence[int], *, window: Window) -> Batched:
        return primitive.bind(*args, window=window.with_axis(axes[0])), axes[0]

    ufunc = {add_p: np.add, max_p: np.maximum, min_p: np.minimum}[combine]
    primitive = Primitive(name, infer=infer, numpy=numpy, lower=lower, batch=batch, **rules)
    return primitive


def _transpose_sum(ct: Array, x: Any, *, window: Window) -> list[Any]:
    if not ct.size or not x.aval.size:
        return [None]
    return [reduce_window_sum_p.bind(ct, window=window.transposed(x.aval.shape))]


def _extremum_partial(largest: bool) -> Callable[..., Array]:
    def partial(t: Array, out: Array, x: Array, *, window: Window) -> Array:
        padded = window.pad(x, lowest(x.aval) if largest else highest(x.aval))
        return select_and_gather_add_p.bind(
            window.pad(t, 0), padded, window=window.unpadded(), largest=largest
        )

    return partial


reduce_window_sum_p: Primitive = _pool(
    "reduce_window_sum", "iufc", add_p, lambda aval: 0, linear=True, transpose=_transpose_sum
)
reduce_window_max_p = _pool(
    "reduce_window_max", "biuf", max_p, lowest, partials=[_extremum_partial(largest=True)]
)
reduce_window_min_p = _pool(
    "reduce_window_min", "biuf", min_p, highest, partials=[_extremum_partial(largest=False)]
)


# The derivative of an extremum follows each window's winner: its first NaN, or else its first
# extreme element. The next two primitives move values from and to the winners of their second
# operand, which is already padded, and are each other's transpose.


def _winners_numpy(x: np.ndarray, window: Window, largest: bool) -> np.ndarray:
    """Each window's winner, as an index into the flattened array."""
    flat = (*window.positions(x.shape), window.tap_count)
    candidates = window.view(x.astype(np.float64)).reshape(flat)
    tap = (np.argmax if largest else np.argmin)(candidates, -1, keepdims=True)
    indices = window.view(np.arange(x.size).reshape(x.shape)).reshape(flat)
    return np.take_along_axis(indices, tap, -1)[..., 0]


def _scatter_numpy(source: np.ndarray, x: np.ndarray, **params: Any) -> np.ndarray:
    winners = _winners_numpy(x, **params).ravel()
    return np.bincount(winners, source.ravel().astype(np.float64), x.size).reshape(x.shape)


def _lower_gather(
    ctx: Emitter, out: ShapedArray, t: Value, x: Value, *, window: Window, largest: bool
) -> Value:
    # The initial pair is marked by a flag, since an element may equal any initial value.
    def reducer(*pairs: Array) -> list[Array]:
        held, new = pairs[:3], pairs[3:]
        stays = held[2] & (holds(held[0], new[0], largest) | ~new[2])
        return [select(stays, a, b) for a, b in zip(held, new, strict=True)]

    operands = [x, t, ctx.constant(True, ShapedArray(x.aval.shape, dtypes.bool_))]
    units = [ctx.constant(0, value.aval.update(())) for value in operands]
    outs = [value.aval.update(out.shape) for value in operands]
    return lower_reduce_window(ctx, outs, operands, units, window, reducer)[1]


def _lower_scatter(
    ctx: Emitter, out: ShapedArray, source: Value, x: Value, *, window: Window, largest: bool
) -> Value:
    if not source.aval.size:
        return ctx.constant(0, out)
    wide = dtypes.accumulator(out.dtype)
    if wide != out.dtype and math.prod(overlap_counts(window.spans, window.strides)) > _FEW_TERMS:
        operands = ctx.convert(source, wide), ctx.convert(x, wide)
        total = _lower_scatter(
            ctx, out.update(dtype=wide), *operands, window=window, largest=largest
        )
        return ctx.convert(total, out.dtype)
    if window.spans != window.sizes:  # XLA's operation has no dilation.
        return ctx.call(scatter_to_winners, source, x, window=window, largest=largest)
    # A TPU needs two axes along which the window does not extend, to keep them innermost.
    idle = sum(pair == (1, 1) for pair in zip(window.sizes, window.strides, strict=True))
    if ctx.platform == "tpu" and idle < 2:
        params = {"window": window.with_axis(0), "largest": largest}
        widened = lambda *xs: select_and_scatter_add_p.bind(*[x[None] for x in xs], **params)[0]
        return ctx.call(widened, source, x)
    pair = [out.update(())] * 2
    regions = [
        ctx.traced_region(pair, lambda held, new: holds(held, new, largest)),
        ctx.traced_region(pair, add_p.bind),
    ]
    sizes = {"window_dimensions": window.sizes, "window_strides": window.strides}
    zero = ctx.constant(0, pair[0])
    if ctx.platform == "gpu":
        # XLA stores the zeros that it adds into, and a `relu` would then read its own from there.
        zero = ctx.op("stablehlo.optimization_barrier", [zero], zero.aval)
    return ctx.sized_op("stablehlo.select_and_scatter", [x, source, zero], out, sizes, "", regions)


def _by_winners(name: str, adjoint: Callable[[], Primitive], **rules: Any) -> Primitive:
    def batch(args: Sequence[Array], axes: Any, *, window: Window, largest: bool) -> Batched:
        operands = batch_all_first(args, axes)
        return primitive.bind(*operands, window=window.with_axis(0), largest=largest), 0

    primitive = Primitive(
        name,
        partials=[LINEAR, None],
        transpose=lambda ct, _, x, **params: [adjoint().bind(ct, x, **params), None],
        batch=batch,
        **rules,
    )
    return primitive


select_and_gather_add_p: Primitive = _by_winners(
    "select_and_gather_add",
    lambda: select_and_scatter_add_p,
    infer=lambda t, x, *, window, largest: x.update(window.positions(x.shape)),
    numpy=lambda t, x, **params: t.ravel()[_winners_numpy(x, **params)],
    lower=_lower_gather,
)
select_and_scatter_add_p: Primitive = _by_winners(
    "select_and_scatter_add",
    lambda: select_and_gather_add_p,
    infer=lambda source, x, **_: x,
    numpy=_scatter_numpy,
    lower=_lower_scatter,
)
