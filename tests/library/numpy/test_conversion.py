"""`array`, `asarray` and `astype`, and the ways in which arrays leave the library."""

import array as python_array
import copy
import enum
import io
import pickle

import numpy as np
import pytest

import xlafront as xf
import xlafront.numpy as jnp

CLEAN = np.arange(6, dtype=np.float32).reshape(2, 3)


def same(got, want, dtype=None):
    assert isinstance(got, xf.Array)
    np.testing.assert_array_equal(np.asarray(got), np.asarray(want, dtype), strict=True)


class Protocol:
    def __array__(self, dtype=None, copy=None):
        return CLEAN


class Wrapper:
    def __init__(self, value):
        self.value = value

    def __jax_array__(self):
        return self.value


class Exporter:
    """Speaks DLPack and nothing else."""

    def __init__(self, x):
        self.__dlpack__, self.__dlpack_device__ = x.__dlpack__, x.__dlpack_device__


LAYOUTS = {
    "strided": lambda: np.repeat(CLEAN, 2, 1)[:, ::2],
    "reversed": lambda: CLEAN[::-1].copy()[::-1],
    "fortran": lambda: np.asfortranarray(CLEAN),
    "read-only": lambda: np.frombuffer(CLEAN.tobytes(), np.float32).reshape(2, 3),
    "byte-swapped": lambda: CLEAN.astype(">f4"),
    "double": lambda: CLEAN.astype(">f8"),
}
CONTAINERS = {
    "lists": CLEAN.tolist,
    "rows": lambda: tuple(CLEAN),
    "scalars": lambda: [list(row) for row in CLEAN],
    "mixed": lambda: [jnp.arange(3), [3, jnp.float32(4), np.array(5.0)]],
    "ranges": lambda: [range(3), python_array.array("f", [3, 4, 5])],
    "memoryview": lambda: memoryview(CLEAN),
    "__array__": Protocol,
    "__jax_array__": lambda: Wrapper(jnp.asarray(CLEAN)),
}


@pytest.mark.parametrize("name", LAYOUTS | CONTAINERS)
def test_every_form_of_input_gives_the_same_array(name):
    source = (LAYOUTS | CONTAINERS)[name]()
    same(jnp.array(source), CLEAN)
    same(jnp.asarray(source, "int16"), CLEAN, "int16")
    if name in LAYOUTS:
        same(xf.jit(jnp.negative)(source), -CLEAN)
        same(jnp.from_dlpack(source), CLEAN)


@pytest.mark.parametrize(
    "data, dtype, weak",
    [
        (1, "int32", True),
        (1.5, "float32", True),
        (True, "bool", False),
        ([], "float32", False),
        ([[], []], "float32", False),
        ([True, 2], "int32", False),
        ([1, 2j], "complex64", False),
        ([np.int8(1), 2], "int8", False),
        ([np.float16(1), 2.0], "float16", False),
        (np.zeros((0, 2), np.int64), "int32", False),
        (enum.IntEnum("Level", "low").low, "int32", False),
    ],
)
def test_inferred_types(data, dtype, weak):
    x = jnp.array(data)
    same(x, data, dtype)
    assert x.weak_type == weak
    assert not jnp.array(data, dtype).weak_type


def test_lists_may_hold_traced_values():
    f = lambda x: jnp.array([[x, 1], (2, Wrapper(x * x))])
    same(xf.jit(f)(3.0), [[3, 1], [2, 9]], "float32")
    assert xf.grad(lambda x: f(x).sum())(3.0) == 7
    assert jnp.array([jnp.bfloat16(1), 2.0]).dtype == jnp.bfloat16


@pytest.mark.parametrize("data", [2**31, [0, -(2**40)], np.array([2**40]), [np.uint64(2**40)]])
def test_integers_that_do_not_fit_name_the_switch(data):
    with pytest.raises(OverflowError, match="x64"):
        jnp.array(data)
    with pytest.raises(OverflowError, match="x64"):
        jnp.asarray(data, int)
    same(jnp.array(data, "float32"), data, "float32")
    with xf.enable_x64():
        same(jnp.array(data), data)


def test_a_named_narrow_dtype_is_a_cast():
    same(jnp.asarray(np.array([2**32 + 1]), "int32"), [1], "int32")
    same(jnp.array([2**32 - 1], jnp.uint32), [2**32 - 1], "uint32")
    same(jnp.array([np.nan, 1e20, -1.9]).astype(int), [0, 2**31 - 1, -1], "int32")
    with pytest.warns(UserWarning, match="x64"):
        assert jnp.array(1, jnp.float64).dtype == jnp.float32


@pytest.mark.parametrize(
    "data, error",
    [
        ([1, None], ValueError),
        ([[1], [2, 3]], ValueError),
        ("12", TypeError),
        ({1: 2}, TypeError),
        (iter([1]), TypeError),
        (np.ma.array([1], mask=[True]), ValueError),
    ],
)
def test_bad_input(data, error):
    for dtype in (None, "float32"):
        with pytest.raises(error):
            jnp.array(data, dtype)


@pytest.mark.parametrize("size", [3, 1 << 15])
@pytest.mark.parametrize("take", [jnp.asarray, lambda x: jnp.from_dlpack(Exporter(x))])
def test_changing_the_source_changes_nothing(size, take):
    source = np.ones(size, np.float32)
    x = take(source)
    source[:] = 0
    assert np.asarray(x).all()
    with pytest.raises(ValueError, match="read-only"):
        np.asarray(x)[0] = 0


def test_copies_outlive_the_original():
    x = jnp.arange(3.0)
    assert jnp.asarray(x) is x and x.astype("float32") is x
    copies = [jnp.array(x), x.copy(), x.astype(x.dtype, copy=True), copy.copy(x), copy.deepcopy(x)]
    x.delete()
    for y in copies:
        same(y, [0, 1, 2], "float32")


@pytest.mark.parametrize("make", [jnp.array, jnp.float32, jnp.ones_like, lambda x: jnp.full((), x)])
def test_scalars_are_not_shared(make):
    x = make(1.0)
    x.delete()
    assert x.is_deleted() and make(1.0) == 1


def test_scalar_types():
    assert jnp.float32 == np.float32 and jnp.float32 != jnp.int32
    assert np.dtype(jnp.bfloat16).name == "bfloat16" and {np.int8: "found"}[jnp.int8]
    assert isinstance(np.float32(1), jnp.float32) and isinstance(jnp.float32(1), jnp.ndarray)
    assert pickle.loads(pickle.dumps(jnp.float32)) is jnp.float32


def test_pickle_and_text():
    for x in (jnp.array(1.5), jnp.ones((0, 2), bool), jnp.arange(3, dtype=jnp.bfloat16)):
        restored = pickle.loads(pickle.dumps(x))
        same(restored, x)
        assert xf.typeof(restored) == xf.typeof(x)
    assert f"{jnp.array(1.26):.1f} {jnp.arange(2)}" == "1.3 [0 1]"
    with jnp.printoptions(precision=2):
        assert repr(jnp.array([1 / 3])) == "Array([0.33], dtype=float32)"


@pytest.mark.parametrize("dtype", ["float32", "bool", "complex64", "bfloat16", "uint8"])
@pytest.mark.parametrize("shape", [(), (2, 3), (0, 2)])
@pytest.mark.cpu
def test_dlpack_round_trip(dtype, shape):
    x = jnp.arange(1, 1 + int(np.prod(shape))).reshape(shape).astype(dtype).T
    same(jnp.from_dlpack(Exporter(x)), x)
    if dtype != "bfloat16":
        same(x, np.from_dlpack(x))


@pytest.mark.cpu
def test_dlpack_shares_memory_on_request():
    x = xf.jit(jnp.negative)(CLEAN)
    assert np.from_dlpack(x).ctypes.data == x.unsafe_buffer_pointer()
    assert np.shares_memory(jnp.from_dlpack(CLEAN, copy=False), CLEAN)
    with pytest.raises(ValueError, match="copy"):
        jnp.from_dlpack(np.ones(2), copy=False)
    with pytest.raises(xf.errors.TracerArrayConversionError):
        xf.jit(np.from_dlpack)(x)


def test_files_and_buffers():
    for x in (jnp.arange(3), jnp.arange(3, dtype=jnp.bfloat16)):
        jnp.save(file := io.BytesIO(), x)
        same(jnp.load(io.BytesIO(file.getvalue())), x)
    same(jnp.frombuffer(b"\1\2\3", jnp.uint8, offset=1), [2, 3], "uint8")
    same(jnp.fromstring("1, 2", int, sep=","), [1, 2], "int32")
    same(jnp.fromiter(range(2), float), [0, 1], "float32")


def test_device_get():
    values = {"a": jnp.arange(2), "b": ["text", None, 1]}
    assert xf.block_until_ready(xf.copy_to_host_async(values)) is values
    fetched = xf.device_get(values)
    assert type(fetched["a"]) is np.ndarray and fetched["b"] == values["b"]
    assert xf.__version__ in xf.print_environment_info(return_string=True)
