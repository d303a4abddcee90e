"""`BCOO`, the general format."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from xlafront._src.extend.sparse import ordering
from xlafront._src.extend.sparse.entries import (
    Entries,
    checked_index_dtype,
    coordinates,
    from_dense,
    working_dtype,
)
from xlafront._src.extend.sparse.layouts import flattened, with_layout
from xlafront._src.extend.sparse.transform import Operators
from xlafront._src.library.numpy.conversion import asarray
from xlafront._src.values.array import ArrayLike
from xlafront._src.values.dtypes import DTypeLike
from xlafront._src.values.exports import library_function

if TYPE_CHECKING:
    import scipy.sparse


def _by_rows(mat: Any, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """The arrays of a SciPy matrix whose rows are a batch, padded to the longest."""
    rows = mat.tocsr()
    lengths = np.diff(rows.indptr)
    is_stored = np.arange(lengths.max(initial=0)) < lengths[:, None]
    data = np.zeros(is_stored.shape, rows.dtype)
    indices = np.full(is_stored.shape, rows.shape[1], dtype)
    data[is_stored], indices[is_stored] = rows.data, rows.indices
    return data, indices[..., None]


class BCOO(Entries, Operators, is_pytree=True):
    """A sparse array of any rank, as a list of indices and values.

    Its axes are `n_batch` batch axes, `n_sparse` sparse ones and `n_dense` dense ones. Entries with
    the same index add up, and one whose index is out of range is padding.

    Args:
        args: `(data, indices)`, of the shapes `(*batch, nse, *dense)` and
            `(*batch, nse, n_sparse)`. Either may have size one along a batch axis.
        shape: that of the array.
        indices_sorted, unique_indices: promises that the indices are in row-major order, and that
            none repeats.

    Example:
        >>> from xlafront.experimental import sparse
        >>> matrix = sparse.BCOO(([1.0, 2.0], [[0, 2], [1, 0]]), shape=(2, 3))
        >>> print(matrix.todense())
        [[0. 0. 1.]
         [2. 0. 0.]]
    """

    def _entries(self) -> Self:
        self._check()
        return self

    def _like(self, entries: Entries) -> Entries:
        return entries

    @classmethod
    @library_function
    def fromdense(
        cls,
        mat: ArrayLike,
        *,
        nse: int | None = None,
        index_dtype: DTypeLike = np.int32,
        n_dense: int = 0,
        n_batch: int = 0,
    ) -> Self:
        """The first `nse` entries of each batch; by default all, which `jit` cannot count."""
        return from_dense(cls, asarray(mat), nse, n_batch, n_dense, index_dtype)

    @classmethod
    @library_function
    def from_scipy_sparse(
        cls, mat: Any, *, index_dtype: DTypeLike | None = None, n_dense: int = 0, n_batch: int = 0
    ) -> Self:
        """From any of SciPy's sparse arrays. With `n_batch=1`, a matrix's rows are the batch."""
        if not hasattr(mat, "tocoo"):
            raise TypeError(f"Expected one of SciPy's sparse arrays, got {type(mat).__name__}.")
        if n_dense or n_batch not in (0, mat.ndim == 2):
            raise NotImplementedError(
                f"from_scipy_sparse cannot give {n_batch=} and {n_dense=}. Use update_layout."
            )
        dtype = checked_index_dtype(index_dtype or working_dtype(mat.shape), mat.shape[n_batch:])
        if n_batch:
            return cls(_by_rows(mat, dtype), shape=mat.shape)
        entries = mat.tocoo()
        return cls((entries.data, np.stack(entries.coords, 1).astype(dtype)), shape=mat.shape)

    @library_function
    def to_scipy_sparse(self) -> "scipy.sparse.coo_array":
        """A copy as SciPy's `coo_array`, without padding. Duplicates stay."""
        import scipy.sparse  # It takes longer to import than all of xlafront.

        flat = flattened(self._entries(), 0, 0)
        columns, valid = coordinates(flat)
        stored = lambda x: np.asarray(x)[np.asarray(valid)]
        return scipy.sparse.coo_array((stored(flat.data), tuple(map(stored, columns))), self.shape)

    @library_function
    def sum_duplicates(self, nse: int | None = None, remove_zeros: bool = True) -> Self:
        """With sorted, unique indices: the first `nse`; by default all, which `jit` cannot count.

        `remove_zeros` first drops the entries that are zero, and with them their derivatives.
        """
        mat = ordering.zeros_as_padding(self._entries()) if remove_zeros else self._entries()
        return ordering.sum_duplicates(mat, nse)

    @library_function
    def sort_indices(self) -> Self:
        """With the entries in row-major order, and padding last."""
        return ordering.sort_indices(self._entries())

    @library_function
    def update_layout(
        self,
        *,
        n_batch: int | None = None,
        n_dense: int | None = None,
        on_inefficient: str | None = "error",
    ) -> Self:
        """The same array with other numbers of batch and dense axes.

        Each new one multiplies the storage by its size. `on_inefficient` says what happens then:
        "error", "warn" or None.
        """
        n_batch = self.n_batch if n_batch is None else n_batch
        n_dense = self.n_dense if n_dense is None else n_dense
        return with_layout(self._entries(), n_batch, n_dense, on_inefficient)
