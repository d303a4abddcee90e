import numpy as np
import pytest

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import random
from xlafront.experimental.random import stateful_rng


def test_a_stateful_generator_counts_its_draws_under_jit():
    rng, key = stateful_rng(1), random.key(1)
    draw = xf.jit(lambda: rng.normal(1, 2, 3))
    for count in range(2):
        expected = 2 * random.normal(random.fold_in(key, count), [3]) + 1
        np.testing.assert_allclose(draw(), expected, rtol=1e-6)
    rows = xf.vmap(lambda own: xnp.stack([own.integers(10**6), own.integers(10**6)]))(rng.split(2))
    assert len(set(rows.ravel().tolist())) == 4
    with pytest.raises(TypeError, match="needs a seed"):
        xf.jit(lambda: stateful_rng().random())()


def test_a_ref_may_start_empty_and_be_freed():
    ref = xf.empty_ref(xf.typeof(xnp.ones(2, "int8")))
    ref[...] = 3
    assert (ref[...].tolist(), ref.dtype) == ([3, 3], "int8")
    xf.free_ref(ref)
    with pytest.raises(ValueError, match="frozen"):
        ref[...]
    with pytest.raises(NotImplementedError, match="carries derivatives"):
        xf.new_ref(1.0, grad=False)


@pytest.mark.parametrize("inline, name", [(xf.Inline.JAX_EARLY, "sin"), (xf.Inline.AUTO, "jit")])
def test_only_early_inlining_removes_the_call(inline, name):
    (eqn,) = xf.make_jaxpr(xf.jit(xnp.sin, inline=inline))(1.0).eqns
    assert eqn.primitive.name == name


def test_types_tell_their_likes_and_their_varying_axes():
    def block(x):
        assert xf.typeof(x).manual_axis_type.varying == {"x"}
        assert xf.ShapeDtypeStruct.like(x).shape == (1,)
        return x

    mesh = xf.make_mesh((2,), ("x",))
    x = xf.jit(xf.shard_map(block, mesh=mesh, in_specs=xf.P("x"), out_specs=xf.P("x")))(np.ones(2))
    assert xf.ShapeDtypeStruct.like(x) == xf.ShapeDtypeStruct((2,), "float32", sharding=x.sharding)


def test_an_abstract_device_chooses_the_platform_of_a_lowering():
    gpu = xf.sharding.AbstractDevice("gpu", 1, "cuda")
    f = xf.jit(lambda x: xf.lax.platform_dependent(x, cuda=xnp.sin, default=xnp.cos))
    with xf.use_abstract_mesh(xf.sharding.AbstractMesh((1,), ("x",), abstract_device=gpu)):
        assert "stablehlo.sine" in f.lower(1.0).as_text()
    assert "stablehlo.sine" not in f.lower(1.0).as_text()
