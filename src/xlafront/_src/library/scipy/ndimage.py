"""Reading an array between its samples, by B-splines."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

from xlafront._src.api.staging.composite import composite
from xlafront._src.library.linalg.matrices import choose
from xlafront._src.library.numpy import fft
from xlafront._src.library.numpy.arithmetic import minimum
from xlafront._src.library.numpy.conversion import asarray
from xlafront._src.library.numpy.floats import floor
from xlafront._src.library.numpy.joining import concatenate
from xlafront._src.library.numpy.padding import pad
from xlafront._src.library.numpy.promotion import operand, promote_inexact
from xlafront._src.library.numpy.ranges import arange
from xlafront._src.library.numpy.shapes import moveaxis
from xlafront._src.library.numpy.transcendental import cos
from xlafront._src.ops.index.index_maps import index_dtype
from xlafront._src.ops.pointwise.elementwise import convert, select, widened
from xlafront._src.ops.pointwise.rounding import round as round_away
from xlafront._src.ops.shape.creation import cast
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.sizes.dims import max_dim

_MODES = {mode: mode for mode in ("constant", "nearest", "wrap", "mirror", "reflect")}
_MODES |= {"grid-constant": "constant", "grid-wrap": "wrap", "grid-mirror": "reflect"}
_HIGHEST_ORDER = 5
_MARGIN = 12  # SciPy continues an array so far before it fits a spline, if no mode is periodic.

_Tap = tuple[Array, Any]  # An index along one axis, and its weight.


def _spline_weights(fraction: Any, order: int) -> list[Any]:
    """The `order + 1` B-splines that reach a point so far into a cell, by de Boor's recurrence."""
    if order == 1:
        return [1 - fraction, fraction]
    lower = _spline_weights(fraction, order - 1)
    falling = [(i + 1 - fraction) * weight / order for i, weight in enumerate(lower)]
    rising = [(fraction + order - 1 - i) * weight / order for i, weight in enumerate(lower)]
    return [falling[0], *map(operator.add, falling[1:], rising), rising[-1]]


def _period(size: int, mode: str) -> int:
    return {"wrap": size, "mirror": max_dim(2 * size - 2, 1), "reflect": 2 * size}[mode]


def _folded(position: Array, size: int, mode: str) -> Array:
    """The position inside the array that has the same value."""
    if mode in ("constant", "nearest"):
        return position.clip(0, size - 1)
    period = _period(size, mode)
    position = position % period
    return (
        position if mode == "wrap" else minimum(position, period - (mode == "reflect") - position)
    )


def _taps(position: Array, size: int, order: int, mode: str) -> list[_Tap]:
    """The samples along one axis that count at a position. Their indices may lie outside."""
    if mode in ("constant", "nearest"):  # Further out nothing changes, and indices could overflow.
        position = position.clip(-order - 2, size + order + 1)
    elif order == 0 and mode != "wrap":  # SciPy breaks a tie after folding, but for the last cell.
        is_inside = (position > 0) & (position % _period(size, mode) < size)
        position = select(is_inside, position, _folded(position, size, mode))
    cell = floor(position)
    fraction = position - cell
    if order % 2 == 0:  # The cells of even splines are centred on the samples.
        is_late = convert(fraction >= 0.5, position.dtype)
        cell, fraction = cell + is_late, fraction + (0.5 - is_late)
    first = convert(cell, index_dtype((size,))) - order // 2
    weights = _spline_weights(fraction, order) if order else [None]
    return [(first + i, weight) for i, weight in enumerate(weights)]


def _spline_coefficients(x: Array, order: int, mode: str) -> Array:
    """What the B-splines must be multiplied by to pass through `x`, continued periodically."""
    taps = _spline_weights(0.0 if order % 2 else 0.5, order)
    for axis, size in enumerate(x.shape):
        line, period = moveaxis(x, axis, -1), _period(size, mode)
        if mode != "wrap":
            line = concatenate(
                [line, line[..., ::-1] if mode == "reflect" else line[..., -2:0:-1]], -1
            )
        forward, back = (fft.fft, fft.ifft) if x.aval.kind == "c" else (fft.rfft, fft.irfft)
        spectrum = forward(line)
        angle = arange(spectrum.shape[-1], dtype=dtypes.to_real(x.dtype)) * (2 * math.pi / period)
        response = sum(tap * cos((i - order // 2) * angle) for i, tap in enumerate(taps))
        x = moveaxis(back(spectrum / response, period)[..., :size], -1, axis)
    return x


def _interpolated(
    x: Array, positions: Sequence[Array], order: int, mode: str, fill: Array
) -> Array:
    axes = [
        [
            (_folded(index, size, mode), index, weight)
            for index, weight in _taps(at, size, order, mode)
        ]
        for at, size in zip(positions, x.shape, strict=True)
    ]

    def over_later_axes(indices: tuple[Array, ...], inside: tuple[Array, ...]) -> Array:
        if len(indices) == x.ndim:
            value = x.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)
            if mode == "constant":
                return select(functools.reduce(operator.and_, inside), value, fill)
            return value
        terms = []
        for folded, index, weight in axes[len(indices)]:
            is_inside = (folded == index,) if mode == "constant" else ()
            value = over_later_axes((*indices, folded), inside + is_inside)
            terms.append(value if weight is None else weight * value)
        return functools.reduce(operator.add, terms)

    return over_later_axes((), ())


@composite("order", "mode")
def map_coordinates(
    input: ArrayLike,
    coordinates: Sequence[ArrayLike] | ArrayLike,
    order: int,
    mode: str = "constant",
    cval: ArrayLike = 0.0,
) -> Array:
    """The values of an array at fractional indices, as `scipy.ndimage.map_coordinates`.

    Args:
        input: the samples. Results are rounded to its dtype.
        coordinates: for each axis, the positions along it. They broadcast together.
        order: of the spline, from 0 (the nearest sample) and 1 (linear) up to 5.
        mode: how the samples continue outside: "constant", "nearest", "wrap", "mirror" or
            "reflect". As in JAX, "constant" and "wrap" are SciPy's "grid-constant" and "grid-wrap".
        cval: the constant.

    Returns:
        An array with the shape of the positions.
    """
    x, mode = operand("map_coordinates", input), choose("map_coordinates", "mode", mode, _MODES)
    if not 0 <= operator.index(order) <= _HIGHEST_ORDER:
        raise ValueError(f"map_coordinates: order must be from 0 to {_HIGHEST_ORDER}, got {order}.")
    positions = [widened(promote_inexact("map_coordinates", at)[0]) for at in _rows(coordinates)]
    if len(positions) != x.ndim or not x.ndim or not x.size:
        raise ValueError(
            "map_coordinates takes a non-empty array and coordinates for each of its axes, got "
            f"shape {x.shape} and {len(positions)} coordinates."
        )
    if order == 0:
        fill = _rounded_to(operand("map_coordinates", cval), x)
        return _interpolated(x, positions, order, mode, fill)
    samples = widened(convert(x, dtypes.to_inexact(dtypes.result_type(x, *positions))))
    fill = cast(cval, samples.dtype)
    if order > 1 and mode in ("constant", "nearest"):
        options = {"constant_values": fill} if mode == "constant" else {"mode": "edge"}
        periodic = "mirror" if mode == "constant" else "reflect"
        samples = _spline_coefficients(pad(samples, _MARGIN, **options), order, periodic)
        positions = [at + _MARGIN for at in positions]
    elif order > 1:
        samples = _spline_coefficients(samples, order, mode)
    return _rounded_to(_interpolated(samples, positions, order, mode, fill), x)


def _rows(coordinates: Any) -> list[Array]:
    """A row may be a list of numbers, which arrives here as a list of arrays."""
    return [asarray(row) for row in coordinates]


def _rounded_to(values: Array, like: Array) -> Array:
    if like.aval.kind in "iu" and values.aval.kind == "f":
        values = round_away(values)
    return convert(values, like.dtype)
