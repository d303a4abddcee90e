import numpy as np
import pytest
import scipy.linalg
from support.checks import assert_close
from support.optable import normal

import xlafront as xf
import xlafront.scipy.linalg as sla

sample = lambda *shape, dtype="float64": normal(np.random.default_rng(shape), shape, dtype)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_expm_at_every_scale(dtype):
    x = sample(4, 4, dtype=dtype)
    batch = np.stack([0 * x, x / 100, x, 5 * (x - x.conj().T), 1e7 * x])
    with xf.enable_x64():
        got = np.asarray(xf.jit(sla.expm)(batch))
    assert got.dtype == dtype and np.isnan(got[-1]).all()
    assert_close(got[:-1], scipy.linalg.expm(batch[:-1]))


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


def test_matrices_from_a_size():
    assert_close(sla.hadamard(8), scipy.linalg.hadamard(8))
    assert_close(sla.hilbert(3), scipy.linalg.hilbert(3))
