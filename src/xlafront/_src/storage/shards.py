"""Between a sharded array and its blocks, without the whole of it on the host."""

from collections.abc import Callable, Iterator
from typing import cast

import numpy as np

from xlafront._src.api.parallel.assembly import make_array_from_callback
from xlafront._src.base.config import local
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.runtime import xla
from xlafront._src.storage.extents import everything
from xlafront._src.storage.windows import box_of, interleave, joined, read_apart
from xlafront._src.values.array import Array, ConcreteArray, from_host
from xlafront._src.values.dtypes import NARROW_FLOATS, NARROW_INTS, DType, finfo
from xlafront._src.values.mesh import Mesh
from xlafront._src.values.sharding import NamedSharding, Sharding, Slices, as_sharding, is_open
from xlafront._src.values.types import Shape, ShapedArray

_PACKED = {*NARROW_INTS, *(dtype for dtype in NARROW_FLOATS if finfo(dtype).bits < 8)}


def check_all_here(x: ConcreteArray) -> None:
    """Raise unless this process can read every block of `x`."""
    x._check_alive()
    sharding = x.sharding
    if x._host is None and not sharding.is_fully_addressable:
        blocks = dict(zip(sharding._devices, sharding._blocks(x.ndim), strict=True))
        if {blocks[device] for device in sharding._local_devices} != set(blocks.values()):
            raise RuntimeError(
                f"parts of this {x.aval} are in other processes. Save it from all of them with "
                "orbax, or gather it first with device_put(x, NamedSharding(mesh, P()))."
            )


def _fetch(piece: ConcreteArray) -> np.ndarray:
    """A buffer keeps the host copy that is fetched from it, so this uses a handle of its own."""
    if piece._is_remote():
        xla.refuse_fork()
    xla.free_finished_copies()
    kind = xla.BufferType(piece.shape, piece.aval.storage)
    return xla.fetch(xla.result_handler(kind, piece.sharding._runtime(piece.ndim))(piece._buffer))


def blocks_of(x: ConcreteArray) -> Iterator[tuple[Slices, np.ndarray]]:
    """Parts that cover `x`, and where each belongs. What takes a copy is fetched one by one."""
    if x._host is not None:
        yield everything(x.shape), x._host
        return
    shards = {box_of(shard.index, x.shape): shard for shard in x.addressable_shards}
    fetch = lambda box: _fetch(cast(ConcreteArray, shards[box].data))
    # XLA packs the narrowest dtypes, so only the others are on the CPU as NumPy wants them.
    fetches_views = not x._is_remote() and x.dtype not in _PACKED
    if fetches_views and interleave(list(shards)):
        yield from joined({box: fetch(box) for box in shards}, x.aval.storage)
    else:
        yield from ((shard.index, fetch(box)) for box, shard in shards.items())


def splitting(where: object) -> Sharding | None:
    """The sharding that `where` stands for, if it gives real devices each a part of an array."""
    if where is None:
        return None
    sharding, mesh = as_sharding(where), local.settings.mesh
    if not isinstance(sharding, NamedSharding) or sharding.is_fully_replicated or is_open(sharding):
        return None
    if sharding._devices:
        return sharding
    if isinstance(mesh, Mesh) and mesh.shape_tuple == sharding.mesh.shape_tuple:
        return sharding.update(mesh=mesh)
    return None


def from_blocks(
    shape: Shape,
    dtype: DType,
    weak_type: bool,
    sharding: Sharding,
    read: Callable[[Slices], np.ndarray],
) -> Array:
    """An array of which `read` is asked for the parts that this process holds, each once."""
    block = ShapedArray(sharding.shard_shape(shape), dtype)
    indices = sharding.addressable_devices_indices_map(shape).values()
    boxes = list(dict.fromkeys(box_of(index, shape) for index in indices))
    blocks = read_apart(boxes, block.storage, read)
    whole = make_array_from_callback(
        shape, sharding, lambda index: from_host(blocks[box_of(index, shape)], block)
    )
    return convert(whole, dtype, weak_type)
