import math

import numpy as np
import pytest

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax
from xlafront.experimental.jet import jet
from xlafront.scipy import special

W = np.array([[2.0, 0.3], [-0.4, 1.5]])
straight = xf.custom_jvp(xnp.round)
straight.defjvp(lambda xs, ts: (straight(*xs), xs[0] * ts[0]))
steep = xf.custom_vjp(lambda x: x)
steep.defvjp(lambda x: (steep(x), x), lambda x, ct: (x * ct,))


def through_a_ref(x):
    ref = xf.new_ref(x)

    def step(i, _):
        lax.cond(i > 0, lambda: xf.ref.set(ref, ..., xnp.sin(ref[...]) * x), lambda: None)

    lax.fori_loop(0, 3, step, None)
    return ref[...]


FUNCTIONS = {
    "refs": lambda x: through_a_ref(x) * xf.jit(through_a_ref)(x),
    "arithmetic": lambda x: (x * x + 1) / (x - 3) - 2 / x + xnp.exp(-x) * x**3,
    "by derivative": lambda x: xnp.sin(x) + xnp.tanh(xnp.log(x)) + xnp.sqrt(x) + x**x,
    "formula": special.entr,
    "arrays": lambda x: xf.nn.softmax(W @ x).max() * xnp.sort(x)[::-1] @ x,
    "solve": lambda x: xnp.linalg.solve(W + xnp.diag(x), x),
    "scan": lambda x: lax.scan(lambda c, y: (xnp.cos(c * y), c), 0.5, x),
    "while": lambda x: lax.while_loop(lambda y: y[0] < 9, lambda y: y * y + x, xnp.ones(2)),
    "cond": lambda x: [lax.cond(x[0] > i, xnp.exp, xnp.ones_like, x) for i in (0, 1)],
    "rules": lambda x: xf.checkpoint(xf.jit(lambda y: straight(y) * steep(y)))(x),
}


def nested(f, order):
    for _ in range(order):
        f = lambda t, f=f: xf.jvp(f, [t], [xnp.ones_like(t)])[1]
    return f


@pytest.mark.parametrize("name", FUNCTIONS)
def test_jet_agrees_with_nested_jvp(name):
    f, (x, *terms) = FUNCTIONS[name], np.array([[0.7, 1.3], [1, -0.5], [0.2, 2], [-1, 0.4]])
    curve = lambda t: f(x + sum(v * t**k / math.factorial(k) for k, v in enumerate(terms, 1)))
    with xf.enable_x64():
        result, series = jet(f, [x], [terms])
        expected = [xf.tree.leaves(nested(curve, order)(0.0)) for order in range(4)]
    found = zip(
        xf.tree.leaves(result), xf.tree.structure(result).flatten_up_to(series), strict=True
    )
    for (value, derivatives), *due in zip(found, *expected, strict=True):
        np.testing.assert_allclose([value, *derivatives], due, rtol=1e-10, atol=1e-12)


def test_high_orders_take_polynomial_work_and_compose():
    def coefficients(x, order):
        line = [1.0] + [0.0] * (order - 1)
        return xnp.stack(jet(xnp.log1p, [x], [line], factorial_scaled=False)[1])

    orders = np.arange(1, 13)
    np.testing.assert_allclose(coefficients(0.0, 12), -((-1.0) ** orders) / orders, rtol=1e-5)
    assert len(xf.make_jaxpr(coefficients, 1)(0.0, 12).eqns) < 12**3
    slope = xf.jit(xf.vmap(xf.grad(lambda x: coefficients(x, 2)[1])))(xnp.array([0.0, 1.0]))
    np.testing.assert_allclose(slope, [1, 1 / 8], rtol=1e-6)


def test_effects_happen_once_and_mistakes_are_named(capsys):
    jet(lambda x: xf.debug.print("{}", x) or x * x, [2.0], [[1.0, 1.0]])
    assert capsys.readouterr().out == "2.0\n"
    with pytest.raises(ValueError, match=r"lengths \[1, 2\]"):
        jet(xnp.add, [1.0, 2.0], [[1.0], [1.0, 0.0]])
    with pytest.raises(ValueError, match="factorial of 40"):
        jet(xnp.exp, [0.0], [[1.0] * 40])
    with pytest.raises(TypeError, match="term 1 of the series of primal 0"):
        jet(xnp.sin, [np.ones(2)], [[np.ones(3)]])
