import numpy as np
import pytest
from support.checks import assert_close, check_derivatives

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax
from xlafront.custom_derivatives import SymbolicZero

f32 = np.float32


def scaled_jvp(k):
    """The identity, whose derivative is claimed to be `k`."""
    f = xf.custom_jvp(lambda x: x)
    f.defjvp(lambda xs, ts: (f(xs[0]), k * ts[0]))
    return f


def scaled_vjp(k):
    f = xf.custom_vjp(lambda x: x)
    f.defvjp(lambda x: (f(x), None), lambda _, g: (k * g,))
    return f


CONTAINERS = {
    "plain": lambda f: f,
    "jit": xf.jit,
    "checkpoint": xf.checkpoint,
    "vmap": lambda f: lambda x, k: xf.vmap(f)(xnp.stack([x, x]), xnp.stack([k, k])).mean(),
    "vmap_k": lambda f: lambda x, k: xf.vmap(f, (None, 0))(x, xnp.stack([k - 1, k + 1])).mean(),
    "scan": lambda f: lambda x, k: lax.scan(lambda c, k: (f(c, k), None), x, k[None])[0],
    "while": lambda f: lambda x, k: lax.fori_loop(0, (k > 0) * 1, lambda _, c: f(c, k), x),
    "cond": lambda f: lambda x, k: lax.cond(k > 0, f, lambda x, k: x, x, k),
}


@pytest.mark.parametrize("scaled", [scaled_jvp, scaled_vjp])
@pytest.mark.parametrize("container", CONTAINERS)
def test_a_rule_that_closes_over_a_traced_value_survives(scaled, container):
    contain = CONTAINERS[container]
    f = xf.jit(contain(lambda x, k: scaled(k)(x)))
    x, k = xnp.asarray(f32(5)), xnp.asarray(f32(3))
    assert xf.grad(f)(x, k) == 3
    assert xf.jvp(lambda x: f(x, k), (x,), (1.0,)) == (5, 3)
    assert xf.grad(xf.grad(lambda x: f(x, k) ** 2))(x) == 18


def test_rules_see_concrete_values_outside_jit():
    f = xf.custom_vjp(lambda x: x if x > 0 else -x)
    f.defvjp(lambda x: (f(x), x), lambda x, g: (g if x > 0 else 7 * g,))
    assert (xf.grad(f)(2.0), xf.grad(f)(-2.0)) == (1, 7)


def test_a_differentiated_closure_is_refused_unless_the_rule_has_no_say():
    def f(x, k):
        times = xf.custom_jvp(lambda x: k * x)
        times.defjvp(lambda xs, ts: (k * xs[0], k * ts[0]))
        return times(x)

    assert xf.grad(f, 1)(2.0, 3.0) == 2
    with pytest.raises(TypeError, match="closes over a value that is being differentiated"):
        xf.grad(f, (0, 1))(2.0, 3.0)
    assert xf.grad(lambda x: scaled_vjp(x)(x))(4.0) == 4


def test_nondiff_arguments_keywords_and_pytrees(maybe_jit):
    def apply(g, p, scale=2.0):
        return {"y": scale * g(p["x"]), "n": p["n"]}

    f = xf.custom_vjp(apply, nondiff_argnums=(0,))
    f.defvjp(
        lambda g, p, scale: (apply(g, p, scale), scale),
        lambda g, scale, ct: ({"x": g(scale) * ct["y"], "n": None}, None),
    )
    assert maybe_jit(xf.grad(lambda x: f(xnp.square, p={"x": x, "n": 1})["y"]))(1.0) == 4


def test_symbolic_zeros():
    seen = []
    f = xf.custom_vjp(lambda x, y: (x, y))
    f.defvjp(
        lambda x, y: (seen.append((x.perturbed, y.perturbed)) or (x.value, y.value), None),
        lambda _, cts: seen.append([isinstance(ct, SymbolicZero) for ct in cts]) or cts,
        symbolic_zeros=True,
    )
    g = xf.custom_jvp(xnp.add)
    g.defjvp(lambda xs, ts: (seen.append(type(ts[1])) or g(*xs), ts[0]), symbolic_zeros=True)
    assert xf.grad(lambda x: g(f(x, 1.0)[0], 2.0))(3.0) == 1
    assert seen == [(True, False), SymbolicZero, [False, True]]


def test_defjvps():
    f = xf.custom_jvp(lambda x, y: x * y)
    f.defjvps(lambda t, out, x, y: 10 * t, None)
    assert xf.grad(f, (0, 1))(2.0, 3.0) == (10, 0)


def test_a_cond_on_tangents_transposes_under_vmap():
    f = xf.custom_jvp(lambda x: x)
    f.defjvp(lambda xs, ts: (xs[0], lax.cond(xs[0] > 0, lambda: ts[0], lambda: ts[0] / 4)))
    assert xf.grad(lambda x: xf.vmap(f)(x).sum())(f32([2, -2])).tolist() == [1, 0.25]


def test_forward_mode_refuses_a_nonlinear_backward_rule():
    clip = xf.custom_vjp(lambda x: x)
    clip.defvjp(lambda x: (x, None), lambda _, g: (xnp.tanh(g),))
    assert_close(xf.grad(lambda x: xf.vmap(clip)(x).sum() * 9)(f32([1])), np.tanh(f32([9])))
    with pytest.raises(TypeError, match="linear in the cotangent"):
        xf.jvp(clip, (1.0,), (1.0,))


@pytest.mark.parametrize(
    ("fwd", "bwd", "message"),
    [
        (lambda x: x, None, "must return a pair"),
        (lambda x: ((x, x), None), None, "structure"),
        (lambda x: (x[None], None), None, "shapes and dtypes must match"),
        (lambda x: (x, None), lambda _, g: g, "must return a tuple"),
        (lambda x: (x, None), lambda _, g: (xnp.ones(4),), r"cotangent of x has type float32\[4\]"),
        (lambda x: (x, None), lambda _, g: ((g, g),), "structure"),
    ],
)
def test_a_rule_that_returns_the_wrong_thing(fwd, bwd, message):
    f = xf.custom_vjp(lambda x: x)
    f.defvjp(fwd, bwd or (lambda _, g: (g,)))
    with pytest.raises(TypeError, match=message):
        xf.grad(xf.jit(f))(1.0)


def test_custom_gradient(maybe_jit):
    one = xf.custom_gradient(lambda x: (x * x, lambda g: g * x))
    two = xf.custom_gradient(lambda x, y: (x * y, lambda g: (g * x, g * y)))
    assert maybe_jit(xf.grad(lambda x, y: one(x) + two(x, y), (0, 1)))(3.0, 5.0) == (6, 5)


def test_closure_convert():
    def f(k, x):
        converted, values = xf.closure_convert(lambda x: k * x + np.ones(()), x)
        assert len(values) == 1
        return converted(x, *values)

    assert xf.grad(f)(2.0, 7.0) == 7


def richardson(matvec, b):
    """A solver whose own derivative is hidden."""
    return lax.stop_gradient(lax.fori_loop(0, 150, lambda _, x: x + 0.3 * (b - matvec(x)), b))


def solve(a, b):
    return lax.custom_linear_solve(lambda x: a @ x, b, richardson, richardson)


def test_custom_linear_solve():
    a, b = np.array([[2, 0.5], [-0.3, 3]]), np.array([1.0, 2.0])
    with xf.enable_x64():
        assert_close(solve(a, b), np.linalg.solve(a, b))
        check_derivatives(xf.jit(solve), [a, b])
        mapped = xf.jit(lambda a, b: xf.vmap(solve, (0, None))(xnp.stack([a, a.T]), b))
        check_derivatives(mapped, [a, b], order=1)
        transposed = xf.linear_transpose(lambda b: solve(a, b), b)
        assert_close(transposed(b), np.linalg.solve(a.T, b))


def test_custom_root():
    def bisect(f, guess):
        def halve(_, ends):
            middle = sum(ends) / 2
            return xnp.where(f(middle) < 0, middle, ends[0]), xnp.where(
                f(middle) < 0, ends[1], middle
            )

        return lax.fori_loop(0, 60, halve, (guess, guess + 10))[0], "aux" == "aux"

    def cube_root(y):
        return lax.custom_root(lambda x: x**3 - y, 0 * y, bisect, lambda g, r: r / g(1.0), True)[0]

    with xf.enable_x64():
        assert_close(xf.vmap(xf.grad(cube_root))(np.array([8.0, 27.0])), np.array([1 / 12, 1 / 27]))
        assert_close(xf.grad(xf.grad(cube_root))(8.0), -2 / 9 / 32)


def test_the_lanes_share_the_result_of_a_collective_with_a_rule():
    total = xf.custom_jvp(lambda x: lax.psum(x, "lane"))
    total.defjvps(lambda t, _, x: t)
    shared = xf.vmap(lambda _, x: total(x), (0, None), None, axis_name="lane")
    assert xf.jit(shared)(xnp.zeros(3), 5.0) == shared(xnp.zeros(3), 5.0) == 15
    assert xf.jit(xf.grad(shared, 1))(xnp.zeros(3), 5.0) == 1
    assert xf.vmap(total, out_axes=None, axis_name="lane")(xnp.arange(3.0)) == 3


def test_a_callback_in_a_backward_rule_runs_in_compiled_forward_mode():
    sine = xf.custom_vjp(lambda x: xnp.sin(x))
    sine.defvjp(lambda x: (sine(x), x), lambda x, ct: (ct * xf.pure_callback(np.cos, x, x),))
    slope = lambda x: xf.jvp(sine, (x,), (x,))[1]
    for route in (xf.jit(slope), xf.jit(xf.jit(slope))):
        assert_close(route(xnp.float32(1)), np.cos(np.float32(1)))
