"""Where the extrema of an array lie."""

from collections.abc import Callable
from typing import Any, Protocol

from xlafront._src.base.naming import named
from xlafront._src.library.numpy.promotion import along, operand, refuse_out
from xlafront._src.ops.pointwise.elementwise import select
from xlafront._src.ops.reduce import arg_reductions
from xlafront._src.ops.reduce.reductions import highest, lowest, reduce_and, reduce_max, reduce_min
from xlafront._src.ops.shape.shapes import expand_dims, reshape
from xlafront._src.ops.shape.slicing import replaced
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike


class _Locator(Protocol):
    def __call__(
        self, a: ArrayLike, axis: int | None = None, out: None = None, keepdims: bool | None = None
    ) -> Array: ...


def _locator(name: str, locate: Callable[..., Array], doc: str) -> _Locator:
    def function(
        a: ArrayLike, axis: int | None = None, out: None = None, keepdims: bool | None = None
    ) -> Array:
        refuse_out(name, out)
        a = operand(name, a)
        x, at = along(name, a, axis if a.ndim or axis not in (0, -1) else None)
        result = locate(x, at, dtypes.default_int())
        if not keepdims:
            return result
        return reshape(result, replaced(x.shape, at, 1) if x.ndim == a.ndim else (1,) * a.ndim)

    return named(function, name, doc)


def _ignoring_nan(locate: Callable[..., Array], reduce: Any, worst: Any) -> Callable[..., Array]:
    def skip(x: Array, axis: int, dtype: Any) -> Array:
        if x.aval.kind != "f" or not x.shape[axis]:
            return locate(x, axis, dtype)
        # Comparing with the extremum keeps a NaN from tying with an infinity.
        missing = x != x
        best = expand_dims(reduce(select(missing, worst(x.aval), x), [axis]), [axis])
        found = arg_reductions.argmax(x == best, axis, dtype)
        return select(reduce_and(missing, [axis]), -1, found)

    return skip


argmax = _locator("argmax", arg_reductions.argmax, "The position of the first maximum.")
argmin = _locator("argmin", arg_reductions.argmin, "The position of the first minimum.")
nanargmax = _locator(
    "nanargmax",
    _ignoring_nan(arg_reductions.argmax, reduce_max, lowest),
    "`argmax` without the NaNs. It is -1 where there is nothing else.",
)
nanargmin = _locator(
    "nanargmin",
    _ignoring_nan(arg_reductions.argmin, reduce_min, highest),
    "`argmin` without the NaNs. It is -1 where there is nothing else.",
)
