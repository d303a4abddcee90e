"""How an array is laid out over devices."""

import functools
import itertools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, Protocol, Self

import numpy as np

from xlafront._src.base import real_jax
from xlafront._src.base.caches import Cache
from xlafront._src.base.config import local
from xlafront._src.runtime import xla
from xlafront._src.runtime.devices import home_device, is_local
from xlafront._src.values.memories import DEVICE, as_memory_kind
from xlafront._src.values.mesh import (
    UNCONSTRAINED,
    AxisNames,
    BaseMesh,
    Interned,
    Mesh,
    PartitionSpec,
    axes_per_dimension,
    check_spec,
)

Slices = tuple[slice, ...]
# For each device, which block it holds along each axis of the array.
Blocks = tuple[tuple[int, ...], ...]

_layouts: Cache[Any, Any] = Cache(4096)


class Contents(Protocol):
    """What this file needs of an array's type. Types have shardings in their turn."""

    shape: tuple[int, ...]
    ndim: int
    storage: Any


def _remembered(method: Any) -> Any:
    @functools.wraps(method)
    def lookup(self: Any, argument: Any) -> Any:
        key = (method, self, argument)
        return _layouts.get(key) or _layouts.put(key, method(self, argument))

    return lookup


class Sharding(Interned):
    """A layout of arrays over devices. Shardings are immutable and hashable."""

    _devices: tuple[Any, ...]
    memory_kind: str

    @property
    def device_set(self) -> set[Any]:
        return set(self._devices)

    @property
    def _is_concrete(self) -> bool:
        """The first thing that the real JAX reads when it makes an array like one of ours."""
        if real_jax.is_loaded():
            raise AttributeError(real_jax.ADVICE)
        return True

    @property
    def num_devices(self) -> int:
        return len(self._devices)

    @functools.cached_property
    def _local_devices(self) -> list[Any]:
        return list(filter(is_local, self._devices))

    @property
    def addressable_devices(self) -> set[Any]:
        return set(self._local_devices)

    @property
    def has_addressable_devices(self) -> bool:
        return bool(self._local_devices)

    @property
    def is_fully_addressable(self) -> bool:
        return len(self._local_devices) == len(self._devices)

    @property
    def is_fully_replicated(self) -> bool:
        return True

    def shard_shape(self, global_shape: Sequence[int]) -> tuple[int, ...]:
        """The shape of the block on each device."""
        return tuple(global_shape)

    def devices_indices_map(self, global_shape: Sequence[int]) -> dict[Any, Slices]:
        """Which part of an array each device holds."""
        return dict(self._indices(tuple(global_shape)))

    def addressable_devices_indices_map(self, global_shape: Sequence[int]) -> dict[Any, Slices]:
        indices = self._indices(tuple(global_shape))
        return {device: indices[device] for device in self._local_devices}

    def is_equivalent_to(self, other: "Sharding", ndim: int) -> bool:
        """Whether both put the same blocks in the same memories."""
        is_there = self._devices == other._devices and self.memory_kind == other.memory_kind
        return is_there and self._blocks(ndim) == other._blocks(ndim)

    def with_memory_kind(self, kind: str | None) -> Self:
        """The same layout in another memory: "device", "pinned_host" or "unpinned_host"."""
        raise NotImplementedError

    def _memory_text(self) -> str:
        return "" if self.memory_kind == DEVICE else f", memory_kind={self.memory_kind}"

    def _blocks(self, ndim: int) -> Blocks:
        return ((0,) * ndim,)

    def _runtime(self, ndim: int) -> Any:
        """jaxlib's form of this sharding."""
        raise NotImplementedError

    @_remembered
    def _indices(self, shape: tuple[int, ...]) -> dict[Any, Slices]:
        if not self._devices:
            raise ValueError(
                f"{self} names no devices, so it cannot say what each holds. The shardings from "
                "typeof and eval_shape are of this kind. Put one on a mesh of devices with "
                "NamedSharding(mesh, sharding.spec)."
            )
        sizes = list(zip(self.shard_shape(shape), shape, strict=True))
        return {
            device: tuple(
                slice(None) if size == whole else slice(i * size, (i + 1) * size)
                for i, (size, whole) in zip(block, sizes, strict=True)
            )
            for device, block in zip(self._devices, self._blocks(len(shape)), strict=True)
        }

    def _upload(self, value: np.ndarray, copy: bool) -> xla.Buffer:
        indices, devices = self._indices(value.shape), self._local_devices
        pieces = [value[(*indices[device], ...)] for device in devices]
        kind = xla.BufferType(value.shape, value.dtype)
        # jaxlib 0.10.2 fails to force a copy of overlapping pieces. None is needed: nobody writes
        # to an array's host value, and XLA does not when it is donated.
        return xla.put(kind, self._runtime(value.ndim), pieces, devices, False)

    def _download(self, buffer: xla.Buffer, aval: Contents) -> np.ndarray:
        if self.is_fully_addressable and xla.ASSEMBLES_SHARDS:
            return xla.fetch(buffer)  # The buffer keeps the result.
        return self._join_pieces(buffer, aval)

    def _join_pieces(self, buffer: xla.Buffer, aval: Contents) -> np.ndarray:
        indices, whole = self._indices(aval.shape), np.empty(aval.shape, aval.storage)
        blocks = dict(zip(self._devices, self._blocks(aval.ndim), strict=True))
        missing = set(blocks.values())
        for device, piece in zip(self._local_devices, xla.pieces_of(buffer), strict=True):
            if blocks[device] in missing:
                missing.remove(blocks[device])
                whole[indices[device]] = xla.fetch(piece)
        if missing:
            raise RuntimeError(
                f"Parts of this {aval} are in other processes. Read its addressable_shards, or "
                "gather it in every process with device_put(x, NamedSharding(mesh, P()))."
            )
        return whole


class SingleDeviceSharding(Sharding):
    """The whole array on one device.

    Args:
        device: one of `devices()`.
        memory_kind: "device", the default; "pinned_host" or "unpinned_host".
    """

    def __new__(cls, device: Any, *, memory_kind: str | None = None) -> Self:
        if not isinstance(device, xla.Device):
            raise TypeError(f"SingleDeviceSharding expects a Device, got {device!r:.60}.")
        kind = as_memory_kind(memory_kind)
        return cls._instance((device, kind), lambda: {"_devices": (device,), "memory_kind": kind})

    def with_memory_kind(self, kind: str | None) -> Self:
        return type(self)(self._devices[0], memory_kind=kind)

    @functools.cached_property
    def _replicated(self) -> Any:
        return xla.runtime_sharding(self._devices, None, self.memory_kind)

    def _runtime(self, ndim: int) -> Any:
        return self._replicated

    def _upload(self, value: np.ndarray, copy: bool) -> xla.Buffer:
        kind = xla.BufferType(value.shape, value.dtype)
        return xla.put(kind, self._replicated, [value], [self._devices[0]], copy)

    def _putter(self, aval: Contents) -> tuple[Any, tuple[Any, ...]]:
        kind = xla.BufferType(aval.shape, aval.storage)
        return xla.putter(kind, self._replicated, [self._devices[0]])

    def _download(self, buffer: xla.Buffer, aval: Contents) -> np.ndarray:
        return xla.fetch(buffer)

    def __repr__(self) -> str:
        return f"SingleDeviceSharding(device={self._devices[0]!r}{self._memory_text()})"


class NamedSharding(Sharding):
    """An array split over the axes of a mesh as `spec` says, and copied along the others.

    Args:
        mesh: a `Mesh`, or an `AbstractMesh`.
        spec: a `PartitionSpec` that uses each mesh axis at most once. An axis of the array must be
            divisible by the number of its parts.
        memory_kind: "device", the default; "pinned_host" or "unpinned_host".

    Example:
        >>> mesh = xf.make_mesh((2,), ("x",))  # With two devices or more.
        >>> x = xf.device_put(xnp.arange(4), xf.NamedSharding(mesh, xf.P("x")))
        >>> print(*[shard.data for shard in x.addressable_shards])
        [0 1] [2 3]
    """

    mesh: Any
    spec: PartitionSpec

    def __new__(
        cls, mesh: BaseMesh, spec: PartitionSpec, *, memory_kind: str | None = None
    ) -> Self:
        if not isinstance(mesh, BaseMesh):
            raise TypeError(f"NamedSharding expects a Mesh, got {mesh!r:.60}.")
        check_spec(spec, mesh)
        kind = as_memory_kind(memory_kind)
        fields = {"mesh": mesh, "spec": spec, "memory_kind": kind, "_devices": mesh._devices}
        return cls._instance((mesh, spec.partitions, kind), lambda: fields)

    def update(self, **changes: Any) -> Self:
        fields = {"mesh": self.mesh, "spec": self.spec, "memory_kind": self.memory_kind}
        return type(self)(**fields | changes)

    def with_memory_kind(self, kind: str | None) -> Self:
        return self if kind == self.memory_kind else self.update(memory_kind=kind)

    @property
    def num_devices(self) -> int:
        return self.mesh.size

    @property
    def replicated_axes(self) -> frozenset[Hashable]:
        """The mesh axes that the spec does not name."""
        return frozenset(self.mesh.axis_names).difference(*self._axes(len(self.spec)))

    @property
    def is_fully_replicated(self) -> bool:
        return all(self.mesh._count(names) == 1 for names in self._axes(len(self.spec)))

    def shard_shape(self, global_shape: Sequence[int]) -> tuple[int, ...]:
        shape = tuple(global_shape)
        counts = list(map(self.mesh._count, self._axes(len(shape))))
        for axis, (size, count) in enumerate(zip(shape, counts, strict=True)):
            if size % count:
                raise ValueError(
                    f"{self.spec} splits axis {axis} of an array of shape {shape} over {count} "
                    f"devices, but {size} is not divisible by {count}. Pad that axis, or leave it "
                    "whole with None."
                )
        return tuple(size // count for size, count in zip(shape, counts, strict=True))

    def _axes(self, ndim: int) -> tuple[AxisNames, ...]:
        return axes_per_dimension(self.spec, ndim)

    @_remembered
    def _blocks(self, ndim: int) -> Blocks:
        table = np.empty((self.mesh.size, ndim), int)
        for axis, names in enumerate(self._axes(ndim)):
            table[self.mesh._groups(names), axis] = range(self.mesh._count(names))
        return tuple(map(tuple, table.tolist()))

    @_remembered
    def _runtime(self, ndim: int) -> Any:
        return xla.runtime_sharding(self._devices, self._hlo(ndim), self.memory_kind)

    def _hlo(self, ndim: int) -> Any:
        if self.is_fully_replicated:
            return xla.replicated()
        mesh, groups = self.mesh, self._axes(ndim)
        used = [mesh.axis_names.index(name) for names in groups for name in names]
        order = used + [axis for axis in range(len(mesh.axis_names)) if axis not in used]
        return xla.tiling(list(map(mesh._count, groups)), mesh.axis_sizes, order)

    def __eq__(self, other: object) -> bool:
        """Equal specs may be spelled differently, so identity is not enough."""
        return type(other) is NamedSharding and self._fields() == other._fields()

    def _fields(self) -> tuple[object, ...]:
        return self.mesh, self.spec, self.memory_kind

    def __hash__(self) -> int:
        return self._hash

    @functools.cached_property
    def _hash(self) -> int:
        return hash(self._fields())

    def __reduce__(self) -> Any:
        return functools.partial(NamedSharding, memory_kind=self.memory_kind), (
            self.mesh,
            self.spec,
        )

    def __repr__(self) -> str:
        return f"NamedSharding(mesh={self.mesh!r}, spec={self.spec!r}{self._memory_text()})"


def as_sharding(where: Any) -> Sharding:
    """A sharding from one, from a device, or from a spec over the current mesh."""
    if isinstance(where, PartitionSpec):
        if local.settings.mesh is None:
            raise ValueError(
                f"{where} needs a mesh. Choose one with set_mesh, or pass a NamedSharding."
            )
        return NamedSharding(local.settings.mesh, where)
    if isinstance(where, xla.Device):
        return SingleDeviceSharding(where)
    if not isinstance(where, Sharding):
        raise TypeError(f"Expected a Sharding, a PartitionSpec or a Device, got {where!r:.60}.")
    return where


def is_open(sharding: Sharding | None) -> bool:
    """Whether the compiler has a say in the layout."""
    if isinstance(sharding, NamedSharding):
        return UNCONSTRAINED in sharding.spec.partitions
    return sharding is None


def _spec_over(mesh: Mesh, blocks: Blocks) -> PartitionSpec:
    """The only spec that could give `blocks`, read from one step along each mesh axis."""
    steps = {
        name: blocks[mesh._groups([name])[0, 1]] for name, size in mesh.shape_tuple if size > 1
    }
    entries = [
        sorted((name for name in steps if steps[name][axis]), key=lambda name: -steps[name][axis])
        for axis in range(len(blocks[0]))
    ]
    while entries and not entries[-1]:
        entries.pop()
    return PartitionSpec(*entries)


def _factorizations(number: int) -> Iterator[tuple[int, ...]]:
    if number == 1:
        yield ()
    for factor in range(2, number + 1):
        if number % factor == 0 and all(factor % smaller for smaller in range(2, factor)):
            yield from ((factor, *rest) for rest in _factorizations(number // factor))


def sharding_with(blocks: Blocks, meshes: Sequence[Mesh]) -> NamedSharding:
    """Name a layout that the compiler chose. One that splits a mesh axis gets a finer mesh."""
    finer = (
        Mesh(meshes[0].devices.reshape(sizes), [f"_{axis}" for axis in range(len(sizes))])
        for sizes in _factorizations(len(blocks))
    )
    for mesh in itertools.chain(meshes, finer):
        try:
            sharding = NamedSharding(mesh, _spec_over(mesh, blocks))
        except ValueError:  # One step along a mesh axis moves along two axes of the array.
            continue
        if sharding._blocks(len(blocks[0])) == blocks:
            return sharding
    raise NotImplementedError(f"No mesh describes the layout {blocks}. Give out_shardings.")


@functools.cache
def home_sharding() -> SingleDeviceSharding:
    return SingleDeviceSharding(home_device())


def make_single_device_sharding(device: xla.Device, *, memory_kind: str | None = None) -> Sharding:
    """The sharding of an array that is whole on `device`, in its memory `memory_kind`."""
    return SingleDeviceSharding(device, memory_kind=memory_kind)


def is_single_device_sharding(sharding: Sharding) -> bool:
    """Whether `sharding` is of the kind that `make_single_device_sharding` makes."""
    return isinstance(sharding, SingleDeviceSharding)
