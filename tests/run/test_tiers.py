"""Under `tiered`, a jitted function's first calls run on NumPy."""

import numpy as np
import pytest
from support.checks import assert_close
from support.optable import all_ops

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax
from xlafront._src.base.config import override
from xlafront._src.run import tiers


@pytest.fixture(autouse=True)
def tiered():
    xf.clear_caches()
    with override(tiered=True):
        yield


def calls_before_compiling(f, *args):
    for count in range(tiers.MOST_CALLS + 1):
        f(*args)
        if f.compile_stats().compilations:
            return count
    raise AssertionError("It was never compiled.")


def network(layers, x):
    for w in layers:
        x = xf.nn.softmax(xf.nn.gelu(x @ w)) + x
    return (x**2).mean()


def test_the_switch_comes_at_the_same_call_every_time_and_keeps_the_result():
    rng = np.random.default_rng(0)
    args = list(rng.normal(size=(6, 200, 200)) / 20), rng.normal(size=(100, 200))
    counts = []
    for _ in range(2):
        xf.clear_caches()
        f = xf.jit(xf.value_and_grad(lambda *xs: network(*xs)))
        first = f(*args)
        counts.append(calls_before_compiling(f, *args))
        assert_close(first, f(*args), scale=5)
    assert counts[0] == counts[1] > 0


def test_every_row_of_the_table_gives_its_eager_result():
    for op in all_ops():
        args = op.operands(op.shapes[0], op.dtypes[0])
        want = op.fun(*[lax.reshape(x, x.shape) for x in args])
        got = xf.jit(lambda *xs: op.fun(*xs))(*args)
        assert xf.tree.map(xf.typeof, got) == xf.tree.map(xf.typeof, want), op.name
        assert_close(got, want, scale=op.tolerance, note=op.name)


def decays(x):
    return lax.while_loop(lambda s: s[0] > 1, lambda s: (s[0] * 0.999, s[1] + 1), (x, 0))[1]


def test_short_loops_and_branches_are_interpreted():
    def f(x):
        step = lambda c, row: (lax.cond(c > 2, lambda: c - row, lambda: c + row), c)
        return lax.scan(step, x, xnp.arange(5.0), reverse=True), decays(x)

    jitted = xf.jit(f)
    (last, rows), count = jitted(1.002)
    assert not jitted.compile_stats().compilations
    with override(tiered=False):
        assert_close(((last, rows), count), jitted(1.002))


def test_a_while_loop_that_goes_on_is_finished_by_xla():
    assert xf.jit(decays)(1000.0) == 6905


def test_what_numpy_would_be_slow_at_is_compiled_at_once():
    long_loop = xf.jit(lambda x: lax.fori_loop(0, 100_000, lambda _, x: x + 1, x))
    assert calls_before_compiling(long_loop, 0) == 0
    assert calls_before_compiling(xf.jit(lambda x: xnp.sort(xnp.sin(x))), xnp.ones(2_000_000)) == 0


def test_effects_placement_and_options_are_compiled_at_once(capsys):
    assert calls_before_compiling(xf.jit(lambda x: xf.debug.print("{}", x)), 1) == 0
    assert capsys.readouterr().out == "1\n"
    placed = xf.device_put(1.0, xf.devices()[-1])
    assert calls_before_compiling(xf.jit(lambda x: x + 1), placed) == 0
    options = {"xla_backend_optimization_level": 0}
    assert calls_before_compiling(xf.jit(lambda x: x + 2, compiler_options=options), 1) == 0


def test_donation_and_refs_behave_as_ever():
    f = xf.jit(lambda x, y: (x[::-1], y), donate_argnums=0)
    x, y = xnp.arange(3.0), xnp.ones(2)
    for i in range(2 * tiers.MOST_CALLS + 1):
        old, (x, same) = x, f(x, y)
        assert old.is_deleted() and not y.is_deleted() and same.tolist() == [1, 1], i
    assert x.tolist() == [2, 1, 0]
    with pytest.raises(RuntimeError, match="has been deleted"):
        f(old, y)
    ref, bump = xf.new_ref(0), xf.jit(lambda ref: ref.__setitem__(..., ref[...] + 1))
    for _ in range(tiers.MOST_CALLS + 2):
        bump(ref)
    assert ref[...] == tiers.MOST_CALLS + 2


def test_nans_are_still_found():
    with xf.debug_nans(), pytest.raises(FloatingPointError, match="encountered in log"):
        xf.jit(xnp.log)(-1.0)
