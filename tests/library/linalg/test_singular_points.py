"""Derivatives of factorizations where values repeat or vanish, against NumPy's differences."""

import numpy as np
import pytest
import scipy.linalg
from support.checks import assert_close

import xlafront as xf
import xlafront.numpy as xnp
from xlafront.scipy.linalg import lu

RNG = np.random.default_rng(0)
WEIGHTS = RNG.normal(size=(5, 5)).astype(np.float32)


def rotated(values, rows=None, columns=None, symmetric=False, phase=0):
    """A matrix with these singular values, in float64; in float32 they repeat only to rounding."""
    rng, k = np.random.default_rng(1), len(values)

    def basis(n):
        return np.linalg.qr(rng.normal(size=(n, k)) + phase * rng.normal(size=(n, k)))[0]

    u = basis(rows or k)
    return u * values @ (u if symmetric else basis(columns or k)).conj().T


def weighted(matrix):
    return (WEIGHTS[: matrix.shape[0], : matrix.shape[1]] * matrix).sum().real


def eigh(xp, a):
    return xp.linalg.eigh((a + a.conj().T) / 2)


def projector(columns):
    def loss(xp, a):
        v = eigh(xp, a)[1][:, columns]
        return weighted(v @ v.conj().T)

    return loss


def top_eigenpair(xp, a):
    w, v = eigh(xp, a)
    return w[-1] * weighted(v[:, -1:] @ v[:, -1:].conj().T)


def projector_and_energy(xp, a):
    w, v = eigh(xp, a)
    return weighted(v[:, :2] @ v[:, :2].T) + w[:2].sum()


def rank_one_fit(xp, a):
    u, s, vh = xp.linalg.svd(a, full_matrices=False)
    return weighted(s[0] * u[:, :1] @ vh[:1])


def nearest_rotation(xp, a):
    u, _, vh = xp.linalg.svd(a, full_matrices=False)
    return weighted(u @ vh)


def least_squares(xp, a):
    return xp.linalg.lstsq(a, WEIGHTS[0, : len(a)])[0] @ WEIGHTS[1, : a.shape[1]]


def det(xp, a):
    return xp.linalg.det(a).real


# The function, the point, and how many derivatives it has there.
CASES = {
    "eigenpair": (top_eigenpair, np.diag([1.0, 1, 4]), 2),
    "eigenpair, rotated": (top_eigenpair, rotated([1, 1, 4], symmetric=True), 2),
    "eigenpair, complex": (top_eigenpair, rotated([0, 0, 4], symmetric=True, phase=1j), 2),
    "largest eigenvalue": (lambda xp, a: xp.linalg.eigvalsh(a + a.T)[-1], np.diag([1.0, 1, 4]), 2),
    "projector": (projector(slice(2)), np.diag([1.0, 1, 4]), 1),
    "projector, rotated": (projector(slice(2)), rotated([1, 1, 4], symmetric=True), 1),
    "projector and energy": (projector_and_energy, rotated([1, 1, 4], symmetric=True), 1),
    "fit": (rank_one_fit, np.diag([2.0, 0, 0]), 2),
    "fit, repeated": (rank_one_fit, rotated([3, 1, 1]), 2),
    "fit, tall": (rank_one_fit, rotated([2, 0, 0], 5), 2),
    "fit, wide and complex": (rank_one_fit, rotated([2, 0], 2, 4, phase=1j), 2),
    "rotation": (nearest_rotation, np.eye(3), 1),
    "rotation, rotated": (nearest_rotation, rotated([1, 1, 1], 4), 1),
    "lstsq": (least_squares, np.array([[1.0, 1], [1, -1], [-1, 1], [-1, -1]]), 2),
    "pinv": (lambda xp, a: weighted(xp.linalg.pinv(a)), np.eye(4, 2), 2),
    "det, rank 3": (det, np.diag([0.0, 3, 2, 5]), 2),
    "det, rank 2": (det, rotated([3, 2, 0, 0], phase=1j), 2),
    "det, rank 0": (det, np.zeros((4, 4)), 2),
    "det, regular": (det, rotated([3, 2, 1, 1]), 2),
}


def single(x):
    return x.astype(np.complex64 if np.iscomplexobj(x) else np.float32)


def along_a_line(name):
    """The function on a line through the point, and its first two derivatives by differences."""
    f, point, _ = CASES[name]
    direction = WEIGHTS.T[: len(point), : point.shape[1]] * (1 + 0.5j * np.iscomplexobj(point))
    direction = direction if np.iscomplexobj(point) else direction.real
    before, at, after = (f(np, point + t * direction.astype(point.dtype)) for t in (-1e-4, 0, 1e-4))
    line = lambda t: f(xnp, single(point) + t * single(direction))
    return line, (after - before) / 2e-4, (after - 2 * at + before) / 1e-8


def forward(f):
    return lambda t: xf.jvp(f, (t,), (1.0,))[1]


@pytest.mark.parametrize("name", CASES)
def test_derivatives_that_exist(name):
    line, slope, curvature = along_a_line(name)
    assert_close(xf.grad(line)(0.0), slope, 2e-4)
    if CASES[name][2] == 2:
        assert_close(forward(xf.grad(line))(0.0), curvature, 1e-3)


@pytest.mark.parametrize("name", ["eigenpair", "fit, tall", "det, rank 3"])
def test_other_modes(name):
    line, slope, curvature = along_a_line(name)
    assert_close(forward(line)(0.0), slope, 2e-4)
    assert_close(forward(forward(line))(0.0), curvature, 1e-3)
    assert_close(xf.vmap(xf.grad(xf.grad(line)))(np.zeros(2)), np.full(2, curvature), 1e-3)


@pytest.mark.parametrize("columns", [2, 3])
def test_lu_with_a_last_pivot_of_zero(columns):
    a = np.float64([[2, 4, 1], [1, 2, 3]])[:, :columns]
    total = lambda lu, a: sum(map(weighted, lu(a)[1:]))
    step = 1e-5 * WEIGHTS[2:4, :columns].astype(float)
    want = (total(scipy.linalg.lu, a + step) - total(scipy.linalg.lu, a - step)) / 2e-5
    assert_close((xf.grad(total, 1)(lu, single(a)) * step).sum() / 1e-5, want, 2e-4)


def test_compiled():
    line, _, curvature = along_a_line("eigenpair, rotated")
    assert_close(xf.jit(xf.hessian(line))(0.0), curvature, 1e-3)


def test_a_gradient_can_be_transposed_back():
    line, slope, _ = along_a_line("eigenpair")
    pull_back = xf.vjp(line, 0.0)[1]
    assert_close(xf.linear_transpose(pull_back, np.float32(1))((1.0,))[0], slope, 2e-4)


def test_what_cannot_be_had_is_nan():
    def root(a):
        w, v = eigh(xnp, a)
        return v * xnp.sqrt(w) @ v.T

    identity, repeated = xnp.eye(2), xnp.diag(xnp.array([1.0, 1, 4]))
    for gradient in (
        xf.grad(lambda a: projector(slice(1))(xnp, a))(repeated),  # It has no derivative.
        xf.grad(lambda a: root(a)[0, 1])(identity),  # These have one, which eigh does not show.
        xf.grad(lambda a: weighted(root(a)))(identity),
        xf.jacfwd(root)(identity),
        xf.hessian(lambda a: ((xnp.linalg.eigvalsh(a) - 1) ** 2).sum())(identity),
    ):
        assert np.isnan(gradient).any()


def test_exact_gaps_count_however_small_beside_the_largest_value():
    gradient = xf.grad(lambda a: eigh(xnp, a)[1][1, 0])(np.diag(np.float32([1, 2, 1e8])))
    assert_close(abs(gradient[0, 1]), 0.5)
