"""Where single eager operations run, and that the way does not change their values."""

import numpy as np
import pytest
from support.checks import assert_close, compilations, run_script

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax
from xlafront._src.base.config import override
from xlafront._src.core.primitive import FEW_PASSES, ONE_PASS
from xlafront._src.run import relay

pytestmark = pytest.mark.cpu
RNG = np.random.default_rng(0)
NEGATIVE_NAN = np.copysign(np.nan, -1)


def awkward(shape, dtype="float32"):
    """Many ties, and every kind of special value."""
    values = [np.nan, NEGATIVE_NAN, np.inf, -np.inf, 0.0, -0.0, 0.0, -0.0, *range(-20, 20)]
    if np.dtype(dtype).kind in "iu":
        values = [np.iinfo(dtype).min, np.iinfo(dtype).max, *range(40)]
    return RNG.choice(np.array(values, dtype), shape)


def assert_same_bits(got, want):
    for x, y in zip(xf.tree.leaves(got), xf.tree.leaves(want), strict=True):
        assert (x.dtype, x.shape) == (y.dtype, y.shape) and x.tobytes() == y.tobytes()


CHAINS = {
    "arithmetic": lambda x: (x * x + 2) / (abs(x) + 1) - x,
    "standardize": lambda x: (x - x.mean()) / x.std(),
    "choices": lambda x: xnp.where(x > 0, x, 2 * x) + xnp.maximum(x, 0) + xnp.minimum(x, 0.5),
    "rows": lambda x: x.reshape(-1, 4).max(1) + x.reshape(-1, 4).sum(1),
    "columns": lambda x: (x.reshape(-1, 4) - x.reshape(-1, 4).min(0)).sum(0),
    "pieces": lambda x: xnp.concatenate([x[1:], x[:1]]),
    "integers": lambda x: xnp.floor(x * 8).astype("int32") ^ 5,
}


@pytest.mark.parametrize("name", CHAINS)
def test_cheap_chains_of_medium_size_compile_nothing(name):
    x = xnp.asarray(RNG.standard_normal(FEW_PASSES, "float32"))
    with compilations() as count:
        got = CHAINS[name](x)
        assert count() == 0
    assert_close(got, xf.jit(CHAINS[name])(x), 1e-5)


@pytest.mark.parametrize(
    ("f", "size", "dtype"),
    [(lax.neg, ONE_PASS, "float32"), (lax.exp, FEW_PASSES, "float32"), (lax.neg, 2**14, "float16")],
)
def test_each_kind_of_operation_has_its_limit(f, size, dtype):
    xf.clear_caches()
    with compilations() as count:
        within = f(np.ones(size, dtype))
        assert count() == 0
        beyond = f(np.ones(size + 1, dtype))
        assert count() == 1
    assert_close(within, beyond[1:])


@pytest.mark.parametrize("f", [xnp.mean, xnp.std, xnp.linalg.norm, xf.nn.softmax])
def test_a_statistic_of_a_large_array_is_one_program(f):
    x = xnp.asarray(RNG.random(ONE_PASS + 3, "float32"))
    with compilations() as count:
        got = f(x)
        assert count() == 1 and got._host is None
    assert_close(got, xf.jit(f)(x))


@pytest.mark.parametrize("reduce", [xnp.sum, xnp.mean])
def test_a_few_small_steps_after_a_large_one_stay_on_xla(reduce):
    xf.clear_caches()
    x, places, values = xnp.asarray(RNG.random(ONE_PASS + 1, "float32")), [], set()
    for _ in range(4 * relay.STEPS_ON_XLA):
        steps = [reduce(x)]
        for _ in range(relay.STEPS_ON_XLA + 1):
            steps.append(steps[-1] / 7)
        places.append([step._buffer is not None for step in steps[1:]])
        values.add(float(steps[-1]))
    assert not any(places[0]) and places[-1] == [True] * relay.STEPS_ON_XLA + [False]
    assert len(values) == 1


def test_a_bound_of_zero_orders_the_zeros():
    x = xnp.asarray([-0.0, 0.0, -1.0, 1.0, np.inf])
    for f in lax.max, lax.min:
        for zero in 0.0, -0.0:
            want = xf.jit(f)(x, xnp.full(5, zero))
            assert_same_bits([f(x, zero), f(zero, x)], [want, want])


@pytest.mark.parametrize(
    ("shape", "axes"), [((65_531, 4), (0,)), ((301, 200, 3), (0, 1)), ((2, 40_001, 3), (1,))]
)
def test_sums_down_columns_do_not_drift(shape, axes):
    x = RNG.uniform(0.1, 0.1001, shape).astype("float32")
    np.testing.assert_allclose(xnp.sum(x, axes), x.sum(axes, "float64"), rtol=1e-6)


def test_a_sum_along_the_rows_of_a_transpose_does_not_drift():
    np.testing.assert_allclose(xnp.full((8000, 2), 0.1).T.sum(1), 800, rtol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint32"])
def test_medium_choices_keep_every_bit(dtype):
    which, x, y = RNG.random((200, 100)) < 0.5, awkward((2, 200, 100), dtype), awkward(100, dtype)
    assert_same_bits(lax.select(which, x, y), np.where(which, x, y))
    assert_same_bits(lax.select(which, ~which, which[0]), np.where(which, ~which, which[0]))


@pytest.mark.parametrize("dtype", ["float32", "int32", "uint32"])
@pytest.mark.parametrize(("shape", "axis"), [((ONE_PASS + 1,), 0), ((700, 30), 0), ((700, 30), 1)])
def test_sorts_of_any_size_run_on_numpy_in_xlas_order(shape, axis, dtype):
    x = xnp.asarray(awkward(shape, dtype))
    positions = xnp.asarray(np.arange(x.size, dtype="int32").reshape(shape))
    f = lambda x: (lax.sort(x, axis), lax.sort((x, positions), axis), xnp.argmax(x, axis))
    with compilations() as count:
        got = f(x)
        assert count() == 0
    with override(rewrites=False):
        assert_same_bits(got, xf.jit(f)(x))


@pytest.mark.parametrize("f", [xnp.ravel, xnp.transpose, xnp.flip, xnp.sort, xnp.negative])
def test_medium_results_outlive_the_donation_of_their_operand(f):
    values = RNG.random((200, 200), "float32")
    x = xf.jit(lambda x: x * 1)(values)
    result = f(x)
    xf.jit(lambda x: x + 1, donate_argnums=0)(x).block_until_ready()
    np.testing.assert_array_equal(result, xf.jit(f)(values))


def test_the_first_special_function_and_solve_do_not_import_scipys_packages():
    printed = run_script("""
        import sys
        import xlafront as xf, xlafront.numpy as xnp
        a = xnp.array([[2.0, 1.0], [1.0, 2.0]])
        values = xf.lax.erf(0.5), xf.lax.lgamma(0.5), xnp.linalg.solve(a, a[0])[0]
        print("scipy.special" in sys.modules, "scipy.linalg" in sys.modules)
        import scipy.linalg, scipy.special
        wanted = scipy.special.erf(0.5), scipy.special.gammaln(0.5), scipy.linalg.det(a) / 3
        print(all(abs(x - y) < 1e-6 for x, y in zip(values, wanted)))
    """)
    assert printed.split() == ["False", "False", "True"]


def random_matrix(n, dtype="float32"):
    a = RNG.standard_normal((n, n)).astype(dtype)
    return a @ a.T + n * np.eye(n, dtype=dtype) + np.triu(a) / 10


MATRICES = {
    "one": random_matrix(1),
    "six": random_matrix(6),
    "pivoted": random_matrix(6)[::-1],
    "singular": np.ones((4, 4), "float32"),
    "nan": np.diag(np.array([1, np.nan, 1, 1], "float32")),
    "wide range": np.diag(np.array([1e30] * 12 + [1e-30] * 12, "float32")),
}


@pytest.mark.parametrize("matrix", MATRICES)
@pytest.mark.parametrize("name", ["solve", "inv", "det", "cholesky"])
def test_functions_of_one_small_matrix_agree_with_their_programs(name, matrix):
    f, a = getattr(xnp.linalg, name), MATRICES[matrix]
    args = (a, a[0] + 1) if name == "solve" else (a,)
    got, want = f(*map(xnp.asarray, args)), f(*args)  # NumPy's arrays take the general way.
    assert got.aval is want.aval
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-7)
