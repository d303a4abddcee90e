"""Eager work that is repeated: what is compiled when, and what must not change."""

from unittest import mock

import numpy as np
import pytest
from support.checks import assert_close, compilations, run_script

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax, random
from xlafront._src.base.config import override
from xlafront._src.run import prepare
from xlafront._src.run.hot import CALLS_ON_NUMPY
from xlafront._src.run.tiers import MOST_CALLS

pytestmark = pytest.mark.cpu
X = np.random.default_rng(0).standard_normal((8, 8)).astype("float32")


@pytest.fixture(autouse=True)
def cold():
    xf.clear_caches()


@pytest.mark.parametrize("f", [xnp.median, xnp.linalg.slogdet, xnp.linalg.qr, xf.nn.log_softmax])
def test_a_composite_is_compiled_after_a_fixed_number_of_calls(f):
    with compilations() as count:
        first, *_ = [f(X) for _ in range(CALLS_ON_NUMPY)]
        assert count() == 0
        hot = f(X), f(X)
        assert count() == 1
    for got, want in zip(xf.tree.leaves(hot[1]), xf.tree.leaves(first), strict=True):
        assert got.aval is want.aval
        assert_close(got, want, 1e-5)


@pytest.mark.parametrize(("f", "size"), [(xnp.linalg.norm, 10), (xnp.median, 10_000)])
def test_what_numpy_does_faster_is_never_compiled(f, size):
    x = xnp.arange(float(size))
    with compilations() as count:
        assert len({float(f(x)) for _ in range(CALLS_ON_NUMPY + 2)}) == 1
        assert count() == 0


SAMPLERS = {
    "normal": lambda key: random.normal(key, (10_000,)),
    "one normal": random.normal,
    "narrow normal": lambda key: random.normal(key, (100,), xnp.bfloat16),
    "uniform": lambda key: random.uniform(key, (10_000,), minval=0.3, maxval=1.7),
    "truncated": lambda key: random.truncated_normal(key, -1, 2, (10_000,)),
    "exponential": lambda key: random.exponential(key, (10_000,)),
    "randint": lambda key: random.randint(key, (100,), -5, 1000),
    "bernoulli": lambda key: random.bernoulli(key, 0.3, (100,)),
    "categorical": lambda key: random.categorical(key, X),
    "permutation": lambda key: random.permutation(key, 100),
}


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize("name", SAMPLERS)
def test_a_key_gives_the_same_bits_when_its_sampler_is_hot(name, x64):
    keys = list(random.split(random.key(1), CALLS_ON_NUMPY))
    with xf.enable_x64(x64), compilations() as count:
        cold = [SAMPLERS[name](key).tobytes() for key in keys]
        before = count()
        assert [SAMPLERS[name](key).tobytes() for key in keys] == cold
        assert count() > before or name == "narrow normal"


def test_tiers_do_not_change_a_sample():
    with override(tiered=True):
        draws = {random.normal(random.key(0), (20_000,)).tobytes() for _ in range(MOST_CALLS + 1)}
    assert len(draws) == 1


def test_the_inverse_error_function_is_accurate_to_its_ends():
    from scipy.special import erfinv

    x = np.concatenate([np.linspace(-1, 1, 5001), 1 - 2.0 ** -np.arange(25), [2, np.nan, 1e-30]])
    x = x.astype("float32")
    np.testing.assert_allclose(lax.erf_inv(x), erfinv(x.astype("float64")), rtol=1e-5)


def test_a_sampler_may_get_hot_inside_a_callback():
    draw = lambda i: random.normal(random.key(i % 2), (5000,))
    spec = xf.ShapeDtypeStruct((5000,), "float32")
    rows = lax.map(lambda i: xf.pure_callback(draw, spec, i), xnp.arange(CALLS_ON_NUMPY + 10))
    np.testing.assert_array_equal(rows[-2:], rows[:2])


def test_a_forked_child_goes_on_with_numpy():
    printed = run_script(f"""
        import os
        from xlafront import random
        draws = lambda: {{float(random.normal(random.key(0))) for _ in range({CALLS_ON_NUMPY} + 1)}}
        before = draws()
        if not os.fork():
            print(len(before), draws() == before, flush=True)
            os._exit(0)
        os.wait()
    """)
    assert printed.split() == ["1", "True"]


LOOPS = {
    "scan": lambda w, c: lax.scan(lambda x, _: (xf.nn.relu(x * w + c), None), w, length=2)[0],
    "fori_loop": lambda w, c: lax.fori_loop(0, 2, lambda _, x: x * w + c, w),
    "while_loop": lambda w, c: lax.while_loop(
        lambda s: s[0] < 2, lambda s: (s[0] + 1, s[1] * w + c), (0, w)
    )[1],
    "cond": lambda w, c: lax.cond(True, lambda: (w * w + c) * w + c, lambda: w),
}


@pytest.mark.parametrize("name", LOOPS)
def test_repeated_control_flow_is_lowered_once_and_reads_what_it_closes_over(name):
    def check(w, c):
        got = LOOPS[name](xnp.full(20_000, w), c)
        np.testing.assert_array_equal(got, (w * w + c) * w + c)

    check(2.0, 1.0)
    with mock.patch.object(prepare, "prepare", wraps=prepare.prepare) as lowering:
        check(3.0, 1.0)
        assert lowering.call_count == 0
        check(3.0, 5.0)  # Another literal is another program.
        assert lowering.call_count == 1


def test_loops_that_differ_only_slightly_are_told_apart():
    last = lambda step, **options: lax.scan(step, 1.0, xnp.array([2.0, 5.0]), **options)[0]
    assert last(lambda c, x: (c - x, None)) == -6
    assert last(lambda c, x: (x - c, None)) == 4
    assert last(lambda c, x: (x - c, None), reverse=True) == -2
    assert 1 / last(lambda c, x: (x * 0.0, None)) == np.inf
    assert 1 / last(lambda c, x: (x * -0.0, None)) == -np.inf


def test_a_repeated_loop_calls_its_own_callback():
    seen = [], []
    for into in seen:
        body = lambda i, _, into=into: xf.debug.callback(lambda i: into.append(int(i)), i)
        lax.fori_loop(0, 2, body, None)
    assert seen == ([0, 1], [0, 1])
