"""What stages, meshes, shardings, arrays and refs tell about themselves."""

import numpy as np
import pytest

import xlafront as xf
import xlafront.numpy as xnp
from xlafront.experimental import scheduling_groups, topologies, xla_metadata


def test_each_stage_knows_its_arguments():
    def pick(pair, x):
        return {"sum": pair[0] + x}

    jitted = xf.jit(pick, donate_argnums=1)
    traced = jitted.trace((1.0, 2), x := xnp.ones(3))
    assert isinstance(jitted, xf.stages.Wrapped) and not isinstance(pick, xf.stages.Wrapped)
    assert (traced.fun_name, traced.effects) == ("pick", frozenset())
    assert traced.out_avals == {"sum": xf.typeof(x)}
    for stage in traced, traced.lower(), traced.lower().compile():
        assert stage.donate_argnums == (2,)
        assert stage.in_avals == (((xf.typeof(1.0), xf.typeof(2)), xf.typeof(x)), {})


def test_what_a_traced_function_captured_can_be_replaced():
    weights = xnp.arange(3.0)
    consts, f = xf.jit(lambda x: weights @ x).trace(x := xnp.ones(3)).closure_convert()
    assert f(consts, x) == 3 and f([2 * weights], x) == 6
    assert xf.grad(f)(consts, x)[0].tolist() == [1, 1, 1]
    with pytest.raises(TypeError, match="was traced for"):
        f([weights[:2]], x)


def test_meshes_and_shardings():
    mesh = topologies.make_mesh(topologies.get_attached_topology(), (1, 1), ("x", "y"))
    assert mesh.local_mesh is mesh and not mesh.is_scalar
    assert mesh.update(None, ("a", "b")).axis_names == ("a", "b")
    sharding = xf.NamedSharding(mesh, xf.P().update([None, "y"]))
    assert sharding.replicated_axes == {"x"} and sharding.has_addressable_devices


def test_a_clone_outlives_its_array():
    x = xnp.arange(3.0) + 1
    assert (x.platform(), x.on_device_size_in_bytes()) == (xf.default_backend(), 12)
    clone = x.clone()
    x.delete()
    assert clone.tolist() == [1, 2, 3]


def test_an_index_of_none_is_the_whole_ref_except_in_brackets():
    ref = xf.new_ref(xnp.ones(2))
    assert xf.ref.get(ref, None).shape == xf.ref.swap(ref, None, 3.0).shape == (2,)
    assert ref[None].tolist() == ref.at[None][...].tolist() == [[3, 3]]


@pytest.mark.parametrize(
    "mark, attributes",
    [
        (scheduling_groups.scheduling_group("a"), 'scheduling_group = "a"'),
        (xla_metadata.fuse_limit(), 'FUSE_LIMIT = "true"'),
        (
            xla_metadata.must_fuse_call(7, kernel_window_bounds=(8, 128)),
            'MUST_FUSE = "7", kernel_window_bounds = "8,128"',
        ),
    ],
)
def test_hints_reach_xla(mark, attributes):
    assert attributes in xf.jit(mark(lambda x: x * x)).lower(np.float32(1)).as_text()
