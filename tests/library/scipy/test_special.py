"""Special functions far from the middle of their range, compiled, against SciPy."""

import itertools

import numpy as np
import pytest
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose
from support.checks import assert_close

import xlafront as xf
from xlafront import lax
from xlafront.scipy import special, stats

WIDE = [-30.5, -9.9, -1.5, -0.5, 1e-6, 0.04, 0.06, 0.97, 4.9, 5.1, 10.1, 12.5, 19.9, 20.1, 44, 46]
SIZES = [1e-3, 0.3, 2, 7, 30, 1000, 1010]
GRIDS = {
    **{name: [WIDE] for name in ["erfcx", "expi", "gamma", "i0", "i1e", "log_ndtr", "zeta"]},
    "ndtri": [[1e-300, 1e-20, 0.04, 0.06, 0.7, 1 - 1e-12]],
    **{name: [SIZES, SIZES] for name in ["betaln", "gammainc", "gammaincc"]},
    "poch": [[-3, -2.5, 0, 0.3, 1e6], [-3, 0, 0.5, 2]],
    "boxcox": [SIZES, [0, 1e-9, -2]],
    "betainc": [SIZES[:5], SIZES[:5], [0, 0.01, 0.5, 0.999, 1]],
}


def grid(*axes):
    return [np.float64(column) for column in zip(*itertools.product(*axes))]


@pytest.mark.parametrize("name", GRIDS)
def test_double_precision_over_a_wide_range(name):
    args = grid(*GRIDS[name])
    with xf.enable_x64():
        got = xf.jit(
            getattr(special, name), compiler_options={"xla_backend_optimization_level": 0}
        )(*args)
    assert_allclose(got, getattr(scipy.special, name)(*args), rtol=1e-11, atol=1e-300)


def test_the_slope_of_a_gamma_sample_is_that_of_its_quantile():
    a, p = grid([0.1, 1, 3, 200], [0.05, 0.5, 0.99])
    quantile = lambda a: scipy.special.gammaincinv(a, p)
    with xf.enable_x64():
        got = lax.random_gamma_grad(a, quantile(a))
    assert_allclose(got, (quantile(a + 1e-6) - quantile(a - 1e-6)) / 2e-6, rtol=1e-5)


def test_logsumexp_with_a_zero_weight():
    a, b = np.float32([0.5, 1, -1]), np.float32([1, 0, 2])
    assert_close(xf.grad(lambda b: special.logsumexp(a, b=b))(b), np.exp(a) / (b @ np.exp(a)))
    for ignored in (1000, np.inf, np.nan):
        assert special.logsumexp(np.float32([3, ignored]), b=b[:2]) == 3


def test_logsumexp_of_infinities_and_of_nothing():
    rows = np.float32([[np.inf, 0], [-np.inf, -np.inf], [-np.inf, 2]])
    assert special.logsumexp(rows, 1).tolist() == [np.inf, -np.inf, 2]
    assert special.logsumexp(rows[:0]) == -np.inf
    assert special.logsumexp(rows, where=np.isfinite(rows) & (rows > 0)) == 2


def test_softmax_of_large_scaled_scores_under_jit():
    scores = np.float32([[7.77e12, 1e12], [1e12, 3.21e13]])
    f = lambda x: (special.softmax(x * 0.3, axis=1), xf.grad(special.logsumexp)(x[0] * 0.3))
    assert_close(xf.jit(f)(scores), (np.eye(2), np.array([1, 0])))


def test_slopes_in_the_tails():
    assert_close(xf.grad(special.log_ndtr)(-1e4), 1e4)
    assert_close(xf.grad(special.boxcox, 1)(np.e, 0.0), 0.5)
    assert xf.grad(special.xlogy, 1)(0.0, 0.0) == 0
    assert xf.grad(special.gammainc, 1)(1.0, 0.0) == 1


def test_multivariate_normal():
    rng = np.random.default_rng(0)
    x, mean, root = (np.float32(rng.normal(size=shape)) for shape in [(4, 3), 3, (4, 3, 3)])
    cov = root @ root.mT + np.eye(3, dtype=np.float32)
    ours, theirs = stats.multivariate_normal.logpdf, scipy.stats.multivariate_normal.logpdf
    assert_close(ours(x, mean, cov[0]), theirs(x, mean, cov[0]))
    assert_close(ours(x[0], mean, cov), np.array([theirs(x[0], mean, c) for c in cov]))
    assert_close(ours(x, mean, 2.0), theirs(x, mean, 2.0))
    assert_close(ours(x[0], 1.0, 2.0), theirs(x[0], 1.0, 2.0))
    with pytest.raises(ValueError, match="covariance"):
        ours(x, mean, x)


def test_refusals():
    with pytest.raises(NotImplementedError, match="betainc cannot be differentiated in a"):
        xf.grad(lax.betainc)(1.0, 2.0, 0.5)
    with pytest.raises(NotImplementedError, match="exact"):
        special.factorial(3, exact=True)
    with pytest.raises(ValueError, match="complex"):
        special.ndtr(1j)
    with pytest.raises(ValueError, match="integer"):
        special.polygamma(1.5, 2.0)
