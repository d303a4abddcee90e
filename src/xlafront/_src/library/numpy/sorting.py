"""Sorting and partitioning."""

from collections.abc import Sequence
from typing import Any

from xlafront._src.api.staging.fused import fused
from xlafront._src.library.numpy.index.taking import take_along_axis
from xlafront._src.library.numpy.promotion import along, operand
from xlafront._src.ops.index import sort as ops
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.ops.shape.broadcasting import filled
from xlafront._src.ops.shape.creation import broadcasted_iota
from xlafront._src.ops.shape.shapes import rev
from xlafront._src.ops.shape.slicing import concatenate, split
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.dtypes import DTypeLike
from xlafront._src.values.sizes.dims import surely_above
from xlafront._src.values.types import ShapedArray


def _stability(name: str, kind: str | None, order: Any, stable: bool) -> bool:
    if order is not None:
        raise TypeError(f"{name} does not take `order`: arrays have no fields.")
    if kind not in (None, "quicksort", "heapsort", "mergesort", "stable"):
        raise ValueError(f"{name} does not know the kind {kind!r}.")
    return bool(stable) or kind in ("mergesort", "stable")


def sort(
    a: ArrayLike,
    axis: int | None = -1,
    *,
    kind: str | None = None,
    order: None = None,
    stable: bool = True,
    descending: bool = False,
) -> Array:
    """A sorted copy. NaN counts as the largest value."""
    x, axis = along("sort", a, axis)
    result = ops.sort(x, axis, _stability("sort", kind, order, stable))
    return rev(result, [axis]) if descending else result


@fused("a")
def argsort(
    a: ArrayLike,
    axis: int | None = -1,
    *,
    kind: str | None = None,
    order: None = None,
    stable: bool = True,
    descending: bool = False,
    dtype: DTypeLike = None,
) -> Array:
    """The positions that sort an array. By default ties keep their order, descending or not."""
    x, axis = along("argsort", a, axis)
    dtype = dtypes.default_int() if dtype is None else dtypes.requested_dtype(dtype, "argsort")
    if dtypes.KINDS[dtype] not in "iu" or surely_above(x.shape[axis] - 1, dtypes.iinfo(dtype).max):
        raise ValueError(f"argsort: dtype {dtype} cannot hold the positions in {x.aval}.")
    stable = _stability("argsort", kind, order, stable)
    flipped = [axis] if descending else []
    positions = rev(broadcasted_iota(dtype, x.shape, axis), flipped)
    return rev(ops.sort_key_val(rev(x, flipped), positions, axis, stable)[1], flipped)


def sort_complex(a: ArrayLike) -> Array:
    """Sort by real part and then by imaginary part. The result is complex."""
    x = sort(a)
    return convert(x, dtypes.to_complex(x.dtype))


def lexsort(
    keys: ArrayLike | Sequence[ArrayLike], axis: int = -1, *, batch_size: int = 16
) -> Array:
    """The positions that sort by several keys, the last one first, `batch_size` keys at a time."""
    arrays = [operand("lexsort", key) for key in keys]  # type: ignore[union-attr]
    if not arrays:
        raise TypeError("lexsort needs at least one key.")
    shape = arrays[0].shape
    if any(key.shape != shape for key in arrays):
        raise ValueError(f"lexsort needs keys of one shape, got {[key.shape for key in arrays]}.")
    if batch_size < 1:
        raise ValueError(f"lexsort: batch_size must be positive, got {batch_size}.")
    if not shape:
        return filled(ShapedArray((), dtypes.default_int()), 0)
    order = broadcasted_iota(dtypes.default_int(), shape, axis)
    for start in range(0, len(arrays), batch_size):
        batch = arrays[start : start + batch_size][::-1]
        if start:
            batch = [take_along_axis(key, order, axis, "clip") for key in batch]
        order = ops.sort([*batch, order], axis, num_keys=len(batch))[-1]
    return order


def _halves(x: Array, kth: int, axis: int) -> list[Array]:
    size = x.shape[axis]
    if not -size <= kth < size:
        raise ValueError(f"kth(={kth}) out of bounds ({size})")
    return split(x, [kth % size + 1, size - kth % size - 1], axis)


def partition(a: ArrayLike, kth: int, axis: int = -1) -> Array:
    """The elements up to the `kth` smallest in rising order, then the others in falling order."""
    x, axis = along("partition", a, axis)
    low, high = _halves(sort(x, axis), kth, axis)
    return concatenate([low, rev(high, [axis])], axis)


def argpartition(a: ArrayLike, kth: int, axis: int = -1) -> Array:
    """The positions of `partition`'s elements."""
    x, axis = along("argpartition", a, axis)
    low, high = _halves(argsort(x, axis), kth, axis)
    falling = argsort(take_along_axis(x, high, axis, "clip"), axis, descending=True)
    return concatenate([low, take_along_axis(high, falling, axis, "clip")], axis)
