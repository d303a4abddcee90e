"""What the table of operations cannot say: failures, signs, singular matrices and bad input."""

import numpy as np
import pytest
import scipy.linalg
from support.checks import assert_close, check_derivatives
from support.optable import normal

import xlafront as xf
import xlafront.numpy as xnp
import xlafront.scipy.linalg as sla
from xlafront._src.values import tree
from xlafront.lax import linalg as lax
from xlafront.numpy import linalg as nla

H = lambda x: np.conj(x).mT
sample = lambda *shape, dtype="float32": normal(np.random.default_rng(shape), shape, dtype)
both_dtypes = pytest.mark.parametrize("dtype", ["float32", "complex64"])
both_routes = pytest.mark.parametrize("route", [lambda f: f, xf.jit], ids=["numpy", "xla"])


@both_dtypes
@pytest.mark.parametrize("n", [0, 1, 5])
def test_both_routes_give_the_same_signs_and_pivots(dtype, n):
    def everything(x, tall):
        packed, taus = nla.qr(tall, "raw")
        return [
            *[f(x) for f in (lax.eig, lax.eigh, lax.schur, lax.hessenberg, lax.tridiagonal)],
            *[f(y) for f in (lax.lu, lax.qr, lax.svd) for y in (tall, tall.mT)],
            lax.tridiagonal(x, lower=False),
            lax.schur(x, compute_schur_vectors=False),
            lax.eig(x, compute_right_eigenvectors=False),
            lax.qr(tall, pivoting=True),
            lax.svd(tall, algorithm=lax.SvdAlgorithm.QR),
            lax.ormqr(packed.mT, taus, tall, transpose=True),
            lax.ormqr(packed.mT, taus, tall.mT, left=False),
        ]

    args = xnp.asarray(sample(2, n, n, dtype=dtype)), xnp.asarray(sample(2, 7, n, dtype=dtype))
    assert_close(everything(*args), xf.jit(everything)(*args), scale=5)


@both_dtypes
def test_reflectors_and_tridiagonal_form(dtype):
    x, c = sample(5, 3, dtype=dtype), sample(5, 2, dtype=dtype)
    packed, taus = nla.qr(x, "raw")
    q = np.linalg.qr(x, "complete").Q
    assert_close(lax.ormqr(packed.mT, taus, c), q @ c)
    assert_close(lax.ormqr(packed.mT, taus, H(c), left=False, transpose=True), H(q @ c))
    assert_close(lax.householder_product(packed.mT, taus), q[:, :3])
    _, d, e, _ = lax.tridiagonal(x @ H(x))
    assert_close(scipy.linalg.eigvalsh_tridiagonal(d, e), np.linalg.eigvalsh(x @ H(x)))


@both_routes
def test_a_failure_is_nan_in_its_own_matrix_only(route):
    def factors(x, bands):
        return [
            nla.cholesky(x)[:, :, 0],
            nla.svd(x / x[:, :1, :1].clip(0)),
            nla.eig(x / x[:, :1, :1].clip(0)),
            sla.schur(x / x[:, :1, :1].clip(0)),
            lax.tridiagonal_solve(0 * bands, bands, 0 * bands, x),
        ]

    x = xnp.array([[[2.0, 1], [1, 2]], [[-1, 1], [1, 2]]])
    for result in tree.leaves(route(factors)(x, xnp.array([[1.0, 1], [1, 0]]))):
        assert np.isfinite(result[0]).all() and np.isnan(result[1]).all()


def test_long_eager_batches():
    x = sample(100, 2, 2)
    assert_close(nla.svdvals(x), np.linalg.svdvals(x))


@both_routes
@pytest.mark.parametrize("count", [3, 12])
def test_pivots_to_permutation(route, count):
    pivots = np.random.default_rng(0).integers(0, 13, (2, count), np.int32)
    want = np.tile(np.arange(13), (2, 1))
    for order, swaps in zip(want, pivots):
        for i, j in enumerate(swaps):
            order[[i, j]] = order[[j, i]]
    assert_close(route(lambda p: lax.lu_pivots_to_permutation(p, 13))(pivots), want)


def test_small_determinants_pivot():
    x = np.float32(3000 + np.random.default_rng(0).normal(size=(200, 3, 3)))
    for det in (nla.det, xf.jit(nla.det)):
        np.testing.assert_allclose(det(x), np.linalg.det(np.float64(x)), atol=20)
        assert det(np.float32([[0.1, 0.7], [0.1, 0.7]])) == 0
        assert_close(det(np.float32([[2**65, 2**65], [2**65, 2**65 + 2**50]])), 2.0**115)


def test_curvature_of_a_small_determinant_at_a_singular_matrix():
    det = lambda t: nla.det(np.diag(np.float32([0, 0, 5])) + t * np.diag(np.float32([1, 2, 0])))
    assert xf.grad(xf.grad(det))(0.0) == 20


@pytest.mark.parametrize(
    "a, rcond",
    [
        ([[1, 1], [1, -1], [-1, 1], [-1, -1]], None),
        ([[1, 0, 1j], [0, 1 + 1j, 0]], None),
        ([[3, 1, 0], [1, 2j, 1], [0, 1, 0.5], [1, 0, 0.2]], 0.4),
    ],
    ids=["tall", "wide", "truncated"],
)
def test_derivatives_of_lstsq_where_singular_values_repeat_or_are_cut_off(a, rcond):
    with xf.enable_x64():
        solution = lambda a, b: nla.lstsq(a, b, rcond)[:2]
        check_derivatives(solution, [np.array(a) * 1.0, np.arange(len(a)) ** 2 + 1.0], order=2)


def test_slope_of_a_line_fitted_to_centred_points():
    with xf.enable_x64():
        points = [np.array([-1.0, 0, 1]), np.array([1.0, 2, 5])]
        check_derivatives(lambda x, y: xf.numpy.polyfit(x, y, 1), points, order=1)


def test_gradient_of_det_at_singular_matrices():
    repeated_column, zero_column = sample(4, 4), sample(4, 4)
    repeated_column[:, 1], zero_column[:, 0] = repeated_column[:, 0], 0
    cases = [repeated_column, zero_column, np.eye(4, k=1), np.ones((4, 4)), np.zeros((4, 4))]
    cases += [np.diag([2.0, 0, 3, 4]), np.diag([2.0, 0, 0, 4]), np.eye(4), np.triu(zero_column, 1)]
    x = np.float32(cases)
    cofactor = lambda i, j: (-1) ** (i + j) * np.linalg.det(np.delete(np.delete(x, i, 1), j, 2))
    want = np.moveaxis([[cofactor(i, j) for j in range(4)] for i in range(4)], -1, 0)
    assert_close(xf.grad(lambda x: nla.det(x).sum())(x), want)
    assert_close(nla.slogdet(x[4]), (0.0, -np.inf))
    assert nla.cond(x[4]) == np.inf


def test_repeated_values_have_gradients():
    identity = np.eye(3, dtype="float32")
    assert_close(xf.grad(lambda x: nla.eigh(x)[0].sum())(identity), identity)
    assert_close(xf.grad(lambda x: nla.svd(x)[1].sum())(identity), identity)
    assert_close(xf.grad(lambda x: nla.pinv(x).trace())(identity), -identity)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_eigenvector_derivatives(dtype):
    with xf.enable_x64():
        x = sample(3, 3, dtype=dtype)
        check_derivatives(lambda x: lax.eig(x, enable_eigvec_derivs=True), [x], 1)


def test_rank_deficient_least_squares():
    a, b = sample(5, 2) @ sample(2, 4), sample(5)
    x, residuals, rank, _ = nla.lstsq(a, b, 1e-4, numpy_resid=True)
    assert_close((x, residuals, rank), np.linalg.lstsq(a, b, 1e-4)[:3])
    assert nla.matrix_rank(a) == 2 and nla.matrix_rank(a, tol=100) == 0
    assert_close(nla.pinv(a), np.linalg.pinv(a, 1e-4))


def test_rank_tolerances_are_numpys():
    x = np.diag(np.float32([100, 10, 1]))
    assert nla.matrix_rank(x, 0.5) == np.linalg.matrix_rank(x, 0.5) == 3
    assert nla.matrix_rank(x, rtol=0.5) == np.linalg.matrix_rank(x, rtol=0.5) == 1


def test_weak_matrices_can_be_differentiated():
    loss = lambda x: (nla.solve(x, x) + nla.cholesky(x) + nla.pinv(x) + nla.slogdet(x)[1]).sum()
    assert_close(xf.jit(xf.grad(loss))(xnp.full((1, 1), 4.0)), [np.float32([[7 / 16]])])


def test_subsets_of_the_spectrum():
    x = sample(4, 4) + sample(4, 4).T
    assert_close(lax.eigh(x, subset_by_index=(1, 3))[1], np.linalg.eigvalsh(x)[1:3])
    assert_close(sla.eigh(x, eigvals=(1, 2), eigvals_only=True), np.linalg.eigvalsh(x)[1:3])
    assert_close(nla.svd(x, False, subset_by_index=(0, 2)).S, np.linalg.svdvals(x)[:2])


def test_svd_by_polar_iteration():
    x = sample(3, 1, dtype="complex64") @ sample(1, 4, dtype="complex64")
    u, s, vh = map(np.asarray, lax.svd(x, algorithm=lax.SvdAlgorithm.POLAR))
    assert_close([u * s @ vh[:3], H(u) @ u, vh @ H(vh)], [x, np.eye(3), np.eye(4)])
    assert_close(s, np.linalg.svdvals(x))


def test_perturbed_tridiagonal_solve():
    solve = xf.jit(lambda *xs: lax.tridiagonal_solve(*xs, perturb_singular=True))
    dl, d, du = sample(3, 2, 5)
    b = sample(2, 5, 1)
    assert_close(solve(dl, d, du, b), lax.tridiagonal_solve(dl, d, du, b))
    assert np.isfinite(solve(0 * dl, 0 * d, 0 * du, b)).all()


def test_integers_are_promoted_and_narrow_triangular_systems_solved():
    assert nla.inv(np.int32([[2, 0], [0, 4]])).tolist() == [[0.5, 0], [0, 0.25]]
    assert nla.matrix_power(np.int32([[1, 1], [1, 0]]), 10).tolist() == [[89, 55], [55, 34]]
    x = lax.triangular_solve(2 * xnp.eye(2, dtype="bfloat16"), xnp.ones(2, "bfloat16"))
    assert x.dtype == xnp.bfloat16 and x.tolist() == [0.5, 0.5]


SQUARE, TALL, VECTOR = np.eye(3, dtype="float32"), sample(3, 2), sample(3)


@pytest.mark.parametrize(
    "error, message, call",
    [
        (ValueError, "square", lambda: nla.cholesky(TALL)),
        (ValueError, "square", lambda: lax.eig(TALL)),
        (ValueError, "dimensions", lambda: lax.lu(VECTOR)),
        (TypeError, "float16", lambda: nla.inv(SQUARE.astype("float16"))),
        (TypeError, "int32", lambda: lax.qr(SQUARE.astype("int32"))),
        (TypeError, "incompatible", lambda: lax.triangular_solve(SQUARE, TALL)),
        (ValueError, "batch", lambda: lax.triangular_solve(SQUARE[None], sample(2, 3, 3))),
        (ValueError, "linear system", lambda: nla.solve(SQUARE, TALL.T)),
        (ValueError, "m >= n", lambda: lax.householder_product(TALL.T, VECTOR)),
        (ValueError, "incompatible", lambda: lax.ormqr(TALL, VECTOR, TALL)),
        (TypeError, "shapes", lambda: lax.tridiagonal_solve(VECTOR, VECTOR, VECTOR, TALL.T)),
        (ValueError, "mode", lambda: nla.qr(SQUARE, "thin")),
        (ValueError, "order", lambda: nla.norm(VECTOR, "fro")),
        (ValueError, "order", lambda: nla.norm(SQUARE, 3)),
        (ValueError, "range", lambda: lax.eigh(SQUARE, subset_by_index=(2, 5))),
        (ValueError, "power of 2", lambda: sla.hadamard(3)),
        (TypeError, "ndarray", lambda: nla.det([[1.0]])),
        (NotImplementedError, "sort", lambda: lax.schur(SQUARE, sort_eig_vals=True)),
        (NotImplementedError, "cpu", lambda: lax.svd(SQUARE, algorithm=lax.SvdAlgorithm.JACOBI)),
        (NotImplementedError, "full_matrices", lambda: xf.jvp(nla.svd, (TALL,), (TALL,))),
        (NotImplementedError, "eigvals", lambda: xf.jvp(nla.eig, (SQUARE,), (SQUARE,))),
    ],
)
def test_bad_input(error, message, call):
    with pytest.raises(error, match=message):
        call()
