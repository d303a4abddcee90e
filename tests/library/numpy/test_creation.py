"""Functions that make arrays from sizes, and the errors of the shape functions."""

import numpy as np
import pytest
from support.checks import assert_close

import xlafront as xf
import xlafront.numpy as jnp
from xlafront import lax

CALLS = [
    lambda xp: (xp.zeros((2, 0)), xp.ones(2, bool), xp.full((2, 2), 7), xp.identity(2, int)),
    lambda xp: (xp.arange(4), xp.arange(-3), xp.arange(2.5), xp.arange(5, -4, -2)),
    lambda xp: (xp.arange(1, 2, 0.3), xp.arange(0, 5, 1.5, int), xp.arange(9, 0, -4, "uint8")),
    lambda xp: (xp.arange(-120, 120, 100, "int8"), xp.arange(2**31 - 3, 2**31 - 1)),
    lambda xp: xp.arange(2**31 + 1, 2**31 + 3, dtype="uint32"),
    lambda xp: (xp.eye(2, 3, 1), xp.eye(2, k=-5), xp.tri(3, 2, -1), xp.tri(0)),
    lambda xp: (xp.linspace(0, 1, 0), xp.linspace(-3e38, 3e38, 3)),
    lambda xp: xp.linspace(0, 49, 50, dtype=int),
    lambda xp: (xp.linspace(-5, 5, 4, dtype=int), xp.geomspace(1j, 100j, 3)),
    lambda xp: (xp.indices((2, 3)), xp.indices((2, 3), sparse=True), xp.indices(())),
    lambda xp: (xp.mgrid[:3], xp.mgrid[:2, 0:1:3j], xp.ogrid[1:3, :4:2]),
    lambda xp: (xp.r_[1:3, 0, [4, 5], 0:1:3j], xp.c_[:2, [3, 4]], xp.r_["1,2", [1], [2, 3]]),
    lambda xp: xp.ix_(xp.arange(2), xp.array([True, False, True]), xp.array([])),
    lambda xp: [xp.r_[f"0,3,{position}", xp.ones((2, 4))] for position in (0, 1, -1, -2)],
    lambda xp: xp.fromfunction(lambda i, j, scale: i * scale + j, (2, 3), scale=10),
    lambda xp: xp.pad(xp.zeros((0, 2)), 1, constant_values=(1, 2)),
]  # fmt: skip


@pytest.mark.parametrize("call", CALLS)
def test_against_numpy(call):
    assert_close(call(jnp), call(np))
    assert_close(xf.jit(lambda: call(jnp))(), call(np))


def test_dtypes_and_weakness():
    describe = lambda x: (x.dtype.name, x.weak_type)
    assert describe(jnp.full(2, 1.0)) == describe(jnp.zeros_like(1.0)) == ("float32", True)
    assert describe(jnp.zeros(2)) == describe(jnp.full(2, 1, float)) == ("float32", False)
    assert describe(jnp.full_like(np.int8([1]), 2.7)) == ("int8", False)
    assert describe(jnp.zeros_like(xf.ShapeDtypeStruct((2,), "float16"))) == ("float16", False)
    assert describe(jnp.concatenate([np.int8([1]), np.uint8([1])])) == ("int16", False)
    assert describe(lax.convert_element_type(1, float)) == ("float32", False)
    assert lax.dtype(1.0) == lax.empty((2,), float).dtype == jnp.float32


def test_complex_expm1_on_the_real_axis():
    z = jnp.array([complex(np.inf, 0), 0])
    assert jnp.expm1(z).tolist() == xf.jit(jnp.expm1)(z).tolist() == z.tolist()
    for expm1 in (jnp.expm1, xf.jit(jnp.expm1)):
        assert not jnp.signbit(expm1(complex(-0.0, 0)).real)


def test_traced_offsets_and_counts():
    assert_close(xf.jit(lambda k: jnp.eye(3, k=k))(1), np.eye(3, k=1))
    repeat = xf.jit(lambda n: jnp.repeat(jnp.arange(3), n, total_repeat_length=5))
    assert repeat(np.array([0, 2, 1])).tolist() == [1, 1, 2, 2, 2]
    assert repeat(np.array([4, 0, 3])).tolist() == [0, 0, 0, 0, 2]
    with pytest.raises(xf.errors.ConcretizationTypeError, match="total_repeat_length"):
        xf.jit(lambda n: jnp.repeat(jnp.arange(3), n))(2)
    with pytest.raises(xf.errors.ConcretizationTypeError, match="arange"):
        xf.jit(jnp.arange)(2)


def test_a_traced_offset_far_outside_the_matrix():
    tri = xf.jit(lambda k: jnp.tri(3, k=k))
    assert tri(2**31 - 1).all() and tri(np.uint32(2**31)).all()
    with xf.enable_x64():
        assert not tri(-(2**32)).any()


def test_pad_with_a_function():
    fill = lambda row, widths, axis, options: row.at[: widths[0]].set(options["value"] + axis)
    assert jnp.pad(jnp.ones((1, 1)), (1, 0), fill, value=5).tolist() == [[6, 5], [6, 1]]


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda x: x.reshape(4, -1), TypeError, "cannot reshape"),
        (lambda x: x.reshape(-1, -1), TypeError, "only one"),
        (lambda x: x.reshape(-2, -3), TypeError, "negative"),
        (lambda x: jnp.zeros(2, 3), TypeError, "tuple"),
        (lambda x: jnp.zeros(2.0), TypeError, "integers"),
        (lambda x: jnp.full(2, 2**40, "int32"), OverflowError, "does not fit"),
        (lambda x: jnp.arange(2**31, 2**31 + 2), OverflowError, "x64"),
        (lambda x: jnp.arange(0, 1, 0), ZeroDivisionError, "step"),
        (lambda x: jnp.linspace(0, 1, -1), ValueError, "negative"),
        (lambda x: jnp.transpose([1, 2]), TypeError, "requires ndarray"),
        (lambda x: jnp.squeeze(x, 0), ValueError, "cannot squeeze"),
        (lambda x: jnp.moveaxis(x, 2, 0), ValueError, "out of bounds"),
        (lambda x: jnp.broadcast_to(x, (3,)), ValueError, "Incompatible"),
        (lambda x: jnp.concatenate([]), ValueError, "at least one"),
        (lambda x: jnp.concatenate([x, x.T]), TypeError, "Cannot concatenate"),
        (lambda x: jnp.stack([x, x.T]), ValueError, "same shape"),
        (lambda x: jnp.block([[x], x]), ValueError, "depth"),
        (lambda x: jnp.split(x, 2, 1), ValueError, "equal division"),
        (lambda x: jnp.repeat(x, -1), ValueError, "negative"),
        (lambda x: jnp.pad(x, -1), ValueError, "negative"),
        (lambda x: jnp.pad(x, 1, "edge", end_values=1), ValueError, "end_values"),
        (lambda x: jnp.pad(x[:0], 1, "wrap"), ValueError, "empty axis"),
        (lambda x: x.view("complex64"), ValueError, "divide"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call(jnp.ones((2, 3)))


def test_dtype_queries_and_the_array_api():
    x = jnp.ones(2, jnp.bfloat16)
    assert x.__array_namespace__(api_version=jnp.__array_api_version__) is jnp
    assert jnp.isdtype(x.dtype, ("bool", "real floating")) and not jnp.isdtype(bool, "numeric")
    assert jnp.finfo(x).bits == 16 and jnp.iinfo(jnp.int4).max == 7
    assert jnp.can_cast(jnp.int8, jnp.float32) and not jnp.can_cast(x, jnp.int32)
    assert jnp.isscalar(x[0]) and not jnp.isscalar(x)
    info = jnp.__array_namespace_info__()
    assert list(info.dtypes(kind="real floating")) == ["float32"]
    with xf.enable_x64():
        assert info.default_dtypes()["integral"] == jnp.int64


def test_broadcast_in_dim_takes_axes_in_any_order():
    x = np.arange(6, dtype=np.int32).reshape(2, 3)
    assert_close(lax.broadcast_in_dim(x, (3, 4, 2), (2, 0)), np.tile(x.T[:, None], (1, 4, 1)))
