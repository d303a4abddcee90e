"""A direct solver for sparse systems, and an eigensolver that needs only products."""

import functools
import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from xlafront._src.api.derivatives.implicit import custom_linear_solve
from xlafront._src.api.effects.callbacks import pure_callback
from xlafront._src.api.flow.while_loop import while_loop
from xlafront._src.api.staging.tracing import eval_shape
from xlafront._src.extend.sparse.base import JAXSparse
from xlafront._src.extend.sparse.bcsr import BCSR
from xlafront._src.extend.sparse.transform import is_sparse
from xlafront._src.library.linalg.numpy_factors import eigh, qr
from xlafront._src.library.numpy.conversion import asarray
from xlafront._src.library.numpy.products import matmul
from xlafront._src.library.numpy.promotion import promote_inexact
from xlafront._src.ops.shape.slicing import concatenate
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike

# SuperLU's column orderings, for the values of `reorder`.
_ORDERINGS = {0: "NATURAL", 1: "COLAMD", 2: "MMD_AT_PLUS_A", 3: "MMD_ATA"}
_dot = functools.partial(matmul, precision="highest")


def _solve_on_host(
    ordering: str, is_transposed: bool, data: np.ndarray, indices: np.ndarray, b: np.ndarray
) -> np.ndarray:
    import scipy.sparse.linalg  # It takes longer to import than all of xlafront.

    size = len(b)
    indices = np.where(indices < 0, indices + size, indices)
    valid = ((indices >= 0) & (indices < size)).all(1)
    rows, columns = indices[valid].T[:: -1 if is_transposed else 1]
    matrix = scipy.sparse.csc_array((data[valid], (rows, columns)), (size, size))
    return scipy.sparse.linalg.spsolve(matrix, b, ordering).reshape(b.shape).astype(b.dtype)


def spsolve(
    data: ArrayLike,
    indices: ArrayLike,
    indptr: ArrayLike,
    b: ArrayLike,
    tol: float = 1e-6,
    reorder: int = 1,
) -> Array:
    """Solve `A @ x == b` for a square CSR matrix, with SciPy's SuperLU on the host.

    Args:
        data, indices, indptr: the arrays of `A`.
        b: a vector, or a matrix with a system in each column.
        tol: has no effect. SuperLU warns and gives NaN only for a pivot that is exactly zero.
        reorder: how the columns are ordered to limit fill-in: 0 leaves them, 1 is COLAMD, and 2
            and 3 are minimum degree orderings of `A + A.T` and of `A.T @ A`.

    Returns:
        `x`, which can be differentiated with respect to `data` and `b`.
    """
    if reorder not in _ORDERINGS:
        raise ValueError(f"reorder is one of {list(_ORDERINGS)}, got {reorder!r}.")
    (values,), (rhs,) = promote_inexact("spsolve", data), promote_inexact("spsolve", b)
    if rhs.ndim not in (1, 2):
        raise ValueError(f"spsolve takes a vector or a matrix as b, got {rhs.aval}.")
    dtype = dtypes.result_type(values, rhs, np.float32)
    matrix = BCSR((values.astype(dtype), indices, indptr), shape=(len(rhs),) * 2).to_bcoo()

    def solver(is_transposed: bool) -> Callable[[object, Array], Array]:
        host = functools.partial(_solve_on_host, _ORDERINGS[reorder], is_transposed)
        return lambda _, b: pure_callback(host, b.aval, matrix.data, matrix.indices, b)

    return custom_linear_solve(lambda x: matrix @ x, rhs.astype(dtype), solver(False), solver(True))


class _Search(NamedTuple):
    """The state of LOBPCG. `images` is `A @ vectors`, and `momentum` their last change."""

    steps: Array
    values: Array
    vectors: Array
    images: Array
    momentum: Array


def _column_norms(x: Array) -> Array:
    return (abs(x) ** 2).sum(0) ** 0.5


def _best_in_span(apply: Callable[[Array], Array], span: Array, k: int, steps: Array) -> _Search:
    """The Rayleigh-Ritz step, for a `span` that begins with the current `k` vectors.

    Householder's QR gives an orthonormal basis even once the columns are all but dependent.
    """
    basis = qr(span)[0]
    images = apply(basis)
    values, rotation = eigh(_dot(basis.conj().T, images))
    top = rotation[:, ::-1][:, :k]
    momentum = _dot(basis[:, k:], top[k:])
    return _Search(steps, values[::-1][:k], _dot(basis, top), _dot(images, top), momentum)


def lobpcg_standard(
    A: ArrayLike | JAXSparse | Callable[[Array], Array],
    X: ArrayLike,
    m: int = 100,
    tol: ArrayLike | None = None,
) -> tuple[Array, Array, Array]:
    """The largest eigenvalues of a Hermitian matrix, by Knyazev's LOBPCG without preconditioning.

    Args:
        A: a dense or sparse matrix, or a function that multiplies a matrix of columns by it.
        X: `k` independent columns to start from, with `0 < 5 * k < n`, and the dtype of `A`.
        m: the most steps to take.
        tol: a pair has converged if its residual is below `tol * 10 * n * (|value| + |A @ v|)`.
            The default is the dtype's epsilon.

    Returns:
        `(values, vectors, steps)`: `k` eigenvalues in descending order, their eigenvectors as
        columns, and the number of steps taken.
    """
    start = asarray(X)
    if start.ndim != 2 or not 0 < 5 * start.shape[1] < start.shape[0]:
        raise ValueError(f"lobpcg_standard needs X of shape (n, k), 0 < 5k < n, got {start.shape}.")
    multiply = operator.matmul if is_sparse(A) else _dot
    apply = A if callable(A) else functools.partial(multiply, A)
    image, (n, k) = eval_shape(apply, start), start.shape
    if (image.shape, image.dtype) != (start.shape, start.dtype):
        raise ValueError(f"A @ X must be like X, {start.aval}, but is {image.dtype}{image.shape}.")
    slack = 10 * n * (dtypes.finfo(start.dtype).eps if tol is None else asarray(tol))

    def is_unfinished(now: _Search) -> Array:
        errors = _column_norms(now.images - now.vectors * now.values)
        return (now.steps < m) & (
            errors > slack * (abs(now.values) + _column_norms(now.images))
        ).any()

    def step(now: _Search) -> _Search:
        span = concatenate([now.vectors, now.images - now.vectors * now.values, now.momentum], 1)
        return _best_in_span(apply, span, k, now.steps + 1)

    end = while_loop(is_unfinished, step, _best_in_span(apply, start, k, asarray(0, np.int32)))
    return end.values, end.vectors, end.steps
