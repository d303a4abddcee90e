"""Meshes of devices with named axes, and the specs that map an array's axes onto them."""

import collections
import enum
import functools
import math
import threading
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from xlafront._src.base.config import local, set_locally
from xlafront._src.runtime import devices as runtime, xla

# Released pickles look for this function here.
from xlafront._src.runtime.grids import create_device_mesh as create_device_mesh

AxisNames = tuple[Hashable, ...]

_interned: "weakref.WeakValueDictionary[Any, Any]" = weakref.WeakValueDictionary()
_interning = threading.RLock()
_entered = threading.local()


class Interned:
    """Equal instances are one object, so that dispatch compares and hashes them by identity."""

    @classmethod
    def _instance(cls, key: Any, attributes: Callable[[], dict[str, Any]]) -> Self:
        with _interning:
            self = _interned.get((cls, key))
            if self is None:
                self = object.__new__(cls)
                vars(self).update(attributes())
                _interned[cls, key] = self
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"A {type(self).__name__} is immutable.")

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: Any) -> Self:
        return self


def as_axis_names(names: Any) -> AxisNames:
    """A tuple from no name, one name or several."""
    if names is None:
        return ()
    return tuple(names) if isinstance(names, (tuple, list, set, frozenset)) else (names,)


class AxisType(enum.Enum):
    """Who partitions along a mesh axis: the compiler, the types, or the user in `shard_map`."""

    Auto = enum.auto()
    Explicit = enum.auto()
    Manual = enum.auto()

    def __repr__(self) -> str:
        return self.name


def _named_axes(sizes: Sequence[int], names: Any, types: Any) -> dict[str, Any]:
    names = as_axis_names(names)
    types = (AxisType.Auto,) * len(names) if types is None else as_axis_names(types)
    if not len(sizes) == len(names) == len(types):
        raise ValueError(
            f"A mesh of shape {tuple(sizes)} needs {len(sizes)} axis names and types, got "
            f"{names} and {types}."
        )
    if None in names or len(set(map(str, names))) < len(names):
        raise ValueError(f"The axis names of a mesh must be distinct and not None, got {names}.")
    if not all(isinstance(kind, AxisType) for kind in types):
        raise TypeError(f"axis_types holds members of AxisType, got {types}.")
    if any(size < 1 for size in sizes):
        raise ValueError(f"The sizes of a mesh must be positive, got {tuple(sizes)}.")
    return {"axis_sizes": tuple(map(int, sizes)), "axis_names": names, "axis_types": types}


class BaseMesh(Interned):
    """What meshes with and without devices share."""

    axis_sizes: tuple[int, ...]
    axis_names: AxisNames
    axis_types: tuple[AxisType, ...]
    abstract_device: "AbstractDevice | None" = None
    _devices: tuple[Any, ...] = ()

    @property
    def shape_tuple(self) -> tuple[tuple[Hashable, int], ...]:
        return tuple(zip(self.axis_names, self.axis_sizes, strict=True))

    @property
    def shape(self) -> dict[Hashable, int]:
        return collections.OrderedDict(self.shape_tuple)

    @property
    def size(self) -> int:
        return math.prod(self.axis_sizes) if self.axis_sizes else len(self._devices)

    @property
    def empty(self) -> bool:
        return not self.size

    @functools.cached_property
    def abstract_mesh(self) -> "AbstractMesh":
        return AbstractMesh(self.axis_sizes, self.axis_names, self.axis_types)

    def _axes_of_type(self, kind: AxisType) -> AxisNames:
        pairs = zip(self.axis_names, self.axis_types, strict=True)
        return tuple(name for name, other in pairs if other is kind)

    auto_axes = property(lambda self: self._axes_of_type(AxisType.Auto))
    explicit_axes = property(lambda self: self._axes_of_type(AxisType.Explicit))
    manual_axes = property(lambda self: self._axes_of_type(AxisType.Manual))

    def update(self, *, axis_types: Any = None) -> Self:
        raise NotImplementedError

    def update_axis_types(self, name_to_type: dict[Hashable, AxisType]) -> Self:
        types = map(name_to_type.get, self.axis_names, self.axis_types)
        return self.update(axis_types=tuple(types))

    def _count(self, names: Sequence[Hashable]) -> int:
        """The number of devices along some axes together."""
        return math.prod([self.axis_sizes[self.axis_names.index(name)] for name in names])

    def _groups(self, names: Sequence[Hashable]) -> np.ndarray:
        """Rows of the positions of devices that differ only along `names`, in their order."""
        axes = [self.axis_names.index(name) for name in names]
        grid = np.arange(self.size).reshape(self.axis_sizes)
        return np.moveaxis(grid, axes, range(-len(axes), 0)).reshape(-1, self._count(names))

    def __repr__(self) -> str:
        axes = "".join(f"{name!r}: {size}, " for name, size in self.shape_tuple)
        return f"{type(self).__name__}({axes}axis_types={self.axis_types})"


def _fields(mesh: BaseMesh, **changes: Any) -> dict[str, Any]:
    return {name: getattr(mesh, name) if x is None else x for name, x in changes.items()}


class AbstractDevice(NamedTuple):
    """A kind of device that need not be here. Only its `platform` has an effect."""

    device_kind: str
    num_cores: int | None
    platform: str


class AbstractMesh(BaseMesh):
    """A mesh's axes without its devices, which come from the operands.

    Args:
        axis_sizes, axis_names: a size and a distinct name for each axis.
        axis_types: an `AxisType` for each axis; by default `Auto`.
        abstract_device: while the mesh is the current one, `lower` writes for its platform.
    """

    def __new__(
        cls,
        axis_sizes: Sequence[int],
        axis_names: Any,
        axis_types: Any = None,
        *,
        abstract_device: AbstractDevice | None = None,
    ) -> Self:
        axes = _named_axes(axis_sizes, axis_names, axis_types) | {
            "abstract_device": abstract_device
        }
        return cls._instance(tuple(axes.values()), lambda: axes)

    def update(
        self, axis_sizes: Any = None, axis_names: Any = None, axis_types: Any = None, **changes: Any
    ) -> Self:
        fields = _fields(self, axis_sizes=axis_sizes, axis_names=axis_names, axis_types=axis_types)
        fields["abstract_device"] = self.abstract_device
        return type(self)(**fields | changes)

    def __reduce__(self) -> Any:
        make = functools.partial(type(self), abstract_device=self.abstract_device)
        return make, (self.axis_sizes, self.axis_names, self.axis_types)


class Mesh(BaseMesh):
    """An array of devices with a name for each axis. `with mesh:` makes it the current mesh.

    Args:
        devices: an array or nested lists of distinct devices of one platform.
        axis_names: a distinct name for each of its axes.
        axis_types: an `AxisType` for each axis; by default `Auto`.

    Example:
        >>> grid = np.reshape(xf.devices()[:4], (2, 2))  # With four devices or more.
        >>> dict(xf.sharding.Mesh(grid, ("data", "model")).shape)
        {'data': 2, 'model': 2}
    """

    devices: np.ndarray

    def __new__(cls, devices: Any, axis_names: Any, axis_types: Any = None) -> Self:
        grid = np.array(devices, object)
        grid.flags.writeable = False
        flat = () if grid.shape == () and grid.item() is None else tuple(grid.flat)
        if not all(isinstance(device, xla.Device) for device in flat):
            raise TypeError(f"A Mesh is made of devices, got {devices!r:.80}.")
        if len(set(flat)) < len(flat) or len({device.client for device in flat}) > 1:
            raise ValueError(f"A mesh needs distinct devices of one platform, got {list(flat)}.")
        axes = _named_axes(grid.shape, axis_names, axis_types)
        key = (flat, *axes.values())
        return cls._instance(key, lambda: axes | {"devices": grid, "_devices": flat})

    def update(self, devices: Any = None, axis_names: Any = None, axis_types: Any = None) -> Self:
        fields = _fields(self, devices=devices, axis_names=axis_names, axis_types=axis_types)
        return type(self)(**fields)

    @property
    def is_scalar(self) -> bool:
        """Whether it is one device, with no axes."""
        return self.size == 1 and not self.axis_names

    @property
    def local_mesh(self) -> Self:
        """The block of this process's devices, with the same axes."""
        if not self._devices:
            return self
        is_local = np.reshape(list(map(runtime.is_local, self._devices)), self.axis_sizes)
        block = tuple(
            slice(min(at, default=0), max(at, default=-1) + 1) for at in is_local.nonzero()
        )
        if not is_local.any() or not is_local[block].all():
            raise ValueError(f"The devices of this process do not form one block of {self}.")
        return self.update(devices=self.devices[block])

    @property
    def device_ids(self) -> np.ndarray:
        return np.reshape([device.id for device in self._devices], self.axis_sizes)

    @property
    def local_devices(self) -> list[Any]:
        return [device for device in self._devices if runtime.is_local(device)]

    @property
    def is_multi_process(self) -> bool:
        return len({device.process_index for device in self._devices}) > 1

    def __enter__(self) -> Self:
        vars(_entered).setdefault("stack", []).append(use_abstract_mesh(self))
        return self

    def __exit__(self, *exception: object) -> None:
        _entered.stack.pop().__exit__()


def make_mesh(
    axis_sizes: Sequence[int],
    axis_names: Sequence[str],
    axis_types: tuple[AxisType, ...] | None = None,
    *,
    devices: Sequence[Any] | None = None,
) -> Mesh:
    """Make a mesh of the first devices, in their order.

    Args:
        axis_sizes, axis_names: a size and a distinct name for each axis.
        axis_types: an `AxisType` for each axis. The default is `Explicit`.
        devices: those to take from; by default all. There must be enough.

    Returns:
        A `Mesh`.

    Example:
        >>> mesh = xf.make_mesh((4, 2), ("data", "model"))  # With eight devices or more.
        >>> mesh.size, mesh.shape["data"]
        (8, 4)
    """
    devices = runtime.devices() if devices is None else list(devices)
    if axis_types is None:
        axis_types = (AxisType.Explicit,) * len(axis_sizes)
    size = AbstractMesh(axis_sizes, axis_names, axis_types).size or 1
    if size > len(devices):
        raise ValueError(
            f"A mesh of shape {tuple(axis_sizes)} needs {size} devices, but there are "
            f"{len(devices)}. For virtual ones, start with config.update('jax_num_cpu_devices', "
            f"{size})."
        )
    return Mesh(np.array(devices[:size], object).reshape(axis_sizes), axis_names, axis_types)


class use_abstract_mesh:
    """Context manager: choose the mesh that specs and types refer to, and place nothing on it.

    Args:
        mesh: an `AbstractMesh`. If the current mesh has the same axes, it lends its devices.
    """

    _is_home = False

    def __init__(self, mesh: BaseMesh | None) -> None:
        if mesh is not None and not isinstance(mesh, BaseMesh):
            raise TypeError(f"{type(self).__name__} expects a Mesh, got {mesh!r:.60}.")
        now = local.settings
        self._previous = {"mesh": now.mesh, "mesh_is_home": now.mesh_is_home}
        is_home = self._is_home
        if mesh is None or mesh.empty:
            mesh, is_home = None, False
        elif not mesh._devices and now.mesh and now.mesh.shape_tuple == mesh.shape_tuple:
            mesh, is_home = now.mesh.update(axis_types=mesh.axis_types), now.mesh_is_home
        set_locally(mesh=mesh, mesh_is_home=is_home)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        set_locally(**self._previous)


class set_mesh(use_abstract_mesh):
    """Choose the current mesh, in this thread.

    Bare `PartitionSpec`s refer to it, and new arrays are whole on each of its devices. As a context
    manager, it restores the previous mesh at the end of the block.

    Args:
        mesh: a `Mesh` or an `AbstractMesh`, or None for no mesh.

    Example:
        >>> with xf.set_mesh(xf.make_mesh((2,), ("x",))):  # With two devices or more.
        ...     x = xf.device_put(xnp.arange(4), xf.P("x"))
        >>> print(x.addressable_shards[1].data)
        [2 3]
    """

    _is_home = True


def get_mesh() -> Mesh:
    """The current mesh, or an empty one."""
    mesh = local.settings.mesh
    return mesh if isinstance(mesh, Mesh) else Mesh(None, ())


def get_abstract_mesh() -> AbstractMesh:
    """The axes of the current mesh. Those of an enclosing `shard_map` are `Manual`."""
    return (local.settings.mesh or get_mesh()).abstract_mesh


class _Unconstrained(enum.Enum):
    UNCONSTRAINED = enum.auto()

    def __repr__(self) -> str:
        return self.name


UNCONSTRAINED: Any = _Unconstrained.UNCONSTRAINED


class PartitionSpec:
    """For each axis of an array, the mesh axes that split it: none, one, or a tuple of them.

    In a constraint, `UNCONSTRAINED` leaves an axis to the compiler.

    Args:
        *partitions: for each leading axis of the array, None, a mesh axis's name, or a tuple of
            names with the slowest first. Further axes stay whole.

    Example:
        >>> mesh = xf.make_mesh((2, 2), ("x", "y"))  # With four devices or more.
        >>> xf.NamedSharding(mesh, xf.P(None, ("x", "y"))).shard_shape((8, 8))
        (8, 2)
    """

    __slots__ = ("partitions",)
    UNCONSTRAINED = UNCONSTRAINED

    def __init__(self, *partitions: Any) -> None:
        groups = map(as_axis_names, partitions)
        self.partitions = tuple([g if len(g) > 1 else g[0] if g else None for g in groups])

    def update(self, partitions: Sequence[Any] | None = None) -> "PartitionSpec":
        return self if partitions is None else PartitionSpec(*partitions)

    def index(self, value: Any) -> int:
        return self.partitions.index(value)

    def count(self, value: Any) -> int:
        return self.partitions.count(value)

    def __getitem__(self, index: Any) -> Any:
        return self.partitions[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.partitions)

    def __len__(self) -> int:
        return len(self.partitions)

    def __add__(self, other: Any) -> "PartitionSpec":
        return PartitionSpec(*self, *other)

    def __radd__(self, other: Any) -> "PartitionSpec":
        return PartitionSpec(*other, *self)

    def _trimmed(self) -> tuple[Any, ...]:
        count = max([i + 1 for i, entry in enumerate(self) if entry is not None], default=0)
        return self.partitions[:count]

    def __eq__(self, other: object) -> bool:
        """Trailing Nones say nothing, and so do not count."""
        return isinstance(other, PartitionSpec) and self._trimmed() == other._trimmed()

    def __hash__(self) -> int:
        return hash(self._trimmed())

    def __reduce__(self) -> Any:
        return PartitionSpec, self.partitions

    def __repr__(self) -> str:
        return f"P{self.partitions!r}"


def check_spec(spec: Any, mesh: BaseMesh) -> None:
    """A spec names only the mesh's axes, each at most once."""
    if not isinstance(spec, PartitionSpec):
        raise TypeError(f"Expected a PartitionSpec, got {spec!r:.60}.")
    names = [name for entry in spec if entry is not UNCONSTRAINED for name in as_axis_names(entry)]
    for name in names:
        if name not in mesh.axis_names:
            raise ValueError(f"{spec} names the axis {name!r}, which is not in {mesh}.")
        if names.count(name) > 1:
            raise ValueError(f"{spec} uses the mesh axis {name!r} more than once.")


def axes_per_dimension(spec: PartitionSpec, ndim: int) -> tuple[AxisNames, ...]:
    """The mesh axes that split each of an array's `ndim` axes."""
    if any(entry is not None for entry in spec[ndim:]):
        raise ValueError(
            f"{spec} has {len(spec)} entries, but the array has rank {ndim}. Give at most one "
            "entry per axis."
        )
    groups = [() if entry is UNCONSTRAINED else as_axis_names(entry) for entry in spec[:ndim]]
    return (*groups, *[()] * (ndim - len(groups)))
