import functools

import numpy as np
import pytest
from support.checks import assert_close

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import ad, lax
from xlafront.custom_derivatives import linear_call

X = np.float32([1, 2, 3])


def overwrite(ref):
    ref[...] = xnp.sin(ref[...])
    return ref[...] ** 2


@pytest.mark.parametrize("outer", [lambda f: f, xf.jit])
def test_derivatives_with_respect_to_a_ref(outer):
    def gradient(f, start):
        total = xf.new_ref(start)
        assert xf.vjp(outer(f), xf.new_ref(2.0))[1].with_refs(total)(1.0) == (ad.GradRef(),)
        return total[...]

    gradient = outer(gradient, static_argnums=0) if outer is xf.jit else gradient
    assert gradient(lambda ref: ref[...] ** 2, 100.0) == 104
    assert_close(gradient(overwrite, 1.0), (1 + 2 * np.sin(2)) * np.cos(2))
    ref, tangent = xf.new_ref(2.0), xf.new_ref(1.0)
    assert_close(xf.jvp(outer(overwrite), [ref], [tangent])[1], np.sin(4))
    assert_close([ref[...], tangent[...]], [np.sin(2), np.cos(2)])
    with pytest.raises(ValueError, match="with_refs"):
        xf.vjp(overwrite, ref)[1](1.0)


def test_gradients_are_accumulated_or_skipped():
    total = xf.new_ref(xnp.zeros(3))
    step = lambda i, _: (
        xf.vjp(lambda x, j: x[j] ** 2, X, i % 2)[1].with_refs(total, ad.DontWant())(1.0) and None
    )
    lax.fori_loop(0, 3, step, None)
    assert total[...].tolist() == [4, 4, 0]
    _, pull = xf.vjp(xnp.dot, np.eye(3, dtype="f"), X)
    only_x = pull.with_refs(ad.DontWant(), ad.GradValue())
    assert only_x(X)[0] == ad.DidntWant() and only_x(X)[1].tolist() == [1, 2, 3]
    assert str(xf.make_jaxpr(only_x)(X)).count("dot_general") == 1
    markers = xf.jit(lambda bound: bound(X))(pull.with_refs(ad.DontWant(), total))
    assert markers == (ad.DidntWant(), ad.GradRef())
    assert total[...].tolist() == [5, 6, 3]
    with pytest.raises(TypeError, match=r"for the argument\[0\]"):
        pull.with_refs(total, total)


def test_arguments_can_be_left_out_of_the_residuals():
    f = lambda w, x, unused: (w * x, 1.0)
    _, pull = xf.jit(lambda *xs: xf.vjp(f, *xs, saveable_args=(False, True, True)))(X, 2 * X, X)
    assert len(xf.tree.leaves(pull)) == 1 and pull.out_nzs == (True, False)
    with pytest.raises(ValueError, match=r"args_res\[0\]"):
        pull((X, 1.0))
    pull.args_res[0] = X
    assert_close(pull((X, 1.0)), [2 * X * X, X * X, 0 * X])
    assert_close(xf.vjp(xnp.multiply, X, X, in_nzs=(False, True))[1](X), [0 * X, X * X])


def test_each_pass_is_compiled_once():
    fwd, bwd = xf.fwd_and_bwd(lambda w, x: (xnp.sin(w * x), x), (0,), has_aux=True)
    for w in X:
        y, residuals, aux = fwd(w, X[1])
        assert_close([y, aux, *bwd(residuals, X[0])], [np.sin(2 * w), 2, 2 * np.cos(2 * w)])
    assert fwd.compile_stats().traces == bwd.compile_stats().traces == 1


@pytest.mark.parametrize("outer", [lambda f: f, xf.jit, xf.checkpoint])
def test_a_linear_call_is_transposed_by_its_rule(outer):
    def f(r, x):
        other = 7 * r  # Not the true transpose, so that a result shows which of the two ran.
        return linear_call(lambda r, x: r * x, lambda _, ct: other * ct, r, x)

    f = outer(f)
    transposed = lambda g: lambda y: xf.linear_transpose(g, 1.0)(y)[0]
    once = transposed(lambda x: f(2.0, x))
    assert [once(1.0), transposed(once)(1.0), transposed(transposed(once))(1.0)] == [14, 2, 14]
    assert_close(xf.vmap(xf.grad(f, (0, 1)))(X, 2 * X), [2 * X, 7 * X])
    assert_close(xf.grad(lambda x: xf.vmap(f, (0, None))(X, x).sum())(1.0), 42)
    assert xf.jvp(lambda x: f(2.0, x), [3.0], [1.0]) == (6, 2)


def test_a_linear_call_has_its_effects_once(capsys):
    def scale(r, x):
        xf.debug.print("{}", x)
        ref = xf.new_ref(x)
        ref[...] *= r
        return ref[...]

    f = lambda x: linear_call(scale, lambda r, ct: r * ct, x, x)
    assert xf.jvp(f, [3.0], [1.0]) == (9, 6)
    assert capsys.readouterr().out.split() == ["3.0"]
    loop = lambda x: lax.while_loop(lambda y: y < 5, f, x)
    assert xf.grad(lambda xs: xf.vmap(loop)(xs).sum())(X[1:]).tolist() == [32, 6]
    assert sorted(capsys.readouterr().out.split()) == ["2.0", "3.0", "4.0"]


def test_a_derivative_of_ones_own_can_be_checked():
    for check, derivative in (xf.test_util.check_jvp, xf.jvp), (xf.test_util.check_vjp, xf.vjp):
        check(xnp.sin, functools.partial(derivative, xnp.sin), (X,))
        with pytest.raises(AssertionError, match="mine"):
            check(xnp.sin, functools.partial(derivative, xnp.cos), (X,), err_msg="mine")
