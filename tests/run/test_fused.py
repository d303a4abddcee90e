"""Library functions that are one program when eager give what their separate operations give."""

import numpy as np
import pytest
from support.checks import assert_close, compilations

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import nn
from xlafront._src.core.primitive import ONE_PASS
from xlafront._src.run.hot import CALLS_ON_NUMPY

pytestmark = pytest.mark.cpu

CALLS = {
    "tril": lambda x, i: xnp.tril(x),
    "triu": lambda x, i: xnp.triu(x, k=1),
    "trace": lambda x, i: xnp.trace(x),
    "diff": lambda x, i: xnp.diff(x, axis=0),
    "clip": lambda x, i: xnp.clip(x, max=0.5, min=-1),
    "round": lambda x, i: xnp.round(x, 2),
    "isinf": lambda x, i: xnp.isinf(x),
    "nan_to_num": lambda x, i: xnp.nan_to_num(x, nan=2.0),
    "nanmax": lambda x, i: xnp.nanmax(x, 1),
    "nanstd": lambda x, i: xnp.nanstd(x, (0, 1)),
    "average": lambda x, i: xnp.average(x, 0, i + 1.0, returned=True),
    "allclose": lambda x, i: xnp.allclose(x, i, atol=10),
    "take": lambda x, i: xnp.take(x, i),
    "linspace": lambda x, i: xnp.linspace(0, 1.0, x.size, retstep=True),
    "norm": lambda x, i: xnp.linalg.norm(x, 1, axis=1),
    "log_softmax": lambda x, i: nn.log_softmax(x),
    "leaky_relu": lambda x, i: nn.leaky_relu(x, 0.2),
    "roll": lambda x, i: xnp.roll(x, -3, 1),
    "modf": lambda x, i: xnp.modf(x),
    "gradient": lambda x, i: xnp.gradient(x),
    "diagonal": lambda x, i: xnp.diagonal(x, 1),
    "put_along_axis": lambda x, i: xnp.put_along_axis(x, i, 1.0, 1, inplace=False),
    "stack": lambda x, i: xnp.stack([x, x], 1),
    "add": lambda x, i: x + i,
    "divide": lambda x, i: i / 3,
    "sqrt": lambda x, i: xnp.sqrt(i),
    "where": lambda x, i: xnp.where(i, x, 0),
}


@pytest.fixture(autouse=True)
def cold():
    xf.clear_caches()


def operands(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    x, i = rng.normal(size=(rows, columns)), rng.integers(0, 9, (rows, columns))
    x[0, 0] = np.nan
    return xnp.asarray(x), xnp.asarray(i)


def assert_as_unfused(got, f, *args):
    with xf.disable_jit():
        want = f(*args)
    assert xf.tree.map(xf.typeof, got) == xf.tree.map(xf.typeof, want)
    assert_close(got, want, 1e-5)


@pytest.mark.parametrize("name", CALLS)
def test_small_calls_compile_nothing_at_first_and_stay_right_when_hot(name):
    f, args = CALLS[name], operands(6, 8)
    with compilations() as count:
        first = f(*args)
        assert count() == 0
    assert_as_unfused(first, f, *args)
    for _ in range(CALLS_ON_NUMPY + 5):
        f(*args)
    for others in (operands(6, 8, seed=1), operands(8, 6)):
        assert_as_unfused(f(*others), f, *others)


@pytest.mark.parametrize("name", [name for name in CALLS if name != "average"])
def test_a_large_call_is_one_program(name):
    f, args = CALLS[name], operands(ONE_PASS // 256, 512)
    with compilations() as count:
        got = f(*args)
        assert count() == 1
    assert_as_unfused(got, f, *args)


def test_numbers_are_operands_and_options_are_not():
    x = np.linspace(-1, 1, 12, dtype="f4").reshape(3, 4)
    with compilations() as count:
        for step in range(3 * CALLS_ON_NUMPY):
            assert_close(xnp.clip(x, 0, 1 / (step + 1)), x.clip(0, 1 / (step + 1)))
            assert_close(xnp.diff(x, axis=step % 2), np.diff(x, axis=step % 2))
        assert count() == 0


def test_an_integer_keeps_its_meaning_beside_a_narrow_dtype():
    x = xnp.full(ONE_PASS + 1, 200, xnp.uint8)
    np.testing.assert_array_equal(xnp.clip(x, -1, 300), 200)
    np.testing.assert_array_equal(x > -1, True)
    with pytest.raises(OverflowError, match="300"):
        x + 300


def test_a_hot_function_still_reads_values_and_reports_mistakes():
    x = xnp.arange(4.0)
    for _ in range(CALLS_ON_NUMPY + 5):
        xnp.take(x, xnp.array([1]), mode="raise"), xnp.take(x, xnp.array([1]), 0)
    with pytest.raises(IndexError, match="out of bounds"):
        xnp.take(x, xnp.array([4]), mode="raise")
    with pytest.raises(ValueError, match="axis"):
        xnp.take(x, xnp.array([1]), 1)
    x.delete()
    with pytest.raises(RuntimeError, match="deleted"):
        xnp.take(x, xnp.array([1]), 0)


@pytest.mark.parametrize(("size", "calls"), [(30_000, CALLS_ON_NUMPY + 5), (ONE_PASS + 1, 1)])
def test_round_gives_the_nearest_float_to_each_decimal(size, calls):
    x = np.random.default_rng(0).standard_normal(size, "f4")
    *_, got = [xnp.round(x, 2) for _ in range(calls)]
    np.testing.assert_array_equal(got, x.round(2))
    np.testing.assert_array_equal(xf.jit(xnp.round, static_argnums=1)(x, 2), x.round(2))


def test_a_quotient_of_integers_keeps_its_bits_when_hot():
    i = xnp.arange(200_000)
    for _ in range(CALLS_ON_NUMPY + 5):
        got = i / 49
    np.testing.assert_array_equal(got, np.arange(200_000, dtype="f4") / 49)
