import ctypes
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support.checks import assert_close

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import extend, lax

X = np.arange(6, dtype=np.float32).reshape(2, 3)
SCALAR = xf.ShapeDtypeStruct((), "float32")


@pytest.fixture(scope="module", autouse=True)
def library(tmp_path_factory):
    if shutil.which("c++") is None:
        pytest.skip("needs a C++ compiler")
    source, path = Path(__file__).with_name("kernels.cc"), tmp_path_factory.mktemp("ffi") / "k.so"
    flags = ["-std=c++17", "-shared", "-fPIC", "-w", "-I", extend.ffi_include_dir()]
    subprocess.run(["c++", *flags, source, "-o", path], check=True)
    library = ctypes.CDLL(path)
    for name in "Scale", "Survey", "Echo", "Record":
        extend.register_ffi_target(f"{__name__}.{name}", library[name])
    return library


@pytest.fixture
def logged(library):
    count = ctypes.c_int.in_dll(library, "count")
    count.value = 0
    return lambda: (ctypes.c_float * 64).in_dll(library, "logged")[: count.value]


def kernel(name, results, **options):
    return extend.ffi_call(f"{__name__}.{name}", results, **options)


def scale(x, factor=2, **options):
    return kernel("Scale", x, **options)(x, factor=np.float32(factor))


def record(x):
    kernel("Record", None, ordered=True)(x)


def test_a_kernel_runs_eagerly_and_compiled():
    assert_close(scale(X), 2 * X)
    assert_close(xf.jit(lambda x: lax.fori_loop(0, 3, lambda _, x: scale(x, -2), x))(X), -8 * X)


def test_every_kind_of_attribute_arrives():
    got = kernel("Echo", X.ravel())(
        integer=-(2**40),
        real=-np.inf,
        flag=True,
        text='a"é\n',
        vector=np.int32([4, -5]),
        nested={"byte": np.uint8(200)},
    )
    assert got.tolist() == [-(2**40), -np.inf, 1, 5, -5, 200]


@pytest.mark.parametrize(
    ("method", "count"), [("sequential", 5), ("expand_dims", 5), ("broadcast_all", 15)]
)
def test_vmap_methods(method, count):
    survey = kernel("Survey", {"a": SCALAR, "b": SCALAR}, vmap_method=method)
    got = xf.vmap(survey, (1, None))(X, xnp.ones(5))
    assert_close(got, [X.sum(0), np.full(3, count)])


def test_layouts_and_aliases():
    by_columns = lambda x, **options: scale(x, input_layouts=[(1, 0)], **options)
    assert_close(by_columns(X), 2 * X.T.reshape(2, 3))
    assert_close(by_columns(X, output_layouts=[(1, 0)]), 2 * X)
    mapped = xf.vmap(lambda x: by_columns(x, vmap_method="expand_dims"))
    assert_close(mapped(np.stack([X, -X])), np.stack([by_columns(X), by_columns(-X)]))
    x = xnp.asarray(X)
    assert_close([scale(x, input_output_aliases={0: 0}), x], [2 * X, X])


def test_a_primitive_gives_a_kernel_its_derivatives():
    op = extend.Primitive(
        "test.scale",
        scale,
        jvp=lambda xs, ts, factor: (op(*xs, factor=factor), op(*ts, factor=factor)),
        transpose=lambda ct, x, factor: [op(ct, factor=factor)],
    )
    f = lambda x: xnp.sum(op(x, factor=3) ** 2)
    assert_close(xf.jit(xf.vmap(xf.grad(f)))(X), 18 * X)
    assert_close(xf.grad(lambda x: xf.vmap(f)(x).sum())(X), 18 * X)
    assert_close(xf.hessian(f)(X[0]), 18 * np.eye(3))
    with pytest.raises(ValueError, match="no derivative"):
        xf.grad(scale)(1.0)


def test_an_ordered_kernel_keeps_the_effects_contract(logged):
    @xf.checkpoint
    def step(c, _):
        record(c)
        return c * c, None

    assert xf.jit(xf.grad(lambda x: lax.scan(step, x, length=3)[0]))(2.0) == 1024
    assert logged() == [2, 4, 16]
    xf.vmap(xf.vmap(lambda x: lax.cond(x % 2 == 1, record, lambda x: None, x)))(X)
    assert logged()[3:] == [1, 3, 5]


def test_kernels_on_several_devices(logged):
    mesh = xf.make_mesh((2,), ("i",))
    x = xf.device_put(X + 1, xf.NamedSharding(mesh, xf.P("i")))
    assert_close(xf.jit(scale)(x), 2 * x)
    both = lambda x: (record(x), scale(x))[1]
    assert_close(xf.shard_map(both, mesh=mesh, in_specs=xf.P("i"), out_specs=xf.P("i"))(x), 2 * x)
    assert sorted(logged()) == [1, 4]
    with pytest.raises(NotImplementedError, match="inside a shard_map"):
        xf.jit(both)(x)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: scale(X, 0).block_until_ready(), "the factor is zero"),
        (lambda: kernel("Absent", X)(X), "Absent"),
        (lambda: kernel("Scale", X)(X, factor=2.0).block_until_ready(), "factor|F64"),
        (lambda: kernel("Scale", X)(X, factor=[2]), "attribute factor"),
        (lambda: kernel("Scale", X)("x"), "Operand 0"),
        (lambda: kernel("Scale", np.ones(2)), "64-bit types are off"),
        (lambda: scale(X, vmap_method="fast"), "vmap_method"),
        (lambda: scale(X, input_layouts=[(0, 0)]), "permutation"),
        (lambda: scale(X, input_output_aliases={1: 0}), "cannot reuse operand 1"),
        (lambda: extend.register_ffi_target("f", print), "pure_callback"),
        (lambda: extend.register_ffi_target("f", ctypes.pythonapi.Py_Main, "tpu"), "'cuda'"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
        call()


def test_jaxs_names(library, logged):
    for name in "Scale", "Survey", "Note":
        xf.ffi.register_ffi_target(f"jax.{name}", xf.ffi.pycapsule(library[name]), platform="Host")
    assert xf.ffi.include_dir() == extend.ffi_include_dir()
    double = xf.ffi.ffi_call("jax.Scale", X, input_layouts=[(1, 0)], output_layouts=(1, 0))
    assert_close(xf.vmap(lambda x: double(x, factor=np.float32(2)))(X[None]), 2 * X[None])
    assert xf.ffi.ffi_call("jax.Survey", (SCALAR, SCALAR))(X, X) == [15, 6]
    note = xf.ffi.ffi_call("jax.Note", SCALAR, has_side_effect=True)

    def step(x, _):
        note(lax.stop_gradient(x))
        note(np.float32(-1))
        return x * x, None

    xf.jit(xf.grad(lambda x: lax.scan(xf.checkpoint(step), x, length=3)[0]))(2.0)
    assert logged() == [2, -1, 4, -1, 16, -1]
    with pytest.raises(NotImplementedError, match="typed FFI"):
        xf.ffi.ffi_call("jax.Scale", X, custom_call_api_version=2)


def test_a_kernel_with_state(library):
    library.offset_pointer.restype = ctypes.c_void_p
    pointers = [xf.ffi.pycapsule(ctypes.c_void_p(library.offset_pointer(i))) for i in range(2)]
    xf.ffi.register_ffi_type(f"{__name__}.Offset", dict(zip(["type_id", "type_info"], pointers)))
    stages = {"instantiate": library.MakeOffset, "execute": library.Shift}
    xf.ffi.register_ffi_target(f"{__name__}.Shift", stages)
    assert kernel("Shift", SCALAR)(np.float32(1), by=np.float32(2.5)) == 3.5
    with pytest.raises(ValueError, match="needs the entry 'execute'"):
        xf.ffi.register_ffi_target("half", {"instantiate": library.MakeOffset})
