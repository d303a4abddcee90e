"""`debug_nans` and `debug_infs` name the operation, its line, its iteration and its lane."""

import inspect

import numpy as np
import pytest

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax
from xlafront.experimental import io_callback
from xlafront.sharding import Mesh, PartitionSpec

ROUTES = pytest.mark.parametrize("route", [lambda f: f, xf.jit], ids=["eager", "jit"])
f32 = lambda values: np.array(values, np.float32)


def report(f, *args, switch=xf.debug_nans):
    with switch(True), pytest.raises(FloatingPointError) as caught:
        f(*args)
    print(caught.value)
    return str(caught.value)


def line(f, offset):
    return f"test_nans.py:{inspect.getsourcelines(f)[1] + offset} "


@ROUTES
def test_names_the_operation_its_line_and_operands(route):
    def f(x):
        y = xnp.log(x - 2)
        return (y * 3).sum()

    text = report(route(f), f32([3, 1, 4]))
    assert "(nan) encountered in log at" in text and line(f, 1) in text
    assert "log(-1.0) = nan at index [1]" in text and "f32[3] [ 1., -1., 2.]" in text


def test_each_switch_raises_for_its_own_kind_and_only_while_on():
    f = xf.jit(lambda x: 1 / x)
    assert f(0.0) == np.inf
    assert "(inf) encountered in div" in report(f, 0.0, switch=xf.debug_infs)
    with xf.debug_nans(True):
        assert f(0.0) == np.inf
    assert f(0.0) == np.inf


def test_a_discarded_nan_is_neither_an_error_nor_blamed():
    def f(x, y):
        safe = xnp.where(x > 0, xnp.log(x), 0)
        return safe + xnp.sqrt(y)

    with xf.debug_nans(True):
        np.testing.assert_array_equal(xf.jit(f)(f32([-1, 1]), f32([4, 9])), [2, 3])
    assert "in sqrt at" in report(xf.jit(f), f32([-1, 1]), f32([4, -9]))


@ROUTES
def test_iteration_and_lane(route):
    def step(c, x):
        return c + xnp.sqrt(x), c

    xs = np.ones((3, 200), np.float32)
    xs[2, 5] = xs[0, 150] = -1
    text = report(route(xf.vmap(lambda xs: lax.scan(step, 0.0, xs))), xs)
    assert line(step, 1) in text and "iteration 5 of" in text and "vmap lane 2" in text


@ROUTES
def test_nested_lanes_on_other_axes(route):
    x = np.ones((3, 3, 3), np.float32)
    x[0, 1, 2] = -1
    text = report(route(xf.vmap(xf.vmap(xnp.log, 1), 1)), x)
    assert "in vmap lane 1\n  in vmap lane 2" in text


def test_while_loop_and_an_idle_lane():
    def f(x):
        branch = lambda v: lax.cond(v < -5, lambda: v, lambda: xnp.log(v))
        return lax.while_loop(lambda s: s[0] < 4, lambda s: (s[0] + 1, branch(s[1])), (0, x))[1]

    text = report(xf.vmap(f), f32([-9, 1e30, 2]))
    assert "iteration 2 of" in text and "vmap lane 2" in text


@ROUTES
def test_backward_pass_points_to_the_forward_line(route):
    def norm(x):
        squares = x * x
        return xnp.sqrt(squares.sum())

    text = report(route(xf.grad(norm)), f32([0, 0]))
    assert "the backward pass of mul" in text and line(norm, 1) in text
    if route is xf.jit:
        assert line(norm, 2) + "(norm), in the derivative of sqrt" in text


def test_backward_pass_of_a_mapped_scan():
    loss = lambda xs: lax.scan(lambda c, x: (c + xnp.sqrt(x * x), None), 0.0, xs)[0]
    xs = np.ones((2, 4), np.float32)
    xs[1, 3] = 0
    text = report(xf.jit(xf.grad(lambda xs: xf.vmap(loss)(xs).sum())), xs)
    assert "backward pass" in text and "iteration 3 of" in text and "vmap lane 1" in text


def test_effects_happen_once_and_donated_operands_survive():
    calls = []

    def f(x):
        feed = io_callback(lambda: calls.append(1) or f32(-2), f32(0))
        return xnp.log(x + feed)

    assert "log(-1.0)" in report(xf.jit(f, donate_argnums=0), xnp.ones(2))
    assert calls == [1]


def test_a_nan_that_was_passed_in():
    assert "came from an argument" in report(xf.jit(lambda x: x + 1), f32([1, np.nan]))


def test_compiled_ahead_of_time():
    assert "in log at" in report(xf.jit(xnp.log).lower(1.0).compile(), -1.0)


def test_library_functions_take_the_line_of_each_call():
    def f(x):
        first = xf.nn.standardize(x + f32([0, 1]), epsilon=0.0)
        return first + xf.nn.standardize(x, epsilon=0.0)

    assert line(f, 2) in report(xf.jit(f), f32([1, 1]))


@pytest.mark.cpu
def test_inside_shard_map():
    mesh, spec = Mesh(np.array(xf.devices()[:4]).reshape(2, 2), ("i", "j")), PartitionSpec("i", "j")
    body = lambda x: lax.psum(xnp.log(x), "j")
    f = xf.shard_map(body, mesh=mesh, in_specs=spec, out_specs=PartitionSpec("i"))
    text = report(xf.jit(f), f32([[1, 1], [-1, 1]]))
    assert "in log at" in text and "lane 1 of the axis 'i'\n  in lane 0 of the axis 'j'" in text


def test_a_library_function_is_judged_by_its_results():
    x, mask, holes = xnp.arange(3.0), xnp.arange(3) > 0, xnp.array([[1.0, np.nan]])
    with xf.debug_nans(), xf.debug_infs():
        assert xf.nn.softmax(x, where=mask)[0] == 0
        assert xnp.linspace(2, 3, 1) == 2 and xnp.nanmax(holes) == 1
        with pytest.raises(FloatingPointError, match="nan"):
            xnp.std(x, ddof=3) * 0
