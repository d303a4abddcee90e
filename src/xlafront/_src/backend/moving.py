"""Moving an array to other devices of its platform, without ever assembling it on the host.

An executable runs on one list of devices, so a move between two lists has three steps. The array is
seen as a grid of tiles, just fine enough that each tile lies in one block of either layout. The
devices that hold blocks cut them into tiles, the runtime copies each tile to where it is needed,
and the devices there join theirs into blocks. A step that has nothing to do compiles nothing. The
price is the tiles, which last until the move ends: one more block on each device that cuts, and on
each that joins.

Python can address the memory of a CPU device. There a tile is a view of its block, and is copied at
most once, straight into its new block. That compiles nothing, but waits for the array.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from xlafront._src.backend import move_programs
from xlafront._src.backend.compile import load_text
from xlafront._src.base.caches import Cache
from xlafront._src.runtime import xla
from xlafront._src.values.convert import aligned_empty
from xlafront._src.values.sharding import Sharding
from xlafront._src.values.types import Shape, ShapedArray

_routes: Cache[Any, "_Route"] = Cache(256)
_Place = tuple[int, ...]  # Of a tile in a block, counted in tiles.


def has_views(sharding: Sharding) -> bool:
    """Whether the memory of its devices is the host's."""
    return sharding._devices[0].platform == "cpu"


class _Tile(NamedTuple):
    """Where a tile is found: a device, and the tile's place in that device's block."""

    holder: Any
    place: _Place


class _Step:
    """A program that each of some devices runs on its own data, with no communication."""

    def __init__(
        self, name: str, text: str, devices: Sequence[Any], given: ShapedArray, made: ShapedArray
    ) -> None:
        self.loaded, self.devices = load_text(name, text, tuple(devices), given), list(devices)
        self.given = xla.BufferType(given.shape, given.storage)
        self.sharding = xla.runtime_sharding(devices)  # It says "copies", which XLA never checks.
        self.handler = xla.result_handler(xla.BufferType(made.shape, made.storage), self.sharding)

    def __call__(self, operands: list[list[xla.Buffer]], count: int) -> list[list[xla.Buffer]]:
        """Operands and `count` results are a piece per device. One that is elsewhere is copied."""
        buffers = [xla.put(self.given, self.sharding, x, self.devices, False) for x in operands]
        results = self.loaded.execute_sharded(buffers).consume_with_handlers([self.handler] * count)
        return list(map(xla.pieces_of, results))


def _counts(sharding: Sharding, ndim: int) -> Shape:
    """The number of blocks along each axis."""
    return tuple(max(column) + 1 for column in zip(*sharding._blocks(ndim), strict=True))


def _divided(shape: Sequence[int], counts: Sequence[int]) -> Shape:
    return tuple(size // count for size, count in zip(shape, counts, strict=True))


class _Route:
    """How this process fills its devices of `target` from its devices of `source`.

    Attributes:
        cut_into, made_of: the numbers of tiles along each axis of an old block, and of a new one.
        tiles: for each of those devices of `target`, the tiles of its block by their places.
    """

    def __init__(self, aval: ShapedArray, source: Sharding, target: Sharding) -> None:
        self.aval, self.source, self.target = aval, source, target
        self.old_block = aval.update(source.shard_shape(aval.shape))
        self.new_block = aval.update(target.shard_shape(aval.shape))
        old_counts, new_counts = _counts(source, aval.ndim), _counts(target, aval.ndim)
        grid = list(map(math.lcm, old_counts, new_counts))
        self.tile = aval.update(_divided(aval.shape, grid))
        self.cut_into, self.made_of = _divided(grid, old_counts), _divided(grid, new_counts)
        self.old = dict(zip(source._devices, source._blocks(aval.ndim), strict=True))
        self.new = dict(zip(target._devices, target._blocks(aval.ndim), strict=True))
        self.first_holder = {self.old[d]: d for d in reversed(source._local_devices)}
        self.tiles = {
            device: {place: self._find(device, place) for place in np.ndindex(*self.made_of)}
            for device in target._local_devices
        }
        needed = {tile for tiles in self.tiles.values() for tile in tiles.values()}
        holders = {tile.holder for tile in needed}
        self.holders = [device for device in source._local_devices if device in holders]
        self.cuts = sorted({tile.place for tile in needed})
        self.slices = {
            place: self._slices(place) for place in (*self.cuts, *np.ndindex(*self.made_of))
        }

    def _slices(self, place: _Place) -> Any:
        pairs = zip(place, self.tile.shape, strict=True)
        return (*(slice(i * size, (i + 1) * size) for i, size in pairs), ...)

    def _find(self, device: Any, place: _Place) -> _Tile:
        index = [i * n + j for i, n, j in zip(self.new[device], self.made_of, place, strict=True)]
        block = _divided(index, self.cut_into)
        if block not in self.first_holder:
            raise RuntimeError(
                f"Parts of this {self.aval} are in other processes, and move only among its own "
                "devices. First gather it with device_put(x, NamedSharding(mesh, P()))."
            )
        holder = device if self.old.get(device) == block else self.first_holder[block]
        return _Tile(holder, tuple(i % n for i, n in zip(index, self.cut_into, strict=True)))

    @functools.cached_property
    def _cut(self) -> _Step:
        text = move_programs.cutting(self.old_block, self.tile, self.cuts)
        return _Step("cut", text, self.holders, self.old_block, self.tile)

    @functools.cached_property
    def _join(self) -> _Step:
        text = move_programs.joining(self.tile, self.made_of)
        return _Step("join", text, self.target._local_devices, self.tile, self.new_block)

    def _by_programs(self, blocks: list[xla.Buffer]) -> list[xla.Buffer]:
        cut = self._cut([blocks], len(self.cuts)) if math.prod(self.cut_into) > 1 else [blocks]
        found = {
            _Tile(holder, place): piece
            for place, pieces in zip(self.cuts, cut, strict=True)
            for holder, piece in zip(self.holders, pieces, strict=True)
        }
        places = np.ndindex(*self.made_of)
        operands = [[found[tiles[place]] for tiles in self.tiles.values()] for place in places]
        return (self._join(operands, 1) if len(operands) > 1 else operands)[0]

    def _by_views(self, blocks: list[xla.Buffer]) -> list[np.ndarray]:
        views = dict(zip(self.holders, map(xla.fetch, blocks), strict=True))
        view_of = lambda tile: views[tile.holder][self.slices[tile.place]]

        def joined(tiles: dict[_Place, _Tile]) -> np.ndarray:
            if len(tiles) == 1:
                return view_of(*tiles.values())
            block = aligned_empty(self.new_block.shape, self.aval.storage)
            for place, tile in tiles.items():
                block[self.slices[place]] = view_of(tile)
            return block

        distinct = {self.new[device]: tiles for device, tiles in self.tiles.items()}
        made = {block: joined(tiles) for block, tiles in distinct.items()}
        return [made[self.new[device]] for device in self.tiles]

    def __call__(self, buffer: xla.Buffer) -> xla.Buffer:
        held = dict(zip(self.source._local_devices, xla.pieces_of(buffer), strict=True))
        blocks, target = [held[device] for device in self.holders], self.target
        if has_views(target):  # XLA overwrites no memory that NumPy shares, so that needs no copy.
            pieces, copy = self._by_views(blocks), False
        else:  # A block that stays on its device would be lost if either array were donated.
            pieces, copy = self._by_programs(blocks), self.cut_into == self.made_of
        kind, runtime = (
            xla.BufferType(self.aval.shape, self.aval.storage),
            target._runtime(self.aval.ndim),
        )
        return xla.put(kind, runtime, pieces, target._local_devices, copy)


def _reordered(
    buffer: xla.Buffer, aval: ShapedArray, source: Sharding, target: Sharding
) -> xla.Buffer:
    """Move an array among its own devices, which span processes and come in another order."""
    text = move_programs.reordering(aval, source, target)
    loaded = load_text("reorder", text, target._devices, aval)
    held = dict(zip(source._local_devices, xla.pieces_of(buffer), strict=True))
    block, here = (
        xla.BufferType(source.shard_shape(aval.shape), aval.storage),
        target._local_devices,
    )
    operand = xla.put(
        block, xla.runtime_sharding(target._devices), [held[d] for d in here], here, False
    )
    handler = xla.result_handler(
        xla.BufferType(aval.shape, aval.storage), target._runtime(aval.ndim)
    )
    return loaded.execute_sharded([operand]).consume_with_handlers([handler])[0]


def move(buffer: xla.Buffer, aval: ShapedArray, source: Sharding, target: Sharding) -> xla.Buffer:
    """A new buffer laid out by `target`, from one laid out by `source` on the same platform."""
    if not target._local_devices:
        kind = xla.BufferType(aval.shape, aval.storage)
        return xla.put(kind, target._runtime(aval.ndim), [], [], False)
    is_collective = not source.is_fully_addressable and not source.is_fully_replicated
    if is_collective and source.device_set == target.device_set:
        return _reordered(buffer, aval, source, target)
    key = (aval, source, target)
    return (_routes.get(key) or _routes.put(key, _Route(aval, source, target)))(buffer)
