"""The seeded part of the sweep against mpmath. `make accuracy` runs the whole."""

import itertools
import types

import numpy as np
import pytest
from support.accuracy import Case, real
from support.accuracy.cases import CASES
from support.accuracy.references import References
from support.accuracy.sweep import evaluate, judge, load

xf = load("xlafront")
# Points at which the plain formula, or XLA's, is wrong.
HARD = {
    "numpy.log2": [[1.1754944e-38]],
    "numpy.sinh.complex": [[1e-11 + 0j], [4.7e-7 - 3j]],
    "numpy.cosh.complex": [[2.5e-19 + 1e-30j]],
    **{
        f"numpy.{name}.complex": [[complex(x, zero)] for x in (-448, 0.01, 3) for zero in (0, -0.0)]
        for name in ("arcsin", "arccos", "arccosh", "arctanh")
    },
    **{
        f"numpy.{name}.complex": [[complex(zero, y)] for y in (-5, 3) for zero in (0, -0.0)]
        for name in ("arcsinh", "arctan")
    },
    "lax.atan2pi": [[3e-29, 4e-29]],
    "lax.polygamma": [[1, -2.7e-16], [2, -30.3], [1, 1e30], [0, -10.5]],
    "nn.gelu": [[-4], [-6.2]],
    "nn.celu": [[-1e-9, 0.5], [-0.2, 0.5], [-3, 0.5]],
    "special.gammaln": [[0.98], [1.02], [1.43], [1.97], [2.03], [2.69]],
    "special.digamma": [[-10.5], [-11.7], [1.48]],
    "special.polygamma.1": [[1e26]],
    "special.kl_div": [[3.85e-38, 4.9e-38], [1.2e-38, 1e7]],
    "special.log_ndtr": [[-1.2e38]],
    "special.sici.0": [[1.4e18], [0.3]],
    "special.i0e": [[3e4]],
    "special.logit.complex": [[7.7e15 + 0.86j], [complex(2, -0.0)]],
    "stats.dirichlet.logpdf": [[0.97648, 3.19e7, 1.175e6], [0.7, 2, 3]],
    "stats.t.logpdf": [[-5.8, 1.8e-28], [1.6e7, 4e-14], [1e25, 3]],
    "stats.gamma.logpdf": [[1.36e-38, 1.2e-38], [1.05e-6, 1e-6]],
}
# Their values are exact, or they are not elementwise.
UNSWEPT = {
    *["special.bernoulli", "special.log_softmax", "special.logsumexp", "special.softmax"],
    *["stats.bernoulli.cdf", "stats.bernoulli.ppf", "stats.dirichlet.pdf", "stats.multinomial.pmf"],
    *["stats.multivariate_normal.logpdf", "stats.multivariate_normal.pdf"],
    *[f"stats.uniform.{name}" for name in ("cdf", "logpdf", "pdf", "ppf", "sf")],
}


def sweep(case, args, compiled, references=None):
    return judge(case, references or References(case), args, evaluate(xf, case, args, compiled))


@pytest.mark.parametrize("name", CASES)
def test_the_first_points_of_the_sweep(name):
    """Of those whose values neither overflow nor underflow."""
    case, references = CASES[name], References(CASES[name])
    args = case.points("float32", 100)
    values = (references.quick(point) or [0] for point in zip(*[x.tolist() for x in args]))
    rows = list(itertools.islice((i for i, y in enumerate(values) if 1e-37 < abs(y[0]) < 1e37), 3))
    tally, misses = sweep(case, [x[rows] for x in args], False, references)
    assert not list(map(str, misses))
    assert tally["compared"] and not tally["refused"]


@pytest.mark.parametrize("name", HARD)
def test_hard_points(name):
    dtype = np.complex64 if "complex" in name else np.float32
    args, references = list(np.array(HARD[name], dtype).T), References(CASES[name])
    for compiled in (False, True):
        tally, misses = sweep(CASES[name], args, compiled, references)
        assert not list(map(str, misses))
        assert tally["compared"] >= len(HARD[name]) and not tally["refused"] + tally["unknown"]


def test_the_sweep_finds_a_formula_that_cancels():
    case = Case(
        "naive", lambda xf: lambda x: xf.numpy.exp(x) - 1, CASES["numpy.expm1"].reference, (real,)
    )
    _, misses = sweep(case, [np.float32([1e-4, 1])], compiled=False)
    assert [(miss.result, round(miss.condition)) for miss in misses] == [("value", 1)]


def test_every_special_function_and_distribution_is_swept():
    public = lambda module: {n: getattr(module, n) for n in dir(module) if n[0] != "_"}
    names = {f"special.{name}" for name in public(xf.scipy.special)}
    for family, module in public(xf.scipy.stats).items():
        if isinstance(module, types.ModuleType):
            names |= {f"stats.{family}.{name}" for name in public(module)}
    swept = {".".join(name.split(".")[:length]) for name in CASES for length in (2, 3)}
    assert names - swept == UNSWEPT
