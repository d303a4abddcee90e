import numpy as np
import pytest
from support.checks import assert_close, check_derivatives

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax


def grow(x, rate, **options):
    step = lambda c: (c[0] + 1, c[1] * (1 + rate * xnp.cos(c[1]) ** 2) + 0.01)
    return lax.while_loop(lambda c: c[1] < 3, step, (0, x), **options)[1]


@pytest.mark.parametrize("options", [{}, {"max_steps": 400}, {"checkpoints": 1}], ids=str)
def test_gradient_equals_that_of_the_python_loop(options):
    gradient = lambda **options: xf.grad(lambda *xs: grow(*xs, **options), (0, 1))
    compiled = xf.jit(gradient(**options))
    with xf.enable_x64():
        for x in (4.0, 2.99, 0.5):  # No steps, one, and more than there are slots.
            with xf.disable_jit():
                want = gradient()(x, 0.03)
            assert_close(compiled(x, 0.03), want)


def test_second_order_with_lanes_that_stop_at_different_times():
    with xf.enable_x64():
        check_derivatives(xf.jit(xf.vmap(grow, (0, None))), [np.array([0.5, 2.5, 4.0]), 0.3])


def test_finished_lanes_add_no_nan():
    shrink = lambda w, x: lax.while_loop(lambda v: v > 0, lambda v: (w * xnp.log(v)).sum(), x)
    xs, w = np.float32([0.5, 2.0]), np.float32([0.5, 0.5])
    lanes = xf.vmap(xf.grad(shrink, (0, 1)), (None, 0))(w, xs)
    total = xf.grad(lambda w, xs: xf.vmap(shrink, (None, 0))(w, xs).sum(), (0, 1))(w, xs)
    assert np.isfinite(total[0]).all()
    assert_close(total, (lanes[0].sum(0), lanes[1]))


def test_fori_loop_with_traced_bounds():
    power = lambda x, n: lax.fori_loop(0, n, lambda _, v: v * x, 1.0)
    assert xf.jit(xf.grad(power))(2.0, 5) == 80


def test_a_long_loop():
    f = lambda x: lax.while_loop(lambda c: c[0] < 20_000, lambda c: (c[0] + 1, c[1] * x), (0, 1.0))[
        1
    ]
    with xf.enable_x64():
        assert_close(xf.grad(f)(1.0001), 20_000 * 1.0001**19_999, 1e-9)


@pytest.mark.parametrize("transform", [lambda f: f, xf.jit, xf.grad, xf.disable_jit()])
def test_exceeding_max_steps_is_an_error(transform):
    f = transform(lambda x: lax.while_loop(lambda v: v < 8, lambda v: 2 * v, x, max_steps=3))
    assert f(1.0) == 8
    with pytest.raises(RuntimeError, match="max_steps=3"):
        f(0.9)


def doubled_past_100(x, **options):
    return xf.lax.while_loop(lambda y: y[0] < 100, lambda y: 2 * y, x, **options)[0]


@pytest.mark.parametrize("max_steps", [2**31 - 1, 2**31, 2**63 - 1, 10**30])
def test_a_huge_bound_costs_a_limited_number_of_carries(max_steps):
    f = xf.jit(xf.grad(lambda x: doubled_past_100(x * x, max_steps=max_steps)))
    assert f(np.float32([2, 1])).tolist() == [128, 0]
    grow = lambda x: xf.lax.while_loop(lambda y: y[0] < 9, lambda y: y * y, x, max_steps=max_steps)
    x = np.ones(1000, "float32")
    plan = xf.jit(xf.grad(lambda x: grow(x)[0])).lower(x).compile().memory_analysis()
    assert plan.temp_size_in_bytes < 2 * 1024 * x.nbytes


def test_more_checkpoints_than_could_be_stored_are_refused():
    with pytest.raises(ValueError, match="checkpoints"):
        xf.grad(lambda x: doubled_past_100(x, checkpoints=2**63 - 1))(np.float32([3]))
