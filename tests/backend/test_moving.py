"""Arrays that move between lists of devices."""

import itertools

import numpy as np
import pytest

import xlafront as xf
import xlafront.numpy as xnp
from xlafront._src.backend import moving
from xlafront._src.runtime import xla
from xlafront.sharding import Mesh, SingleDeviceSharding


def layout(ids, *spec):
    if isinstance(ids, int):
        return SingleDeviceSharding(xf.devices("cpu")[ids])
    grid = np.array(xf.devices("cpu"))[np.array(ids)]
    return xf.NamedSharding(Mesh(grid, ("a", "b")[: grid.ndim]), xf.P(*spec))


LAYOUTS = {
    "one device": (1,),
    "rows": ([0, 1, 2, 3], "a"),
    "three columns, backwards": ([5, 4, 3], None, "a"),
    "a grid": ([[7, 1], [2, 4]], "b", "a"),
    "rows with copies": ([[0, 2, 4], [1, 3, 5]], "a"),
    "copies": ([1, 6],),
}
VALUE = np.arange(8 * 6 * 2, dtype=np.float32).reshape(8, 6, 2)


@pytest.fixture(params=["as on an accelerator", "as on a CPU"])
def move(request, monkeypatch):
    """`device_put`, which must read nothing on an accelerator, and compile nothing on a CPU."""
    on_cpu = request.param == "as on a CPU"
    monkeypatch.setattr(moving, "has_views", lambda sharding: on_cpu)

    def checked(x, sharding):
        with monkeypatch.context() as patch:
            patch.setattr(xla, "parse_module" if on_cpu else "fetch", None)
            patch.setattr(xf.sharding.Sharding, "_upload", None)
            moved = xf.device_put(x, sharding)
        assert x._host is None
        return moved

    return checked


def assert_holds(x, value, sharding):
    assert x.sharding is sharding
    for shard in x.addressable_shards:
        np.testing.assert_array_equal(np.asarray(shard.data), value[shard.index], strict=True)


@pytest.mark.parametrize(("source", "target"), list(itertools.permutations(LAYOUTS, 2)))
def test_between_any_two_layouts(move, source, target):
    x, there = xf.device_put(VALUE, layout(*LAYOUTS[source])), layout(*LAYOUTS[target])
    assert_holds(move(x, there), VALUE, there)


@pytest.mark.parametrize(
    "value",
    [VALUE > 9, VALUE.astype(xnp.bfloat16), (VALUE % 7).astype(xnp.int4), VALUE[:, :0], VALUE[:0]],
    ids=["bool", "bfloat16", "int4", "no columns", "no rows"],
)
def test_unusual_arrays(move, value):
    there = layout([5, 4, 3], None, "a")
    assert_holds(move(xf.device_put(value, layout([0, 1], "a")), there), value, there)


def test_keys_and_scalars(move):
    keys = xf.random.split(xf.random.key(0), 4)
    moved = move(xf.device_put(keys, layout([0, 1], "a")), layout(2))
    assert xf.random.key_data(moved).tolist() == xf.random.key_data(keys).tolist()
    one = np.array(1, np.float32)
    assert_holds(move(xf.device_put(one, layout(0)), layout([0, 1])), one, layout([0, 1]))


@pytest.mark.parametrize(("source", "target"), [(0, [0, 1]), ([0, 1], 0)])
def test_donating_either_array_leaves_the_other(move, source, target):
    overwrite = xf.jit(lambda x: x + 1, donate_argnums=0)
    x = xf.device_put(VALUE, layout(source)) + 0
    overwrite(move(x, layout(target))).block_until_ready()
    moved = move(x, layout(target))
    assert_holds(overwrite(x), VALUE + 1, layout(source))
    assert_holds(moved, VALUE, layout(target))


def test_parts_that_are_on_an_accelerator_are_assembled_there(monkeypatch):
    part, there = xf.device_put(VALUE[:4], layout(1)), layout([0, 1], "a")
    with monkeypatch.context() as patch:
        patch.setattr(type(part), "_is_remote", lambda self: True)
        patch.setattr(xla, "fetch", None)
        x = xf.make_array_from_callback(VALUE.shape, there, lambda index: part)
    assert_holds(x, np.concatenate([VALUE[:4]] * 2), there)
