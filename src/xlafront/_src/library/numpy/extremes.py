"""The smallest and largest elements together, and the `k` most extreme ones."""

import numpy as np

from xlafront._src.library.numpy.index.taking import take_along_axis
from xlafront._src.library.numpy.promotion import operand
from xlafront._src.library.numpy.reduce import reductions
from xlafront._src.library.numpy.reduce.reductions import Axes
from xlafront._src.ops.index import sort
from xlafront._src.ops.pointwise.elementwise import select, widened
from xlafront._src.values.array import Array, ArrayLike


def minmax(
    a: ArrayLike,
    axis: Axes = None,
    out: None = None,
    keepdims: bool = False,
    initial: ArrayLike | tuple[ArrayLike, ArrayLike] | None = None,
    where: ArrayLike | None = None,
) -> tuple[Array, Array]:
    """The results of `min` and `max`. `initial` may be a pair, with a value for each."""
    low, high = initial if isinstance(initial, tuple) else (initial, initial)
    x = operand("minmax", a)
    smallest = reductions.min(x, axis, out, keepdims, low, where)
    return smallest, reductions.max(x, axis, out, keepdims, high, where)


def top_k(
    a: ArrayLike, k: int, /, *, axis: int = -1, mode: str = "largest", sorted: bool = True
) -> tuple[Array, Array]:
    """The `k` "largest" or "smallest" elements along an axis, and their positions.

    They are always `sorted`, the most extreme first. NaN is the largest. Ties keep their order.
    """
    if mode not in ("largest", "smallest"):
        raise ValueError(f"top_k: mode is 'largest' or 'smallest', got {mode!r}.")
    x, is_largest = operand("top_k", a), mode == "largest"
    if x.aval.kind == "c":
        raise ValueError(f"top_k needs real numbers, got {x.aval}.")
    if x.aval.kind == "f":  # XLA orders zeros and NaNs by their signs.
        keys = widened(x) if is_largest else -widened(x)
        keys = select(keys != keys, np.nan if is_largest else -np.nan, select(keys == 0, 0, keys))
    else:
        keys = x if is_largest else ~x
    positions = sort.top_k(keys, k, axis=axis)[1]
    return take_along_axis(x, positions, axis, mode="promise_in_bounds"), positions
