import pickle

import numpy as np
import pytest
from support.checks import assert_close
from support.meshes import mesh_of, sample, sharded

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import NamedSharding, P, lax
from xlafront._src.debug.residuals import saved_residuals
from xlafront.ad_checkpoint import checkpoint_name
from xlafront.memory import Space
from xlafront.sharding import AxisType, SingleDeviceSharding

pytestmark = pytest.mark.cpu
HOST, X, MESH = "pinned_host", sample(4, 8), mesh_of(x=2, y=2)
PLACES = {
    "one device": SingleDeviceSharding(xf.devices()[0]),
    "explicit": NamedSharding(MESH, P("x")),
    "automatic": NamedSharding(MESH.update(axis_types=(AxisType.Auto,) * 2), P("x")),
}
places = pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)


def memory_of(x):
    """As the runtime has it."""
    (kind,) = {piece._buffer._sharding._memory_kind for piece in x._local_pieces().values()}
    assert x.sharding.memory_kind == kind
    assert xf.typeof(x).memory_space is (Space.Device if kind == "device" else Space.Host)
    return kind


@places
def test_arrays_move_between_memories(place):
    host = place.with_memory_kind(HOST)
    x, h = xf.device_put(X, place), xf.device_put(X, host)
    fetch = lambda x: xf.device_put(x, Space.Device)
    on_host = [
        h,
        xf.device_put(x, Space.Host),
        xf.device_put(xf.device_put(x * 1, NamedSharding(mesh_of(z=8), P(None, "z"))), host),
        xf.jit(lambda x: x * 1, out_shardings=host)(x),
        xf.jit(lambda x: xf.device_put(x * 1, Space.Host))(x),
        xf.jit(lambda x: xf.device_put(x * 1, host))(x),
        xf.jit(xf.grad(lambda x: (fetch(x) ** 2).sum() / 2))(h),
        xf.vmap(lambda row: xf.device_put(row, Space.Host))(x),
        h + h - h,
    ]
    on_device = [fetch(h), xf.jit(fetch)(h), xf.jit(fetch, in_shardings=host)(X), h + 0 * x]
    assert {*map(memory_of, on_host)} == {HOST} and {*map(memory_of, on_device)} == {"device"}
    for y in on_host + on_device:
        np.testing.assert_array_equal(y, X)
        assert y.sharding.shard_shape(X.shape) == place.shard_shape(X.shape)


@places
def test_state_is_donated_within_its_memory(place):
    @xf.jit(donate_argnums=(0, 1))
    def step(w, momentum):
        momentum = xf.device_put(momentum, Space.Device) + w
        return xf.device_put(momentum, Space.Host), w - momentum

    w, momentum = xf.device_put(X, place), xf.device_put(X, place.with_memory_kind(HOST))
    new = step(w, momentum)
    assert w.is_deleted() and momentum.is_deleted() and [*map(memory_of, new)] == [HOST, "device"]
    assert_close(new, (2 * X, -X))


def test_a_memory_kind_is_checked_and_kept():
    host = NamedSharding(MESH.abstract_mesh, P("x"), memory_kind=HOST)
    assert pickle.loads(pickle.dumps(host)) == host != host.with_memory_kind("device")
    assert str(xf.typeof(xf.ShapeDtypeStruct((4,), "int8", sharding=host))) == "int8<host>[4@x]"
    with pytest.raises(ValueError, match="one of device, pinned_host"):
        host.with_memory_kind("host")


def layer(x, w):
    y = checkpoint_name(xnp.sin(x @ w), "kept")
    return xnp.sin(checkpoint_name(xnp.sin(y), "sent")), None


policies = xf.checkpoint_policies
BY_NAME = {"names_which_can_be_saved": ["kept"], "offload_src": "device", "offload_dst": HOST}
POLICIES = {
    "names": policies.save_and_offload_only_these_names(
        names_which_can_be_offloaded=["sent"], **BY_NAME
    ),
    "products": policies.offload_dot_with_no_batch_dims("device", HOST),
}


@pytest.mark.parametrize("name", POLICIES)
def test_policies_keep_residuals_on_the_host(name):
    x, ws = sharded(X, MESH, "x"), sample(3, 8, 8)
    loss = lambda step: lambda ws, x: lax.scan(step, x, ws)[0].sum()
    offloaded = loss(xf.checkpoint(layer, policy=POLICIES[name]))
    saved = [str(aval) for aval, _ in saved_residuals(offloaded, ws, x)]
    assert [text for text in saved if "host" in text] == ["float32<host>[3,4@x,8]"]
    for transform in xf.grad, lambda f: xf.jit(xf.grad(f)):
        assert_close(transform(offloaded)(ws, x), xf.grad(loss(layer))(ws, x))


def test_a_name_is_saved_or_offloaded_but_not_both():
    with pytest.raises(ValueError, match="kept.*both"):
        policies.save_and_offload_only_these_names(names_which_can_be_offloaded=["kept"], **BY_NAME)


@places
def test_an_unused_parameters_gradient_is_in_its_memory(place):
    w = xf.device_put(X, place.with_memory_kind(HOST))
    gradient = xf.grad(lambda w: 1.0)
    assert memory_of(gradient(w)) == memory_of(xf.jit(gradient)(w)) == HOST
