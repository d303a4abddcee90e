"""`BCSR`: compressed rows, with batch and dense axes."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from xlafront._src.api.staging.composite import composite
from xlafront._src.extend.sparse.base import BatchedFormat, DotAxes
from xlafront._src.extend.sparse.bcoo import BCOO
from xlafront._src.extend.sparse.entries import (
    Entries,
    checked_index_dtype,
    parts,
    per_batch,
    summed_into,
    working_dtype,
)
from xlafront._src.extend.sparse.kernels import CSR_DTYPES, csr_times_dense, rows_of
from xlafront._src.extend.sparse.ordering import sort_indices
from xlafront._src.extend.sparse.transform import Operators, sparse_operands
from xlafront._src.library.numpy.conversion import asarray
from xlafront._src.library.numpy.creation import ones, zeros
from xlafront._src.library.numpy.joining import stack
from xlafront._src.library.numpy.shapes import broadcast_arrays
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.ops.shape.slicing import concatenate
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.dtypes import DTypeLike
from xlafront._src.values.exports import library_function

if TYPE_CHECKING:
    import scipy.sparse


@composite("sizes")
def _coordinates(indices: Array, indptr: Array, sizes: tuple[int, ...]) -> Array:
    """The index vectors of a `BCOO`."""
    dtype = working_dtype(sizes, indices, indptr)
    find_rows = functools.partial(rows_of, indices.shape[-1])
    rows = per_batch(find_rows, indices.ndim - 1, convert(indptr, dtype))
    vectors = stack(broadcast_arrays(rows, convert(indices, dtype)), -1)
    return convert(vectors, indices.dtype) if max(sizes) <= np.iinfo(indices.dtype).max else vectors


@composite()
def _compressed(mat: Entries) -> tuple[Array, Array, Array]:
    mat = mat if mat.indices_sorted else sort_indices(mat)
    dtype = mat.indices.dtype
    dtype = dtype if mat.nse <= dtypes.iinfo(dtype).max else working_dtype((mat.nse,))

    def pointers(rows: Array) -> Array:
        counts = summed_into(parts(mat)[1][:1], [rows], ones(mat.nse, dtype))
        return concatenate([zeros(1, dtype), counts.cumsum(dtype=dtype)], 0)

    return mat.data, mat.indices[..., 1], per_batch(pointers, mat.n_batch, mat.indices[..., 0])


class BCSR(BatchedFormat, Operators, is_pytree=True):
    """A sparse array with two sparse axes, whose entries are grouped by row.

    Its batch and dense axes are as those of `BCOO`. Entries from `indptr[-1]` on are padding.

    Args:
        args: `(data, indices, indptr)`, of the shapes `(*batch, nse, *dense)`, `(*batch, nse)` and
            `(*batch, rows + 1)`. Row `i` has the entries from `indptr[i]` to `indptr[i + 1]`, and
            `indices` are their columns.
        shape: that of the array.
        indices_sorted, unique_indices: promises that the columns in a row ascend, and that none
            repeats.
    """

    indptr: Array
    _arrays = ("data", "indices", "indptr")

    def __init__(
        self,
        args: Sequence[ArrayLike],
        *,
        shape: Sequence[int],
        indices_sorted: bool = False,
        unique_indices: bool = False,
    ) -> None:
        super().__init__(args, shape=shape)
        self.data, self.indices, self.indptr = map(asarray, args)
        self.indices_sorted, self.unique_indices = bool(indices_sorted), bool(unique_indices)
        self._check()

    @property
    def n_batch(self) -> int:
        """The number of leading axes along which there are separate sets of entries."""
        return self.indices.ndim - 1

    def _check(self) -> None:
        self._require(self.indptr.ndim == self.indices.ndim > 0, "indices and indptr share a rank")
        self._check_buffers(2)
        rows = self.shape[self.n_batch]
        self._require(self.indptr.shape[-1] == rows + 1, "indptr has one more element than rows")

    def _entries(self) -> BCOO:
        self._check()
        sizes = self.shape[self.n_batch : self.n_batch + 2]
        arrays = self.data, _coordinates(self.indices, self.indptr, sizes)
        return BCOO.tree_unflatten(self.tree_flatten()[1], arrays)

    def _like(self, entries: Entries) -> "BCSR | Entries":
        return self.from_bcoo(entries) if entries.n_sparse == 2 else entries

    def _times_dense(self, rhs: Array, numbers: DotAxes) -> Array | None:
        is_matmul = numbers == (((1,), (0,)), ((), ())) and self.ndim == 2 and rhs.ndim <= 2
        has_kernel = self.dtype == rhs.dtype and self.dtype.name in CSR_DTYPES
        has_kernel &= self.indices.dtype == self.indptr.dtype == dtypes.int32
        if is_matmul and has_kernel and self.nse and self.size and rhs.size:
            return csr_times_dense(self.data, rhs, self.indices, self.indptr)
        return None

    @library_function
    def to_bcoo(self) -> BCOO:
        """The same entries as a `BCOO`."""
        return self._entries()

    @classmethod
    @library_function
    def from_bcoo(cls, arr: Entries) -> Self:
        """From a `BCOO` with two sparse axes."""
        sparse_operands("from_bcoo", BCOO, [arr])
        if arr.n_sparse != 2:
            raise NotImplementedError(f"A BCSR has two sparse axes, but {arr} has {arr.n_sparse}.")
        flags = {"indices_sorted": True, "unique_indices": arr.unique_indices}
        return cls(_compressed(arr), shape=arr.shape, **flags)

    @classmethod
    def fromdense(
        cls,
        mat: ArrayLike,
        *,
        nse: int | None = None,
        index_dtype: DTypeLike = np.int32,
        n_dense: int = 0,
        n_batch: int = 0,
    ) -> Self:
        """As `BCOO.fromdense`."""
        if (rank := asarray(mat).ndim) != n_batch + 2 + n_dense:
            raise ValueError(f"A BCSR has two sparse axes, so {rank=} needs other {n_batch=}.")
        layout = {"n_batch": n_batch, "n_dense": n_dense}
        return cls.from_bcoo(BCOO.fromdense(mat, nse=nse, index_dtype=index_dtype, **layout))

    @classmethod
    @library_function
    def from_scipy_sparse(
        cls, mat: Any, *, index_dtype: DTypeLike | None = None, n_dense: int = 0, n_batch: int = 0
    ) -> Self:
        """From any of SciPy's sparse matrices, which have no batch or dense axes."""
        if not hasattr(mat, "tocsr"):
            raise TypeError(f"Expected one of SciPy's sparse arrays, got {type(mat).__name__}.")
        if mat.ndim != 2 + n_batch + n_dense:
            raise ValueError(f"A BCSR of shape {mat.shape} cannot have {n_batch=} and {n_dense=}.")
        rows, sizes = mat.tocsr(), (mat.shape[1], mat.nnz)
        dtype = checked_index_dtype(index_dtype or working_dtype(sizes), sizes)
        arrays = rows.data, rows.indices.astype(dtype), rows.indptr.astype(dtype)
        return cls(arrays, shape=mat.shape)

    def to_scipy_sparse(self) -> "scipy.sparse.csr_array":
        """A copy of a matrix as SciPy's `csr_array`."""
        return self.to_bcoo().to_scipy_sparse().tocsr()

    def sum_duplicates(self, nse: int | None = None, remove_zeros: bool = True) -> Self:
        """As `BCOO.sum_duplicates`."""
        return self.from_bcoo(self.to_bcoo().sum_duplicates(nse, remove_zeros))
