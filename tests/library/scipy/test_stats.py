import pickle

import numpy as np
import pytest
import scipy.stats

import xlafront as xf
from xlafront.scipy import stats
from xlafront.test_util import check_grads

EDGES = [-np.inf, np.inf, np.nan]
POINTS = np.array([-30, -2.5, -1, 0, 1e-3, 0.3, 0.5, 0.999, 1, 2, 3.5, 7, 40, *EDGES])
# The first of each is valid and smooth.
SHAPES = {
    "beta": [(2.5, 0.7), (1, 1), (-1, 2)],
    "chi2": [(3,), (2,), (0,)],
    "gamma": [(2.5,), (1,), (0.5,), (-1,)],
    "t": [(3.5,), (1e4,), (0,)],
    **{name: [()] for name in ["cauchy", "expon", "laplace", "logistic", "uniform"]},
    "bernoulli": [(0.3,), (0,), (1,), (1.5,)],
    "binom": [(7, 0.3), (7, 0), (7, 1), (0, 0.5), (-1, 0.5)],
    "poisson": [(2.5,), (0,), (-1,)],
}
DISCRETE = ["bernoulli", "binom", "poisson"]
CASES = [(f, name) for f in SHAPES for name in dir(getattr(stats, f)) if name[0] != "_"]
CASES.remove(("poisson", "entropy"))  # It takes no point.


@pytest.mark.parametrize(("family", "name"), CASES)
def test_values_are_scipys(family, name):
    ours, theirs = (getattr(getattr(module, family), name) for module in (stats, scipy.stats))
    is_density = name[-3:] in ("pdf", "pmf")
    points = POINTS[~np.isinf(POINTS)] if is_density else POINTS  # SciPy's are NaN for some.
    places = [{}, {"loc": -1}]
    if family not in DISCRETE:
        places += [{"loc": 0.25, "scale": 2}, {"scale": -1}]
    with xf.enable_x64(), np.errstate(all="ignore"):
        for shapes in SHAPES[family]:
            for place in places:
                want = theirs(points, *shapes, **place)
                np.testing.assert_allclose(ours(points, *shapes, **place), want, 1e-9, 1e-13)
        shapes = SHAPES[family][0]
        np.testing.assert_allclose(
            xf.jit(ours)(points, *shapes), theirs(points, *shapes), 1e-9, 1e-13
        )
    if is_density:
        assert ours(np.inf, *shapes) == ours(-np.inf, *shapes) == (-np.inf if "log" in name else 0)
    assert pickle.loads(pickle.dumps(ours)) is ours


@pytest.mark.parametrize("family", SHAPES)
def test_derivatives_of_the_log_density(family):
    module, shapes = getattr(stats, family), tuple(map(float, SHAPES[family][0]))
    with xf.enable_x64():
        if family in DISCRETE:
            check_grads(lambda p: module.logpmf(1, *shapes[:-1], p), shapes[-1:], 2)
        else:
            check_grads(module.logpdf, (0.7, *shapes, 0.1, 1.5), 2)


def test_a_certain_count_has_probability_one():
    assert stats.binom.logpmf(0, 0, 0.3) == stats.binom.logpmf(7, 7, 1.0) == 0


def test_check_grads_takes_a_tolerance_for_each_dtype():
    check = lambda limits: check_grads(stats.norm.pdf, [np.float32(0.3)], 1, "fwd", limits, limits)
    check({np.float32: 1e-2, np.float64: 0})
    with pytest.raises(AssertionError):
        check({np.float32: 0, np.float64: 1})


def test_a_far_tail():
    assert stats.expon.logsf(1000.0) == -1000


def test_a_point_outside_the_support_adds_no_nan():
    assert xf.grad(stats.gamma.pdf, (0, 1))(-1.0, 2.5) == (0, 0)


def test_names_that_programs_expect():
    assert xf.scipy.integrate.trapezoid(np.array([1.0, 3.0])) == 2
    assert xf.jit(lambda x: isinstance(x, xf.core.Tracer))(1.0)
