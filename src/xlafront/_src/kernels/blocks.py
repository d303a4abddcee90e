"""Which block of an array a kernel sees at each point of its grid."""

import dataclasses
import enum
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from xlafront._src.ops.index.dynamic_slicing import dynamic_slice, dynamic_update_slice
from xlafront._src.ops.shape.shapes import reshape
from xlafront._src.ops.shape.slicing import pad, slice as slice_array
from xlafront._src.values.array import Array
from xlafront._src.values.convert import literal
from xlafront._src.values.dtypes import DTypeLike
from xlafront._src.values.types import Shape, ShapeDtypeStruct


class MemorySpace(enum.Enum):
    """Where a back end would keep a block. Call it with a shape and a dtype for scratch."""

    ANY = enum.auto()
    HBM = enum.auto()
    VMEM = enum.auto()
    SMEM = enum.auto()

    def __call__(self, shape: Sequence[int], dtype: DTypeLike) -> ShapeDtypeStruct:
        return ShapeDtypeStruct(shape, dtype)


@dataclasses.dataclass(frozen=True)
class Blocked:
    """An axis of a block, for which the index map counts blocks. An integer means the same."""

    block_size: int


@dataclasses.dataclass(frozen=True)
class Element:
    """An axis of a block, for which the index map counts elements of the array with `padding`."""

    block_size: int
    padding: tuple[int, int] = (0, 0)


@dataclasses.dataclass(frozen=True)
class Squeezed:
    """An axis of size one that the kernel does not see. None means the same."""


BlockDim = Blocked | Element | Squeezed


@dataclasses.dataclass(frozen=True)
class Buffered:
    """A `pipeline_mode`: how many blocks a native back end would keep in flight."""

    buffer_count: int | tuple[int, int]
    use_lookahead: bool = False


@dataclasses.dataclass(frozen=True)
class BlockSpec:
    """How an array is cut into blocks.

    Attributes:
        block_shape: for each axis an integer, None, or a `BlockDim`. By default, the whole array.
        index_map: from the indices of the grid to those of a block. By default, all zeros.
        pipeline_mode, memory_space: hints for a native back end, which change no result.
    """

    block_shape: Sequence[BlockDim | int | None] | None = None
    index_map: Callable[..., Any] | None = None
    pipeline_mode: object = None
    memory_space: object = dataclasses.field(default=None, kw_only=True)


no_block_spec = BlockSpec()


@dataclasses.dataclass(frozen=True)
class GridSpec:
    """The arguments of `pallas_call` with these names, as one object."""

    grid: Any = ()
    in_specs: Any = no_block_spec
    out_specs: Any = no_block_spec
    scratch_shapes: Any = ()
    num_scalar_prefetch: int = dataclasses.field(default=0, kw_only=True)


def PrefetchScalarGridSpec(
    num_scalar_prefetch: int,
    grid: Any = (),
    in_specs: Any = no_block_spec,
    out_specs: Any = no_block_spec,
    scratch_shapes: Any = (),
) -> GridSpec:
    """A `GridSpec` whose first operands go whole to the kernel, and to the index maps as well."""
    return GridSpec(
        grid, in_specs, out_specs, scratch_shapes, num_scalar_prefetch=num_scalar_prefetch
    )


class _Axis(NamedTuple):
    """Blocks have `size` elements, and begin at `step` times their index in the padded array."""

    size: int
    step: int
    padding: tuple[int, int]
    is_seen: bool = True


def _axis(dimension: BlockDim | int | None, length: int) -> _Axis:
    if dimension is None or isinstance(dimension, Squeezed):
        return _Axis(1, 1, (0, 0), is_seen=False)
    size = operator.index(getattr(dimension, "block_size", dimension))  # type: ignore[arg-type]
    if size < 1 and size != length:
        raise ValueError(f"the sizes of a block must be positive, got {size}")
    if isinstance(dimension, Element):  # A block may begin at the last element.
        return _Axis(size, 1, (dimension.padding[0], dimension.padding[1] + size - 1))
    return _Axis(size, size, (0, -length % (size or 1)))


class Blocks:
    """The blocks of one array. It is padded with zeros, so that those at its edges are complete."""

    def __init__(self, spec: BlockSpec | None, shape: Shape, name: str) -> None:
        spec = no_block_spec if spec is None else spec
        if not isinstance(spec, BlockSpec):
            raise TypeError(f"The spec of {name} must be a BlockSpec, got {spec!r:.60}.")
        dimensions = shape if spec.block_shape is None else tuple(spec.block_shape)
        try:
            if len(dimensions) != len(shape):
                raise ValueError(f"the array has {len(shape)} axes")
            self._axes = list(map(_axis, dimensions, shape))
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"The block shape {dimensions} does not suit {name}: {error}."
            ) from None
        self._shape, self._index_map, self._name = shape, spec.index_map, name
        self._margins = [axis.padding for axis in self._axes]

    def share_array(self, other: "Blocks") -> None:
        """Give both the same margins, so that they can cut one padded array."""
        pairs = zip(self._margins, other._margins, strict=True)
        self._margins = other._margins = [(max(a[0], b[0]), max(a[1], b[1])) for a, b in pairs]

    def padded(self, x: Array) -> Array:
        widths = [(*margins, 0) for margins in self._margins]
        return pad(x, literal(0, x.dtype), widths) if any(map(any, widths)) else x

    def trimmed(self, x: Array) -> Array:
        starts = [before for before, _ in self._margins]
        return slice_array(x, starts, list(map(operator.add, starts, self._shape)))

    def corner(self, arguments: Sequence[Any]) -> list[Any]:
        """Where the block begins, from the arguments of the index map."""
        found = [0] * len(self._axes) if self._index_map is None else self._index_map(*arguments)
        indices = list(found) if isinstance(found, (tuple, list)) else [found]
        if len(indices) != len(self._axes):
            raise ValueError(
                f"The index map of {self._name} must return {len(self._axes)} indices, one for "
                f"each axis of the array, but returns {len(indices)}."
            )
        rows = zip(indices, self._axes, self._margins, strict=True)
        return [index * axis.step + (before - axis.padding[0]) for index, axis, (before, _) in rows]

    def read(self, x: Array, corner: Sequence[Any]) -> Array:
        sizes = [axis.size for axis in self._axes]
        block = dynamic_slice(x, corner, sizes, allow_negative_indices=False)
        return reshape(block, [axis.size for axis in self._axes if axis.is_seen])

    def write(self, x: Array, block: Array, corner: Sequence[Any]) -> Array:
        block = reshape(block, [axis.size for axis in self._axes])
        return dynamic_update_slice(x, block, corner, allow_negative_indices=False)
