"""Moving blocks that share rows through a small window, so that the file is passed over once.

One such block alone would take a read or a write for each of its rows, which is many times slower.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from xlafront._src.values.convert import aligned_empty
from xlafront._src.values.sharding import Slices
from xlafront._src.values.types import Shape

Box = tuple[range, ...]  # The positions that a block takes along each axis of the whole.

_WINDOW_BYTES = 1 << 20


def box_of(index: Slices, shape: Shape) -> Box:
    return tuple(range(size)[part] for part, size in zip(index, shape, strict=True))


def _shape(box: Box) -> Shape:
    return tuple(map(len, box))


def _index(box: Box, origin: Box | None = None) -> Slices:
    """Where `box` is in the whole, or in the block at `origin`."""
    starts = [0] * len(box) if origin is None else [axis.start for axis in origin]
    return tuple(slice(r.start - n, r.stop - n) for r, n in zip(box, starts, strict=True))


def _hull(boxes: Sequence[Box]) -> Box:
    axes = zip(*boxes, strict=True)
    return tuple(range(min(r.start for r in axis), max(r.stop for r in axis)) for axis in axes)


def interleave(boxes: Sequence[Box]) -> bool:
    """Whether distinct blocks of one shape lie side by side in rows, and leave no holes."""
    if all(box[1:] == boxes[0][1:] for box in boxes):
        return False
    return 0 < len(boxes) * math.prod(_shape(boxes[0])) == math.prod(_shape(_hull(boxes)))


def _windows(hull: Box, itemsize: int) -> Iterator[Box]:
    row_bytes = [math.prod(_shape(hull[axis + 1 :])) * itemsize for axis in range(len(hull))]
    axis = next(axis for axis, nbytes in enumerate(row_bytes) if nbytes <= _WINDOW_BYTES)
    rows, step = hull[axis], _WINDOW_BYTES // row_bytes[axis]
    for outer in itertools.product(*hull[:axis]):
        for first in range(0, len(rows), step):
            yield (*(range(i, i + 1) for i in outer), rows[first : first + step], *hull[axis + 1 :])


def _overlaps(window: Box, blocks: dict[Box, np.ndarray]) -> Iterator[tuple[Slices, np.ndarray]]:
    """For each block that shows in the window: where it does, and a view of that part of it."""
    for box, block in blocks.items():
        pairs = zip(window, box, strict=True)
        common = tuple(range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in pairs)
        if all(common):
            yield _index(common, window), block[_index(common, box)]


def joined(blocks: dict[Box, np.ndarray], dtype: np.dtype) -> Iterator[tuple[Slices, np.ndarray]]:
    """The values of blocks that interleave, as windows in the file's order."""
    for window in _windows(_hull(list(blocks)), dtype.itemsize):
        values = np.empty(_shape(window), dtype)
        for index, part in _overlaps(window, blocks):
            values[index] = part
        yield _index(window), values


def read_apart(
    boxes: Sequence[Box], dtype: np.dtype, read: Callable[[Slices], np.ndarray]
) -> dict[Box, np.ndarray]:
    """The blocks at `boxes`. `read` is asked for each of their elements once, and for no other."""
    if not interleave(boxes):
        return {box: read(_index(box)) for box in boxes}
    blocks = {box: aligned_empty(_shape(box), dtype) for box in boxes}
    for window in _windows(_hull(boxes), dtype.itemsize):
        values = read(_index(window))
        for index, part in _overlaps(window, blocks):
            part[...] = values[index]
    return blocks
