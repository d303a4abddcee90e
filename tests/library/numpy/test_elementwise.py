"""Edge values, kinks and refusals of the elementwise functions."""

import itertools
import math
import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.checks import assert_close, special_operands

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax


def both_routes(f, *args):
    return [f(*map(xnp.asarray, args)), xf.jit(f)(*args)]


def edge_pairs(dtype):
    limits = np.iinfo(dtype)
    values = [x for x in (limits.min, -7, -1, 0, 1, 2, 7, 64, limits.max) if x >= limits.min]
    return [np.array(column, dtype) for column in zip(*itertools.product(values, repeat=2))]


@pytest.mark.parametrize("dtype", ["int8", "int32", "uint32"])
def test_integer_edges_agree_with_numpy_on_both_routes(dtype):
    names = ["floor_divide", "remainder", "fmod", "left_shift", "right_shift", "gcd"]
    x, y = edge_pairs(dtype)
    with np.errstate(all="ignore"):
        want = [getattr(np, name)(x, y) for name in names] + [x ** np.maximum(y, 0)]
    f = lambda x, y: [getattr(xnp, name)(x, y) for name in names] + [x ** xnp.maximum(y, 0)]
    for got in both_routes(f, x, y):
        assert_close(got, want)


@pytest.mark.parametrize("dtype", ["int8", "uint32"])
def test_xla_integer_semantics_are_the_same_on_numpy(dtype):
    functions = [lax.div, lax.rem, lax.pow, lax.shift_right_logical, lax.shift_right_arithmetic]
    assert_close(*both_routes(lambda x, y: [f(x, y) for f in functions], *edge_pairs(dtype)))


def test_floats_saturate_when_they_become_integers():
    x = np.float32([np.nan, np.inf, -np.inf, 3e9, -2.9, 300])
    for got in both_routes(lambda x: [x.astype("int32"), x.astype("uint8")], x):
        assert_close(
            got,
            [
                np.array([0, 2**31 - 1, -(2**31), 2**31 - 1, -2, 300]),
                np.array([0, 255, 0, 255, 0, 255]),
            ],
        )


def test_constant_operands_do_not_change_special_values():
    def f(m, x):
        return [
            x % 3,
            x % -3,
            x // 2,
            m.fmax(x, 1),
            m.fmin(x, -1),
            x**2.0,
            x**-1,
            x**0,
            m.logaddexp(x, 0),
        ]

    (x,) = special_operands(1)
    with np.errstate(all="ignore"):
        want = f(np, x)
    for got in both_routes(lambda x: f(xnp, x), x):
        assert_close(got, want, signed_zeros=True)
    assert_close(
        *both_routes(lambda x: [x**0.5, x**-0.5, xnp.maximum(x, 0), xnp.minimum(0, x)], x),
        signed_zeros=True,
    )


def test_a_zero_remainder_has_the_sign_of_the_divisor():
    for got in both_routes(xnp.remainder, np.float32([-6, 6]), np.float32([3, -3])):
        assert_array_equal(np.signbit(got), [False, True])


def test_exact_powers_and_their_logarithms():
    n = np.arange(-100, 100, dtype=np.float32)
    f = lambda n, x, tens: [xnp.exp2(n), xnp.log2(x), xnp.log10(tens)]
    for powers, logarithms, digits in both_routes(f, n, 2**n, np.float32(10.0 ** np.arange(11))):
        assert_array_equal(powers, 2**n)
        assert_array_equal(logarithms, n)
        assert_array_equal(digits, np.arange(11))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_compiled_powers_and_logarithms_over_the_whole_range(dtype):
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    digits = np.arange(1 - int(np.log10(info.max)), int(np.log10(info.max)) + 1)
    tens = np.array([float(f"1e{n}") for n in digits], dtype)
    exponents = rng.uniform(info.minexp + 1, info.maxexp, 5000).astype(dtype)
    x = np.concatenate([np.exp2(exponents), rng.uniform(0.5, 2, 5000).astype(dtype)])
    odd = np.array([0, -0.0, -1, np.inf, -np.inf, np.nan, 5000, -5000], dtype)
    with xf.enable_x64(), np.errstate(all="ignore"):
        assert_array_equal(xf.jit(xnp.log10)(tens), digits)
        for name, values in ("exp2", exponents), ("log2", x), ("log10", x):
            values = np.concatenate([values, odd])
            want = getattr(np, name)(values.astype(np.float64)).astype(dtype)
            got = xf.jit(getattr(xnp, name))(values)
            np.testing.assert_allclose(got, want, rtol=3 * info.eps)


@pytest.mark.parametrize(
    "name",
    [
        "add",
        "sub",
        "mul",
        "truediv",
        "floordiv",
        "mod",
        "pow",
        "and_",
        "or_",
        "xor",
        "lshift",
        "rshift",
        "lt",
        "le",
        "gt",
        "ge",
        "eq",
        "ne",
    ],
)
def test_operators_in_both_directions(name):
    op, x = getattr(operator, name), np.int32([1, 2, 5])
    for other in (3, np.int32(3), x[::-1]):
        assert_close(op(xnp.asarray(x), other), op(x, other))
        assert isinstance(op(other, xnp.asarray(x)), xf.Array)
        assert_close(op(other, xnp.asarray(x)), op(other, x))
    with pytest.raises(TypeError, match="list"):
        op(xnp.asarray(x), [1, 2, 3])


def test_other_operators():
    x = xnp.asarray([-2.5, 3.5])
    assert_close(
        [abs(x), +x, *divmod(x, 2), x @ x],
        [
            np.array([2.5, 3.5]),
            np.array([-2.5, 3.5]),
            np.array([-2.0, 1]),
            np.array([1.5, 1.5]),
            18.5,
        ],
    )
    assert round(x).tolist() == [-2, 4] and round(x).dtype == np.int32
    assert [eqn.primitive.name for eqn in xf.make_jaxpr(lambda x: x**2)(x).eqns] == ["integer_pow"]


def test_python_ints_outside_the_dtype():
    x = xnp.asarray(np.uint8([0, 7, 255]))
    assert (x == -1).tolist() == (x > 300).tolist() == [False] * 3
    assert (x > -1).tolist() == xnp.greater(2**70, x).tolist() == [True] * 3
    assert (x & ~3).tolist() == [0, 4, 252]
    assert (x + -1).tolist() == [255, 6, 254]
    assert xnp.clip(x, -2, 5).tolist() == [0, 5, 5]
    assert xnp.clip(x, 1, 1000).tolist() == [1, 7, 255]
    with pytest.raises(OverflowError, match="300"):
        x + 300


def test_ldexp_by_a_constant_beyond_the_range_of_the_dtype():
    for got in both_routes(lambda x: xnp.ldexp(x, 200), np.float32([2.0**-100, 0])):
        assert got.tolist() == [2.0**100, 0]


def test_lcm():
    assert xnp.lcm(np.int32([0, -4, 6, 0]), np.int32([3, 6, 9, 0])).tolist() == [0, 12, 18, 0]


@pytest.mark.parametrize(
    ("f", "x", "slope"),
    [
        (lambda x: xnp.maximum(x, 0), 0.0, 0.5),
        (lambda x: xnp.clip(x, 0, 1), 1.0, 0.5),
        (lambda x: lax.clamp(0.0, x, 1.0), 1.0, 0),
        (xnp.abs, 0.0, 1),
        (xnp.abs, 0j, 0),
        (lambda z: abs(z) ** 2, 3 + 4j, 6 - 8j),
        (lambda x: x**0, 0.0, 0),
        (lambda x: x**0.0, 0.0, 0),
        (lambda y: 0.0**y, 2.0, 0),
        (lambda x: (np.float32([5, 3, 2]) * x ** xnp.arange(3)).sum(), 0.0, 3),
        (lambda x: xnp.hypot(x, 0), 0.0, 0),
        (lambda x: xnp.logaddexp(x, 0), math.inf, 1),
        (lambda x: xnp.logaddexp(x, 0), -math.inf, 0),
        (xnp.tanh, -300.0, 0),
        (xnp.expm1, -30.0, math.exp(-30)),
        (xnp.sinc, 1e-5, -(math.pi**2) * 1e-5 / 3),
        (xf.grad(xnp.sinc), 0.0, -(math.pi**2) / 3),
        (xf.grad(xnp.i0), 0.0, 0.5),
        (xf.grad(lambda x: xnp.logaddexp(x, 0)), 0.0, 0.25),
        (lambda x: xnp.ldexp(x, 3), 1.5, 8),
        (lambda x: xnp.frexp(x)[0], 12.0, 1 / 16),
        (lambda x: xnp.piecewise(x, [x > 0], [xnp.sqrt, xnp.negative]), -4.0, -1),
    ],
)
def test_slopes_at_kinks_and_extremes(f, x, slope):
    assert_allclose(xf.grad(f)(x), slope, rtol=1e-5)


def test_complex_logaddexp_is_the_principal_logarithm():
    x, y = np.complex64([1 + 3j, -2 + 7j]), np.complex64([0.5 - 2j, -1 + 4j])
    assert_close(xnp.logaddexp(x, y), np.log(np.exp(x) + np.exp(y)))
    assert_close(xnp.logaddexp2(x, y), np.log2(2**x + 2**y))


def test_the_barrier_is_the_identity_and_reaches_xla():
    f = lambda x: lax.optimization_barrier({"a": x * x, "b": 2})["a"]
    assert xf.jit(xf.vmap(xf.grad(f)))(np.float32([1, 2])).tolist() == [2, 4]
    assert "optimization_barrier" in xf.jit(f).lower(1.0).as_text()


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: xnp.sin([1.0]), TypeError, "sin requires"),
        (lambda: xnp.arange(3) ** -1, TypeError, "negative powers"),
        (lambda: xnp.ones(2) & 1, TypeError, "does not accept"),
        (lambda: xnp.ones(2) + xnp.ones(3), TypeError, "incompatible shapes"),
        (lambda: xnp.clip(1j, 0, 1), ValueError, "complex"),
        (lambda: xnp.gcd(1.0, 2), ValueError, "integers"),
        (lambda: xnp.ldexp(1.0, 2.0), ValueError, "integer exponent"),
        (lambda: xnp.round(1.0, out=xnp.ones(())), NotImplementedError, "out="),
        (lambda: xnp.select([True], [1, 2]), ValueError, "as many"),
        (lambda: xnp.where(True, 1), ValueError, "both"),
        (lambda: xnp.where(True, 1, 2, size=1), ValueError, "size"),
        (lambda: lax.exp(1.0, accuracy=1), TypeError, "accuracy"),
        (lambda: lax.select_n(True, 1, 2, 3), TypeError, "3 cases"),
        (lambda: lax.complex(*[np.float16(1)] * 2), TypeError, "float32"),
        (lambda: lax.reduce_precision(1.0, 0, 3), ValueError, "exponent_bits"),
        (lambda: lax.bitcast_convert_type(np.int8([1, 2]), "int32"), ValueError, "size 4"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_where_of_one_argument_gives_indices():
    assert xnp.where(xnp.asarray([0, 3, 4]))[0].tolist() == [1, 2]
    padded = xf.jit(lambda x: xnp.where(x, size=3, fill_value=-1))(np.int32([0, 3, 4]))
    assert padded[0].tolist() == [1, 2, -1]


def test_a_kaiser_window_of_one_point_ignores_beta():
    assert xnp.kaiser(1, np.inf).tolist() == [1]


@pytest.mark.parametrize("transform", [lambda f: f, xf.jit])
def test_a_complex_array_is_divided_by_a_real_one_part_by_part(transform):
    x = np.array([1 + 2j, 3e38 - 3e38j, 1 + 0j, 2 - 1j], "complex64")
    y = np.array([4, 3e38, 0, np.inf], "float32")
    result = np.asarray(transform(xnp.divide)(xnp.asarray(x), xnp.asarray(y)))
    np.testing.assert_allclose(result.real, [0.25, 1, np.inf, 0], rtol=1e-6)
    np.testing.assert_allclose(result.imag, [0.5, -1, np.nan, 0], rtol=1e-6)
