"""A `custom_vjp` that gives bfloat16 weights a float32 cotangent."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.meshes import mesh_of

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import P, lax

W = np.ones(4, xnp.bfloat16)


@xf.custom_vjp
def widen(w):
    return w.astype("float32")


widen.defvjp(lambda w: (widen(w), None), lambda _, ct: (ct,))


def loss(w):
    return (widen(w) * 1.001).sum()  # In bfloat16, this slope would round to 1.


def sharded_loss(w):
    total = lambda w: lax.psum(loss(w), "i")
    return xf.shard_map(total, mesh=mesh_of(i=2), in_specs=P("i"), out_specs=P())(w)


KEPT = {
    "alone": (loss, 1.001),
    "beside a narrow cotangent": (lambda w: loss(w) + w.sum(), 2.001),
    "rearranged": (lambda w: loss(-w.reshape(2, 2).T[::-1]), -1.001),
    "sliced": (lambda w: loss(w[1:]), [0, 1.001, 1.001, 1.001]),
    "gathered": (lambda w: loss(w[np.array([0, 0, 2])]), [2.002, 0, 1.001, 0]),
    "broadcast": (lambda w: loss(xnp.broadcast_to(w, (2, 4))), 2.002),
    "where": (lambda w: loss(xnp.where(np.arange(4) < 1, w, 0)), [1.001, 0, 0, 0]),
    "jit": (lambda w: xf.jit(loss)(xf.jit(xnp.flip)(w)), 1.001),
    "checkpoint": (xf.checkpoint(loss), 1.001),
    "vmap": (lambda w: xf.vmap(loss)(w).sum(), 1.001),
    "scanned": (lambda w: lax.scan(lambda c, x: (c + loss(x), None), 0.0, w)[0], 1.001),
    "captured by a loop": (lambda w: lax.fori_loop(0, 3, lambda _, c: c + loss(w), 0.0), 3.003),
    "one branch": (lambda w: lax.cond(w[0] > 0, loss, lambda w: 0.0, w), 1.001),
    "shard_map": (sharded_loss, 1.001),
}
ROUNDED = {
    "product": (lambda w: loss(w * 3), 3),
    "carry": (lambda w: loss(lax.fori_loop(0, 3, lambda _, c: -c, w)), -1),
}


@pytest.mark.parametrize("wrap", [lambda f: f, xf.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("name", KEPT | ROUNDED)
def test_it_stays_wide_while_elements_are_moved_and_added(name, wrap):
    f, want = (KEPT | ROUNDED)[name]
    gradient = wrap(xf.grad(f))(W)
    assert gradient.dtype == (np.float32 if name in KEPT else xnp.bfloat16)
    assert_allclose(gradient.astype("float32"), want, rtol=1e-6)


def test_it_reaches_float32_master_weights_unrounded():
    gradient = xf.grad(lambda w: loss(w.astype("bfloat16")))(xnp.ones(4))
    assert_allclose(gradient, 1.001, rtol=1e-6)


def test_forward_mode_transposes_the_rule():
    assert_allclose(xf.jvp(loss, (W,), (W,))[1], 4.004, rtol=1e-6)


def test_a_python_scalar_takes_the_dtype_of_the_primal():
    f = xf.custom_vjp(lambda x: x)
    f.defvjp(lambda x: (x, None), lambda _, ct: (2.0,))
    assert xf.grad(f)(W[0]).dtype == xnp.bfloat16
