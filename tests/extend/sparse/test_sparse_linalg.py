"""The sparse solvers, against NumPy's dense ones."""

import numpy as np
import pytest
import scipy.sparse
from support.checks import assert_close, check_derivatives

import xlafront as xf
from xlafront.experimental import sparse
from xlafront.scipy.sparse.linalg import cg

A = np.float32([[4, 1, 0], [0, 3, 2], [1, 0, 5]])


def test_spsolve():
    rows, b = scipy.sparse.csr_array(A), np.float32([[1, 2], [3, 4], [5, 6]])
    solve = lambda data, b: sparse.linalg.spsolve(data, rows.indices, rows.indptr, b)
    assert_close(solve(rows.data, b), np.linalg.solve(A, b))
    assert_close(xf.jit(xf.vmap(solve, (None, 1), 1))(rows.data, b), np.linalg.solve(A, b))
    with xf.enable_x64():
        check_derivatives(solve, [np.float64(rows.data), np.float64(b[:, 0])], order=1)


def test_iterative_solvers_take_sparse_matrices():
    x, _ = cg(sparse.BCSR.fromdense(A @ A.T), A[0], tol=1e-7)
    assert_close(x, np.linalg.solve(A @ A.T, A[0]))


def test_lobpcg():
    rng = np.random.default_rng(0)
    matrix = np.float32(np.diag(np.arange(60.0)) + np.eye(60, k=1) + np.eye(60, k=-1))
    start = np.float32(rng.normal(size=(60, 3)))
    values, vectors, steps = sparse.linalg.lobpcg_standard(sparse.BCOO.fromdense(matrix), start)
    assert 0 < steps < 100
    assert_close(values, np.linalg.eigvalsh(matrix)[:-4:-1], 1e-5)
    assert_close(vectors.T @ vectors, np.eye(3))
    assert_close(matrix @ vectors, vectors * values, 1e-2)
    with pytest.raises(ValueError, match="5k < n"):
        sparse.linalg.lobpcg_standard(matrix, matrix[:, :12])
