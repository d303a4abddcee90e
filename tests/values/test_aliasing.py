"""Arrays share memory with NumPy and with each other, and no program can tell."""

import copy
import hashlib
import pickle
import sys
import tracemalloc

import numpy as np
import pytest
from support.checks import run_script

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax

donate = xf.jit(lambda x: x + 1, donate_argnums=0)
GRID = np.arange(6, dtype="float32").reshape(2, 3)
STRIDED = {
    "transposed": lambda np_, x: x.T,
    "computed from a transpose": lambda np_, x: x.T * 2,
    "reversed": lambda np_, x: x[::-1, ::-1],
    "reversed axis of one": lambda np_, x: np_.flip(x[:1], 0),
    "broadcast": lambda np_, x: np_.broadcast_to(x, (2, 2, 3)),
    "every other": lambda np_, x: x[:, ::2],
}


def seen_by_callback(x):
    seen = []
    xf.debug.callback(lambda x: seen.append(np.asarray(x)), x)
    return seen[0]


EXITS = {
    "asarray": np.asarray,
    "array": np.array,
    "cast": lambda x: np.asarray(x, "float64"),
    "__array__": lambda x: x.__array__(),
    "device_get": xf.device_get,
    "dlpack": np.from_dlpack,
    "callback": seen_by_callback,
    "copy": lambda x: np.asarray(copy.copy(x)),
    "pickle": lambda x: np.asarray(pickle.loads(pickle.dumps(x))),
}


@pytest.mark.cpu
@pytest.mark.parametrize("way_out", EXITS)
@pytest.mark.parametrize("layout", STRIDED)
def test_numpy_sees_rows_in_order(layout, way_out):
    found = EXITS[way_out](STRIDED[layout](xnp, xnp.asarray(GRID)))
    assert found.flags.c_contiguous and min(found.strides) > 0
    np.testing.assert_array_equal(found, STRIDED[layout](np, GRID))


@pytest.mark.parametrize("make", [xnp.asarray, xf.jit(lambda x: x * 1)], ids=["numpy", "xla"])
@pytest.mark.parametrize(
    "value", [2.5, GRID, GRID.astype(xnp.bfloat16)], ids=["literal", "f", "bf"]
)
def test_neither_a_view_nor_its_bases_can_be_made_writeable(make, value):
    view = np.asarray(make(value))
    while isinstance(view, np.ndarray):
        with pytest.raises(ValueError, match="WRITEABLE"):
            view.setflags(write=True)
        view = view.base


def test_a_view_keeps_its_values_when_the_array_is_donated():
    x = xf.jit(lambda x: x * 1)(GRID)
    view, reshaped = np.asarray(x), x.reshape(3, 2)
    np.testing.assert_array_equal(donate(x), GRID + 1)
    np.testing.assert_array_equal(view, GRID)
    np.testing.assert_array_equal(reshaped, GRID.reshape(3, 2))


@pytest.mark.parametrize("dtype", ["int32", "uint8", "float32", "bool", xnp.bfloat16])
def test_bytes_are_those_of_the_elements(dtype):
    x, expected = xnp.asarray(GRID, dtype).T, GRID.astype(dtype).T.tobytes()
    assert bytes(x) == x.tobytes() == x.tobytes("A") == expected


@pytest.mark.skipif(sys.version_info < (3, 12), reason="Python classes have no buffer protocol")
def test_buffer_protocol():
    x = xnp.asarray(GRID).T
    view = memoryview(x)
    assert view.readonly and view.c_contiguous and view.tolist() == GRID.T.tolist()
    assert not isinstance(view.obj, np.ndarray)
    assert hashlib.sha256(x).digest() == hashlib.sha256(GRID.T.tobytes()).digest()


PARTS = {
    "index": lambda x: x[3, 4],
    "row": lambda x: x[3],
    "slice": lambda x: x[:1, :2],
    "dynamic_slice": lambda x: lax.dynamic_slice(x, (0, 0), (1, 1)),
    "split": lambda x: xnp.split(x, [1])[0],
    "diagonal": xnp.diagonal,
    "median": xnp.median,
    "top_k": lambda x: lax.top_k(x.ravel(), 1)[0],
}


@pytest.mark.parametrize("name", PARTS)
def test_a_small_part_lets_the_whole_be_freed(name):
    whole = lambda: xnp.asarray(np.ones((128, 128), "float32")) * 2
    PARTS[name](whole())  # Fills the caches.
    tracemalloc.start()
    try:
        parts = [PARTS[name](whole()) for _ in range(20)]
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < len(parts) * whole().nbytes / 4


@pytest.mark.cpu
def test_reading_arrays_does_not_import_an_installed_jax(tmp_path):
    (tmp_path / "jax.py").write_text("print('imported')")
    script = f"""
import sys
sys.path.insert(0, {str(tmp_path)!r})
import numpy as np, xlafront as xf, xlafront.numpy as xnp
xf.config.update("jax_num_cpu_devices", 2)
rows = xf.sharding.NamedSharding(xf.make_mesh((2,), ("x",)), xf.sharding.PartitionSpec("x"))
for dtype in ["float32", "bfloat16"]:
    x = xf.jit(lambda x: x + 1)(xnp.ones(2, dtype))
    x.copy_to_host_async(), x.unsafe_buffer_pointer(), xnp.from_dlpack(x)
    spread = xf.device_put(x, rows)
    print(xf.device_get(x).sum(), xf.device_get(spread).sum(), len(spread.addressable_shards))
"""
    assert run_script(script).replace(".0", "") == "4 4 2\n" * 2


@pytest.mark.cpu
def test_donation_reuses_memory_that_nothing_else_holds():
    x = donate(xnp.ones(100_000)).block_until_ready()
    address = x.unsafe_buffer_pointer()
    assert donate(x).unsafe_buffer_pointer() == address


SAME_VALUE = {
    "flatten": lambda x: x.flatten(),
    "ravel by keyword": lambda x: xnp.ravel(a=x),
    "clip": xnp.clip,
    "roll": lambda x: xnp.roll(x, 0),
    "real": lambda x: x.real,
    "plus": lambda x: +x,
    "sum": lambda x: x.sum(axis=()),
    "pad": lambda x: xnp.pad(x, 0),
    "hstack": lambda x: xnp.hstack([x]),
    "einsum": lambda x: xnp.einsum("i->i", x),
    "meshgrid": lambda x: xnp.meshgrid(x)[0],
    "broadcast_arrays": lambda x: xnp.broadcast_arrays(x, 1.0)[0],
    "fftshift": lambda x: xnp.fft.fftshift(x, ()),
    "identity": xf.nn.identity,
    "index": lambda x: x[:],
    "get": lambda x: x.at[...].get(),
    "set": lambda x: xnp.zeros(x.shape).at[:].set(x),
    "stop_gradient": lax.stop_gradient,
    "rev": lambda x: lax.rev(x, ()),
    "slice": lambda x: lax.slice(x, (0,), x.shape),
    "expand_dims": lambda x: lax.expand_dims(x, ()),
    "broadcast_in_dim": lambda x: lax.broadcast_in_dim(x, x.shape, (0,)),
    "tile": lambda x: lax.tile(x, (1,)),
    "reduce_max": lambda x: lax.reduce_max(x, ()),
    "select_n": lambda x: lax.select_n(0, x),
    "bitcast": lambda x: lax.bitcast_convert_type(x, x.dtype),
    "cond": lambda x: lax.cond(True, lambda x: x, lambda x: -x, x),
    "switch": lambda x: lax.switch(0, [lambda: x, lambda: -x]),
    "scan": lambda x: lax.scan(lambda c, _: (c, None), x, length=2)[0],
    "map": lambda x: lax.map(lambda x: x, x),
    "empty scan": lambda x: lax.scan(lambda c, _: (-c, None), x, length=0)[0],
    "empty fori_loop": lambda x: lax.fori_loop(0, 0, lambda _, c: -c, x),
    "while_loop": lambda x: lax.while_loop(lambda _: False, lambda c: c, x),
    "jit": xf.jit(lambda x: x),
    "checkpoint": xf.checkpoint(xnp.ravel),
    "vmap": xf.vmap(xnp.positive),
    "jvp": lambda x: xf.jvp(xnp.ravel, (x,), (x * 0,))[0],
    "tangent": lambda x: xf.jvp(xnp.ravel, (x * 0,), (x,))[1],
    "cotangent": lambda x: xf.vjp(xnp.ravel, x * 0)[1](x)[0],
    "aux": lambda x: xf.grad(lambda x: (x.sum(), x.ravel()), has_aux=True)(x)[1],
    "vjp": lambda x: xf.vjp(xnp.ravel, x)[0],
}


@pytest.mark.parametrize("size", [4, 20_000], ids=["numpy", "xla"])
@pytest.mark.parametrize("name", SAME_VALUE)
def test_a_result_and_its_operand_survive_each_others_donation(name, size):
    values = np.arange(size, dtype="float32")
    for donated in 0, 1:
        x = xnp.asarray(values) * 1
        pair = [x, SAME_VALUE[name](x)]
        np.testing.assert_array_equal(donate(pair[donated]), values + 1)
        assert pair[donated].is_deleted()
        np.testing.assert_array_equal(pair[1 - donated], values)


@pytest.mark.parametrize(
    "same",
    [
        lambda x: x.reshape(()),
        lambda x: lax.reshape(x, ()),
        lambda x: lax.expand_dims(x, ()),
        lambda x: xf.value_and_grad(xnp.sum)(x)[0],
        xnp.vectorize(lambda x: x),
    ],
)
def test_a_scalar_result_survives_its_operands_donation(same):
    x = xnp.ones(()) * 2
    result = same(x)
    assert donate(x) == 3 and x.is_deleted() and result == 2


def test_a_result_survives_an_operand_that_only_a_list_holds():
    parts = [xnp.ones(2) * 2]
    result = xnp.hstack(parts)
    donate(parts[0])
    assert parts[0].is_deleted() and result.tolist() == [2, 2]


def test_conversions_return_an_array_that_already_fits():
    x = xnp.ones(3)
    assert xnp.asarray(x) is xnp.array(x, copy=False) is xnp.astype(x, x.dtype) is x


def test_a_traced_function_captures_an_array_once():
    w = xnp.arange(3.0)
    assert len(xf.make_jaxpr(lambda x: x * xnp.ravel(w) + w)(w).consts) == 1


def test_other_operands_that_are_equal_do_not_stop_the_reuse_of_memory():
    x, ref, other = (xnp.ones(1 << 19) * k for k in (1, 2, 3))
    refs, start = [xf.new_ref(ref), xf.new_ref(other)], x.unsafe_buffer_pointer()
    del ref, other
    x = xf.jit(lambda x, a, b: x * a + b, donate_argnums=0)(x, 2.0, 2.0)
    addresses = lambda: [ref[...].unsafe_buffer_pointer() for ref in refs]
    before = addresses()
    xf.jit(lambda a, b: (a.set(0.0, 1), b.set(0.0, 1)))(*refs)
    assert x.unsafe_buffer_pointer() == start and addresses() == before
