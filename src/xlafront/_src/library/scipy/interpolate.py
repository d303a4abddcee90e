"""Interpolation on a rectangular grid."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from xlafront._src.api.staging.composite import composite
from xlafront._src.core.trace import Tracer
from xlafront._src.library.linalg.matrices import choose
from xlafront._src.library.numpy.conversion import asarray
from xlafront._src.library.numpy.floats import isnan
from xlafront._src.library.numpy.promotion import promote_inexact
from xlafront._src.library.numpy.searching import searchsorted
from xlafront._src.library.numpy.selection import where
from xlafront._src.library.numpy.shapes import broadcast_arrays
from xlafront._src.ops.effects.callbacks import raise_when
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.sizes.dims import is_symbolic_dim
from xlafront._src.values.tree import GetAttrKey
from xlafront._src.values.tree_nodes import register_pytree_with_keys

_NAME = "RegularGridInterpolator"
_ARRAYS = ("grid", "values", "fill_value")
_METHODS = {"linear": "linear", "nearest": "nearest"}


class RegularGridInterpolator:
    """A function through values on a grid, as SciPy's. It is a pytree of its arrays.

    Args:
        points: for each axis, the coordinates of the grid, strictly ascending or descending.
        values: an array whose leading axes have those lengths.
        method: "linear" or "nearest".
        bounds_error: raise `ValueError` for a point outside the grid, under `jit` too.
        fill_value: the result for a point outside the grid, or None to extrapolate.

    Example:
        >>> line = xf.scipy.interpolate.RegularGridInterpolator([[0, 2]], np.array([1.0, 5.0]))
        >>> print(line([0.5, 3.0]))
        [ 2. nan]
    """

    def __init__(
        self,
        points: Sequence[ArrayLike | Sequence[float]],
        values: ArrayLike,
        method: str = "linear",
        bounds_error: bool = False,
        fill_value: ArrayLike | None = math.nan,
    ) -> None:
        self.method = choose(_NAME, "method", method, _METHODS)
        self.bounds_error = bool(bounds_error)
        self.grid = tuple(asarray(axis) for axis in points)
        (self.values,) = promote_inexact(_NAME, asarray(values))
        self.fill_value = None if fill_value is None else asarray(fill_value)
        shapes = [axis.shape for axis in self.grid]
        sizes = zip(shapes, self.values.shape, strict=False)
        is_unlike = any(
            len(shape) != 1 or (shape[0] != n and not is_symbolic_dim(n)) for shape, n in sizes
        )
        if not 0 < len(shapes) <= self.values.ndim or (0,) in shapes or is_unlike:
            raise ValueError(
                f"{_NAME} takes a non-empty vector of points for each leading axis of the values, "
                f"got shapes {shapes} and {self.values.shape}."
            )
        if (
            self.fill_value is not None
            and self.fill_value.aval.kind == "c" != self.values.aval.kind
        ):
            raise ValueError(f"{_NAME}: real values cannot have a complex fill_value.")
        for axis, given in enumerate(self.grid):
            if not isinstance(given, Tracer):
                known = np.asarray(given)
                if not ((known[1:] > known[:-1]).all() or (known[1:] < known[:-1]).all()):
                    raise ValueError(
                        f"{_NAME}: the points of axis {axis} must strictly ascend or descend."
                    )

    def __call__(self, xi: ArrayLike | Sequence[Any], method: str | None = None) -> Array:
        """The values at `xi`: an array of shape (..., axes), or a tuple with an array per axis."""
        method = choose(_NAME, "method", self.method if method is None else method, _METHODS)
        is_split = isinstance(xi, tuple) and len(xi) > 1
        given = [asarray(x) for x in (xi if isinstance(xi, tuple) else [xi])]
        points = given if is_split else given[0]
        return _evaluate(self.grid, self.values, self.fill_value, points, method, self.bounds_error)


def _flatten(f: RegularGridInterpolator) -> tuple[list[Any], Any]:
    return [(GetAttrKey(name), getattr(f, name)) for name in _ARRAYS], (f.method, f.bounds_error)


def _unflatten(options: Any, arrays: Any) -> RegularGridInterpolator:
    f = object.__new__(RegularGridInterpolator)  # The leaves need not pass the checks.
    f.method, f.bounds_error = options
    f.grid, f.values, f.fill_value = arrays
    return f


register_pytree_with_keys(RegularGridInterpolator, _flatten, _unflatten)


def _columns(points: Array | list[Array], count: int) -> list[Array]:
    """The coordinates along each axis."""
    if isinstance(points, list):
        columns = list(broadcast_arrays(*points))
    elif points.ndim == 1 and points.size % count == 0:
        columns = [points[axis::count] for axis in range(count)]
    else:
        columns = (
            [points[..., axis] for axis in range(points.shape[-1])] if points.ndim else [points]
        )
    if len(columns) != count:
        raise ValueError(f"{_NAME}: the points have {len(columns)} axes, but the grid has {count}.")
    return columns


def _read(x: Array, index: Any) -> Array:
    return x.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _locate(grid: Array, x: Array) -> tuple[Array, Array, Array, Array]:
    """The indices of the grid points below and above `x`, how far it is along, and if outside."""
    grid, x = (convert(y, dtypes.to_inexact(dtypes.result_type(grid, x))) for y in (grid, x))
    last, descends = grid.size - 1, grid[0] > grid[-1]
    grid = select(descends, grid[::-1], grid)
    below = searchsorted(grid[1:-1], x, "right")
    above = (below + 1).clip(None, last)
    start, width = _read(grid, below), _read(grid, above) - _read(grid, below)
    fraction = (x - start) / select(width == 0, 1, width)
    below, above = (select(descends, last - index, index) for index in (below, above))
    return below, above, fraction, (x < grid[0]) | (x > grid[-1])


@composite("method", "bounds_error")
def _evaluate(
    grid: Sequence[Array],
    values: Array,
    fill: Array | None,
    points: Array | list[Array],
    method: str,
    bounds_error: bool,
) -> Array:
    columns = _columns(points, len(grid))
    below, above, fractions, outside = zip(*map(_locate, grid, columns), strict=True)
    per_value = lambda x: x.reshape(x.shape + (1,) * (values.ndim - len(grid)))
    is_outside, is_nan = (functools.reduce(operator.or_, x) for x in (outside, map(isnan, columns)))
    if bounds_error:
        error = lambda: ValueError(f"{_NAME}: a point is out of bounds.")
        raise_when((is_outside | is_nan).any(), error)

    def linear(indices: tuple[Array, ...]) -> Array:
        if (axis := len(indices)) == len(grid):
            return _read(values, indices)
        weight = per_value(fractions[axis])
        return (1 - weight) * linear((*indices, below[axis])) + weight * linear(
            (*indices, above[axis])
        )

    if method == "linear":
        result = linear(())
    else:
        result = _read(values, tuple(map(select, [x <= 0.5 for x in fractions], below, above)))
    if fill is not None:
        result = where(per_value(is_outside), convert(fill, result.dtype), result)
    return where(per_value(is_nan), math.nan, result)
