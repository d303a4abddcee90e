import functools

import numpy as np
import pytest
from support.meshes import collectives_in, mesh_of, quick_jit, sample, sharded

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import P, lax

close = functools.partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-5)


def over_i(f, in_specs=P("i"), out_specs=P("i"), **options):
    return xf.shard_map(f, mesh=mesh_of(i=4), in_specs=in_specs, out_specs=out_specs, **options)


@xf.custom_vjp
def summed_twice(x):
    return 2 * lax.psum(x, "i")


summed_twice.defvjp(
    lambda x: (summed_twice(x), None), lambda _, ct: (2 * lax.pmean(ct, "i") * xnp.ones(2),)
)


reversed_gradient = xf.custom_vjp(lambda x: x)
reversed_gradient.defvjp(lambda x: (x, None), lambda _, ct: (-ct,))


def in_scan(w, x):
    step = lambda carry, row: (xnp.sin(carry * w + row), carry)
    last, all_of_them = lax.scan(step, xnp.ones(2), xnp.stack([x, 2 * x]))
    return last + all_of_them.sum(0)


def in_while(w, x):
    test = lambda carry: carry[0] <= lax.axis_index("i")
    return lax.while_loop(test, lambda carry: (carry[0] + 1, xnp.sin(carry[1] * w)), (0, w))[1] + x


def with_ref(w, x):
    ref = xf.new_ref(lax.pcast(w, "i", to="varying"))
    ref[...] += x
    return lax.psum(ref[...] * w, "i") * x


# Functions of a replicated `w` and a varying `x`, both of shape (2,).
BODIES = {
    "product": lambda w, x: xnp.sin(w * x),
    "replicated result": lambda w, x: xnp.sin(w),
    "sum with a replicated tangent": lambda w, x: lax.psum(w + lax.stop_gradient(x), "i") * x,
    "scalar residuals": lambda w, x: x * xnp.sin(x.sum()) * xnp.sin(w.sum()),
    "where": lambda w, x: xnp.where(x > 0, xnp.sin(w), w * 3),
    "jit": xf.jit(lambda w, x: xnp.tanh(lax.pmean(w * x, "i")) * x),
    "checkpoint": xf.checkpoint(lambda w, x: xnp.sin(lax.psum(xnp.sin(w * x), "i"))),
    "custom_jvp": lambda w, x: xf.nn.relu(w * x) + xf.nn.softplus(w),
    "scan": in_scan,
    "cond": lambda w, x: lax.cond(x[0] > 0, lambda: xnp.sin(w), lambda: w * w),
    "cond around calls": lambda w, x: lax.cond(
        x[0] > 0, xf.jit(lambda w: reversed_gradient(w) * x), xnp.cos, w
    ),
    "cond on a shared value": lambda w, x: lax.cond(w[0] > 0, lambda: w * x, lambda: w),
    "while": in_while,
    "ref": with_ref,
    "indexing": lambda w, x: w[lax.axis_index("i") % 2] * x.at[0].set(w[1]),
}


@pytest.mark.parametrize("check_vma", [True, False])
@pytest.mark.parametrize("name", BODIES)
def test_derivatives_match_those_of_vmap(name, check_vma):
    body, w, x = BODIES[name], sample(2), sample(8, seed=1)
    on_mesh = over_i(body, (P(), P("i")), check_vma=check_vma)
    lanes = lambda w, x: xf.vmap(body, (None, 0), axis_name="i")(w, x.reshape(4, 2)).ravel()

    def derivatives(f):
        loss = lambda w, x: (f(w, x) * xnp.arange(8.0)).sum()
        squared = lambda w: (xf.grad(loss)(w, x) ** 2).sum()
        second = None if name == "while" else xf.grad(squared)(w)  # That one compiles slowly.
        return xf.value_and_grad(loss, (0, 1))(w, x), second

    got, want = quick_jit(lambda: derivatives(on_mesh))(), derivatives(lanes)
    xf.tree.map(close, got, want)


@pytest.mark.parametrize("name", ["product", "jit", "custom_jvp", "cond", "ref"])
def test_eager_gradients_match_compiled_ones(name):
    loss = lambda w, x: over_i(BODIES[name], (P(), P("i")))(w, x).sum()
    step = xf.value_and_grad(loss, (0, 1))
    xf.tree.map(close, step(sample(2), sample(8)), xf.jit(step)(sample(2), sample(8)))


def test_a_backward_rule_may_use_collectives():
    loss = lambda x: over_i(summed_twice, out_specs=P())(x).sum()
    close(xf.jit(xf.grad(loss))(sample(8)), np.full(8, 2.0))


@pytest.mark.parametrize("compiled", [xf.jit, lambda f: f], ids=["jit", "eager"])
def test_a_gradient_inside_sums_over_devices_unless_the_value_is_cast(compiled):
    def body(x):
        gradient = xf.grad(lambda w: (w * x).sum())
        return gradient(1.0)[None], gradient(lax.pcast(1.0, "i", to="varying"))[None]

    shared, own = compiled(over_i(body))(xnp.arange(4.0))
    assert shared.tolist() == [6] * 4 and own.tolist() == [0, 1, 2, 3]


def test_the_backward_pass_communicates_only_where_it_must():
    count = lambda f, *args: collectives_in(xf.jit(f).lower(*args).as_text())
    total = over_i(lambda x: lax.psum(xnp.sin(x).sum(), "i"), out_specs=P())
    assert count(xf.grad(total), sample(8)) == {}
    fit = over_i(lambda w, x: lax.pmean(xnp.sin(w * x).sum(), "i"), (P(), P("i")), P())
    assert count(xf.grad(fit), sample(2), sample(8)) == {"all_reduce": 1}
    assert count(over_i(lambda x: lax.psum(x, "i"), P(), P()), sample(2)) == {}


def test_eagerly_python_sees_each_devices_data():
    seen = []

    def body(x):
        seen.append(str(x + lax.axis_index("i")))
        return x if lax.psum(x.sum(), "i") > 0 else -x

    assert over_i(body)(-xnp.arange(8)).tolist() == list(range(8))
    assert seen[0].splitlines()[1:] == [
        *["i=0: [ 0 -1]", "i=1: [-1 -2]"],
        *["i=2: [-2 -3]", "i=3: [-3 -4]"],
    ]
    with pytest.raises(xf.errors.TracerBoolConversionError, match="device to device"):
        over_i(lambda x: x if x[0] > 0 else -x)(xnp.arange(8))


@pytest.mark.parametrize("compiled", [xf.jit, lambda f: f], ids=["jit", "eager"])
def test_nested_maps_and_automatic_axes(compiled):
    mesh = mesh_of(a=2, b=2, c=2)

    def outer(x):
        assert xf.sharding.get_abstract_mesh().manual_axes == ("a",)
        x = lax.with_sharding_constraint(x, P(None, "c"))
        inner = lambda x: lax.psum(x * lax.axis_index("b"), ("a", "b"))
        return xf.shard_map(inner, in_specs=P(None, "b"), out_specs=P(), axis_names={"b"})(x)

    f = xf.shard_map(outer, mesh=mesh, in_specs=P("a"), out_specs=P(), axis_names={"a"})
    x = sample(4, 8)
    value, gradient = compiled(xf.value_and_grad(lambda x: f(x).sum()))(x)
    close(value, x[:, 4:].sum())
    close(gradient, np.broadcast_to(np.arange(8) >= 4, (4, 8)))


def test_inside_scan_and_checkpoint():
    layer = over_i(lambda w, x: xnp.sin(lax.pmean(x, "i") * w + x), (P(), P("i")))
    plain = lambda w, x: xnp.sin(x.reshape(4, 2).mean(0) * w + x.reshape(4, 2)).ravel()

    def loss(layer, ws):
        step = xf.checkpoint(
            lambda x, w: (layer(w, x), None), policy=xf.checkpoint_policies.everything_saveable
        )
        return lax.scan(step, sample(8), ws)[0].sum()

    gradient = xf.jit(xf.grad(loss, 1), static_argnums=0)
    close(gradient(layer, sample(3, 2)), gradient(plain, sample(3, 2)))


def test_refs_captured_values_and_python_arguments():
    ref, scale = xf.new_ref(xnp.zeros(8)), xnp.array([1.0, 2.0])

    def body(ref, x, mode):
        ref[...] += x * scale if mode == "scale" else x

    xf.jit(lambda x: over_i(body, (P("i"), P("i"), None), None)(ref, x, "scale"))(xnp.ones(8))
    assert ref[...].tolist() == [1, 2] * 4
    shared = xf.new_ref(xnp.zeros(2))
    for compiled in (xf.jit, lambda f: f):
        with pytest.raises(ValueError, match="write different values"):
            compiled(over_i(lambda x: shared.__setitem__(..., x), out_specs=None))(xnp.ones(8))


def test_the_mesh_and_specs_can_come_from_the_context_and_the_operands():
    mesh = mesh_of(i=4)
    x, total = sharded(xnp.arange(4.0), mesh, "i"), lambda x: lax.psum(x, "i")
    with xf.set_mesh(mesh):
        assert xf.shard_map(out_specs=P())(total)(x).tolist() == [6]
    abstract = xf.shard_map(total, mesh=mesh.abstract_mesh, in_specs=P("i"), out_specs=P())
    assert xf.jit(abstract)(x).tolist() == [6]
    with pytest.raises(ValueError, match="needs 4 devices"):
        xf.jit(abstract)(np.arange(4.0))


def test_random_keys_can_be_split_over_devices():
    keys = xf.random.split(xf.random.key(0), 4)
    got = xf.jit(over_i(lambda keys: xf.random.uniform(keys[0], (1, 3))))(keys)
    close(got, xf.vmap(lambda key: xf.random.uniform(key, (3,)))(keys))


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (lambda: over_i(lambda x: {"y": x}, out_specs=P()), ValueError, r"\['y'\].*replicated"),
        (lambda: over_i(lambda x: x.sum()), ValueError, "has rank 0"),
        (lambda: over_i(lambda x: x, P(None, "i")), ValueError, "argument x.*not divisible"),
        (lambda: over_i(lambda x: x, P("j")), ValueError, "not in Mesh"),
        (lambda: over_i(lambda x: x, "i"), TypeError, "PartitionSpec"),
        (lambda: over_i(lambda x: x, (P(), P())), ValueError, "2 entries.*passes 1 by position"),
        (lambda: over_i(lambda x: x, axis_names={"j"}), ValueError, "asked to map"),
        (lambda: over_i(over_i(lambda x: x)), ValueError, "asked to map"),
        (lambda: over_i(lambda x: xf.reshard(x, P("i"))), ValueError, "inside a shard_map"),
        (lambda: xf.shard_map(lambda x: x, out_specs=P()), ValueError, "needs a mesh"),
    ],
)
def test_mistakes(f, error, message):
    with pytest.raises(error, match=message):
        xf.eval_shape(f(), xnp.zeros((4, 3)))


def test_an_eager_result_keeps_the_mesh_axes_of_size_one_in_its_spec():
    mesh = xf.sharding.Mesh(np.reshape(xf.devices()[:2], (1, 2)), ("a", "b"))
    for spec in (P("a", "b"), P(("a", "b")), P(None, ("a", "b"))):
        y = xf.shard_map(xnp.negative, mesh=mesh, in_specs=spec, out_specs=spec)(xnp.ones((2, 4)))
        assert y.sharding.spec == spec and (y == -1).all()
