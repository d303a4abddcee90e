"""`debug.check` and `debug_indices`."""

import numpy as np
import pytest

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax
from xlafront.errors import CheckError
from xlafront.sharding import Mesh, PartitionSpec


def root(x):
    xf.debug.check(x >= 0, "{:.1f} has no {what}", x, what="root")
    return xnp.sqrt(x)


def sharded(x):
    mesh, spec = Mesh(np.array(xf.devices()[:2]), ("i",)), PartitionSpec("i")
    return xf.shard_map(xf.vmap(root), mesh=mesh, in_specs=spec, out_specs=spec)(xnp.stack([x, 1]))


TRANSFORMED = {
    "eager": root,
    "jit": xf.jit(root),
    "grad": xf.jit(xf.grad(root)),
    "hessian": xf.hessian(root),
    "checkpoint": xf.grad(xf.checkpoint(root)),
    "scan": xf.grad(lambda x: lax.scan(lambda c, _: (root(c), None), x, length=2)[0]),
    "shard_map": xf.jit(lambda x: sharded(x).sum()),
}


@pytest.mark.parametrize("f", TRANSFORMED.values(), ids=TRANSFORMED)
def test_check_under_each_transformation(f):
    with pytest.raises(CheckError, match=r"-4\.0 has no root\n  checked at .*test_checks.py:14 "):
        f(-4.0)
    assert np.isfinite(f(4.0))


def test_check_names_iterations_and_lane():
    def f(x):
        inner = lambda v: lax.fori_loop(0, 5, lambda i, v: xf.jit(root)(v) ** 2 - 1, v)
        return lax.while_loop(lambda v: v > -99, inner, x)

    with pytest.raises(CheckError, match=r"(?s)lane 1.*iteration 1 of.*iteration 2 of"):
        xf.vmap(f)(np.array([20.5, 6.5]))


def test_idle_lanes_are_not_checked():
    f = xf.vmap(lambda x: lax.cond(x >= 0, root, lambda x: x, x))
    np.testing.assert_array_equal(f(np.array([-1.0, 9.0])), [-1, 3])


def test_check_takes_only_booleans_and_needs_all_of_them():
    with pytest.raises(TypeError, match="must be boolean"):
        xf.debug.check(1.0, "no")
    with pytest.raises(CheckError, match="one is false"):
        xf.debug.check(np.array([True, False]), "one is false")


def through_ref(x, i):
    ref = xf.new_ref(x)
    ref[0, i] = 1.0
    return ref[...]


GATHER = lax.GatherDimensionNumbers((0,), (1,), (1,))
INDEXED = {
    "read": lambda x, i: x[:, i],
    "read many": lambda x, i: x[None, ..., xnp.stack([0, i])],
    "get": lambda x, i: x.at[0, i].get(),
    "set": lambda x, i: x.at[0, i].set(1),
    "add": lambda x, i: x.at[:, xnp.stack([i, 1])].add(1),
    "take": lambda x, i: x.take(i, axis=1),
    "take_along_axis": lambda x, i: xnp.take_along_axis(x, xnp.full((2, 1), i), 1),
    "dynamic_slice": lambda x, i: lax.dynamic_slice(x, (0, i), (2, 1)),
    "dynamic_update": lambda x, i: lax.dynamic_update_index_in_dim(x, x[:, 0], i, 1),
    "gather": lambda x, i: lax.gather(x, xnp.stack([i]), GATHER, (2, 1)),
    "scatter": lambda x, i: lax.scatter_add(
        x, xnp.stack([i]), x[:, 0], lax.ScatterDimensionNumbers(*GATHER)
    ),
    "ref": through_ref,
}
X = np.arange(6.0, dtype=np.float32).reshape(2, 3)


@pytest.mark.parametrize("f", INDEXED.values(), ids=INDEXED)
def test_an_index_out_of_range(f):
    x, want = xnp.asarray(X), f(xnp.asarray(X), xnp.asarray(2))
    with xf.debug_indices(True):
        for route in (f, xf.jit(f)):
            np.testing.assert_array_equal(route(x, xnp.asarray(2)), want)
            for bad in (3, -4):
                message = f"index {bad} is out of bounds for axis 1 with size 3.*test_checks.py"
                with pytest.raises(IndexError, match=message):
                    route(x, xnp.asarray(bad))
    assert not xf.make_jaxpr(f)(x, 3).effects - xf.make_jaxpr(through_ref)(x, 0).effects


def test_a_window_that_sticks_out():
    with xf.debug_indices(True), pytest.raises(IndexError, match="a window of 2 at index 2"):
        lax.dynamic_slice_in_dim(X, 2, 2, 1)


def test_explicit_modes_and_the_library_are_not_checked():
    x, i = xnp.arange(3.0), xnp.asarray([1, 7])
    with xf.debug_indices(True):
        np.testing.assert_array_equal(x.at[i].get(mode="clip"), [1, 2])
        np.testing.assert_array_equal(x.at[i].set(5, mode="drop"), [0, 5, 2])
        np.testing.assert_array_equal(xnp.take(x, i, fill_value=9), [1, 9])
        np.testing.assert_array_equal(xnp.bincount(i, length=2), [0, 1])


def test_index_in_a_mapped_differentiated_loop():
    total = lambda x, picks: lax.scan(lambda c, i: (c + x[i], None), 0.0, picks)[0]
    f = xf.jit(xf.vmap(xf.grad(total), (None, 0)))
    with (
        xf.debug_indices(True),
        pytest.raises(IndexError, match=r"(?s)index 5.*lane 1.*iteration 2"),
    ):
        f(xnp.ones(3), np.array([[0, 1, 2], [0, 1, 5]]))
