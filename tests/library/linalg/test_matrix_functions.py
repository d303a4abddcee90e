import numpy as np
import pytest
import scipy.linalg
from support.checks import assert_close, check_derivatives
from support.optable import normal
from support.sweeps import sweep

import xlafront as xf
import xlafront.numpy as xnp
import xlafront.scipy.linalg as sla

sample = lambda *shape, dtype="float64": normal(np.random.default_rng(shape), shape, dtype)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_expm_at_every_scale(dtype):
    x = sample(4, 4, dtype=dtype)
    batch = np.stack([0 * x, x / 100, x, 5 * (x - x.conj().T)])
    with xf.enable_x64():
        got = np.asarray(xf.jit(sla.expm)(batch))
    assert got.dtype == dtype
    assert_close(got, scipy.linalg.expm(batch))


def test_expm_of_stiff_systems_keeps_the_slow_modes():
    rates = [1e3, 1e7, 1e20, 3e38]
    decays = np.float32([[[-k, 0], [k, -1]] for k in rates])
    want = [[[0, 0], [np.exp(-1) * k / (k - 1), np.exp(-1)]] for k in rates]
    others = np.float32([[[1, 1e8], [0, -1]], [[-3e6, 1e6], [1e6, -2e6]], [[-40, 0], [0, 3]]])
    want += [[[np.e, 1e8 * np.sinh(1)], [0, 1 / np.e]], np.zeros((2, 2)), np.diag(np.exp([-40, 3]))]
    np.testing.assert_allclose(sla.expm(np.concatenate([decays, others]))[:3], want[:3], 1e-5)
    np.testing.assert_allclose(sla.expm(np.concatenate([decays, others]))[4:], want[4:], 1e-5)
    assert np.isfinite(sla.expm(decays)).all()
    slope = xf.grad(lambda t: sla.expm(t * decays[2])[1].sum())(1.0)
    assert np.isfinite(slope)
    assert_close(xf.grad(lambda a: sla.expm(a)[1, 1])(decays[2])[1, 1], np.exp(-1))


def test_expm_is_nan_beyond_a_given_limit_or_of_infinity():
    assert np.isnan(sla.expm(-100 * np.eye(2), max_squarings=2)).all()
    assert np.isnan(sla.expm(np.float32([[np.inf, 0], [0, 1]]))).all()


def test_derivatives_of_expm():
    a, e, weights = 2 * sample(3, 3, 3)
    with xf.enable_x64():
        for method in (None, "blockEnlarge"):
            assert_close(sla.expm_frechet(a, e, method=method), scipy.linalg.expm_frechet(a, e))
        gradient = xf.jit(xf.grad(lambda a: (sla.expm(a) * weights).sum()))(a)
        triangular = sla.expm(np.triu(a), upper_triangular=True)
    assert_close(gradient, scipy.linalg.expm_frechet(a.T, weights)[1])
    assert_close(triangular, scipy.linalg.expm(np.triu(a)))


@pytest.mark.cpu
def test_sqrtm():
    x = sample(4, 4, dtype="float32") + 3 * np.eye(4, dtype="float32")
    got = sla.sqrtm(np.stack([x, np.diag(np.float32([0, 0, 4, -9]))]))
    assert_close(got, np.stack([scipy.linalg.sqrtm(x), np.diag([0, 0, 2, 3j])]))


@pytest.mark.parametrize("method", ["schur", "eigen"])
def test_solve_sylvester(method):
    a, b, c = sample(3, 3), sample(2, 2), sample(3, 2)
    with xf.enable_x64():
        assert_close(
            sla.solve_sylvester(a, b, c, method=method), scipy.linalg.solve_sylvester(a, b, c)
        )
        assert np.isnan(sla.solve_sylvester(np.eye(3), -np.eye(2), c, method=method)).all()


def test_sylvester_at_a_tiny_scale():
    a, b, c = np.float32(1e-12 * (sample(3, 3, 3) + 4 * np.eye(3)))
    assert_close(sla.solve_sylvester(a, b, c), scipy.linalg.solve_sylvester(a, b, c))


def test_square_roots_at_the_edge():
    negative = np.float32([[1, 2, 0], [3, -4, 1], [0, 1, -2]])
    assert_close(sla.sqrtm(negative, blocksize=64), scipy.linalg.sqrtm(np.float64(negative)))
    assert np.isnan(sla.sqrtm(np.float32([[0, 1], [0, 0]]))).any()
    slope = lambda i: xf.grad(lambda a: sla.sqrtm(a).real[i, i])(np.diag(np.float32([0, 4])))
    assert_close(slope(1), np.diag([0, 0.25]))
    assert np.isnan(slope(0)).any()


TURN = scipy.linalg.expm(np.float64([[0, 1, 2], [-1, 0, 0.5], [-2, -0.5, 0]]))
SMOOTH = {
    "expm": (sla.expm, lambda x: [3 * x]),
    "sqrtm": (sla.sqrtm, lambda x: [x + 4 * np.eye(3)]),
    "sqrtm at the identity": (sla.sqrtm, lambda x: [np.eye(3, dtype=x.dtype)]),
    "sylvester": (sla.solve_sylvester, lambda x: [x, 5 * np.eye(2, dtype=x.dtype), x[:, :2]]),
    "sylvester by eig": (
        lambda *xs: sla.solve_sylvester(*xs, method="eigen"),
        lambda x: [np.eye(2, dtype=x.dtype), np.stack([x, x.T]), x[:2]],
    ),
    "polar at a rotation": (sla.polar, lambda x: [TURN.astype(x.dtype)]),
    "polar, tall": (lambda x: sla.polar(x, method="svd"), lambda x: [TURN[:, :2].astype(x.dtype)]),
    "polar, wide": (lambda x: sla.polar(x, "left"), lambda x: [np.stack([x[:2], x[1:]])]),
    "funm": (lambda x, t: sla.funm(x, lambda w: xnp.sin(t * w)), lambda x: [x, x[0, 0]]),
}


@sweep(2, name=SMOOTH, dtype=["float64", "complex128"])
def test_second_derivatives(name, dtype):
    f, operands = SMOOTH[name]
    with xf.enable_x64():
        check_derivatives(f, operands(sample(3, 3, dtype=dtype)))


@pytest.mark.parametrize("method", ["qdwh", "svd"])
def test_slopes_of_polar_where_singular_values_repeat_or_vanish(method):
    weights = np.float32(sample(3, 3))
    turn = xf.grad(lambda a: (weights * sla.polar(a, method=method)[0]).sum())
    assert_close(turn(2 * np.eye(3, dtype="float32")), (weights - weights.T) / 4)
    stretch = xf.grad(lambda a: sla.polar(a, method=method)[1][0, 0])
    assert_close(stretch(np.diag(np.float32([2, 0, 0]))), np.diag([1, 0, 0]))


JORDAN = np.float64([[0.5, 1, 0], [0, 0.5, 1], [0, 0, 0.5]])
SPECTRA = [sample(3, 3), np.eye(3), np.zeros((3, 3)), JORDAN, TURN @ JORDAN @ TURN.T]
SPECTRA += [np.float64([[1, 2, 3], [0, 2, 1], [0, 0, 1]]), TURN @ np.diag([1, 1, 2]) @ TURN.T]


@sweep(1, dtype=["float32", "float64"])
def test_funm_and_its_slope_for_any_spectrum(dtype):
    matrices, weights = np.stack(SPECTRA).astype(dtype), sample(3, 3, dtype=dtype)

    def loss(a):
        value, error = sla.funm(a, xnp.exp, disp=False)
        return (value.real * weights).sum(), (value, error)

    with xf.enable_x64():
        slopes, (values, errors) = xf.jit(xf.grad(loss, has_aux=True))(matrices)
    tolerance = 1e-3 if dtype == "float32" else 1e-7
    assert_close(values, scipy.linalg.expm(matrices), tolerance)
    assert_close(
        list(slopes), [scipy.linalg.expm_frechet(a.T, weights)[1] for a in SPECTRA], tolerance
    )
    assert np.max(np.asarray(errors)) < 10 * tolerance


@sweep(2, size=[1, 2, 5, 12], scale=[1, 1e-30, 1e30])
def test_rsf2csf(size, scale):
    t, z = scipy.linalg.schur(sample(size, size, dtype="float32"))
    got, want = sla.rsf2csf(np.float32(scale) * t, z), scipy.linalg.rsf2csf(t, z)
    assert_close([got[0] / scale, got[1]], want)


@sweep(
    2, mode=["left", "right"], pivoting=[False, True], shape=[(4, 2), (2, 4), (1, 1)], rank=[1, 2]
)
def test_qr_multiply(mode, pivoting, shape, rank):
    a = sample(*shape, dtype="complex64")
    c = sample(*[(min(shape), 3), (3, shape[0])][mode == "right"], dtype="complex64")
    c = c if rank == 2 else c[:, 0] if mode == "left" else c[0]
    want = scipy.linalg.qr_multiply(a, c, mode, pivoting, True)
    assert_close(sla.qr_multiply(a, c, mode, pivoting, True), want)
    batched = sla.qr_multiply(np.stack([a, a]), c, mode, pivoting, True)
    assert_close([x[1] for x in batched], want)


BANDS = {
    "random": (sample(200), sample(199)),
    "clusters": (np.abs(np.arange(201.0) - 100), np.ones(200)),  # Wilkinson's: pairs nearly equal.
    "equal": (np.ones(200), np.zeros(199)),
    "huge": (2e30 * np.ones(200), -1e30 * np.ones(199)),
    "complex": (sample(200) + 0j, sample(199, dtype="complex128")),
}


@sweep(1, name=BANDS, bits=[32, 64])
def test_a_few_eigenvectors_of_a_long_tridiagonal_matrix(name, bits):
    d, e = (
        x.astype(f"complex{2 * bits}" if name == "complex" else f"float{bits}") for x in BANDS[name]
    )
    whole = (
        np.diag(BANDS[name][0]) + np.diag(BANDS[name][1], 1) + np.diag(BANDS[name][1].conj(), -1)
    )
    with xf.enable_x64():
        w, v = map(np.asarray, sla.eigh_tridiagonal(d, e, select="i", select_range=(190, 199)))
    norm = float(np.abs(whole).max())
    assert_close(w / norm, np.linalg.eigvalsh(whole)[190:200] / norm)
    assert_close([v * (w / norm), v.conj().T @ v], [whole @ v / norm, np.eye(10)])


def test_tridiagonal_selections():
    d, e = np.float32([1, 2, 3, 4]), np.float32([1, 1, 1])
    for select, ends in [("v", (1, 4)), ("v", (7, 8)), ("i", (1, 1))]:
        options = {"eigvals_only": True, "select": select, "select_range": ends}
        assert_close(
            sla.eigh_tridiagonal(d, e, **options), scipy.linalg.eigh_tridiagonal(d, e, **options)
        )
    with pytest.raises(ValueError, match="does not lie in"):
        sla.eigh_tridiagonal(d, e, select="i", select_range=(0, 4))


@pytest.mark.parametrize("n", [1, 7, 20])
def test_matrices_from_a_size(n):
    assert_close(sla.hadamard(8), scipy.linalg.hadamard(8))
    calls = [
        ("hilbert",),
        ("invhilbert",),
        ("helmert",),
        ("helmert", True),
        ("dft",),
        ("dft", "sqrtn"),
    ]
    calls += [
        (f, kind) for f in ("pascal", "invpascal") for kind in ("symmetric", "lower", "upper")
    ]
    for name, *options in calls:
        got = getattr(sla, name)(n, *options)
        assert_close(got, getattr(scipy.linalg, name)(n, *options).astype(got.dtype), note=name)


@sweep(4, m=[1, 2, 5], n=[1, 3, 4, 6], mode=["full", "same", "valid"])
def test_convolution_matrix(m, n, mode):
    a = sample(2, m, dtype="int32")
    assert_close(
        sla.convolution_matrix(a, n, mode)[1], scipy.linalg.convolution_matrix(a[1], n, mode)
    )


def test_fiedler_of_unsigned_integers_does_not_wrap():
    assert_close(sla.fiedler(np.uint8([1, 4])), np.uint8([[0, 3], [3, 0]]))
