import numpy as np
import pytest
from support.checks import assert_close
from support.sweeps import sweep

import xlafront as xf
import xlafront.numpy as xnp
from xlafront.scipy.optimize import minimize

METHODS = ["BFGS", "l-bfgs-experimental-do-not-rely-on-this"]


def valley(x, a):
    """Rosenbrock's function, with its minimum at (a, a ** 2)."""
    return (a - x[0]) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2


@sweep(1, method=METHODS, dtype=["float32", "float64"])
def test_a_batch_of_valleys(method, dtype):
    a, start = np.array([1, -0.5, 2], dtype), np.array([-1.2, 1], dtype)
    with xf.enable_x64():
        found = xf.vmap(lambda a: minimize(valley, start, (a,), method=method, tol=1e-10))(a)
    assert_close(found.x, np.stack([a, a * a], 1), 1e-4)
    assert np.max(np.asarray(found.nfev)) < 150


@sweep(1, method=METHODS, order=[1, 2])
def test_derivatives_are_those_of_the_minimum(method, order):
    def f(a):  # The minimum is at log(a), where the value is a - a log(a).
        found = minimize(
            lambda x: (xnp.exp(x) - a * x).sum(), np.zeros(2), method=method, tol=1e-12
        )
        return found.x[0] + found.fun / 2

    with xf.enable_x64():
        got = xf.jit(xf.grad(f) if order == 1 else xf.grad(xf.grad(f)))(3.0)
    assert_close(got, 1 / 3 - np.log(3) if order == 1 else -1 / 9 - 1 / 3, 1e-6)


CASES = {
    "complex matrix": (
        lambda z: (abs(z - (1 + 2j)) ** 2).sum(),
        np.zeros((2, 1), "complex64"),
        1 + 2j,
    ),
    "a wall of NaN": (lambda x: 50 * x - xnp.log(x), 0.5, 0.02),
    "far away": (lambda x: (x - 1e5) ** 2, 0, 1e5),
    "steep": (lambda x: 1e20 * (x - 2) ** 2, 0.5, 2),
    "already there": (lambda x: x * x, 0.0, 0),
}


@sweep(1, method=METHODS, case=CASES)
def test_awkward_problems(method, case):
    f, start, want = CASES[case]
    found = minimize(f, start, method=method)
    assert found.success
    assert_close(found.x, np.full(np.shape(start), want), 1e-4)


@sweep(1, method=METHODS, problem=["limit", "unbounded", "nan"])
def test_failures_are_reported(method, problem):
    f = {"limit": lambda x: valley(x, 1), "unbounded": xnp.sum, "nan": lambda x: x[0] * np.nan}
    found = minimize(f[problem], np.zeros(2), method=method, options={"maxiter": 3})
    assert not found.success and found.nit == (0 if problem == "nan" else 3)
    assert (found.status == 1) == (problem != "nan")


def test_bad_input():
    with pytest.raises(ValueError, match="method"):
        minimize(xnp.sum, np.zeros(2), method="Newton")
    with pytest.raises(TypeError, match="no option 'maxcor'"):
        minimize(xnp.sum, np.zeros(2), method="BFGS", options={"maxcor": 3})
    with pytest.raises(TypeError, match="real scalar"):
        minimize(xnp.sin, np.zeros(2), method="BFGS")
