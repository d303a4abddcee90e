"""`pad`, in all of NumPy's modes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from xlafront._src.api.staging.composite import composite
from xlafront._src.api.vmap import vmap
from xlafront._src.core.trace import concrete_value
from xlafront._src.library.numpy.conversion import asarray
from xlafront._src.library.numpy.floats import rint
from xlafront._src.library.numpy.index.taking import take
from xlafront._src.library.numpy.promotion import operand
from xlafront._src.library.numpy.ranges import linspace
from xlafront._src.library.numpy.reduce.moments import mean
from xlafront._src.library.numpy.reduce.quantiles import median
from xlafront._src.library.numpy.reduce.reductions import amax, amin
from xlafront._src.library.numpy.shapes import broadcast_to, moveaxis, shape, squeeze
from xlafront._src.ops.pointwise.elementwise import select
from xlafront._src.ops.shape import slicing
from xlafront._src.ops.shape.creation import cast, iota
from xlafront._src.ops.shape.layout import unstack
from xlafront._src.ops.shape.shapes import rev
from xlafront._src.ops.shape.slicing import concatenate, replaced, slice_in_dim
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.sizes.dims import (
    any_symbolic,
    is_symbolic_dim,
    max_dim,
    min_dim,
    surely_above,
)
from xlafront._src.values.types import as_axis

Pairs = tuple[tuple[Any, Any], ...]  # (before, after) for each axis.

_STATISTICS: dict[str, Callable[..., Array]] = {
    "maximum": amax,
    "minimum": amin,
    "mean": mean,
    "median": median,
}
# The one option that each mode takes, and its default.
_OPTIONS: dict[str, tuple[str | None, Any]] = {
    "constant": ("constant_values", 0),
    "linear_ramp": ("end_values", 0),
    **dict.fromkeys(["edge", "wrap", "empty"], (None, None)),
    **dict.fromkeys(["reflect", "symmetric"], ("reflect_type", "even")),
    **dict.fromkeys(_STATISTICS, ("stat_length", None)),
}


def _check_pairs(name: str, found: tuple[int, ...], ndim: int) -> None:
    if len(found) > 2 or any(n not in (1, m) for n, m in zip(found[::-1], (2, ndim), strict=False)):
        raise ValueError(f"pad: {name} of shape {found} does not broadcast to ({ndim}, 2).")


def _sizes(name: str, value: Any, ndim: int) -> Pairs:
    if isinstance(value, dict):
        chosen = {as_axis(axis, ndim): np.broadcast_to(pair, 2) for axis, pair in value.items()}
        value = [chosen.get(axis, (0, 0)) for axis in range(ndim)]
    sizes = (
        concrete_value(value, f"pad's {name}") if isinstance(value, Array) else np.asarray(value)
    )
    _check_pairs(name, sizes.shape, ndim)
    is_size = lambda x: is_symbolic_dim(x) or isinstance(x, (int, np.integer))
    if sizes.dtype.kind not in "iu" and not (
        sizes.dtype == object and all(map(is_size, sizes.flat))
    ):
        raise TypeError(f"pad: {name} must be integers, got {value}.")
    if (sizes < 0).any():
        raise ValueError(f"pad: {name} cannot be negative, got {value}.")
    return tuple(map(tuple, np.broadcast_to(sizes, (ndim, 2)).tolist()))


def _values(name: str, value: Any, x: Array) -> Pairs:
    _check_pairs(name, shape(value), x.ndim)
    return tuple(map(unstack, unstack(broadcast_to(asarray(value), (x.ndim, 2)))))  # type: ignore[arg-type]


def _end(x: Array, axis: int, after: bool, count: int = 1, skip: int = 0) -> Array:
    """`count` elements from one end of an axis, beyond the outermost `skip`."""
    start = x.shape[axis] - skip - count if after else skip
    return slice_in_dim(x, start, start + count, axis=axis)


def _looked_up(x: Array, axis: int, after: bool, count: int, mode: str) -> Array:
    """Periodic padding by position, for sizes that do not tell how many copies it takes."""
    size = x.shape[axis]
    period = {"wrap": size, "symmetric": 2 * size, "reflect": max_dim(2 * size - 2, 1)}[mode]
    phase = (iota(int, count) + (size if after else -count)) % period
    mirrored = period - int(mode == "symmetric") - phase
    return take(x, select(phase < size, phase, mirrored), axis, mode="clip")


def _periodic(x: Array, axis: int, after: bool, count: int, mode: str, odd: bool) -> Array:
    """Padding that copies or mirrors `x`. What there is to copy doubles with each round."""
    size = x.shape[axis]
    if any_symbolic(size, count) and not odd and not surely_above(size, count):
        return _looked_up(x, axis, after, count, mode)
    skip, missing = int(mode == "reflect" and size > 1), count
    while True:
        length = min(missing, x.shape[axis] - skip)
        if mode == "wrap":
            piece = _end(x, axis, not after, length)
        else:
            piece = rev(_end(x, axis, after, length, skip), (axis,))
            piece = cast(2 * _end(x, axis, after) - piece, x.dtype, x.weak_type) if odd else piece
        if length == count:
            return piece
        x, missing = concatenate([x, piece] if after else [piece, x], axis), missing - length
        if not missing:
            return _end(x, axis, after, count)


def _border(x: Array, axis: int, after: bool, count: int, mode: str, option: Any) -> Array:
    """The padding at one end of one axis."""
    if mode in ("wrap", "reflect", "symmetric"):
        return _periodic(x, axis, after, count, mode, option == "odd")
    if mode == "linear_ramp":
        edge = squeeze(_end(x, axis, after), axis)
        ramp = linspace(option, edge, count, endpoint=False, dtype=x.dtype, axis=axis)
        return cast(rev(ramp, (axis,)) if after else ramp, x.dtype, x.weak_type)
    if mode == "constant":
        value = option
    elif mode == "edge":
        value = _end(x, axis, after)
    else:
        length = x.shape[axis] if option is None else min_dim(option, x.shape[axis])
        value = _STATISTICS[mode](_end(x, axis, after, length), axis=axis, keepdims=True)
        value = rint(value) if x.aval.kind in "iu" and value.aval.kind == "f" else value
    return broadcast_to(cast(value, x.dtype, x.weak_type), replaced(x.shape, axis, count))


@composite("widths", "mode", "option")
def _pad_by_axis(x: Array, values: Pairs | None, widths: Pairs, mode: str, option: Any) -> Array:
    """The mode's option is `values` if it is made of arrays, and else `option`."""
    for axis, counts in enumerate(widths):
        if any(counts) and not x.shape[axis] and mode != "constant":
            raise ValueError(f"pad cannot extend the empty axis {axis} in mode {mode!r}.")
        pairs = values or option
        options = pairs[axis] if isinstance(pairs, tuple) else (option, option)
        before, after = (
            [_border(x, axis, side, counts[side], mode, options[side])] if counts[side] else []
            for side in (False, True)
        )
        x = concatenate([*before, x, *after], axis)
    return x


def _pad_with(x: Array, value: Any, widths: Pairs) -> Array:
    return slicing.pad(x, cast(value, x.dtype, True), [(*pair, 0) for pair in widths])


def _pad_by_function(x: Array, widths: Pairs, function: Callable[..., Any], kwargs: Any) -> Array:
    x = _pad_with(x, 0, widths)
    for axis, pair in enumerate(widths):
        fill = lambda row, axis=axis, pair=pair: function(row, pair, axis, kwargs)
        for _ in range(x.ndim - 1):
            fill = vmap(fill)
        rows = fill(moveaxis(x, axis, -1))
        if rows is None:
            raise TypeError("pad: arrays are immutable, so the function must return the new row.")
        x = moveaxis(rows, -1, axis)
    return x


def pad(array: ArrayLike, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Array:
    """Extend an array at both ends of each axis. A function as `mode` returns the filled row."""
    x = operand("pad", array)
    if not x.ndim:
        return x
    widths = _sizes("pad_width", pad_width, x.ndim)
    if callable(mode):
        return _pad_by_function(x, widths, mode, kwargs)
    if mode not in _OPTIONS:
        raise NotImplementedError(f"pad: mode must be one of {list(_OPTIONS)}, got {mode!r}.")
    name, default = _OPTIONS[mode]
    if unknown := kwargs.keys() - {name}:
        raise ValueError(f"pad: mode {mode!r} does not take {', '.join(sorted(unknown))}.")
    option = kwargs.get(name or "", default)
    if mode == "empty" or (mode == "constant" and not shape(option)):
        return _pad_with(x, 0 if option is None else option, widths)
    if name in ("constant_values", "end_values"):
        return _pad_by_axis(x, _values(name, option, x), widths, mode, None)
    if name == "reflect_type" and option not in ("even", "odd"):
        raise ValueError(f"pad: reflect_type must be 'even' or 'odd', got {option!r}.")
    if name == "stat_length" and option is not None:
        option = _sizes(name, option, x.ndim)
    return _pad_by_axis(x, None, widths, mode, option)
