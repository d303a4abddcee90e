"""`Entries`, the list of coordinates and values on which every format's operations work.

An index that is negative counts from the end. An entry whose index is out of range is padding, and
does not count, whatever its value. Entries with the same index add up.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from xlafront._src.api.staging.compile_time import ensure_compile_time_eval
from xlafront._src.api.staging.composite import composite
from xlafront._src.api.vmap import vmap
from xlafront._src.core.trace import concrete_value
from xlafront._src.extend.sparse.base import BatchedFormat
from xlafront._src.library.numpy.conversion import asarray
from xlafront._src.library.numpy.creation import zeros
from xlafront._src.ops.index.index_maps import as_index, index_dtype, index_vectors
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.shape.broadcasting import broadcast_shapes, broadcast_to, filled
from xlafront._src.ops.shape.creation import broadcasted_iota, iota
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import scalar_like
from xlafront._src.values.dtypes import DType, DTypeLike
from xlafront._src.values.types import Shape, ShapedArray


class Entries(BatchedFormat):
    """`data` is `(*batch, nse, *dense)` and `indices` is `(*batch, nse, n_sparse)`.

    Either may have size one along a batch axis, and then serves every position on it.
    """

    _arrays = ("data", "indices")

    def __init__(
        self,
        args: Sequence[ArrayLike],
        *,
        shape: Sequence[int],
        indices_sorted: bool = False,
        unique_indices: bool = False,
    ) -> None:
        super().__init__(args, shape=shape)
        self.data, self.indices = map(asarray, args)
        self.indices_sorted, self.unique_indices = bool(indices_sorted), bool(unique_indices)
        self._check()

    @property
    def n_batch(self) -> int:
        """The number of leading axes along which there are separate sets of entries."""
        return self.indices.ndim - 2

    def _check(self) -> None:
        self._require(self.indices.ndim >= 2, "the indices must end with the axes (nse, n_sparse)")
        self._check_buffers(self.indices.shape[-1])


E = TypeVar("E", bound=Entries)


def split_shape(shape: Shape, n_batch: int, n_dense: int) -> tuple[Shape, Shape, Shape]:
    """The sizes of the batch axes, the sparse ones and the dense ones."""
    if min(n_batch, n_dense) < 0 or n_batch + n_dense > len(shape):
        raise ValueError(f"The shape {shape} has no room for {n_batch=} and {n_dense=}.")
    end = len(shape) - n_dense
    return shape[:n_batch], shape[n_batch:end], shape[end:]


def parts(mat: Entries) -> tuple[Shape, Shape, Shape]:
    return split_shape(mat.shape, mat.n_batch, mat.n_dense)


def is_unique(mat: Entries) -> bool:
    """Whether no two entries are known to meet. Without sparse axes, padding cannot be marked."""
    return mat.nse <= 1 or (mat.unique_indices and mat.n_sparse > 0)


def checked_index_dtype(dtype: DTypeLike, sizes: Shape) -> DType:
    """Padding has the axis's size as its index, so that must fit too."""
    dtype = dtypes.canonicalize_dtype(dtype)
    if dtype.kind not in "iu":
        raise TypeError(f"Sparse indices must have an integer dtype, got {dtype}.")
    if max(sizes, default=0) > dtypes.iinfo(dtype).max:
        raise ValueError(
            f"Indices of dtype {dtype} cannot address axes of the sizes {sizes}. Use a wider "
            "dtype; int64 needs the option enable_x64."
        )
    return dtype


def working_dtype(sizes: Shape, *indices: Array) -> DType:
    return checked_index_dtype(index_dtype(sizes, indices), sizes)


def within(columns: Sequence[Array], sizes: Shape, valid: Array) -> Array:
    pairs = zip(columns, sizes, strict=True)
    return functools.reduce(operator.and_, [(c >= 0) & (c < size) for c, size in pairs], valid)


def coordinates(mat: Entries) -> tuple[list[Array], Array]:
    """For each sparse axis the entries' positions from 0, and which entries are not padding."""
    sizes = parts(mat)[1]
    dtype = working_dtype(sizes, mat.indices)
    columns = [as_index(mat.indices[..., k], dtype, size) for k, size in enumerate(sizes)]
    everywhere = filled(ShapedArray(mat.indices.shape[:-1], dtypes.bool_), True)
    return columns, within(columns, sizes, everywhere)


def only_where(valid: Array, data: Array) -> Array:
    """`data` with zeros for the entries that are not `valid`."""
    mask = valid.reshape(valid.shape + (1,) * (data.ndim - valid.ndim))
    return select(mask, data, scalar_like(data, 0))


def rebuilt(
    mat: E, shape: Shape, data: Array, columns: Sequence[Array], valid: Array, unique: bool
) -> E:
    """An array of `mat`'s class from `coordinates`. What is out of range becomes padding.

    The indices keep their dtype if it can address the new shape.
    """
    n_batch = valid.ndim - 1
    sizes = shape[n_batch : n_batch + len(columns)]
    valid = within(columns, sizes, valid)
    wide, dtype = working_dtype(sizes, *columns), mat.indices.dtype
    dtype = dtype if max(sizes, default=0) <= dtypes.iinfo(dtype).max else wide
    padded = [select(valid, convert(c, wide), n) for c, n in zip(columns, sizes, strict=True)]
    indices = convert(index_vectors(padded), dtype) if padded else zeros((*valid.shape, 0), dtype)
    flags = {"indices_sorted": False, "unique_indices": unique}
    return mat._replace(data=only_where(valid, data), indices=indices, shape=shape, **flags)


def per_batch(function: Callable[..., Any], n_batch: int, *arrays: Array) -> Any:
    """`vmap` over `n_batch` leading axes, which broadcast."""
    if not n_batch:
        return function(*arrays)
    (size,) = broadcast_shapes(*[x.shape[:1] for x in arrays])
    axes = tuple(None if len(x) == 1 else 0 for x in arrays)
    inner = lambda *lanes: per_batch(function, n_batch - 1, *lanes)
    return vmap(inner, axes, axis_size=size)(*[x[0] if len(x) == 1 else x for x in arrays])


def read(x: Array, columns: Sequence[Array]) -> Array:
    """The slices of `x` at these positions on its leading axes, and zeros for those outside it."""
    if not columns:
        return x[None]
    if not x.size:
        lanes = broadcast_shapes(*[c.shape for c in columns])
        return zeros(lanes + x.shape[len(columns) :], x.dtype)
    return x.at[tuple(columns)].get(mode="fill", fill_value=0)


def summed_into(shape: Shape, columns: Sequence[Array], values: Array) -> Array:
    """The transpose of `read`."""
    if not columns:
        return values.sum(0, dtype=values.dtype)
    total = zeros(shape, values.dtype)
    return total.at[tuple(columns)].add(values, mode="drop") if total.size else total


def positions(indices: Array, shape: Shape) -> list[Array]:
    """For each batch axis and sparse axis, positions that broadcast to `(*batch, nse)`."""
    rank = indices.ndim - 1
    along = lambda axis: tuple(shape[axis] if d == axis else 1 for d in range(rank))
    counters = [broadcasted_iota(dtypes.int32, along(axis), axis) for axis in range(rank - 1)]
    return counters + [indices[..., k] for k in range(indices.shape[-1])]


@composite()
def values_at(mat: Entries, x: Array) -> Array:
    """The elements of `x`, which broadcasts to `mat`'s shape, laid out to broadcast to its data."""
    x = x.reshape((1,) * (mat.ndim - x.ndim) + x.shape)
    first = zeros((1,) * (mat.n_batch + 1), dtypes.int32)
    found = positions(mat.indices, mat.shape)
    return read(x, [at if x.shape[d] == mat.shape[d] else first for d, at in enumerate(found)])


def extracted(mat: Entries, x: Array) -> Array:
    batch, _, dense = parts(mat)
    return broadcast_to(values_at(mat, x), (*batch, mat.nse, *dense))


@composite()
def to_dense(mat: Entries) -> Array:
    batch, _, dense = parts(mat)
    data = broadcast_to(mat.data, (*batch, mat.nse, *dense))
    if not mat.n_sparse:
        return data.sum(mat.n_batch, dtype=data.dtype)
    return summed_into(mat.shape, positions(mat.indices, mat.shape), data)


def largest(counts: Array, use: str) -> int:
    remedy = "Pass nse, the number of entries to make room for."
    return int(concrete_value(counts, use, remedy).max(initial=0))


def checked_nse(nse: int) -> int:
    if operator.index(nse) < 0:
        raise ValueError(f"nse cannot be negative, got {nse}.")
    return operator.index(nse)


def _is_stored(x: Array, n_batch: int, n_dense: int) -> Array:
    batch, sparse, dense = split_shape(x.shape, n_batch, n_dense)
    return (x != 0).reshape(*batch, math.prod(sparse), math.prod(dense)).any(-1)


@composite("nse", "n_batch", "n_dense", "dtype")
def _nonzero_entries(
    x: Array, nse: int, n_batch: int, n_dense: int, dtype: DType
) -> tuple[Array, Array]:
    _, sparse, dense = split_shape(x.shape, n_batch, n_dense)
    size = math.prod(sparse)

    def one(x: Array, is_stored: Array) -> tuple[Array, Array]:
        (flat,) = is_stored.nonzero(size=nse, fill_value=size)
        pairs = zip(unravel(flat, sparse), sparse, strict=True)
        columns = [select(flat < size, column, outside) for column, outside in pairs]
        indices = convert(index_vectors(columns), dtype) if sparse else zeros((nse, 0), dtype)
        return read(x.reshape(size, *dense), [flat]), indices

    return per_batch(one, n_batch, x, _is_stored(x, n_batch, n_dense))


def unravel(flat: Array, sizes: Shape) -> list[Array]:
    """The position along each axis, from that in row-major order."""
    columns = []
    for size in reversed(sizes[1:]):
        columns.append(flat % size)
        flat = flat // size
    return [flat, *reversed(columns)] if sizes else []


def from_dense(
    kind: type[E], x: Array, nse: int | None, n_batch: int, n_dense: int, index_dtype: DTypeLike
) -> E:
    """The first `nse` slices of `x` that are not zero, in row-major order."""
    dtype = checked_index_dtype(index_dtype, split_shape(x.shape, n_batch, n_dense)[1])
    if nse is None:
        with ensure_compile_time_eval():
            counts = _is_stored(x, n_batch, n_dense).sum(-1)
        nse = largest(counts, "Counting the entries of a dense array")
    arrays = _nonzero_entries(x, checked_nse(nse), n_batch, n_dense, dtype)
    return kind(arrays, shape=x.shape, indices_sorted=True, unique_indices=True)


def every_element(kind: type[E], x: Array) -> E:
    """A dense array with all its elements as entries."""
    columns = unravel(iota(working_dtype((x.size,)), x.size), x.shape)
    indices = index_vectors(columns) if columns else zeros((1, 0), dtypes.int32)
    return kind((x.ravel(), indices), shape=x.shape, indices_sorted=True, unique_indices=True)


def all_padding(
    kind: type[E],
    aval: ShapedArray,
    index_dtype: DTypeLike,
    n_batch: int = 0,
    n_dense: int = 0,
    nse: int = 0,
) -> E:
    """An array of zeros."""
    batch, sparse, dense = split_shape(aval.shape, n_batch, n_dense)
    outside = asarray(sparse, checked_index_dtype(index_dtype, sparse))
    data = zeros((*batch, checked_nse(nse), *dense), aval.dtype)
    indices = broadcast_to(outside, (*batch, nse, len(sparse)))
    return kind((data, indices), shape=aval.shape, indices_sorted=True, unique_indices=True)
