"""`jit` with `symbolic_shapes` traces once for all sizes."""

import pickle

import numpy as np
import pytest
from support.checks import assert_close

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax


def sample(*shape):
    return np.random.default_rng(0).normal(size=shape).astype("float32")


def loss(w, x):
    _, states = lax.scan(lambda h, row: (xf.nn.relu(h @ w + row),) * 2, xnp.zeros(3), x)
    return (states[1:] - xnp.cumprod(x, 0)[:-1]).sum() / x.shape[0] + abs(xnp.fft.fft(x.T)).mean()


def test_it_traces_and_differentiates_once():
    traced = []
    counted = lambda w, x: (traced.append(x.shape), xf.value_and_grad(loss)(w, x))[1]
    step = xf.jit(counted, symbolic_shapes=(None, "t, _"))
    for length in (1, 2, 7, 2):
        args = sample(3, 3), sample(length, 3)
        assert_close(step(*args), xf.value_and_grad(loss)(*args), scale=5)
    assert str(traced) == "[(t, 3)]"


def test_under_other_transformations_with_a_rule_that_closes_over_a_size():
    def mean(x):
        n = x.shape[0]
        inner = xf.custom_vjp(lambda x: x.sum() / n)
        inner.defvjp(lambda x: (x.sum() / n, None), lambda _, g: (xnp.full(n, 2 * g / n),))
        return inner(x)

    jitted = xf.jit(mean, symbolic_shapes="n")
    assert jitted(xnp.arange(4.0)) == 1.5
    assert xf.grad(jitted)(xnp.ones(4)).tolist() == [0.5] * 4
    assert xf.vmap(jitted)(xnp.ones((2, 5))).tolist() == [1, 1]


def test_effects_refs_donation_and_static_arguments(capsys):
    total = xf.new_ref(0.0)

    def fun(x, scale):
        total[...] += x.sum()
        xf.debug.print("{} of {}", x, xnp.asarray(x.shape[0]), ordered=True)
        return xf.pure_callback(np.cumsum, xf.ShapeDtypeStruct(x.shape, x.dtype), x) * scale

    jitted = xf.jit(fun, static_argnums=1, donate_argnums=0, symbolic_shapes=["n"])
    x = xnp.ones(2)
    assert jitted(x, 2).tolist() == [2, 4] and jitted(xnp.ones(3), 2).tolist() == [2, 4, 6]
    assert total[...] == 5 and x.is_deleted()
    assert capsys.readouterr().out == "[1. 1.] of 2\n[1. 1. 1.] of 3\n"


def head(x, y):
    return lax.slice_in_dim(x, 0, 2) * y[3]


def test_sizes_that_do_not_fit():
    jitted = xf.jit(head, symbolic_shapes="n", symbolic_constraints=["n >= 2"])
    jitted = pickle.loads(pickle.dumps(jitted))
    assert jitted(xnp.ones(4), xnp.arange(4)).tolist() == [3, 3]
    with pytest.raises(ValueError, match=r"y.shape\[0\] is 5, where 'n' is 4"):
        jitted(xnp.ones(4), xnp.ones(5))
    with pytest.raises(ValueError, match="constraint 'n >= 2' does not hold"):
        jitted(xnp.ones(1), xnp.ones(1))
    with pytest.raises(IndexError, match=r"(?s)it is 3, for an axis of size 2.*test_one_trace.py"):
        jitted(xnp.ones(2), xnp.ones(2))
    with pytest.raises(ValueError, match="no symbolic_shapes"):
        xf.jit(head, symbolic_constraints=["n >= 2"])
