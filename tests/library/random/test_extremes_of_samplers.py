"""Samplers at extreme parameters and in narrow dtypes. `make stress` runs every combination."""

import os

import numpy as np
import pytest
from scipy import special, stats

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import random as r

KEY, N, INF = r.key(2), 4000, np.inf
F32, F16, BF16, F8 = map(np.dtype, (xnp.float32, xnp.float16, xnp.bfloat16, xnp.float8_e5m2))
IS_STRESS = int(os.environ.get("STRESS_SCALE", "1")) > 1
# How far a CDF may be off: 1% by design, and what chance adds once in a thousand times.
LIMIT = 0.01 + 1.95 / N**0.5


def distance(samples, cdf):
    """The largest gap between the samples' CDF and that of the distribution, once it is rounded."""
    samples = np.sort(np.asarray(samples))
    values = samples.astype(float)
    assert not np.isnan(values).any()
    if samples.dtype.kind in "iu":
        below, above = values - 1, values
    else:
        toward = lambda end: np.nextafter(samples, samples.dtype.type(end)).astype(float)
        tiny = float(xnp.finfo(F32).tiny)  # XLA flushes what is smaller.
        below, above = (
            np.minimum(toward(-INF), values - tiny),
            np.maximum(toward(INF), values + tiny),
        )
    ranks = np.arange(len(values)) / len(values)
    return max((ranks - cdf(above)).max(), (cdf(below) - ranks).max())


def heavy_t(x):
    """SciPy squares `x`."""
    tail = special.betainc(0.005, 0.5, 0.01 / (0.01 + x * x)) / 2
    return np.where(x > 0, 1 - tail, tail)


# The sampler, its parameters, the CDF, and the dtypes that `make test` tries.
CONTINUOUS = [
    ("normal", (), stats.norm.cdf, [BF16, F8]),
    ("exponential", (), stats.expon.cdf, [BF16]),
    ("laplace", (), stats.laplace.cdf, [BF16, F8]),
    ("logistic", (), stats.logistic.cdf, [BF16]),
    ("cauchy", (), stats.cauchy.cdf, [BF16]),
    ("gumbel", (), stats.gumbel_r.cdf, [BF16]),
    ("maxwell", (), stats.maxwell.cdf, [BF16]),
    ("lognormal", (32,), stats.lognorm(32).cdf, [F32]),
    ("pareto", (2**-6,), stats.pareto(2**-6).cdf, [F32]),
    ("rayleigh", (2**-8,), stats.rayleigh(0, 2**-8).cdf, [BF16]),
    ("weibull_min", (2, 2**-4), stats.weibull_min(2**-4, 0, 2).cdf, [BF16]),
    ("triangular", (0, 256, 1024), stats.triang(0.25, 0, 1024).cdf, [F16]),
    ("triangular", (0, 0, 2**-12), stats.triang(0, 0, 2**-12).cdf, [F16]),
    ("wald", (1e25,), stats.levy.cdf, [F32, F16]),
    ("wald", (2**-10,), stats.invgauss(2**-10).cdf, [BF16]),
    *[
        ("truncated_normal", bounds, stats.truncnorm(*bounds).cdf, dtypes)
        for bounds, dtypes in [
            ((4, INF), [F32]),
            ((6, 50), [F32]),
            ((-INF, -20), [F32]),
            ((12, 12.125), [F32]),
            ((-1024, -1000), [F32]),
            ((2, 8), [BF16]),
            ((-INF, 0), [F16]),
        ]
    ],
    ("gamma", (1e-3,), stats.gamma(1e-3).cdf, []),
    ("gamma", (1e8,), stats.gamma(1e8).cdf, []),
    ("loggamma", (2**-7,), stats.loggamma(2**-7).cdf, []),
    ("chisquare", (1000,), stats.chi2(1000).cdf, []),
    ("beta", (1000, 3000), stats.beta(1000, 3000).cdf, [BF16]),
    ("beta", (1e-9, 2e-9), stats.beta(1e-9, 2e-9).cdf, []),
    ("f", (2000, 1e6), stats.f(2000, 1e6).cdf, []),
    ("t", (0.01,), heavy_t, [F32]),
    ("t", (INF,), stats.norm.cdf, [F32]),
    ("generalized_normal", (INF,), stats.uniform(-1, 2).cdf, []),
    ("ball", (1, 0.01), stats.uniform(-1, 2).cdf, []),
]


@pytest.mark.parametrize(
    ("name", "parameters", "cdf", "dtype"),
    [
        pytest.param(name, parameters, cdf, dtype, id=f"{name}{parameters}-{dtype}")
        for name, parameters, cdf, dtypes in CONTINUOUS
        for dtype in (dict.fromkeys([F32, F16, BF16, *dtypes]) if IS_STRESS else dtypes)
    ],
)
def test_continuous(name, parameters, cdf, dtype):
    samples = getattr(r, name)(KEY, *parameters, (N,), dtype).ravel()
    assert samples.dtype == dtype
    assert distance(samples, cdf) < LIMIT


def test_no_draw_lands_where_the_distribution_never_would():
    many = (100_000,)
    assert r.logistic(KEY, many, BF16).min() > -20
    assert r.gumbel(KEY, many, BF16).min() > -3
    assert r.exponential(KEY, many, BF16).min() > 0
    assert r.truncated_normal(KEY, 4, INF, many).max() < 7
    assert r.truncated_normal(KEY, -INF, 0, many, BF16).min() > -7


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [(2, 3, BF16), (1e6, 1e6 + 1, F32), (-60_000, 60_000, F16), (-3e38, 3e38, F32), (0, 1, F8)],
)
def test_uniform_fills_its_interval_without_its_end(low, high, dtype, maybe_jit):
    x = np.asarray(maybe_jit(lambda key: r.uniform(key, N, dtype, low, high))(KEY))
    assert low <= float(x.min()) and float(x.max()) < high
    assert distance(x, stats.uniform(low, high - low).cdf) < LIMIT


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [(0, 1_700_000_000, "int32"), (-(2**31), 2**30, "int32"), (0, 3 * 2**61, "int64")],
)
def test_randint_over_a_wide_range(low, high, dtype):
    with xf.enable_x64(dtype == "int64"):
        x = r.randint(KEY, N, low, high, dtype)
        assert (x == r.randint(KEY, N, xnp.array(low), xnp.array(high), dtype)).all()
        assert low <= x.min() and x.max() < high
    assert distance(x, stats.uniform(low, high - low).cdf) < LIMIT


@pytest.mark.parametrize("span", [10**8, 2**30, 2**31 - 1])
def test_randint_keeps_the_remainder_where_that_is_nearly_uniform(span):
    assert (r.randint(KEY, 50, 0, span) == r.bits(r.split(KEY)[1], 50) % np.uint32(span)).all()


@pytest.mark.parametrize(
    ("draw", "distribution"),
    [
        (lambda: r.geometric(KEY, 1e-8, N), stats.geom(1e-8)),
        (lambda: r.geometric(KEY, BF16.type(2**-10), N), stats.geom(2**-10)),
        (lambda: r.poisson(KEY, 1e9, N), stats.norm(1e9, 1e9**0.5)),
        (lambda: r.poisson(KEY, 1e9, N, method="approximate"), stats.norm(1e9, 1e9**0.5)),
    ],
)
def test_large_counts_have_all_their_digits(draw, distribution):
    x = np.asarray(draw())
    assert distance(x, distribution.cdf) < LIMIT
    assert len(np.unique(x)) > 0.4 * N
    assert stats.chisquare(np.bincount(x % 16)).pvalue > 1e-3


def test_counts_saturate():
    assert r.geometric(KEY, np.float32([1e-20, 1]), dtype="uint8").tolist() == [255, 1]
    assert r.geometric(KEY, np.float32([1e-20, 0])).tolist() == [2**31 - 1] * 2


def test_multinomial_counts_beyond_the_digits_of_its_probabilities():
    assert r.multinomial(KEY, 10_001, np.full(4, 0.25, BF16)).sum() == 10_001


@pytest.mark.parametrize(
    "logits", [np.zeros(500, BF16), np.full(2, 300, BF16), np.full(7, -1e9, F32)]
)
def test_equal_logits_are_equally_likely(logits):
    x = r.categorical(KEY, logits, shape=N)
    assert distance(x, stats.randint(0, len(logits)).cdf) < LIMIT


@pytest.mark.parametrize("weights", [np.ones(1000, BF16), np.full(2, 60_000, F16)])
def test_narrow_weights_are_all_drawn(weights):
    x = r.choice(KEY, len(weights), N, p=weights)
    assert distance(x, stats.randint(0, len(weights)).cdf) < LIMIT
    assert len(np.unique(x)) > 0.95 * len(weights)


@pytest.mark.parametrize(("items", "draws"), [(40_000, 200_000), (300_001, 20_000)])
def test_a_weight_of_zero_is_never_drawn(items, draws):
    weights = np.random.default_rng(0).random(items, np.float32) * np.arange(items, dtype=F32)
    weights[::2] = 0
    x = np.asarray(xf.jit(lambda key, p: r.choice(key, items, draws, p=p))(KEY, weights))
    assert weights[x].all()
    assert distance(x, lambda k: ((k + 1) / items) ** 2) < 0.015


def test_a_singular_covariance_by_its_eigenvalues():
    direction = np.float32([1, 0.3, 0.7])
    x = r.multivariate_normal(KEY, np.zeros(3), np.outer(direction, direction), N, method="eigh")
    assert np.allclose(x, x[:, :1] * direction, atol=0.01)
    assert distance(x[:, 0], stats.norm.cdf) < LIMIT


SLOPED = {
    "triangular": lambda a: r.triangular(KEY, 0, a, 2 * a, 8),
    "wald": lambda a: r.wald(KEY, a, 8),
    "truncated_normal": lambda a: r.truncated_normal(KEY, a, INF, 8),
}
if IS_STRESS:
    SLOPED |= {
        "gamma": lambda a: r.gamma(KEY, a, 8),
        "chisquare": lambda a: r.chisquare(KEY, a, 8),
        "beta": lambda a: r.beta(KEY, a, a, 8) + r.beta(KEY, a, 2, 8),
        "dirichlet": lambda a: r.dirichlet(KEY, a * np.float32([1, 2]), 8)[:, 0],
    }


@pytest.mark.parametrize("name", SLOPED)
def test_slopes_are_finite_at_extreme_parameters(name):
    slope = xf.grad(lambda a: SLOPED[name](a).sum())
    assert np.isfinite([slope(a) for a in (1e-30, 1e-10, 1e-3, 30.0, 1e6)]).all()
