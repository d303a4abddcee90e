"""Exports, once stored and loaded, give what the function gives."""

import collections
import pickle

import numpy as np
import pytest
from support.checks import assert_close
from support.meshes import mesh_of

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import export, lax
from xlafront._src.runtime import xla


def spec(text, dtype="float32", **options):
    return xf.ShapeDtypeStruct(export.symbolic_shape(text, **options), dtype)


def sample(*shape):
    return np.random.default_rng(0).normal(size=shape).astype("float32")


def stored(fun, *specs, vjp_order=0, **options):
    return export.deserialize(export.export(xf.jit(fun), **options)(*specs).serialize(vjp_order))


def own_ref(x):
    ref = xf.new_ref(x)
    ref[...] += 1
    return ref[...]


PROGRAMS = {
    "slices": lambda x: (
        x[1:],
        x[:-1],
        x[::2],
        x[::-3],
        x[:4],
        x[-1],
        x[-2:, 0],
        x[x.shape[0] // 2],
    ),
    "updates": lambda x: (x.at[1:].add(x[:-1]), x.at[::2].set(0), x.at[-1, 1].mul(3)),
    "sizes as values": lambda x: x / x.shape[0] ** 0.5 + xnp.arange(x.shape[0])[:, None] % x.size,
    "scan": lambda x: lax.scan(lambda c, row: (xnp.tanh(c + row), c), x[0], x, reverse=True),
    "fori_loop": lambda x: lax.fori_loop(0, x.shape[0], lambda i, c: c * x[i], xnp.ones(3)),
    "cond": lambda x: lax.cond(x.sum() > 0, xnp.sin, lambda x: x[::-1], x),
    "calls": lambda x: xf.jit(xf.checkpoint(lambda x: xnp.cumprod(x, 0)))(x).ravel(),
    "random": lambda x: x * xf.random.normal(xf.random.key(1), x.shape),
    "mask": lambda x: xf.nn.softmax(x @ x.T, where=xnp.tri(x.shape[0], dtype=bool)),
    "strided pooling": lambda x: lax.reduce_window(x, -np.inf, lax.max, (2, 2), (2, 1), "SAME"),
    "strided convolution": lambda x: lax.conv(x.T[None], sample(2, 3, 3), (2,), "SAME"),
    "attention": lambda x: xf.nn.dot_product_attention(*[x[:, None]] * 3, is_causal=True),
    "a ref of its own": own_ref,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs_and_their_gradients_at_any_size(name):
    fun = PROGRAMS[name]
    loaded = stored(fun, spec("b, 3"), vjp_order=1)
    with_gradient = lambda f, x: (
        f(x),
        xf.grad(lambda x: sum((y**2).sum() for y in xf.tree.leaves(f(x))))(x),
    )
    xs = [sample(size, 3) for size in (1, 2, 7)]
    got = xf.jit(lambda xs: [with_gradient(loaded.call, x) for x in xs])(xs)
    assert_close(got, [with_gradient(fun, xnp.asarray(x)) for x in xs], scale=5)


def test_transformations_of_a_loaded_function():
    fun = lambda x, n: (xnp.sin(x) * x.sum() * n, n + 1)
    loaded, x = stored(fun, spec("b"), 1, vjp_order=2), sample(3)
    for transform in (xf.jacrev, xf.jacfwd, lambda f: xf.jacrev(xf.jacrev(f))):
        assert_close(*[transform(lambda x: f(x, 2)[0])(x) for f in (loaded.call, fun)])
    assert_close(*[xf.vmap(f, (1, None))(sample(3, 2), 2) for f in (loaded.call, fun)])
    with xf.disable_jit():
        assert_close(loaded.call(x, 2), fun(x, 2))
    with pytest.raises(ValueError, match="No VJP is available"):
        xf.grad(lambda x: stored(xnp.sin, 1.0).call(x))(1.0)


def test_a_custom_rule_is_the_stored_derivative():
    @xf.custom_vjp
    def clipped(x):
        return x

    clipped.defvjp(lambda x: (x, None), lambda _, g: (xnp.clip(g, -1, 1) / g.shape[0],))
    loaded = stored(clipped, spec("b"), vjp_order=1)
    assert xf.grad(lambda x: 5 * loaded.call(x).sum())(sample(4)).tolist() == [0.25] * 4


def test_an_export_inside_an_export():
    inner = stored(lambda x: xnp.concatenate([x, x]), spec("a"))
    outer = stored(lambda x: inner.call(inner.call(x[1:])), spec("b + 1"))
    assert str(outer.out_avals[0]) == "float32[4*b]"
    assert outer.call(xnp.arange(3.0)).tolist() == [1, 2] * 4
    with pytest.raises(ValueError, match="'a' must be at least 1"):
        stored(lambda x: inner.call(x[1:]), spec("b"))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int16", "uint8", "bool", "complex64"])
def test_captured_arrays_are_constants(dtype):
    table = xnp.asarray(abs(9 * sample(300, 200))).astype(dtype)
    jitted = xf.jit(lambda i: table[i])
    assert jitted.lower(0).as_text().count("jax.const = true") == 1
    exported = export.export(jitted)(spec("b", "int32"))
    assert len(exported.in_avals) == 1
    want = np.asarray(table)[[7, 299]]
    table.delete()
    np.testing.assert_array_equal(
        export.deserialize(exported.serialize()).call(np.array([7, 299])), want
    )


@pytest.mark.parametrize("impl", ["threefry2x32", "rbg"])
def test_keys_cross_as_their_words(impl):
    key, fun = xf.random.key(3, impl=impl), lambda key: (xf.random.split(key), xf.random.bits(key))
    (keys, bits), (want_keys, want_bits) = stored(fun, key).call(key), fun(key)
    assert (keys == want_keys).all() and bits == want_bits


def test_several_platforms_in_one_artifact():
    fun = lambda x: (
        xnp.linalg.cholesky(x) * lax.platform_dependent(cpu=lambda: 2.0, default=lambda: 3.0)
    )
    loaded = stored(fun, spec("n, n"), platforms=["tpu", "cpu", "cuda"])
    assert "cusolver_potrf_ffi" in loaded.mlir_module() and loaded.platforms[1] == "cpu"
    assert loaded.call(4 * xnp.eye(2)).tolist() == [[4, 0], [0, 4]]


def test_a_platform_that_it_is_not_for():
    with pytest.raises(ValueError, match=r"exported for platforms .*tpu.* used on 'cpu'"):
        stored(xnp.cos, 0.0, platforms=["tpu"]).call(0.0)
    anywhere = [export.DisabledSafetyCheck.platform()]
    assert stored(xnp.cos, 0.0, platforms=["tpu"], disabled_checks=anywhere).call(0.0) == 1
    with pytest.raises(ValueError, match="sequence of some of"):
        export.export(xf.jit(xnp.cos), platforms="cpu")


def test_lowering_for_another_platform():
    traced = xf.jit(xnp.linalg.cholesky, donate_argnums=0).trace(xnp.eye(9))
    lowered = traced.lower(lowering_platforms=("cuda",))
    assert "cusolver_potrf_ffi" in lowered.as_text()
    [info], _ = lowered.args_info
    assert (info.shape, info.dtype, info.donated) == ((9, 9), np.float32, True)
    with pytest.raises(ValueError, match="would run on cpu"):
        lowered.compile()
    assert traced.lower(lowering_platforms=("cpu",)).compile()(xnp.eye(9)).sum() == 9


@pytest.mark.cpu
@pytest.mark.parametrize("kind", ["Explicit", "Auto"])
def test_shardings_need_no_devices_until_the_call(kind):
    mesh = xf.make_mesh((2, 2), ("a", "b"), (getattr(xf.sharding.AxisType, kind),) * 2)
    rows, columns = (xf.NamedSharding(mesh.abstract_mesh, p) for p in (xf.P("a"), xf.P(None, "b")))
    jitted = xf.jit(lambda x: 2 * x, out_shardings=columns)
    exported = export.export(jitted)(spec("2*n, 4").update(sharding=rows))
    loaded = export.deserialize(exported.serialize(1))
    [where] = loaded.in_shardings_jax(mesh)
    x = xf.device_put(sample(6, 4), where)
    assert loaded.nr_devices == 4 and where == xf.NamedSharding(mesh, xf.P("a"))
    assert loaded.call(x).sharding == loaded.out_shardings_jax(mesh)[0]
    assert_close(xf.grad(lambda x: (loaded.call(x) ** 2).sum())(x), 8 * sample(6, 4))
    with pytest.raises(ValueError, match="needs 4 devices"):
        loaded.call(sample(6, 4))


@pytest.mark.cpu
def test_shard_map_with_a_symbolic_block():
    mesh = mesh_of(a=4)
    split = xf.NamedSharding(mesh, xf.P("a"))
    centred = lambda x: x - lax.pmean(x.mean(), "a")
    fun = xf.shard_map(centred, mesh=mesh, in_specs=xf.P("a"), out_specs=xf.P("a"))
    loaded, x = stored(fun, spec("4*n").update(sharding=split)), xf.device_put(sample(8), split)
    if xla.REFINES_MANUAL_REGIONS:
        assert_close(loaded.call(x), sample(8) - sample(8).mean())
    else:
        with pytest.raises(NotImplementedError, match="needs jaxlib 0.11"):
            loaded.call(x)


Pair = collections.namedtuple("Pair", "first second")
export.register_namedtuple_serialization(Pair, serialized_name="tests.Pair")


@xf.tree_util.register_pytree_node_class
class Labelled:
    def __init__(self, label, value):
        self.label, self.value = label, value

    tree_flatten = lambda self: ([self.value], self.label)
    tree_unflatten = classmethod(lambda cls, label, children: cls(label, *children))


def test_pytrees_keywords_and_static_arguments():
    def fun(pair, scale, *, named):
        return collections.OrderedDict(
            z=Labelled(named.label, named.value), a=[None, Pair(*pair[::-1])], s=scale
        )

    exported = export.export(xf.jit(fun, static_argnums=1))(Pair(1, 2.0), 5, named=Labelled("é", 3))
    with pytest.raises(ValueError, match="unregistered type `Labelled`"):
        exported.serialize()
    export.register_pytree_node_serialization(
        Labelled,
        serialized_name="tests.Labelled",
        serialize_auxdata=str.encode,
        deserialize_auxdata=bytes.decode,
    )
    got = pickle.loads(pickle.dumps(exported)).call(Pair(7, 8.0), named=Labelled("é", 9))
    assert list(got) == ["z", "a", "s"] and (got["z"].label, got["z"].value) == ("é", 9)
    assert got["a"] == [None, Pair(8.0, 7)] and got["s"] == 5
    with pytest.raises(ValueError, match="another pytree structure"):
        exported.call((7, 8.0), named=Labelled("é", 9))


@pytest.mark.parametrize(
    "shapes, message",
    [
        ([(5, 3), (2,)], r"args\[0\].shape\[0\] is 5, where '2\*a' is 4"),
        ([(4, 3), (3,)], r"args\[1\].shape\[0\] is 3, where 'a' is 2, with a = 2 from args\[0\]"),
        ([(0, 3), (0,)], "'a' must be at least 1"),
        ([(20, 3), (10,)], "constraint 'a <= 8' does not hold, with a = 10"),
        ([(4, 2), (2,)], r"Shape mismatch for args\[0\]"),
        ([(4,), (2,)], r"Rank mismatch for args\[0\]"),
    ],
)
def test_a_call_that_does_not_fit(shapes, message):
    x = spec("2*a, 3", constraints=["a <= 8"])
    loaded = stored(lambda x, y: x[::2].T @ y, x, spec("a", scope=x.shape[0].scope))
    with pytest.raises(ValueError, match=message):
        loaded.call(*map(xnp.ones, shapes))


def test_an_index_is_checked_once_the_size_is_known():
    loaded = stored(lambda x: x[5], spec("b"))
    assert loaded.call(xnp.arange(6.0)) == 5
    with pytest.raises(ValueError, match=r"it is 5, for an axis of size 3. At .*test_calls.py"):
        loaded.call(xnp.ones(3))


def test_sizes_that_no_argument_gives():
    with pytest.raises(ValueError, match=r"Cannot solve for .*\['a', 'b'\]"):
        stored(xnp.sin, spec("a * b"))
    a, b = export.symbolic_shape("a, b")
    with pytest.raises(ValueError, match=r"'b' is used at .*test_calls.py"):
        stored(lambda x: x * b, xf.ShapeDtypeStruct((a,), "float32"))


COUNTER = xf.new_ref(0.0)
REFUSED = {
    "calls back": lambda x: xf.pure_callback(np.sin, xf.typeof(x), x),
    "calls back ": lambda x: (xf.debug.print("{}", x), x)[1],
    "uses a Ref": lambda x: x + COUNTER[...],
    "no compatibility guarantees": lambda x: xf.ffi.ffi_call("my_kernel", xf.typeof(x))(x),
}


@pytest.mark.parametrize("platform", ["cpu", "tpu"])
@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_exported_is_refused_with_its_line(message, platform):
    line = REFUSED[message].__code__.co_firstlineno
    with pytest.raises((NotImplementedError, ValueError), match=f"{message}.*test_calls.py:{line}"):
        stored(REFUSED[message], 1.0, platforms=[platform])


def test_a_custom_call_can_be_allowed():
    checks = [export.DisabledSafetyCheck.custom_call("my_kernel")]
    loaded = stored(REFUSED["no compatibility guarantees"], 1.0, disabled_checks=checks)
    assert list(loaded.disabled_safety_checks) == checks and "my_kernel" in loaded.mlir_module()
