import numpy as np
import pytest
from support.checks import assert_close

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import extend, lax
from xlafront.custom_batching import custom_vmap, sequential_vmap

XS = np.float32([0.5, 1, 2])


# The rule disagrees with the function, so that a result shows which of the two ran.
@custom_vmap
def wave(x):
    return xnp.sin(x)


wave.def_vmap(lambda size, batched, xs: (xnp.cos(xs), batched[0]))


def interpreted(x):
    return extend.Interpreter().eval(extend.trace(wave, x)[0], x)[0]


@pytest.mark.parametrize(
    "f",
    [
        wave,
        xf.jit(wave),
        xf.checkpoint(wave),
        interpreted,
        lambda x: lax.scan(lambda c, _: (wave(c), None), x, length=1)[0],
        lambda x: lax.cond(x > 0, wave, xnp.exp, x),
    ],
)
def test_the_rule_applies_under_vmap_and_its_derivatives(f):
    with_tangent = lambda g: lambda x: xf.jvp(g, [x], [xnp.ones_like(x)])
    assert_close(xf.value_and_grad(f)(XS[0]), [np.sin(0.5), np.cos(0.5)])
    assert_close(xf.vmap(with_tangent(f))(XS), [np.cos(XS), -np.sin(XS)])
    assert_close(xf.grad(lambda xs: xf.vmap(f)(xs).sum())(XS), -np.sin(XS))
    assert_close(xf.vmap(xf.value_and_grad(f))(XS), [np.cos(XS), np.cos(XS)])


def test_nested_maps_and_jacobians():
    assert_close(xf.vmap(xf.vmap(wave), 1)(XS[None]), np.cos(XS)[:, None])
    assert_close(xf.jacfwd(wave)(XS), np.diag(np.cos(XS)))


def test_a_rule_may_close_over_what_is_not_mapped():
    def scaled(a, x):
        f, b = custom_vmap(lambda x: a * x), 2 * a
        f.def_vmap(lambda size, batched, xs: (b * xs, True))
        return f(x)

    total = lambda a: xf.vmap(xf.jit(scaled), (None, 0))(a, XS).sum()
    assert_close(xf.value_and_grad(total)(3.0), [21, 7])
    with pytest.raises(ValueError, match="closes over a value that is being mapped"):
        xf.vmap(scaled)(XS, XS)


def test_a_wrong_rule_is_named():
    for result, message in [
        (XS, "out_batched"),
        (([XS], [True]), "structure"),
        ((XS, False), "due"),
    ]:
        f = custom_vmap(xnp.sin)
        f.def_vmap(lambda *_, result=result: result)
        with pytest.raises((TypeError, ValueError), match=message):
            xf.vmap(f)(XS)


def test_sequential_vmap_is_a_loop(capsys):
    def f(a, x):
        return sequential_vmap(lambda y: xf.debug.print("{}", y) or a * xnp.sin(y))(x)

    assert_close(xf.vmap(xf.value_and_grad(f, 1))(XS, XS), [XS * np.sin(XS), XS * np.cos(XS)])
    assert capsys.readouterr().out.split() == ["0.5", "1.0", "2.0"]
    jaxpr = xf.make_jaxpr(xf.vmap(xf.vmap(f)))(*[np.ones((2, 3), "f")] * 2)
    assert {e.invars[0].aval.shape for e in extend.walk(jaxpr) if e.primitive.name == "sin"} == {()}


def test_a_rule_cannot_use_the_axis_that_it_replaces():
    with pytest.raises(NameError, match="Move the collective out"):
        xf.vmap(sequential_vmap(lambda x: lax.psum(x, "i")), axis_name="i")(XS)


def test_vmap_can_sum_what_the_lanes_do_not_share():
    assert xf.vmap(lambda x: (x, 2.0), out_axes=None, sum_match=True)(XS) == (3.5, 2)
