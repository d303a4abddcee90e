"""Slices of a ref whose start may be traced: `ref[ds(i, 4)]`."""

import dataclasses
import operator
from typing import Any, NamedTuple

from xlafront._src.ops.index.dynamic_slicing import dynamic_slice, dynamic_update_slice
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.types import Shape


@dataclasses.dataclass(frozen=True, eq=False)
class Slice:
    """`size` elements from `start` on, `stride` apart. Only `start` may be traced."""

    start: ArrayLike
    size: int
    stride: int = 1

    def __post_init__(self) -> None:
        if operator.index(self.size) < 0 or operator.index(self.stride) < 1:
            raise ValueError(f"A slice needs a size from 0 on and a stride from 1 on, got {self}.")


def ds(
    start: ArrayLike | None, size: int | None = None, stride: int | None = None
) -> Slice | slice:
    """An index for a ref, which selects a fixed number of elements from a start that may be traced.

    Args:
        start: the first position. Given alone, it is the size instead, and None selects all. A
            traced one that is out of range is moved inside, as `lax.dynamic_slice` does.
        size, stride: integers that are known while tracing.

    Returns:
        An item for the square brackets of a ref.

    Example:
        >>> cache = xf.new_ref(xnp.zeros(5, int))
        >>> xf.jit(lambda i: cache.set(7, xf.ds(i, 2)))(1)
        >>> print(cache[...])
        [0 7 7 0 0]
    """
    if start is None:
        return slice(None)
    if size is None:
        start, size = 0, operator.index(start)  # type: ignore[arg-type]
    return Slice(start, size, 1 if stride is None else stride)


class Window(NamedTuple):
    """A box around what an index selects, and the index of that within the box."""

    starts: list[Any]
    sizes: list[int]
    within: tuple[Any, ...]

    def read(self, whole: Array) -> Array:
        return dynamic_slice(whole, self.starts, self.sizes)

    def write(self, whole: Array, box: Array) -> Array:
        return dynamic_update_slice(whole, box, self.starts)


def _axes_taken(item: Any) -> int:
    if item is None or item is ... or isinstance(item, bool):
        return 0
    return item.ndim if getattr(item, "dtype", None) == "bool" else 1


def window_of(index: Any, shape: Shape) -> Window | None:
    """None if the index has no `Slice`, and so is an ordinary one."""
    items = list(index) if type(index) is tuple else [index]
    if not any(type(item) is Slice for item in items):
        return None
    if (spare := len(shape) - sum(map(_axes_taken, items))) < 0:
        raise IndexError(f"Too many indices for a Ref of shape {shape}.")
    starts: list[Any] = [0] * len(shape)
    sizes, axis = list(shape), 0
    for position, item in enumerate(list(items)):
        is_known = isinstance(start := getattr(item, "start", item), int)
        if type(item) is Slice:
            span = (item.size - 1) * item.stride + 1 if item.size else 0
            if not 0 <= (start if is_known else 0) <= shape[axis] - span:
                raise IndexError(f"{item} is out of bounds for axis {axis} of a Ref of {shape}.")
            starts[axis], sizes[axis], items[position] = start, span, slice(None, None, item.stride)
        elif type(item) is int or (isinstance(item, Array) and not item.ndim and _axes_taken(item)):
            if is_known and not -shape[axis] <= item < shape[axis]:
                raise IndexError(
                    f"Index {item} is out of bounds for axis {axis} of a Ref of {shape}."
                )
            starts[axis], sizes[axis], items[position] = item, 1, 0
        axis += spare if item is ... else _axes_taken(item)
    return Window(starts, sizes, tuple(items))
