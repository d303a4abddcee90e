"""`odeint`, against solutions in closed form."""

import numpy as np
import pytest
from support.checks import assert_close

import xlafront as xf
import xlafront.numpy as xnp
from xlafront.experimental.ode import odeint

TIMES = np.array([0.5, 0.51, 1.25, 1.25, 3.0])


def test_values_and_gradients_for_every_input():
    def solved(y0, t, rate, turn):
        field = lambda y, time, rate: {
            "real": -rate * time * y["real"],
            "wave": 1j * turn * y["wave"],
        }
        return odeint(field, {"real": y0, "wave": y0[0] + 0j}, t, rate, rtol=1e-10, atol=1e-10)

    def exact(y0, t, rate, turn):
        decay = xnp.exp(-rate * (t**2 - t[0] ** 2) / 2)
        return {"real": decay[:, None] * y0, "wave": y0[0] * xnp.exp(1j * turn * (t - t[0]))}

    def total(f):
        def loss(*args):
            ys = f(*args)
            return xnp.sin(ys["real"]).sum() + (ys["wave"] * (1 + 2j)).real.sum(), ys

        return xf.jit(xf.grad(loss, range(4), has_aux=True))

    with xf.enable_x64():
        args = np.array([1.0, -2.0]), TIMES, 0.7, 2.0
        assert_close(total(solved)(*args), total(exact)(*args), 1e-7)


def test_lanes_that_run_backwards_rest_or_fail():
    """At rest the steps are long, which the gradient must not inherit."""
    times = np.float32([[0, -1, -2], [0, 1, 3], [0, 0.5, 2]])
    solve = lambda y0, t: odeint(lambda y, _: y * y - y, y0, t)
    both = lambda y0, t: (solve(y0, t), xf.grad(lambda y0: solve(y0, t)[-1])(y0))
    ys, slopes = xf.jit(xf.vmap(both))(np.float32([0.5, 0, 2]), times)
    assert_close(ys[0], 1 / (1 + np.exp(times[0])))
    assert_close(slopes[1], np.exp(-3))
    assert_close(
        ys[2], np.float32([2, 1 / (1 - np.exp(0.5) / 2), np.nan])
    )  # It has a pole at ln 2.


def test_limits_on_the_steps():
    pulse = lambda y, t: xnp.where(abs(t - 50) < 0.5, 1.0, 0.0)
    solve = xf.jit(
        lambda mxstep: odeint(pulse, 0.0, np.float32([0, 100]), atol=1e-5, hmax=0.5, mxstep=mxstep)
    )
    assert_close(solve(1000), np.float32([0, 1]), 1e-3)
    assert np.isnan(solve(10)[1])


def test_bad_input():
    with pytest.raises(ValueError, match="all ascend, or all descend"):
        odeint(lambda y, t: y, 1.0, np.float32([0, 2, 1]))
    with pytest.raises(TypeError, match="as the derivative of"):
        odeint(lambda y, t: y.sum(), xnp.ones(2), TIMES)
