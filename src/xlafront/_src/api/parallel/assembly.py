"""Sharded arrays from pieces, so that no process has to hold the whole."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, overload

import numpy as np

from xlafront._src.backend.execute import buffer_on, relaid
from xlafront._src.base.generics import PyTree, Untyped
from xlafront._src.ops.parallel.placement import device_put
from xlafront._src.ops.pointwise.elementwise import convert_element_type
from xlafront._src.runtime import xla
from xlafront._src.runtime.devices import is_local
from xlafront._src.runtime.grids import box_of
from xlafront._src.values import tree
from xlafront._src.values.array import Array, ArrayLike, ConcreteArray, from_buffer
from xlafront._src.values.convert import as_array
from xlafront._src.values.dtypes import DTypeLike, canonicalize_dtype
from xlafront._src.values.forms import layout_of
from xlafront._src.values.mesh import Mesh, PartitionSpec
from xlafront._src.values.sharding import (
    NamedSharding,
    Sharding,
    SingleDeviceSharding,
    Slices,
    as_sharding,
)
from xlafront._src.values.types import Shape, as_shape


def _concrete(piece: Any) -> ConcreteArray:
    x = as_array(piece)
    if not isinstance(x, ConcreteArray):
        raise TypeError("An array cannot be assembled from traced pieces. Use shard_map.")
    return x


def _in_default_layout(x: ConcreteArray) -> ConcreteArray:
    return x if layout_of(x._form) is None else relaid(x, None)


def _assemble(
    shape: Shape,
    sharding: Sharding,
    pieces: Sequence[ConcreteArray],
    contents: list[Any],
    *,
    copy: bool = False,
) -> ConcreteArray:
    """`contents` has a buffer or a NumPy array per local device."""
    if not pieces:
        raise ValueError(f"This process has none of the devices of {sharding}.")
    block = pieces[0].aval.update(sharding.shard_shape(shape), weak_type=False)
    for piece, device in zip(pieces, sharding._local_devices, strict=True):
        if not block.matches(piece.aval):
            raise ValueError(
                f"Under {sharding}, an array of shape {shape} has pieces of {block}, but the one "
                f"for {device!r} is {piece.aval}."
            )
    aval, runtime = block.update(shape), sharding._runtime(len(shape))
    kind = xla.BufferType(shape, aval.storage)
    buffer = xla.put(kind, runtime, contents, sharding._local_devices, copy)
    return from_buffer(buffer, aval, sharding, True)


def make_array_from_single_device_arrays(
    shape: Sequence[int], sharding: Sharding, arrays: Sequence[Any], *, dtype: DTypeLike = None
) -> Array:
    """Join arrays that are already on their devices into one, without a copy.

    Args:
        shape: the shape of the whole array.
        sharding: how the whole is laid out.
        arrays: the shards, one on each local device of `sharding`, in any order.
        dtype: if given, the dtype that the shards must have.

    Returns:
        An array of that shape and sharding.
    """
    sharding = as_sharding(sharding)
    by_device = {x.device: x for x in map(_concrete, arrays)}
    if len(by_device) < len(arrays) or by_device.keys() != sharding.addressable_devices:
        raise ValueError(
            f"Expected one array on each of {sharding._local_devices}, got arrays on "
            f"{[_concrete(x).device for x in arrays]}."
        )
    pieces = [by_device[device] for device in sharding._local_devices]
    if dtype is not None and any(x.dtype != canonicalize_dtype(dtype) for x in pieces):
        raise ValueError(f"The arrays have dtype {pieces[0].dtype}, not {dtype}.")
    return _assemble(
        as_shape(shape), sharding, pieces, [_in_default_layout(x)._own_buffer() for x in pieces]
    )


def _contents_for(x: ConcreteArray, device: Any) -> Any:
    """What `_assemble` takes for one device. A value that is on devices stays off the host."""
    return buffer_on(x, SingleDeviceSharding(device)) if x._is_remote() else x._known()


def make_array_from_callback(
    shape: Sequence[int],
    sharding: Sharding,
    data_callback: Callable[[Slices], Any],
    dtype: DTypeLike = None,
) -> Array:
    """Build a sharded array part by part, so that no process needs the whole of it.

    Args:
        shape: the shape of the whole array.
        sharding: how the whole is laid out.
        data_callback: takes a tuple of slices, and returns that part. It is called once for each
            distinct part on this process's devices.
        dtype: if given, the dtype of the array.

    Returns:
        An array of that shape and sharding.
    """
    shape, sharding = as_shape(shape), as_sharding(sharding)
    parts: dict[str, ConcreteArray] = {}
    pieces = []
    for index in sharding.addressable_devices_indices_map(shape).values():
        if (key := repr(index)) not in parts:  # Slices have no hash before Python 3.12.
            part = data_callback(index)
            parts[key] = _concrete(part if dtype is None else convert_element_type(part, dtype))
        pieces.append(parts[key])
    contents = list(map(_contents_for, pieces, sharding._local_devices))
    return _assemble(shape, sharding, pieces, contents)


def _from_local_data(sharding: Sharding, data: Any, global_shape: Any) -> ConcreteArray:
    x = _concrete(data)
    blocks = dict(zip(sharding._devices, sharding._blocks(x.ndim), strict=True))
    counts = [max(column) + 1 for column in zip(*blocks.values(), strict=True)]
    mine = [sorted({blocks[d][axis] for d in sharding._local_devices}) for axis in range(x.ndim)]
    given = (None,) * x.ndim if global_shape is None else tuple(global_shape)
    if len(given) != x.ndim:
        raise ValueError(f"global_shape {given} and the local data {x.aval} differ in rank.")
    shape, held = [], []
    for axis, (size, whole, count, here) in enumerate(
        zip(x.shape, given, counts, mine, strict=True)
    ):
        if whole != size and (size % len(here) or whole not in (None, size // len(here) * count)):
            raise ValueError(
                f"This process holds {len(here)} of the {count} equal blocks along axis {axis}, "
                f"which does not fit its data, {x.aval}, and the global shape {given}."
            )
        shape.append(size if whole == size else size // len(here) * count)
        held.append(list(range(count)) if whole == size else here)
    sizes, value = sharding.shard_shape(shape), x._known()

    def piece(device: Any) -> np.ndarray:
        starts = [h.index(i) * n for h, i, n in zip(held, blocks[device], sizes, strict=True)]
        index: list[Any] = [slice(i, i + n) for i, n in zip(starts, sizes, strict=True)]
        return value[(*index, ...)]

    contents, block = list(map(piece, sharding._local_devices)), x.aval.update(sizes)
    pieces = [ConcreteArray(block, block, None, part) for part in contents]
    return _assemble(tuple(shape), sharding, pieces, contents)


@overload
def make_array_from_process_local_data(
    sharding: Any, local_data: Untyped, global_shape: Any = None
) -> PyTree: ...
@overload
def make_array_from_process_local_data(
    sharding: Any, local_data: ArrayLike, global_shape: Any = None
) -> Array: ...
@overload
def make_array_from_process_local_data(
    sharding: Any, local_data: PyTree, global_shape: Any = None
) -> PyTree: ...
def make_array_from_process_local_data(
    sharding: Any, local_data: Any, global_shape: Any = None
) -> Any:
    """Arrays of which each process supplies the blocks that its devices hold, joined in order.

    Args:
        sharding, global_shape: tree prefixes of `local_data`. The shape is inferred if it is left
            out. Along an axis where the data has the given size, it is taken to be the whole.
        local_data: a pytree of this process's blocks.

    Returns:
        A pytree like `local_data`, of arrays that span the processes.
    """
    leaves, treedef = tree.flatten(local_data)
    is_shape = lambda x: (
        x is None
        or (isinstance(x, (tuple, list)) and all(n is None or hasattr(n, "__index__") for n in x))
    )
    shardings = map(as_sharding, tree.broadcast_prefix(sharding, treedef, "sharding"))
    shapes = tree.broadcast_prefix(global_shape, treedef, "global_shape", is_shape)
    return treedef.unflatten(list(map(_from_local_data, shardings, leaves, shapes)))


def _local_mesh(mesh: Mesh) -> Mesh:
    box = box_of(np.reshape(list(map(is_local, mesh.devices.flat)), mesh.axis_sizes))
    if box is None:
        raise ValueError(
            f"This process's devices do not form a box in {mesh}. Build the mesh with "
            "contiguous_submeshes=True, or the array with make_array_from_callback."
        )
    return mesh.update(devices=mesh.devices[box])


def _on_mesh(x: Any, spec: PartitionSpec, old: Mesh, new: Mesh) -> Array:
    """Lay `x` out over `old`, and take its local blocks as those of an array on `new`."""
    source, target = NamedSharding(old, spec), NamedSharding(new, spec)
    laid_out: Array = device_put(x, source)
    if old is new:
        return laid_out
    if not isinstance(laid_out, ConcreteArray):
        raise TypeError(
            "A traced array cannot change between host-local and global. Convert it outside the "
            "transformed function."
        )
    sizes = zip(source.shard_shape(laid_out.shape), target._axes(laid_out.ndim), strict=True)
    shape = tuple(size * new._count(names) for size, names in sizes)
    pieces = list(_in_default_layout(laid_out)._local_pieces().values())
    # If `x` was in place, donating the result must not delete it.
    was_in_place = isinstance(x, ConcreteArray) and x._buffer is laid_out._buffer
    return _assemble(shape, target, pieces, [p._buffer for p in pieces], copy=was_in_place)


def _with_specs(values: PyTree, pspecs: PyTree) -> Iterator[tuple[Any, PartitionSpec]]:
    leaves, treedef = tree.flatten(values)
    for x, spec in zip(leaves, tree.broadcast_prefix(pspecs, treedef, "pspecs"), strict=True):
        if not isinstance(spec, PartitionSpec):
            raise ValueError(f"pspecs holds PartitionSpecs, such as P() for copies; got {spec!r}.")
        yield x, spec


def host_local_array_to_global_array(
    local_inputs: PyTree, global_mesh: Mesh, pspecs: PyTree
) -> PyTree:
    """Join each process's arrays into arrays that span the processes. No data leaves a process.

    Args:
        local_inputs: a pytree of this process's parts. Processes that hold the same part must pass
            the same values. An array that spans processes already stays as it is.
        global_mesh: a mesh in which this process's devices form a box.
        pspecs: a tree prefix of `PartitionSpec`s.

    Returns:
        A pytree like `local_inputs`, of arrays on `global_mesh`.
    """
    here = _local_mesh(global_mesh)
    is_global = lambda x: isinstance(x, ConcreteArray) and not x.is_fully_addressable
    pairs = _with_specs(local_inputs, pspecs)
    results = [x if is_global(x) else _on_mesh(x, spec, here, global_mesh) for x, spec in pairs]
    return tree.structure(local_inputs).unflatten(results)


def global_array_to_host_local_array(
    global_inputs: PyTree, global_mesh: Mesh, pspecs: PyTree
) -> PyTree:
    """This process's part of each array, as an array on its own devices.

    Args:
        global_inputs: a pytree of arrays. One that is all in this process stays as it is.
        global_mesh: a mesh in which this process's devices form a box.
        pspecs: a tree prefix of `PartitionSpec`s. An array that is laid out otherwise is resharded,
            which every process must do.

    Returns:
        A pytree like `global_inputs`.
    """
    here = _local_mesh(global_mesh)
    is_here = lambda x: isinstance(x, ConcreteArray) and x.is_fully_addressable
    pairs = _with_specs(global_inputs, pspecs)
    results = [x if is_here(x) else _on_mesh(x, spec, global_mesh, here) for x, spec in pairs]
    return tree.structure(global_inputs).unflatten(results)
