"""The point of the grid at which a kernel is running."""

import contextlib
import contextvars
from collections.abc import Iterator, Sequence
from typing import Any

from xlafront._src.base.config import override
from xlafront._src.values.array import Array

_point: contextvars.ContextVar[tuple[Sequence[Array], Sequence[Any]]]
_point = contextvars.ContextVar("point")


def indices_at(step: Array, sizes: Sequence[Any]) -> list[Array]:
    """The last axis of the grid is the fastest."""
    indices = []
    for size in reversed(sizes[1:]):
        step, index = step // size, step % size
        indices.append(index)
    return [step, *reversed(indices)][: len(sizes)]


@contextlib.contextmanager
def at_point(indices: Sequence[Array], sizes: Sequence[Any]) -> Iterator[None]:
    token = _point.set((indices, sizes))
    try:
        # A jitted helper that reads the sizes must be traced again for another grid.
        with override(kernel_grid=tuple(n if isinstance(n, int) else None for n in sizes)):
            yield
    finally:
        _point.reset(token)


def _of_point(name: str, part: int, axis: int) -> Any:
    if (point := _point.get(None)) is None:
        raise ValueError(
            f"{name} can be called only in the kernel or an index map of a pallas_call."
        )
    if not 0 <= axis < len(point[part]):
        raise ValueError(
            f"{name}: the grid has {len(point[part])} axes, so there is no axis {axis}."
        )
    return point[part][axis]


def program_id(axis: int) -> Array:
    """The index of the running kernel along an `axis` of the grid, as an int32."""
    return _of_point("program_id", 0, axis)


def num_programs(axis: int) -> Any:
    """The size of the grid along an `axis`: an integer, or an array if it is traced."""
    return _of_point("num_programs", 1, axis)
