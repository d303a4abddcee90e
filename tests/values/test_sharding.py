"""Meshes, shardings, placement and automatic partitioning."""

import copy
import pickle

import ml_dtypes
import numpy as np
import pytest
from support.meshes import collectives_in, mesh_of, sample, sharded

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import NamedSharding, P, lax
from xlafront._src.values.sharding import sharding_with
from xlafront.experimental import mesh_utils
from xlafront.sharding import AxisType, Mesh, SingleDeviceSharding

GRID = np.arange(32, dtype=np.float32).reshape(4, 8)
SPECS = [P(), P("a"), P(None, "b"), P("b", "a"), P(None, ("b", "a")), P(None, ("a", "b"))]


@pytest.mark.parametrize("spec", SPECS, ids=str)
def test_shards_hold_the_parts_that_the_spec_names(spec):
    mesh = mesh_of(a=2, b=4)
    x = sharded(GRID, mesh, *spec)
    for y in (x, xf.jit(lambda: xnp.asarray(GRID), out_shardings=x.sharding)(), x + 0):
        assert y.sharding == x.sharding and y.committed
        np.testing.assert_array_equal(y, GRID)
        for shard in y.addressable_shards:
            np.testing.assert_array_equal(shard.data, GRID[shard.index])
            assert shard.data.device is shard.device


def test_the_first_name_of_a_tuple_is_the_major_one():
    x = sharded(np.arange(4), mesh_of(a=2, b=2), ("b", "a"))
    assert [shard.data.item() for shard in x.addressable_shards] == [0, 2, 1, 3]
    y = sharded(np.arange(4), mesh_of(a=2, b=2), "a")
    assert [shard.replica_id for shard in y.global_shards] == [0, 1, 0, 1]


@pytest.mark.parametrize("dtype", [bool, ml_dtypes.bfloat16, np.complex64, ml_dtypes.int4])
def test_other_dtypes_and_empty_arrays(dtype):
    for value in (np.arange(8).astype(dtype), np.zeros((0, 2), dtype)):
        x = xf.jit(lambda x: x[::-1])(sharded(value, mesh_of(i=4), "i"))
        np.testing.assert_array_equal(x, value[::-1])


def test_a_layout_that_splits_a_mesh_axis_gets_a_finer_mesh():
    blocks = ((0, 0), (0, 1), (1, 0), (1, 1))
    sharding = sharding_with(blocks, [mesh_of(i=4)])
    assert sharding.is_equivalent_to(NamedSharding(mesh_of(a=2, b=2), P("a", "b")), 2)


def test_shardings_are_values():
    mesh = mesh_of(a=2, b=2)
    assert mesh == mesh_of(a=2, b=2) != mesh_of(b=2, a=2) and mesh.shape == {"a": 2, "b": 2}
    sharding = NamedSharding(mesh, P(("a",), ()))
    assert sharding == NamedSharding(mesh, P("a", None)) == copy.deepcopy(sharding)
    assert sharding.is_equivalent_to(NamedSharding(mesh, P("a")), 2)
    assert sharding.shard_shape((4, 3)) == (2, 3) and not sharding.is_fully_replicated
    abstract = NamedSharding(mesh.abstract_mesh, P("a", P.UNCONSTRAINED))
    assert pickle.loads(pickle.dumps(abstract)) == abstract
    with mesh:
        assert xf.sharding.get_mesh() is mesh
    assert xf.sharding.get_mesh().empty and xf.sharding.get_abstract_mesh().empty


def test_device_put_commits_copies_and_donates():
    first, second = xf.devices("cpu")[1:3]
    source = np.arange(4.0)
    tree = xf.device_put({"x": source, "y": 1}, {"x": first, "y": None})
    source[:] = 0
    x = tree["x"]
    assert x.tolist() == [0, 1, 2, 3] and (x + tree["y"]).device is first
    assert not tree["y"].committed and xf.device_put(x, first) is x is xf.device_put(x)
    xf.device_put(x, first, may_alias=False).delete()
    with pytest.raises(ValueError, match="incompatible devices"):
        x + xf.device_put(x, second)
    assert xf.device_put(x, second, donate=True).tolist() == [0, 1, 2, 3] and x.is_deleted()
    with xf.default_device(second):
        assert xf.device_put(source).device is second


def test_a_gradient_returns_to_the_device_of_its_argument():
    first, second = xf.devices("cpu")[1:3]
    gradient = xf.grad(lambda x: (xf.device_put(x, second) ** 2).sum())
    result = gradient(xf.device_put(xnp.arange(2.0), first))
    assert result.tolist() == [0, 2] and result.device is first


def test_arrays_move_between_meshes():
    x = sharded(GRID, mesh_of(i=4), "i") * 1
    backwards = Mesh(xf.devices("cpu")[:3:-1], "i")
    for y in (sharded(x * 1, backwards, "i"), sharded(x * 1, mesh_of(j=8), None, "j")):
        np.testing.assert_array_equal(y + 0, GRID)


def test_constraints_hold_under_grad_and_vmap():
    mesh = mesh_of(a=2, b=2).update(axis_types=(AxisType.Auto,) * 2)
    split = lambda x: lax.with_sharding_constraint(x, NamedSharding(mesh, P("b")))
    assert xf.jit(xf.grad(lambda x: (split(x) ** 2).sum()))(GRID).sharding.spec == P("b")
    for f in (xf.vmap(split), xf.jit(xf.vmap(split))):
        assert f(sharded(GRID, mesh, "a")).sharding.spec == P("a", "b")
    assert xf.jit(lambda x: split(x).sum())(xnp.ones(3)) == 3  # Uneven, but only inside.


def test_spmd_axis_name_splits_the_mapped_axis():
    mesh = mesh_of(a=2, b=2)
    constrain = lambda x: xf.lax.with_sharding_constraint(x, xf.NamedSharding(mesh, P("b")))
    for lane in (constrain, xf.jit(constrain)):
        y = xf.jit(xf.vmap(lane, spmd_axis_name="a"))(np.eye(4))
        assert y.sharding.spec == P("a", "b") and y.tolist() == np.eye(4).tolist()


@pytest.mark.parametrize("name", ["cholesky", "inv", "qr", "eigh", "svd", "eigvals"])
def test_a_batch_of_matrices_is_factorized_where_it_is(name):
    x = sample(4, 2, 3, 3)
    x, f = x @ x.mT + np.eye(3), xf.jit(getattr(xnp.linalg, name))
    split = sharded(x, mesh_of(a=2, b=2), "a", "b")
    assert not collectives_in(f.lower(split).compile().as_text())
    for got, want in zip(*map(xf.tree.leaves, (f(split), f(x)))):
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6)
    rows = sharded(x[:2, 0, :2, :2], mesh_of(a=2, b=2), "a", "b")
    for got, want in zip(*map(xf.tree.leaves, (f(rows), f(x[:2, 0, :2, :2])))):
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6)


def test_a_grid_takes_all_the_devices():
    assert mesh_utils.create_device_mesh((4, 2))[1].tolist() == xf.devices()[2:4]
    with pytest.raises(ValueError, match="8 devices do not"):
        mesh_utils.create_device_mesh((2, 2))


def test_specs_refer_to_the_current_mesh():
    with xf.set_mesh(mesh_of(a=2, b=2)):
        double = xf.jit(lambda x: 2 * x, in_shardings=P("a"), out_shardings=P(None, "b"))
        compiled = double.lower(GRID).compile()
        assert compiled.input_shardings[0][0].spec == P("a")
        assert compiled.output_shardings is double.eval_shape(GRID).sharding
        results = [
            double(GRID),
            compiled(GRID),
            xf.jit(lambda x: double(x) + 1)(GRID),
            xf.vjp(double, GRID)[0],
            xf.reshard(GRID, P(None, "b")),
            xnp.zeros((2, 2), out_sharding=P(None, "b")),
            xf.sharding.auto_axes(xnp.sin, out_sharding=P(None, "b"))(GRID),
        ]
    assert [x.sharding.spec for x in results] == [P(None, "b")] * len(results)
    np.testing.assert_array_equal(results[0], 2 * GRID)


def test_a_donated_step_keeps_its_sharding_and_its_captured_constants():
    constant = xnp.asarray(sample(4, 8))
    step = xf.jit(lambda x: x + constant, donate_argnums=0)
    x = sharded(GRID, mesh_of(i=4), "i", None)
    y = step(step(x))
    assert x.is_deleted() and y.sharding is x.sharding
    np.testing.assert_allclose(y, GRID + 2 * sample(4, 8), rtol=1e-5)


def test_arrays_from_pieces():
    sharding, asked = NamedSharding(mesh_of(a=2, b=2), P("b")), []
    x = xf.make_array_from_callback((4, 8), sharding, lambda i: asked.append(i) or GRID[i])
    pieces = [shard.data for shard in reversed(x.addressable_shards)]
    y = xf.make_array_from_single_device_arrays((4, 8), sharding, pieces)
    z = xf.make_array_from_process_local_data(sharding, {"z": GRID})["z"]
    assert len(asked) == 2 and x.sharding is y.sharding is z.sharding
    np.testing.assert_array_equal(x + y + z, 3 * GRID)
    with pytest.raises(ValueError, match="one array on each"):
        xf.make_array_from_single_device_arrays((4, 8), sharding, pieces[1:])
    with pytest.raises(ValueError, match=r"pieces of float32\[2,8\]"):
        xf.make_array_from_callback((4, 8), sharding, lambda _: GRID)
    with pytest.raises(ValueError, match="does not fit its data"):
        xf.make_array_from_process_local_data(sharding, GRID, (8, 8))


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (lambda: mesh_of(i=16), ValueError, "needs 16 devices"),
        (lambda: Mesh(xf.devices("cpu"), ("a", "b")), ValueError, "needs 1 axis names"),
        (lambda: Mesh(xf.devices("cpu")[:1] * 2, "a"), ValueError, "distinct devices"),
        (lambda: Mesh([0, 1], "a"), TypeError, "made of devices"),
        (lambda: NamedSharding(mesh_of(i=2), P("i", "i")), ValueError, "more than once"),
        (lambda: NamedSharding(mesh_of(i=2), ("i",)), TypeError, "PartitionSpec"),
        (lambda: sharded(np.zeros(3), mesh_of(i=2), "i"), ValueError, "not divisible"),
        (lambda: sharded(1.0, mesh_of(i=2), "i"), ValueError, "has rank 0"),
        (lambda: xf.device_put(1.0, P()), ValueError, "needs a mesh"),
        (lambda: xf.device_put(1.0, "cpu"), TypeError, "Expected a Sharding"),
        (lambda: SingleDeviceSharding(0), TypeError, "expects a Device"),
        (
            lambda: xf.jit(
                lambda: xnp.ones(3), out_shardings=NamedSharding(mesh_of(i=2), P("i"))
            )(),
            ValueError,
            "not divisible",
        ),
    ],
)
def test_mistakes(f, error, message):
    with pytest.raises(error, match=message):
        f()


def test_a_sharding_without_devices_says_so_when_asked_where_its_blocks_are():
    sharding = xf.typeof(sharded(GRID, mesh_of(a=2), "a")).sharding
    for ask in (sharding.devices_indices_map, sharding.addressable_devices_indices_map):
        with pytest.raises(ValueError, match=r"names no devices.*NamedSharding\(mesh, "):
            ask(GRID.shape)
