"""A checkpointed function that is applied many times is differentiated and lowered once."""

import gc
import weakref

import numpy as np
import pytest
from support.meshes import mesh_of, quick_jit, sample, sharded

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax
from xlafront.ad_checkpoint import checkpoint_name, print_saved_residuals

X = sample(4)


def long_layer(x):
    for _ in range(20):
        x = xnp.sin(x) * 1.5
    return x


def stack(layer, depth):
    def loss(x):
        for _ in range(depth):
            x = xf.checkpoint(layer)(x)
        return x.sum()

    return loss


@pytest.mark.parametrize("depth", [4, 4000])
def test_the_text_has_a_layer_twice_however_deep_the_stack(depth):
    x = sharded(X, mesh_of(i=2), "i")
    text = xf.jit(xf.grad(stack(long_layer, depth))).lower(x).as_text()
    assert text.count("stablehlo.sine") <= 2 * 2 * 20  # In place and as a function, for each pass.


@pytest.mark.parametrize("wrap", [lambda f: f, quick_jit], ids=["eager", "jit"])
def test_derivatives_of_two_orders_are_those_of_the_plain_function(wrap):
    def derivatives(loss):
        return lambda x: (xf.grad(loss)(x), xf.grad(lambda x: xf.grad(loss)(x).sum())(x))

    layer = lambda x: x + 0.1 * long_layer(0.1 * x) + 0.3 * xnp.cos(x)
    expected = derivatives(lambda x: layer(layer(layer(x))).sum())(X)
    np.testing.assert_allclose(wrap(derivatives(stack(layer, 3)))(X), expected, rtol=1e-4)


def with_slope(slope):
    f = xf.custom_jvp(lambda x: x + 1)
    f.defjvp(lambda primals, tangents: (f(*primals), slope * tangents[0]))
    return f


VARIANTS = {
    "literal": lambda x, k: x * (k + 2.0),
    "sign of a zero": lambda x, k: x * xnp.copysign(2.0, [0.0, -0.0, 0.0][k] * xnp.ones(4)),
    "constant": lambda x, k: x * (X + k),
    "parameter": lambda x, k: lax.integer_pow(x, k + 2),
    "operation": lambda x, k: [xnp.sin, xnp.cos, xnp.tanh][k](x),
    "order of operands": lambda x, k: lax.sub(*[x, xnp.sin(x)][:: (-1) ** k]),
    "result": lambda x, k: [xnp.sin(x), xnp.cos(x), xnp.tanh(x)][k],
    "inner program": lambda x, k: lax.scan(lambda c, _: (c * (k + 2.0), None), x, length=2)[0],
    "derivative rule": lambda x, k: with_slope(k + 2.0)(x),
}


@pytest.mark.parametrize("variant", VARIANTS.values(), ids=VARIANTS)
def test_each_application_sees_its_own_closure(variant):
    def loss(x, wrap):
        layer = wrap(lambda x: variant(x, k))
        for k in range(3):  # noqa: B007
            x = layer(x)
        return x.sum()

    expected = xf.value_and_grad(loss)(X, lambda f: f)
    got = quick_jit(xf.value_and_grad(lambda x: loss(x, xf.checkpoint)))(X)
    np.testing.assert_allclose(got[0], expected[0], rtol=1e-5)
    np.testing.assert_allclose(got[1], expected[1], rtol=1e-4)


def test_each_application_has_its_own_effects_once():
    seen = []

    def loss(x):
        for k in range(3):

            def layer(x, k=k):
                xf.debug.callback(lambda: seen.append(k), ordered=True)
                return long_layer(x)

            x = xf.checkpoint(layer)(x)
        return x.sum()

    xf.block_until_ready(quick_jit(xf.grad(loss))(X))
    assert seen == [0, 1, 2]


def test_saved_values_are_described_alike_in_every_application(capsys):
    policy = xf.checkpoint_policies.save_only_these_names("kept")
    layer = xf.checkpoint(lambda x: long_layer(checkpoint_name(x * x, "kept")), policy=policy)
    print_saved_residuals(lambda x: layer(layer(layer(x))), X)
    shown = capsys.readouterr().out
    assert shown.count("named 'kept'") == 3 and shown.count("output of mul") == 2


def test_a_body_is_not_kept_beyond_its_trace():
    program = xf.make_jaxpr(stack(long_layer, 2))(X)
    first, second = (eqn.params["jaxpr"] for eqn in program.eqns[:2])
    assert first is second
    body = weakref.ref(first)
    del program, first, second
    gc.collect()
    assert body() is None


def test_a_shared_body_has_its_effects_on_refs_and_the_host_once_for_each_application(capsys):
    calls = xf.new_ref(0)

    def layer(x):
        calls[...] += 1
        xf.debug.print("{}", calls[...], ordered=True)
        return long_layer(x)

    def silent_layer(x):
        calls[...] += 1
        return long_layer(x)

    for each in (layer, silent_layer):
        xf.block_until_ready(quick_jit(xf.grad(stack(each, 3)))(X))
    assert calls[...] == 6 and capsys.readouterr().out == "1\n2\n3\n"


AROUND = {
    "vmap": lambda f: lambda x: xf.vmap(f)(x.reshape(2, 2)).sum(),
    "scan": lambda f: lambda x: lax.scan(lambda c, _: (c + f(x * c), None), 0.1, length=2)[0],
    "cond": lambda f: lambda x: lax.cond(x[0] < 9, f, xnp.sum, x),
    "checkpoint": xf.checkpoint,
    "budget": lambda f: xf.checkpoint(f, memory_budget=1000),
    "shard_map": lambda f: xf.shard_map(
        lambda x: lax.psum(f(x), "i"), mesh=mesh_of(i=2), in_specs=xf.P("i"), out_specs=xf.P()
    ),
}


@pytest.mark.parametrize("around", AROUND.values(), ids=AROUND)
def test_a_shared_body_works_inside_other_transformations(around):
    layer = lambda x: x + 0.1 * long_layer(0.1 * x) + 0.3 * xnp.cos(x)
    expected = quick_jit(xf.grad(around(lambda x: layer(layer(layer(x))).sum())))(X)
    np.testing.assert_allclose(quick_jit(xf.grad(around(stack(layer, 3))))(X), expected, rtol=1e-4)
