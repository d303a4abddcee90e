"""What becomes of masks under a sliding window or a running fold."""

from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.ops.reduce.cumulative import cumsum_p
from xlafront._src.ops.reduce.pooling import reduce_window_sum_p
from xlafront._src.ops.reduce.window import Window
from xlafront._src.ops.shape.broadcasting import broadcast_to
from xlafront._src.transforms.masks.factors import (
    Axes,
    Deferred,
    Factor,
    Factors,
    all_hold,
    axes_of,
    strongest,
    thin,
    wide_axes,
    worth_combining,
)
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.types import Shape

_IDLE = 1, 1, (0, 0), 1, 1  # A `Window`'s fields for an axis along which it does nothing.


def _parted(mask: Factors, axes: Axes) -> tuple[Factors, Factors]:
    """The factors that are constant along `axes`, and those of the others that are followed."""
    constant = tuple([factor for factor in mask if set(axes).isdisjoint(factor.axes)])
    return constant, tuple([factor for factor in worth_combining(mask) if factor not in constant])


def _ones_where(mask: Factors, shape: Shape, wide: Axes) -> Array:
    return broadcast_to(convert(all_hold(mask, shape), dtypes.float32), thin(shape, wide))


def under_window(mask: Factors, shape: Shape, window: Window) -> Factors:
    """The mask of the window's positions, each of which is read if one of its taps is."""
    active = tuple([a for a, entry in enumerate(zip(*window, strict=True)) if entry != _IDLE])
    constant, varying = _parted(mask, active)
    if not varying:
        return constant
    wide = (*active, *axes_of(varying))
    count = lambda: reduce_window_sum_p.bind(_ones_where(varying, shape, wide), window=window)
    axes = wide_axes(thin(window.positions(shape), wide))
    return (*constant, Factor(Deferred(lambda: count() > 0, varying), axes, strongest(mask)))


def running(mask: Factors, shape: Shape, axis: int, reverse: bool) -> Factors:
    """The mask of a running fold, in which an element reaches all those that come after it."""
    constant, varying = _parted(mask, (axis,))
    if not varying:
        return constant
    wide = axes_of(varying)
    count = lambda: cumsum_p.bind(_ones_where(varying, shape, wide), axis=axis, reverse=reverse)
    return (*constant, Factor(Deferred(lambda: count() > 0, varying), wide, strongest(mask)))
