"""Reading and writing one block of an array that lies in a file in row-major order."""

import io
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from xlafront._src.values.convert import aligned_empty
from xlafront._src.values.sharding import Slices
from xlafront._src.values.types import Shape

# Disks move whole pages, so rows that are closer than this are moved together with their gaps.
_PAGE_BYTES = 1 << 12
# The most that is moved at once, and so the most scratch memory that a transfer takes.
_STRETCH_BYTES = 1 << 20


class Extent(NamedTuple):
    """Where an array starts in a file, and how its bytes are to be read."""

    offset: int
    shape: Shape
    dtype: np.dtype


class _Stretch(NamedTuple):
    """Consecutive bytes of the file. They hold `part` of a block, with these strides."""

    offset: int
    nbytes: int
    part: np.ndarray
    strides: Shape

    def within(self, scratch: np.ndarray, dtype: np.dtype) -> np.ndarray:
        return np.ndarray(self.part.shape, dtype, scratch.data, strides=self.strides)


def everything(shape: Shape) -> Slices:
    return (slice(None),) * len(shape)


def _stretches(extent: Extent, index: Slices, block: np.ndarray) -> Iterator[_Stretch]:
    """Cut the block at `index` into parts that are each one read or write."""
    if not block.size:
        return
    span = extent.dtype.itemsize  # From the first byte of the axes seen so far, to their last.
    strides = tuple(math.prod(extent.shape[axis + 1 :]) * span for axis in range(block.ndim))
    start = extent.offset + sum((s.start or 0) * n for s, n in zip(index, strides, strict=True))
    for axis in reversed(range(block.ndim)):
        size, stride = block.shape[axis], strides[axis]
        is_sparse = size > 1 and stride - span > _PAGE_BYTES
        if is_sparse or span + (size - 1) * stride > _STRETCH_BYTES:
            break
        span += (size - 1) * stride
    else:
        yield _Stretch(start, span, block, strides)
        return
    step = 1 if is_sparse else max(1, _STRETCH_BYTES // stride)
    for outer in np.ndindex(block.shape[:axis]):
        rows = block[outer]
        offset = start + sum(i * n for i, n in zip(outer, strides, strict=False))
        for row in range(0, size, step):
            part = rows[row : row + step]
            nbytes = span + (len(part) - 1) * stride
            yield _Stretch(offset + row * stride, nbytes, part, strides[axis:])


def _bytes_of(contiguous: np.ndarray) -> memoryview:
    return contiguous.reshape(-1).view(np.uint8).data


def _read_into(file: io.FileIO, offset: int, contiguous: np.ndarray) -> None:
    file.seek(offset)
    rest = _bytes_of(contiguous)
    while rest:
        if not (count := file.readinto(rest)):
            raise ValueError("the file became shorter while it was open")
        rest = rest[count:]


def _write_from(file: io.FileIO, offset: int, contiguous: np.ndarray) -> None:
    file.seek(offset)
    rest = _bytes_of(contiguous)
    while rest:
        rest = rest[file.write(rest) :]


def read_block(file: io.FileIO, extent: Extent, index: Slices) -> np.ndarray:
    """The block at `index`, in new memory that XLA can adopt."""
    shape = tuple(len(range(size)[s]) for s, size in zip(index, extent.shape, strict=True))
    block = aligned_empty(shape, extent.dtype)
    for stretch in _stretches(extent, index, block):
        if stretch.nbytes == stretch.part.nbytes:
            _read_into(file, stretch.offset, stretch.part)
        else:
            scratch = np.empty(stretch.nbytes, np.uint8)
            _read_into(file, stretch.offset, scratch)
            stretch.part[...] = stretch.within(scratch, extent.dtype)
    return block


def write_block(file: io.FileIO, extent: Extent, index: Slices, block: np.ndarray) -> None:
    """Put a block, of any strides and byte order, at `index`. The file has its full length."""
    for stretch in _stretches(extent, index, block):
        if stretch.nbytes == stretch.part.nbytes:
            _write_from(file, stretch.offset, np.ascontiguousarray(stretch.part, extent.dtype))
        else:
            scratch = np.empty(stretch.nbytes, np.uint8)
            _read_into(file, stretch.offset, scratch)  # The gaps belong to other blocks.
            stretch.within(scratch, extent.dtype)[...] = stretch.part
            _write_from(file, stretch.offset, scratch)
