"""`COO`, `CSR` and `CSC`: plain matrices, with SciPy's arrays. Their padding has the index zero."""

import abc
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from xlafront._src.extend.sparse.base import Axes, DotAxes
from xlafront._src.extend.sparse.bcoo import BCOO
from xlafront._src.extend.sparse.bcsr import BCSR
from xlafront._src.extend.sparse.entries import Entries, coordinates, only_where
from xlafront._src.extend.sparse.layouts import flattened
from xlafront._src.extend.sparse.ordering import sort_indices
from xlafront._src.extend.sparse.shapes import transposed
from xlafront._src.extend.sparse.transform import Operators, sparse_operands
from xlafront._src.library.numpy.conversion import asarray
from xlafront._src.library.numpy.joining import stack
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.dtypes import DTypeLike
from xlafront._src.values.exports import library_function
from xlafront._src.values.types import as_axes

if TYPE_CHECKING:
    import scipy.sparse


class Matrix(Operators):
    _scipy_format: str

    def _check(self) -> None:
        arrays = self.tree_flatten()[0]
        if self.ndim != 2 or any(x.ndim != 1 for x in arrays):
            raise ValueError(
                f"A {type(self).__name__} is a matrix made of vectors, but has the shape "
                f"{self.shape} and arrays of the shapes {[x.shape for x in arrays]}."
            )

    @abc.abstractmethod
    def _entries(self) -> BCOO: ...

    @classmethod
    @abc.abstractmethod
    def _from_entries(cls, entries: Entries) -> Self: ...

    @abc.abstractmethod
    def _swapped(self) -> "Matrix": ...

    def _like(self, entries: Entries) -> "Matrix | Entries":
        return self._from_entries(flattened(entries, 0, 0)) if entries.ndim == 2 else entries

    @classmethod
    @library_function
    def fromdense(
        cls, mat: ArrayLike, *, nse: int | None = None, index_dtype: DTypeLike = np.int32
    ) -> Self:
        """The first `nse` entries of `mat`; by default all, which `jit` cannot count."""
        if (dense := asarray(mat)).ndim != 2:
            raise ValueError(f"A {cls.__name__} is a matrix, got {dense.aval}.")
        return cls._from_entries(BCOO.fromdense(dense, nse=nse, index_dtype=index_dtype))

    @classmethod
    @library_function
    def from_scipy_sparse(cls, mat: Any, *, index_dtype: DTypeLike | None = None) -> Self:
        """From any of SciPy's sparse matrices."""
        return cls._from_entries(BCSR.from_scipy_sparse(mat, index_dtype=index_dtype).to_bcoo())

    def to_scipy_sparse(self) -> "scipy.sparse.sparray":
        """A copy as SciPy's array of the same format."""
        return self._entries().to_scipy_sparse().asformat(self._scipy_format)

    def transpose(self, axes: Axes | None = None) -> "Matrix":
        """The transpose, made of the same arrays, unless `axes` is `(0, 1)`."""
        order = (1, 0) if axes is None else as_axes(axes, 2)
        if sorted(order) != [0, 1]:
            raise ValueError(f"{axes} is not a permutation of a matrix's axes.")
        return self._swapped() if order[0] else self


class COO(Matrix, is_pytree=True):
    """A sparse matrix as three vectors. `BCOO` is the more general format.

    Args:
        args: `(data, row, col)`.
        shape: that of the matrix.
        rows_sorted, cols_sorted: notes that the entries are in order of rows, or of columns.
    """

    _arrays, _statics = ("data", "row", "col"), ("shape", "_rows_sorted", "_cols_sorted")
    _scipy_format = "coo"

    def __init__(
        self,
        args: Sequence[ArrayLike],
        *,
        shape: Sequence[int],
        rows_sorted: bool = False,
        cols_sorted: bool = False,
    ) -> None:
        super().__init__(args, shape=shape)
        self.data, self.row, self.col = map(asarray, args)
        self._rows_sorted, self._cols_sorted = rows_sorted, cols_sorted
        self._check()

    def _entries(self) -> BCOO:
        self._check()
        return BCOO((self.data, stack([self.row, self.col], 1)), shape=self.shape)

    @classmethod
    def _from_entries(cls, entries: Entries) -> Self:
        valid = coordinates(entries)[1]
        data, indices = only_where(valid, entries.data), only_where(valid, entries.indices)
        return cls((data, *indices.T), shape=entries.shape, rows_sorted=entries.indices_sorted)

    def _swapped(self) -> "COO":
        flags = {"rows_sorted": self._cols_sorted, "cols_sorted": self._rows_sorted}
        return COO((self.data, self.col, self.row), shape=self.shape[::-1], **flags)


class _Compressed(Matrix):
    _arrays = ("data", "indices", "indptr")

    def __init__(self, args: Sequence[ArrayLike], *, shape: Sequence[int]) -> None:
        super().__init__(args, shape=shape)
        self.data, self.indices, self.indptr = map(asarray, args)
        self._check()


class CSR(_Compressed, is_pytree=True):
    """A sparse matrix by rows, from `(data, indices, indptr)` and its `shape`, as in SciPy."""

    _scipy_format = "csr"

    def _general(self) -> BCSR:
        self._check()
        return BCSR((self.data, self.indices, self.indptr), shape=self.shape)

    def _entries(self) -> BCOO:
        return self._general().to_bcoo()

    def _times_dense(self, rhs: Array, numbers: DotAxes) -> Array | None:
        return self._general()._times_dense(rhs, numbers)

    @classmethod
    def _from_entries(cls, entries: Entries) -> Self:
        entries = entries if entries.indices_sorted else sort_indices(entries)
        rows, valid = BCSR.from_bcoo(entries), coordinates(entries)[1]
        arrays = only_where(valid, rows.data), only_where(valid, rows.indices), rows.indptr
        return cls(arrays, shape=rows.shape)

    def _swapped(self) -> "CSC":
        return CSC((self.data, self.indices, self.indptr), shape=self.shape[::-1])


class CSC(_Compressed, is_pytree=True):
    """A sparse matrix by columns, from `(data, indices, indptr)` and its `shape`, as in SciPy."""

    _scipy_format = "csc"

    def _entries(self) -> BCOO:
        return transposed(self._swapped()._entries(), (1, 0))

    @classmethod
    def _from_entries(cls, entries: Entries) -> Self:
        columns = CSR._from_entries(transposed(entries, (1, 0)))
        return cls(columns.tree_flatten()[0], shape=entries.shape)

    def _swapped(self) -> CSR:
        return CSR((self.data, self.indices, self.indptr), shape=self.shape[::-1])


def _product(name: str, kind: type, mat: Matrix, x: ArrayLike, ndim: int, transpose: bool) -> Array:
    sparse_operands(name, kind, [mat])
    if (x := asarray(x)).ndim != ndim:
        raise ValueError(f"{name} takes a {ndim}-dimensional array, got {x.aval}.")
    return (mat.T if transpose else mat) @ x


def coo_fromdense(
    mat: ArrayLike, *, nse: int | None = None, index_dtype: DTypeLike = np.int32
) -> COO:
    """As `COO.fromdense`."""
    return COO.fromdense(mat, nse=nse, index_dtype=index_dtype)


def coo_todense(mat: COO) -> Array:
    """As `mat.todense()`."""
    return mat.todense()


def coo_matvec(mat: COO, v: ArrayLike, transpose: bool = False) -> Array:
    """`mat @ v` for a vector, or `mat.T @ v` with `transpose`."""
    return _product("coo_matvec", COO, mat, v, 1, transpose)


def coo_matmat(mat: COO, B: ArrayLike, *, transpose: bool = False) -> Array:
    """`mat @ B` for a dense matrix, or `mat.T @ B` with `transpose`."""
    return _product("coo_matmat", COO, mat, B, 2, transpose)


def csr_fromdense(
    mat: ArrayLike, *, nse: int | None = None, index_dtype: DTypeLike = np.int32
) -> CSR:
    """As `CSR.fromdense`."""
    return CSR.fromdense(mat, nse=nse, index_dtype=index_dtype)


def csr_todense(mat: CSR) -> Array:
    """As `mat.todense()`."""
    return mat.todense()


def csr_matvec(mat: CSR, v: ArrayLike, transpose: bool = False) -> Array:
    """`mat @ v` for a vector, or `mat.T @ v` with `transpose`."""
    return _product("csr_matvec", CSR, mat, v, 1, transpose)


def csr_matmat(mat: CSR, B: ArrayLike, *, transpose: bool = False) -> Array:
    """`mat @ B` for a dense matrix, or `mat.T @ B` with `transpose`."""
    return _product("csr_matmat", CSR, mat, B, 2, transpose)
