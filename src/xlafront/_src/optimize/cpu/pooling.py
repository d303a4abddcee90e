"""Pooling over small windows as elementwise operations, which XLA's CPU compiler vectorizes.

Its own windowed operations are scalar loops. The thresholds are in docs/compilation.md.
"""

import functools
import math
from collections.abc import Callable, Sequence

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.core.primitive import Params, Primitive, Rule
from xlafront._src.ops.pointwise.arithmetic import max_p, min_p
from xlafront._src.ops.reduce import pooling, pooling_taps
from xlafront._src.ops.reduce.reductions import highest, lowest
from xlafront._src.ops.reduce.window import Window
from xlafront._src.ops.shape.slicing import replaced
from xlafront._src.optimize.cpu.pieces import Division, across_batch, under_windows
from xlafront._src.optimize.cpu.variants import Function, Variant, lower_variant
from xlafront._src.values.array import Array
from xlafront._src.values.types import ShapedArray

MAX_TAPS = 27
_SAVED_PER_TAP, _SAVED_PER_DERIVED_TAP = 3e-10, 4e-9  # Seconds.
_NO_EXTENT = 1, 1, (0, 0), 1, 1  # The fields of a `Window` for one axis.
Identity = Callable[[ShapedArray], float]


def _applies(x: ShapedArray, window: Window, taps: int) -> bool:
    return x.size > 0 and all(window.positions(x.shape)) and taps <= MAX_TAPS


def _sum(x: Array, *, window: Window) -> list[Array]:
    return [pooling_taps.sum_from_zero(window.taps(x, 0))]


def _extremum(combine: Primitive, identity: Identity, x: Array, *, window: Window) -> list[Array]:
    return [functools.reduce(combine.bind, window.taps(x, identity(x.aval)))]


def _sum_of_dilated(x: Array, *, window: Window) -> list[Array]:
    return [pooling_taps.sum_of_dilated(x, window=window)]


def _gather(t: Array, x: Array, *, window: Window, largest: bool) -> list[Array]:
    return [pooling_taps.of_winner(x, window.taps(t), window, largest)]


def _scatter(source: Array, x: Array, *, window: Window, largest: bool) -> list[Array]:
    return [pooling_taps.scatter_to_winners(source, x, window=window, largest=largest)]


def _across_idle_axes(x: ShapedArray, window: Window, operands: int) -> list[Division]:
    """Along the axes of a batch and of channels, each element is its own window."""
    idle = [axis for axis, extent in enumerate(zip(*window, strict=True)) if extent == _NO_EXTENT]
    return across_batch(x.shape, idle, operands)


def _along_positions(out: ShapedArray, axis: int, identity: Identity) -> Division:
    def take(
        start: Array, count: int, operands: Sequence[Array], params: Params
    ) -> tuple[list[Array], Params]:
        (x,), window = operands, params["window"]
        part = under_windows(x, axis, window, axis, start, count, identity(x.aval))
        return [part], {"window": window._replace(padding=replaced(window.padding, axis, (0, 0)))}

    return Division(out.shape[axis], take, axis)


def _lower(
    ctx: Emitter, variant: Variant, out: ShapedArray, *args: Value, **params: Window | bool
) -> Value | None:
    results = lower_variant(ctx, variant, [out], args, **params)
    return results[0] if results else None


def _lower_by_taps(
    function: Function, identity: Identity, ctx: Emitter, out: ShapedArray, x: Value, window: Window
) -> Value | None:
    """The price is the padded operand."""
    if not _applies(x.aval, window, window.tap_count):
        return None
    padded = x.aval.update(window.padded_shape(x.aval.shape)).nbytes if window.pads else 0
    saving = _SAVED_PER_TAP * out.size * window.tap_count
    undilated = [axis for axis, step in enumerate(window.base_dilation) if step == 1]
    divisions = [_along_positions(out, axis, identity) for axis in undilated]
    rereads = not window.pads and window.tap_count * out.size > x.aval.size
    variant = Variant(function, padded, saving, divisions, rereads=rereads)
    return _lower(ctx, variant, out, x, window=window)


def _lower_sum(ctx: Emitter, out: ShapedArray, x: Value, *, window: Window) -> Value | None:
    """A sum with unit strides over a dilated operand is the gradient of average pooling."""
    is_spread = (
        max(window.base_dilation, default=1) > 1 == max(*window.strides, *window.window_dilation)
    )
    terms = math.prod(pooling_taps.overlap_counts(window.sizes, window.base_dilation))
    if not is_spread or not _applies(x.aval, window, terms):
        return _lower_by_taps(_sum, lambda _: 0, ctx, out, x, window)
    price = 2 * x.aval.nbytes + out.nbytes
    saving = _SAVED_PER_DERIVED_TAP * out.size * window.tap_count
    variant = Variant(_sum_of_dilated, price, saving, _across_idle_axes(x.aval, window, 1))
    return _lower(ctx, variant, out, x, window=window)


def _lower_gather(
    ctx: Emitter, out: ShapedArray, t: Value, x: Value, *, window: Window, largest: bool
) -> Value | None:
    """The price is the operands, which are read at many taps, and the best values so far."""
    if not _applies(x.aval, window, window.tap_count):
        return None
    price = x.aval.nbytes + t.aval.nbytes + out.nbytes
    saving = _SAVED_PER_DERIVED_TAP * out.size * window.tap_count
    variant = Variant(_gather, price, saving, _across_idle_axes(x.aval, window, 2))
    return _lower(ctx, variant, out, t, x, window=window, largest=largest)


def _lower_scatter(
    ctx: Emitter, out: ShapedArray, source: Value, x: Value, *, window: Window, largest: bool
) -> Value | None:
    """The price is the winners and `source`, both also padded, and the result before its trim."""
    if not _applies(x.aval, window, window.tap_count):
        return None
    price = 4 * source.aval.nbytes + out.nbytes
    saving = _SAVED_PER_DERIVED_TAP * source.aval.size * window.tap_count
    variant = Variant(_scatter, price, saving, _across_idle_axes(x.aval, window, 2))
    return _lower(ctx, variant, out, source, x, window=window, largest=largest)


def _lower_extremum(combine: Primitive, identity: Identity) -> Callable[..., Value | None]:
    function = functools.partial(_extremum, combine, identity)
    return functools.partial(_lower_by_taps, function, identity)


LOWERINGS: dict[Primitive, Rule] = {
    pooling.reduce_window_sum_p: _lower_sum,
    pooling.reduce_window_max_p: _lower_extremum(max_p, lowest),
    pooling.reduce_window_min_p: _lower_extremum(min_p, highest),
    pooling.select_and_gather_add_p: _lower_gather,
    pooling.select_and_scatter_add_p: _lower_scatter,
}
