"""The types of values in a jaxpr."""

import math
import operator
import os
import threading
import weakref
from collections.abc import Hashable
from typing import Any, NamedTuple

from xlafront._src.base.caches import Cache
from xlafront._src.base.tracebacks import with_line
from xlafront._src.values import dtypes
from xlafront._src.values.dtypes import DType, DTypeLike
from xlafront._src.values.layouts import Format, Layout, split_format
from xlafront._src.values.memories import DEVICE, Space
from xlafront._src.values.mesh import AxisNames
from xlafront._src.values.sharding import NamedSharding
from xlafront._src.values.sizes.dims import Dim, as_size
from xlafront._src.values.tilings import Tiling, as_shown, axes_of, tiling_for

Shape = tuple[int, ...]
INVARIANT: frozenset[Hashable] = frozenset()

_MAX_BYTES = 2**62  # XLA aborts the process when a buffer's size overflows an int64.
_alive: "weakref.WeakValueDictionary[Any, ShapedArray]" = weakref.WeakValueDictionary()
_recent: "Cache[Any, ShapedArray]" = Cache(8192)
_MAX_AXES = 64  # NumPy's limit.
_interning = threading.RLock()
if hasattr(os, "register_at_fork"):  # A child must not inherit the lock from another thread.
    _release = _interning.release
    os.register_at_fork(
        before=_interning.acquire, after_in_parent=_release, after_in_child=_release
    )


class ManualAxisType(NamedTuple):
    """Under `shard_map`, the mesh axes along which a value is `varying`. The others are empty."""

    varying: frozenset[Hashable]
    unreduced: frozenset[Hashable] = frozenset()
    reduced: frozenset[Hashable] = frozenset()


class ShapedArray:
    """The type of an array. Types are interned, so they compare and hash by identity.

    Attributes:
        weak_type: the value came from Python scalars, and adopts the dtype of what it meets.
        vma: the manual mesh axes along which the value varies from device to device.
        tiling: how explicit mesh axes split it, or None. A wrong one costs time, never a result.
        memory: the kind of memory that holds it.
        kind: NumPy's kind letter; "k" for keys, "0" for float0 and "r" for refs.
        mlir: the type's spelling in StableHLO.
        is_symbolic: one of its sizes is a `Dim`.
    """

    __slots__ = (
        *("__weakref__", "dtype", "is_symbolic", "kind", "memory", "mlir", "ndim", "shape"),
        *("size", "storage", "tiling", "vma", "weak_type"),
    )
    shape: Shape
    dtype: DType
    weak_type: bool
    vma: frozenset[Hashable]
    tiling: Tiling | None
    memory: str
    ndim: int
    size: int
    kind: str
    storage: Any
    mlir: str
    is_symbolic: bool

    def __new__(
        cls,
        shape: Shape,
        dtype: DTypeLike,
        weak_type: bool = False,
        vma: frozenset[Hashable] = INVARIANT,
        tiling: Tiling | None = None,
        memory: str = DEVICE,
    ) -> Any:
        key = (cls, tuple(shape), dtype, weak_type, vma, tiling, memory)
        return _recent.get(key) or _recent.put(key, cls._intern(*key[1:]))

    @classmethod
    def _intern(
        cls,
        shape: Shape,
        dtype: DTypeLike,
        weak_type: bool,
        vma: frozenset[Hashable],
        tiling: Tiling | None,
        memory: str,
    ) -> "ShapedArray":
        shape, dtype = as_shape(shape), dtypes.as_dtype(dtype)
        kind = dtypes.KINDS[dtype]
        weak_type = bool(weak_type) and kind in "iufc"
        known = [size for size in shape if type(size) is int]
        if any(size < 0 for size in shape):
            raise TypeError(f"The sizes in a shape cannot be negative, got {shape}.")
        if len(shape) > _MAX_AXES:
            raise ValueError(f"An array can have {_MAX_AXES} axes at most, got {len(shape)}.")
        if math.prod(size or 1 for size in known) * max(dtype.itemsize, 1) > _MAX_BYTES:
            raise ValueError(f"An array of shape {shape} is too large to address.")
        with _interning:
            self = _alive.get(key := (cls, shape, dtype, weak_type, vma, tiling, memory))
            if self is None:
                self = object.__new__(cls)
                self.shape, self.dtype, self.weak_type, self.vma = shape, dtype, weak_type, vma
                self.ndim, self.size = len(shape), math.prod(shape)
                self.tiling, self.memory = tiling, memory
                self.is_symbolic = len(known) < len(shape)
                self._describe(kind)
                _alive[key] = self
        return self

    def _describe(self, kind: str) -> None:
        self.kind, self.storage = kind, dtypes.storage_dtype(self.dtype)
        sizes = "".join("?x" if type(size) is Dim else f"{size}x" for size in self.shape)
        self.mlir = f"tensor<{sizes}{dtypes.MLIR_NAMES[self.dtype]}>"

    def update(
        self,
        shape: Shape | None = None,
        dtype: DTypeLike = None,
        weak_type: bool | None = None,
        vma: frozenset[Hashable] | None = None,
        memory: str | None = None,
    ) -> "ShapedArray":
        """A new shape comes without a tiling."""
        return type(self)(
            self.shape if shape is None else shape,
            self.dtype if dtype is None else dtype,
            self.weak_type if weak_type is None else weak_type,
            self.vma if vma is None else vma,
            self.tiling if shape is None else None,
            memory or self.memory,
        )

    def matches(self, other: "ShapedArray") -> bool:
        """Whether the two have one representation, whatever their weakness and their place."""
        return self is other or (
            self.shape == other.shape and self.dtype == other.dtype and self.kind == other.kind
        )

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def sharding(self) -> NamedSharding:
        return as_shown(self.tiling, self.ndim)

    @property
    def manual_axis_type(self) -> ManualAxisType:
        return ManualAxisType(self.vma)

    @property
    def memory_space(self) -> Space:
        return Space.Device if self.memory == DEVICE else Space.Host

    def str_short(self, short_dtypes: bool = False) -> str:
        name = "float0" if self.kind == "0" else self.dtype.name
        if short_dtypes and self.kind != "0":
            for long in ("uint", "int", "float", "complex"):
                name = name.replace(long, long[0])
        varying = f"{{{','.join(sorted(map(str, self.vma)))}}}" if self.vma else ""
        sizes = map(_size_text, self.shape, axes_of(self.tiling, self.ndim))
        return f"{name}{'<host>' * (self.memory != DEVICE)}[{','.join(sizes)}]{varying}"

    def __str__(self) -> str:
        return self.str_short()

    def __repr__(self) -> str:
        return f"ShapedArray({self}{', weak_type=True' if self.weak_type else ''})"

    def __reduce__(self) -> Any:
        return type(self), (
            self.shape,
            self.dtype,
            self.weak_type,
            self.vma,
            self.tiling,
            self.memory,
        )


def _size_text(size: int, names: AxisNames) -> str:
    text = ",".join(map(str, names))
    return f"{size}@({text})" if len(names) > 1 else f"{size}@{text}" if names else str(size)


class RefType(ShapedArray):
    """The type of a mutable cell that holds an array of this shape and dtype."""

    __slots__ = ()

    def _describe(self, kind: str) -> None:
        # Reads and writes are gone before lowering; a ref that is merely passed along is a dummy.
        self.kind, self.storage, self.mlir = "r", dtypes.bool_, "tensor<i1>"

    @property
    def contents(self) -> ShapedArray:
        return ShapedArray(self.shape, self.dtype, self.weak_type, self.vma, self.tiling)

    def str_short(self, short_dtypes: bool = False) -> str:
        return f"Ref{{{self.contents.str_short(short_dtypes)}}}"

    def __repr__(self) -> str:
        return self.str_short()


def tangent_type(aval: ShapedArray) -> ShapedArray:
    """The type of a value's tangents and cotangents."""
    if aval.kind in "fc":
        return aval
    return ShapedArray(aval.shape, dtypes.float0, False, aval.vma, aval.tiling)


def with_tiling(aval: ShapedArray, tiling: Tiling | None) -> ShapedArray:
    if aval.tiling is tiling:
        return aval
    return type(aval)(aval.shape, aval.dtype, aval.weak_type, aval.vma, tiling, aval.memory)


def with_axis(aval: ShapedArray, axis: int, size: int, along: Tiling | None = None) -> ShapedArray:
    """`along` is the tiling of the new axis alone."""
    result = aval.update((*aval.shape[:axis], size, *aval.shape[axis:]))
    if (some := aval.tiling or along) is None:
        return result
    axes = list(axes_of(aval.tiling, aval.ndim))
    axes.insert(axis, axes_of(along, 1)[0])
    return with_tiling(result, tiling_for(some.mesh, axes, result.shape))


def without_axis(aval: ShapedArray, axis: int) -> ShapedArray:
    result = aval.update(aval.shape[:axis] + aval.shape[axis + 1 :])
    if aval.tiling is None:
        return result
    mesh, axes = aval.tiling
    return with_tiling(result, tiling_for(mesh, axes[:axis] + axes[axis + 1 :], result.shape))


def tiling_along(aval: ShapedArray, axis: int) -> Tiling | None:
    """The tiling of one axis alone."""
    tiling = aval.tiling
    return tiling and tiling_for(tiling.mesh, [tiling.axes[axis]], [aval.shape[axis]])


def as_shape(shape: Any) -> Shape:
    """A shape from a size or a sequence of them."""
    is_sequence = type(shape) is tuple or getattr(shape, "ndim", hasattr(shape, "__getitem__"))
    sizes = shape if is_sequence else (shape,)
    try:
        return tuple(map(operator.index, sizes))
    except TypeError:
        pass
    try:
        return tuple(map(as_size, sizes))
    except TypeError as error:
        raise TypeError(f"A shape must be concrete integers, got {shape!r}. {error}") from None


def as_axis(axis: Any, ndim: int) -> int:
    """A non-negative axis from one that may count from the end."""
    axis = operator.index(axis)
    if not -ndim <= axis < ndim:
        valid = f"Its axes are {-ndim} to {ndim - 1}." if ndim else "A scalar has no axes."
        raise with_line(
            ValueError(f"axis {axis} is out of bounds for an array of dimension {ndim}. {valid}")
        )
    return axis % ndim


def as_axes(axes: Any, ndim: int) -> tuple[int, ...]:
    """Distinct non-negative axes from one axis or a sequence of them. `None` means all."""
    if axes is None:
        return tuple(range(ndim))
    if type(axes) is int:
        return (as_axis(axes, ndim),)
    found = tuple(as_axis(axis, ndim) for axis in as_shape(axes))
    if len(set(found)) < len(found):
        raise ValueError(f"An axis is repeated in {axes}.")
    return found


class ShapeDtypeStruct:
    """Stands for an array where only its shape, dtype and sharding matter.

    Args:
        shape, dtype: of the array.
        sharding: its sharding or its `Format`, if that matters.
        weak_type: whether it adopts another operand's dtype, as a Python scalar does.
    """

    __slots__ = ("_format", "dtype", "shape", "sharding", "weak_type")

    def __init__(
        self, shape: Any, dtype: DTypeLike, *, sharding: Any = None, weak_type: bool = False
    ) -> None:
        if dtype is None:
            raise ValueError("ShapeDtypeStruct needs a dtype.")
        self.shape, self.dtype = tuple(shape), dtypes.as_dtype(dtype)
        layout, self.sharding = split_format(sharding)
        self.weak_type = weak_type
        if layout is Layout.AUTO:
            raise TypeError("An array cannot have Layout.AUTO. Give it to the in_shardings of jit.")
        if layout is not None:
            self._format = sharding

    @property
    def _layout(self) -> Any:
        return self._format.layout if hasattr(self, "_format") else None

    @property
    def format(self) -> Format:
        return Format(self._layout, self.sharding)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @classmethod
    def like(cls, x: Any) -> "ShapeDtypeStruct":
        """The shape, dtype, weakness and sharding of an array, which may be traced."""
        aval = getattr(x, "aval", x)
        sharding = getattr(x, "sharding", aval.sharding if getattr(aval, "tiling", None) else None)
        weak_type = getattr(aval, "weak_type", False)
        return cls(x.shape, x.dtype, sharding=sharding, weak_type=weak_type)

    def update(self, **changes: Any) -> "ShapeDtypeStruct":
        fields = {name: getattr(self, name) for name in self.__slots__[1:]}
        return ShapeDtypeStruct(
            **fields | {"sharding": getattr(self, "_format", self.sharding)} | changes
        )

    def _fields(self) -> tuple[Any, ...]:
        return self.shape, self.dtype, self.sharding, self.weak_type, self._layout

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ShapeDtypeStruct) and self._fields() == other._fields()

    def __hash__(self) -> int:
        return hash(self._fields())

    def __repr__(self) -> str:
        extras = f", sharding={self.sharding}" if self.sharding is not None else ""
        extras += ", weak_type=True" if self.weak_type else ""
        return f"ShapeDtypeStruct(shape={self.shape}, dtype={self.dtype.name}{extras})"


INDEX = ShapedArray((), dtypes.int32)  # Of loop counters, and of numbers for devices and runs.
FLAG = ShapedArray((), dtypes.bool_)
