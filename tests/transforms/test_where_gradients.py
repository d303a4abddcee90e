"""`where` ignores the derivative of the side that it does not select."""

import numpy as np
import pytest
from support.checks import assert_close

import xlafront as xf
import xlafront.numpy as xnp

f32 = np.float32
X = f32([4, -1, 0])


@pytest.mark.parametrize(
    "wrap", [lambda f: f, xf.jit, xf.checkpoint], ids=["plain", "jit", "remat"]
)
def test_square_root(wrap):
    f = wrap(lambda x: xnp.where(x > 0, xnp.sqrt(x), 3 * x).sum())
    assert_close(xf.grad(f)(X), f32([0.25, 3, 3]))


@pytest.mark.parametrize("inner", [xf.jacfwd, xf.jacrev])
@pytest.mark.parametrize("outer", [xf.jacfwd, xf.jacrev])
def test_higher_orders_with_a_shared_weight(inner, outer):
    f = lambda w, x: xnp.where(x > 0, w * xnp.log(x), 0).sum()
    assert_close(inner(f, (0, 1))(2.0, X), (np.log(4), f32([0.5, 0, 0])))
    (ww, wx), (xw, xx) = outer(inner(f, (0, 1)), (0, 1))(2.0, X)
    assert_close(
        (ww, wx, xw, xx), (0.0, f32([0.25, 0, 0]), f32([0.25, 0, 0]), np.diag([-1 / 8, 0, 0]))
    )
    assert_close(xf.grad(xf.grad(xf.grad(f, 1), 1), 1)(2.0, -1.0), 0.0)


def test_nested_and_repeated_selects():
    def f(x):
        root = xnp.sqrt(x)
        inner = xnp.where(x > 1, xnp.log(root - 1), root)
        return (xnp.where(x > 0, inner, x) + xnp.where(x > 2, root * root, 0)).sum()

    assert_close(xf.grad(f)(f32([4, 0.25, -1])), f32([1.25, 1, 1]))


def test_a_mask_survives_broadcasting():
    f = lambda d, x: xnp.where(d > 0, x / xnp.sqrt(d), 0).sum()
    assert_close(xf.grad(f)(f32([[4], [0]]), f32([[1, 3], [5, 7]])), f32([[-0.25], [0]]))
    g = lambda w, x: xnp.where(x > 0, x * xnp.sqrt(w), 0).sum()
    assert xf.grad(g)(0.0, f32([-1, -2])) == 0


def test_a_mask_survives_a_jitted_function_and_a_custom_rule():
    root = xf.custom_jvp(xnp.sqrt)
    root.defjvp(lambda xs, ts: (root(xs[0]), ts[0] / (2 * root(xs[0]))))
    for g in (xf.jit(xnp.sqrt), root, xf.checkpoint(xnp.sqrt)):
        assert_close(xf.grad(lambda x: xnp.where(x > 0, g(x), x).sum())(X), f32([0.25, 1, 1]))


def test_a_nan_on_the_selected_side_shows():
    assert np.isnan(xf.grad(lambda x: xnp.where(x < 0, xnp.sqrt(x), x))(-1.0))


def test_a_relu_layer_needs_one_select_in_the_backward_pass():
    loss = lambda w, b, x: xf.nn.relu(x @ w + b).sum()
    text = (
        xf.jit(xf.grad(loss, (0, 1))).lower(np.ones((3, 3)), np.ones(3), np.ones((2, 3))).as_text()
    )
    assert (text.count("stablehlo.select"), text.count("stablehlo.or")) == (1, 0)


@pytest.mark.parametrize("scale", [lambda y: y / 8, lambda y: 0.125 * y, lambda y: y * 0.5 / 4])
def test_a_constant_factor_keeps_the_mask(scale):
    f = lambda x: xnp.where(x > 0, scale(xnp.sqrt(x)), x).sum()
    for gradient in xf.grad(f), xf.jit(xf.grad(f)):
        assert_close(gradient(X), f32([1 / 32, 1, 1]))


def test_scaled_attention_scores_are_masked_before_they_are_scaled():
    loss = lambda q, ct: (xnp.where(xnp.tri(3, dtype=bool), q @ q / 8, -1e9) * ct).sum()
    eqns = xf.jit(xf.grad(loss)).trace(np.ones((3, 3)), np.ones((3, 3))).jaxpr.eqns
    names = [eqn.primitive.name for eqn in eqns]
    assert [name for name in names if name in ("select_n", "div")] == ["select_n", "div"]
