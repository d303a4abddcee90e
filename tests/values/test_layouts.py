"""Arrays in other layouts than the default keep their values, wherever they go."""

import copy
import pickle

import numpy as np
import pytest

import xlafront as xf
import xlafront.numpy as xnp
from xlafront.experimental.layout import Format, Layout, with_layout_constraint

VALUES = np.arange(24, dtype="f").reshape(4, 6)
COLUMNS = Layout((1, 0))


def order(x):
    """As the runtime reports it, and as the array does."""
    reported = x._on_device()._pjrt_layout._xla_layout().minor_to_major()[::-1]
    assert x.format.layout.major_to_minor == reported
    return reported


@pytest.fixture(params=["one device", "a mesh"])
def where(request):
    if request.param == "one device":
        return xf.sharding.SingleDeviceSharding(xf.devices()[0])
    mesh = xf.make_mesh((2,), ("x",), axis_types=(xf.sharding.AxisType.Auto,))
    return xf.NamedSharding(mesh, xf.P("x"))


def test_an_array_in_columns_has_the_same_values(where, tmp_path):
    x = xf.device_put(VALUES, Format(COLUMNS, where))
    assert order(x) == order(x.addressable_data(0)) == (1, 0)
    xf.save(tmp_path / "x", {"x": x})
    pieces = [shard.data for shard in x.addressable_shards]
    double = xf.jit(lambda x: 2 * x)
    for same in [
        x,
        copy.copy(x),
        pickle.loads(pickle.dumps(x)),
        xf.load(tmp_path / "x")["x"],
        xf.device_put(x, xf.devices()[3]),
        xf.device_put(x, may_alias=False),
        xf.device_put(x, Format(Layout((0, 1)), where)),
        xf.make_array_from_single_device_arrays(x.shape, where, pieces),
    ]:
        assert order(same) and same.tolist() == VALUES.tolist()
        assert double(same).tolist() == (2 * VALUES).tolist()
    assert np.from_dlpack(pieces[0]).tolist() == VALUES[: len(pieces[0])].tolist()


def test_jit_takes_and_gives_formats(where):
    columns = Format(COLUMNS, where)
    step = xf.jit(lambda x: x + 1, in_shardings=columns, out_shardings=columns, donate_argnums=0)
    x = step(VALUES)
    kept = xnp.reshape(x, (4, 6))  # An alias, so the next call must donate a copy.
    for _ in range(60):
        x, old = step(x), x
    assert order(x) == (1, 0) and old.is_deleted() and x.tolist() == (VALUES + 61).tolist()
    assert kept.tolist() == (VALUES + 1).tolist() and order(x + 1) == (0, 1)
    assert "LayoutConstraint" in xf.jit(lambda x: step(x)).lower(x).as_text()


def test_ahead_of_time(where):
    struct = xf.ShapeDtypeStruct(VALUES.shape, "float32", sharding=where)
    auto = Format(Layout.AUTO, where)
    chosen = xf.jit(xnp.negative, in_shardings=auto, out_shardings=auto).lower(struct)
    assert chosen.as_text().count('layout_mode = "auto"') == 2
    in_columns = struct.update(sharding=Format(COLUMNS, where))
    assert in_columns.update(dtype="int8").format.layout == COLUMNS and in_columns != struct
    fixed = xf.jit(xnp.negative).lower(in_columns).compile()
    assert fixed.input_formats[0][0].layout.major_to_minor == (1, 0)
    for compiled in chosen.compile(), fixed:
        for x in (
            VALUES,
            *xf.device_put([VALUES] * 2, [*compiled.input_formats[0], in_columns.format]),
        ):
            y = compiled(x)
            assert y.tolist() == (-VALUES).tolist() and y.format == compiled.output_formats


def test_a_constraint_under_transformations():
    f = lambda x: (with_layout_constraint(x, COLUMNS) ** 2).sum()
    assert order(with_layout_constraint(VALUES, COLUMNS)) == (1, 0)
    assert xf.grad(f)(VALUES).tolist() == (2 * VALUES).tolist()
    stack = np.stack([VALUES, -VALUES], 1)
    lowered = xf.jit(xf.vmap(xf.grad(f), 1, 1)).lower(stack)
    assert lowered.as_text().count("@LayoutConstraint") == 2
    assert "result_layouts = [dense<[0, 2, 1]>" in lowered.as_text()  # From the fastest axis.
    assert lowered.compile()(stack).tolist() == (2 * stack).tolist()


def test_mistakes():
    here = xnp.zeros(1).sharding
    with pytest.raises(ValueError, match="each axis once"):
        Layout((1, 1))
    with pytest.raises(ValueError, match="needs a sharding"):
        Format(COLUMNS)
    with pytest.raises(ValueError, match="Only jit takes Layout.AUTO"):
        xf.device_put(VALUES, Format(Layout.AUTO, here))
    with pytest.raises(ValueError, match="an entry for each axis"):
        xf.jit(xnp.ravel, out_shardings=Format(COLUMNS, here))(VALUES)
    with pytest.raises(NotImplementedError, match="Only a TPU"):
        xf.device_put(VALUES, Format(Layout((0, 1), [(8, 128)]), here))
