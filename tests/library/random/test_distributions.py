"""Each sampler against SciPy's distribution."""

import numpy as np
import pytest
from scipy import special, stats
from support.checks import assert_close

import xlafront as xf
from xlafront import random as r

KEY, N = r.key(1), 4000
LEVEL = 1e-3  # The key is fixed, so a test that passes always does.

CONTINUOUS = {
    "uniform": (lambda: r.uniform(KEY, N, minval=-1, maxval=3), stats.uniform(-1, 4)),
    "normal": (lambda: r.normal(KEY, N), stats.norm()),
    "normal-high": (lambda: r.normal(KEY, N, mode="high"), stats.norm()),
    "normal-highest": (lambda: r.normal(KEY, N, mode="highest"), stats.norm()),
    "normal-complex": (lambda: r.normal(KEY, N, complex).imag, stats.norm(0, 0.5**0.5)),
    "truncated": (lambda: r.truncated_normal(KEY, -1, 2, N), stats.truncnorm(-1, 2)),
    "truncated-far": (
        lambda: r.truncated_normal(KEY, 8, np.inf, N, mode="high"),
        stats.truncnorm(8, np.inf),
    ),
    "exponential": (lambda: r.exponential(KEY, N), stats.expon()),
    "laplace": (lambda: r.laplace(KEY, N), stats.laplace()),
    "logistic": (lambda: r.logistic(KEY, N), stats.logistic()),
    "cauchy": (lambda: r.cauchy(KEY, N), stats.cauchy()),
    "gumbel": (lambda: r.gumbel(KEY, N), stats.gumbel_r()),
    "gumbel-high": (lambda: r.gumbel(KEY, N, mode="high"), stats.gumbel_r()),
    "gumbel-highest": (lambda: r.gumbel(KEY, N, mode="highest"), stats.gumbel_r()),
    "lognormal": (lambda: r.lognormal(KEY, 0.5, N), stats.lognorm(0.5)),
    "pareto": (lambda: r.pareto(KEY, 3, N), stats.pareto(3)),
    "rayleigh": (lambda: r.rayleigh(KEY, 2, N), stats.rayleigh(0, 2)),
    "weibull": (lambda: r.weibull_min(KEY, np.full(N, 2), 3), stats.weibull_min(3, 0, 2)),
    "maxwell": (lambda: r.maxwell(KEY, N), stats.maxwell()),
    "double-maxwell": (
        lambda: abs(r.double_sided_maxwell(KEY, np.ones(N), 2) - 1),
        stats.maxwell(0, 2),
    ),
    "triangular": (lambda: r.triangular(KEY, 1, 2, 5, N), stats.triang(0.25, 1, 4)),
    "wald": (lambda: r.wald(KEY, 2, N), stats.invgauss(2)),
    "wald-large": (lambda: r.wald(KEY, 1e5, N), stats.invgauss(1e5)),
    "gamma-small": (lambda: r.gamma(KEY, 0.3, N), stats.gamma(0.3)),
    "gamma": (lambda: r.gamma(KEY, 7.0, N), stats.gamma(7)),
    "gamma-approximate": (lambda: r.gamma(KEY, 0.3, N, method="approximate"), stats.gamma(0.3)),
    "loggamma": (lambda: r.loggamma(KEY, 0.02, N), stats.loggamma(0.02)),
    "beta": (lambda: r.beta(KEY, 0.5, 3, N), stats.beta(0.5, 3)),
    "dirichlet": (lambda: r.dirichlet(KEY, np.float32([0.5, 1, 2]), N)[:, 1], stats.beta(1, 2.5)),
    "chisquare": (lambda: r.chisquare(KEY, 3, N), stats.chi2(3)),
    "f": (lambda: r.f(KEY, 3, 7, N), stats.f(3, 7)),
    "t": (lambda: r.t(KEY, 3, N), stats.t(3)),
    "generalized": (lambda: r.generalized_normal(KEY, 3, N), stats.gennorm(3)),
    "ball": (lambda: abs(r.ball(KEY, 3, 1, N)).sum(1) ** 3, stats.uniform()),
    "orthogonal": (lambda: r.orthogonal(KEY, 3, 1000)[:, 0, 0], stats.uniform(-1, 2)),
}
DISCRETE = {
    "bits": (lambda: r.bits(KEY, N, "uint8", num_streams=4)[3], stats.randint(0, 256)),
    "randint": (lambda: r.randint(KEY, N, -3, 40), stats.randint(-3, 40)),
    "bernoulli": (lambda: r.bernoulli(KEY, 0.3, N, "high"), stats.bernoulli(0.3)),
    "rademacher": (lambda: (r.rademacher(KEY, N) + 1) // 2, stats.bernoulli(0.5)),
    "geometric": (lambda: r.geometric(KEY, 0.2, N), stats.geom(0.2)),
    "categorical": (lambda: r.categorical(KEY, np.log([1, 2, 1]), shape=N), stats.binom(2, 0.5)),
    "choice": (lambda: r.choice(KEY, 3, N, p=np.array([1, 2, 1])), stats.binom(2, 0.5)),
    **{
        f"poisson-{lam}-{method}": (
            lambda lam=lam, method=method: r.poisson(KEY, lam, N, method=method),
            stats.poisson(lam),
        )
        for lam in (0.5, 9.0, 30.0, 1e7)
        for method in ("exact", "approximate")
    },
    **{
        f"binomial-{n}-{p}": (lambda n=n, p=p: r.binomial(KEY, n, p, N), stats.binom(n, p))
        for n, p in [(1, 0.5), (12, 0.8), (50, 0.3), (10**7, 0.6)]
    },
    "multinomial": (
        lambda: r.multinomial(KEY, 50, np.float32([0.2, 0.3, 0.5]), shape=N)[:, 1],
        stats.binom(50, 0.3),
    ),
}


@pytest.mark.parametrize("name", CONTINUOUS)
def test_continuous(name):
    draw, distribution = CONTINUOUS[name]
    assert stats.kstest(np.asarray(draw(), float), distribution.cdf).pvalue > LEVEL


@pytest.mark.parametrize("name", DISCRETE)
def test_discrete(name):
    draw, distribution = DISCRETE[name]
    samples = np.asarray(draw(), float)
    # Spreading each sample evenly over its step of the CDF makes it uniform.
    spread = np.random.default_rng(0).random(N) * distribution.pmf(samples)
    assert stats.kstest(distribution.cdf(samples) - spread, "uniform").pvalue > LEVEL


@pytest.mark.parametrize("method", ["cholesky", "eigh", "svd"])
def test_multivariate_normal(method):
    mean, cov = np.float32([1, -1]), np.float32([[2, 0.6], [0.6, 1]])
    samples = np.asarray(r.multivariate_normal(KEY, mean, cov, N, method=method))
    assert_close([samples.mean(0), np.cov(samples.T)], [mean, cov], 0.07)


def test_gamma_moves_with_its_quantile():
    a = np.float32([0.01, 0.3, 1, 20])
    logs, slope = xf.jvp(lambda a: r.loggamma(KEY, a), (a,), (np.ones_like(a),))
    x, wide = np.exp(np.asarray(logs, float)), a.astype(float)
    moved = lambda step: np.log(special.gammaincinv(wide * (1 + step), special.gammainc(wide, x)))
    want = (moved(1e-5) - moved(-1e-5)) / (2e-5 * wide)
    assert_close(slope, want, 1e-3)
    assert_close(xf.grad(lambda a: r.gamma(KEY, a).sum())(a), want * x, 1e-3)


def test_degenerate_parameters():
    nan, inf = np.nan, np.inf
    assert r.poisson(KEY, np.float32([0, -1, nan, inf])).tolist() == [0, -1, -1, 2**31 - 1]
    n, p = np.float32([0, 5, 5, inf, -1, 5, nan]), np.float32([0.5, 0, 1, 0.7, 0.5, 2, 0.5])
    assert_close(r.binomial(KEY, n, p), np.array([0, 0, 5, inf, nan, nan, nan]))
    assert_close(r.gamma(KEY, np.float32([0, inf, nan, -0.5])), np.array([0, inf, nan, nan]))


def test_randint_at_the_ends_of_a_dtype():
    assert set(r.randint(KEY, N, -500, 500, "int8").tolist()) == set(range(-128, 128))
    assert r.randint(KEY, 2, 5, 3).tolist() == [5, 5]
    assert set(r.randint(KEY, 40, 2**31 - 2, 2**31).tolist()) == {2**31 - 2, 2**31 - 1}
    assert r.randint(KEY, 40, 0, 2**32 - 1, "uint32").max() > 2**31 - 1


def test_orderings_keep_every_item():
    x = np.arange(12).reshape(3, 4)
    together = np.asarray(r.permutation(KEY, x, 1))
    apart = np.asarray(r.permutation(KEY, x, 1, independent=True))
    assert_close([np.sort(together), np.sort(apart)], [x, x])
    assert (np.diff(together, axis=0) == 4).all() and (np.diff(apart, axis=0) != 4).any()
    picked = r.choice(KEY, x, (2,), replace=False, p=np.float32([0, 1, 0, 1]), axis=1)
    assert_close(np.sort(picked), x[:, 1::2])
    distinct = r.categorical(KEY, np.zeros((4, 3)), 0, (4, 3), replace=False)
    assert_close(np.sort(distinct, 0), np.tile(np.arange(4)[:, None], 3))
    assert r.choice(KEY, x, (0,)).shape == (0, 4)


def test_strict_promotion_does_not_reach_inside():
    with xf.numpy_rank_promotion("raise"), xf.numpy_dtype_promotion("strict"):
        assert r.uniform(KEY, (2, 3), maxval=np.ones(3, np.int32)).shape == (2, 3)


def test_axes_and_sizes_may_be_concrete_arrays():
    key, logits, array = r.key(1), np.eye(4, 2, dtype=np.float32), xf.numpy.array
    assert_close(r.categorical(key, logits, array(0)), r.categorical(key, logits, 0))
    assert_close(r.orthogonal(key, array(3), m=array(2)), r.orthogonal(key, 3, m=2))
    assert_close(r.ball(key, array(3)), r.ball(key, 3))
    assert_close(r.permutation(key, logits, array(1)), r.permutation(key, logits, 1))
    assert_close(r.choice(key, logits, axis=array(1)), r.choice(key, logits, axis=1))


def test_a_tiny_concentration_leaves_the_other_dirichlet_slopes_alone():
    loss = lambda a: r.dirichlet(r.key(4), a) @ np.float32([1, 2, 3])
    slopes = lambda first: xf.grad(loss)(np.float32([first, 2, 0.5]))
    assert_close(slopes(1e-25), np.float32([0, *slopes(1e-10)[1:]]))
