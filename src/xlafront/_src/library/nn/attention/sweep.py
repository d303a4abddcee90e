"""Cutting the scores into blocks, and a loop over those that the lags leave something of."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from xlafront._src.api.flow.loops import fori_loop
from xlafront._src.library.nn.attention.scores import (
    PER_SCORE,
    Heads,
    Operands,
    Spec,
    adjusted,
    positions,
)
from xlafront._src.ops.index.dynamic_slicing import dynamic_slice, dynamic_update_slice
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.shape.broadcasting import unbroadcast
from xlafront._src.ops.shape.creation import full
from xlafront._src.ops.shape.shapes import reshape
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.dtypes import DType
from xlafront._src.values.types import Shape

State = TypeVar("State")


class Plan(NamedTuple):
    """How to cut the scores.

    Attributes:
        lanes: a block's extents along the batch axes and the key heads, which they divide. The
            partitioner can split only an axis that a block holds whole.
        targets, sources: the sides of a block.
        dtype: of the factors of the matrix products.
    """

    lanes: Shape
    targets: int
    sources: int
    dtype: DType


class _Range(NamedTuple):
    """A block's extent along one axis."""

    start: Array | int
    size: int


def _read(x: Array, ranges: Sequence[_Range]) -> Array:
    starts, sizes = zip(*_within(x, ranges), strict=True)
    return dynamic_slice(x, starts, sizes, allow_negative_indices=False)


def _write(x: Array, ranges: Sequence[_Range], part: Array) -> Array:
    starts = [start for start, _ in _within(x, ranges)]
    return dynamic_update_slice(x, part, starts, allow_negative_indices=False)


def _within(x: Array, ranges: Sequence[_Range]) -> list[_Range]:
    """The ranges for an array that is shared along some axes, and whole along those after them."""
    zero = full((), 0, dtypes.int32)
    ranges = [*ranges, *[_Range(0, size) for size in x.shape[len(ranges) :]]]
    pairs = zip(ranges, x.shape, strict=True)
    return [_Range(zero, size) if size <= along.size else along for along, size in pairs]


class Block:
    """One block of the scores, which reads and updates the parts of arrays that belong to it.

    Rows are the parts of arrays like the query, and come as (..., K, G, T, H). Columns are those
    of arrays like the key. Tiles are those of arrays like the bias, and come like scores.

    A last block that would overhang is moved back, so that nothing has to be padded. It excludes
    the scores that it then shares with its neighbour.
    """

    def __init__(
        self,
        operands: Operands,
        spec: Spec,
        plan: Plan,
        starts: Sequence[Array],
        i: Array,
        j: Array,
    ) -> None:
        """The `i`th block of targets and the `j`th of sources, in the lanes from `starts` on."""
        targets, heads = operands["query"].shape[-3:-1]
        sources, key_heads = operands["key"].shape[-3:-1]
        self._operands, self._spec, self._plan = operands, spec, plan
        *elements, key_head = map(_Range, starts, plan.lanes)
        group = heads // key_heads
        head = _Range(key_head.start * group, key_head.size * group)
        self.heads = Heads(key_head.size, group)
        self._first_target, self._first_source = i * plan.targets, j * plan.sources
        self._target = _Range(self._first_target.clip(max=targets - plan.targets), plan.targets)
        self._source = _Range(self._first_source.clip(max=sources - plan.sources), plan.sources)
        self._rows = [*elements, self._target, head]
        self._columns = [*elements, self._source, key_head]
        self._tile = [*elements, head, self._target, self._source]

    def rows(self, x: Array) -> Array:
        return self.heads.by_group(_read(x, self._rows))

    def row_factor(self, x: Array) -> Array:
        return convert(self.rows(x), self._plan.dtype)

    def column_factor(self, x: Array) -> Array:
        return convert(_read(x, self._columns), self._plan.dtype)

    def tile(self, x: Array) -> Array:
        return self.heads.split(_read(x, self._tile))

    def with_rows(self, x: Array, rows: Array) -> Array:
        return _write(x, self._rows, self.heads.by_target(rows))

    def plus_rows(self, x: Array, rows: Array) -> Array:
        return _write(x, self._rows, _read(x, self._rows) + self.heads.by_target(rows))

    def plus_columns(self, x: Array, columns: Array) -> Array:
        return _write(x, self._columns, _read(x, self._columns) + columns)

    def plus_tile(self, x: Array, tile: Array) -> Array:
        """It sums the tile over the axes along which `x` is shared."""
        old = _read(x, self._tile)
        part = unbroadcast(tile, self.heads.split(old).shape)
        return _write(x, self._tile, old + reshape(part, old.shape))

    def products(self, query: Array, key: Array, scale: float) -> Array:
        """The tile of products of two arrays, one like the query and one like the key."""
        rows, columns = convert(_read(query, self._rows), self._plan.dtype), self.column_factor(key)
        return self.heads.scaled_products(rows, columns, scale, self._spec.precision)

    def scores(self) -> Array:
        """Those that are excluded are minus infinity."""
        query, key = self._operands["query"], self._operands["key"]
        products = self.products(query, key, self._spec.scale)
        targets = positions(products, -2) + self._target.start
        sources = positions(products, -1) + self._source.start
        is_new = []
        if query.shape[-3] % self._plan.targets:
            is_new.append(targets >= self._first_target)
        if key.shape[-3] % self._plan.sources:
            is_new.append(sources >= self._first_source)
        tiles = {n: self.tile(x) for n, x in self._operands.items() if n in PER_SCORE}
        return adjusted(products, tiles, self._spec, targets, sources, -math.inf, is_new)


def sweep(
    operands: Operands, spec: Spec, plan: Plan, step: Callable[[Block, State], State], state: State
) -> State:
    """Pass `state` through `step` for each block that may have a score that is not excluded.

    The blocks of the same lanes form one loop of a known length. A loop for each row of blocks
    would have varying lengths, and a GPU waits for the host at each step of such a loop.
    """
    *batch, targets, _, _ = operands["query"].shape
    sources, key_heads = operands["key"].shape[-3:-1]
    last = math.ceil(sources / plan.sources) - 1

    def span(i: Any) -> tuple[Any, Any]:
        """The first and the last block of sources for the `i`th of targets, in NumPy or traced."""
        most = targets if spec.most_lag is None else spec.most_lag
        least = -sources if spec.least_lag is None else spec.least_lag
        first = ((i * plan.targets - most) // plan.sources).clip(0, last)
        return first, (((i + 1) * plan.targets - 1 - least) // plan.sources).clip(first, last)

    firsts, lasts = span(np.arange(math.ceil(targets / plan.targets)))

    counts = [size // extent for size, extent in zip((*batch, key_heads), plan.lanes, strict=True)]

    def blocks_of(index: Array, state: State) -> State:
        starts: list[Array] = []
        for count, extent in zip(counts[::-1], plan.lanes[::-1], strict=True):
            index, position = divmod(index, count)
            starts.insert(0, position * extent)

        def advance(_: Array, carry: tuple[Array, Array, State]) -> tuple[Array, Array, State]:
            i, j, state = carry
            state = step(Block(operands, spec, plan, starts, i, j), state)
            goes_on = j < span(i)[1]
            return select(goes_on, i, i + 1), select(goes_on, j + 1, span(i + 1)[0]), state

        start = full((), 0, dtypes.int32), full((), int(firsts[0]), dtypes.int32), state
        return fori_loop(0, int((lasts - firsts + 1).sum()), advance, start)[2]

    if math.prod(counts) == 1:
        return blocks_of(full((), 0, dtypes.int32), state)
    return fori_loop(np.int32(0), np.int32(math.prod(counts)), blocks_of, state)
