import numpy as np
import pytest
from support.meshes import sample

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax

pmap = lambda *args, **options: xf.pmap(*args, backend="cpu", **options)


def test_axes_static_arguments_and_keywords():
    def f(x, mode, shared, *, offset):
        return {"own": x * shared + offset, "total": getattr(lax, mode)(x, "i")}

    x, out_axes = sample(3, 4), {"own": 1, "total": None}
    mapped = pmap(f, "i", in_axes=(1, None, None), out_axes=out_axes, static_broadcasted_argnums=1)
    result = mapped(x, "psum", 2.0, offset=np.arange(4.0))
    np.testing.assert_allclose(result["own"], 2 * x + np.arange(4), rtol=1e-6)
    np.testing.assert_allclose(result["total"], x.sum(1), rtol=1e-6)
    assert [shard.data.shape for shard in result["own"].addressable_shards] == [(3, 1)] * 4


def test_a_gradient_inside_stays_on_its_device_and_one_outside_sums():
    loss = lambda w, x: w * x
    assert pmap(xf.grad(loss), in_axes=(None, 0))(1.0, xnp.array([1.0, 2.0])).tolist() == [1, 2]
    total = lambda w: pmap(loss, in_axes=(None, 0))(w, xnp.array([1.0, 2.0])).sum()
    assert xf.grad(total)(1.0) == 3


def test_it_traces_once_donates_and_moves_its_arguments():
    traces = []
    devices = xf.devices("cpu")[:1:-2]
    step = pmap(lambda x: traces.append(x) or x + 1, devices=devices, donate_argnums=0)
    first = step(xf.device_put(xnp.zeros(3), xf.devices("cpu")[0]))
    second = step(first)
    assert second.tolist() == [2] * 3 and first.is_deleted() and len(traces) == 1
    assert [shard.device for shard in second.addressable_shards] == devices


def test_without_jit_it_runs_on_values():
    seen = []
    with xf.disable_jit():
        result = pmap(lambda x: seen.append(str(x)) or lax.psum(x, "i"), "i")(xnp.array([3, 4]))
    assert seen[0].splitlines()[1:] == ["i=0: 3", "i=1: 4"] and result.tolist() == [7, 7]


def test_mistakes():
    with pytest.raises(ValueError, match="size 9.*has 8"):
        pmap(lambda x: x)(xnp.zeros(9))
    with pytest.raises(ValueError, match="inconsistent sizes"):
        pmap(lambda x, y: x)(xnp.zeros(2), xnp.zeros(3))
    with pytest.raises(TypeError, match="static_broadcasted_argnums"):
        pmap(lambda x, y: x, in_axes=(0, None))(xnp.zeros(2), "text")
    with pytest.raises(NotImplementedError, match="several axes"):
        pmap(pmap(lambda x: x))(xnp.zeros((2, 2)))
