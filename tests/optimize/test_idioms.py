"""Rewrites of common idioms, against the same programs without them."""

import numpy as np
import pytest
from support.checks import SPECIAL, assert_close

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax
from xlafront._src.base.config import override
from xlafront._src.optimize import scatters

QUICK = {"xla_backend_optimization_level": 0}
rng = np.random.default_rng(0)
normal = lambda *shape: rng.normal(size=shape).astype(np.float32)


def rewritten(f, *args, **options):
    """Checks the result, and returns the StableHLO with the rewrites and without."""
    lower = lambda: xf.jit(lambda *xs: f(*xs), compiler_options=QUICK).lower(*args)
    with override(rewrites=False):
        plain = lower()
        want = plain.compile()(*args)
    lowered = lower()
    assert_close(lowered.compile()(*args), want, **options)
    assert lowered.as_text() != plain.as_text()
    return lowered.as_text()


def is_left_alone(f, *args):
    text = lambda: xf.jit(lambda *xs: f(*xs)).lower(*args).as_text()
    with override(rewrites=False):
        plain = text()
    return text() == plain


@pytest.mark.parametrize("shape", [(130, 128), (3, 2, 4099), (20_011,)])
@pytest.mark.parametrize("locate", [xnp.argmax, xnp.argmin])
def test_the_first_extremum_or_nan_is_found(shape, locate):
    ties = rng.integers(-3, 4, shape).astype("f4")
    rare = np.where(rng.random(shape) < 3 / shape[-1], rng.choice(SPECIAL, shape), 0).astype("f4")
    cases = [ties, rare, np.full(shape, -np.inf, "f4"), np.full(shape, np.inf, "f4")]
    assert "gather" in rewritten(lambda cases: [locate(x, -1) for x in cases], cases)


@pytest.mark.parametrize("locate", [xnp.argmax, xnp.argmin])
@pytest.mark.parametrize(("shape", "axis"), [((24, 24), 0), ((40, 17), 1), ((3, 200, 16), 1)])
def test_the_first_extremum_is_found_along_any_axis(shape, axis, locate):
    ties = rng.integers(-3, 4, shape).astype("f4")
    rare = np.where(rng.random(shape) < 0.1, rng.choice(SPECIAL, shape), 0).astype("f4")
    cases = [ties, rare, np.full(shape, -np.inf, "f4"), np.full(shape, np.nan, "f4")]
    assert not is_left_alone(lambda x: locate(x, axis), ties)
    rewritten(lambda cases: [locate(x, axis) for x in cases], cases)


def descend(table, rate, rows):
    return table - rate * xf.grad(lambda table: (table[rows] ** 2).sum())(table)


@pytest.mark.parametrize("rate", [0.1, 0.0, -0.5, np.inf, np.nan])
def test_a_sparse_update_treats_the_other_rows_as_the_dense_one_does(rate):
    table, rows = normal(2048, 32), rng.integers(0, 100, (16, 8))
    table[100:] = rng.choice(SPECIAL, (1948, 32))
    assert "stablehlo.case" in rewritten(descend, table, rate, rows, signed_zeros=True, scale=5)
    with_constant = lambda table: descend(table, rate, rows)
    if rate == 0.1:
        rewritten(with_constant, table, signed_zeros=True, scale=5)
    else:
        assert is_left_alone(with_constant, table)


def test_a_sparse_update_of_a_donated_table_needs_no_second_table():
    types = xf.ShapeDtypeStruct((100_000, 64), "f4"), np.zeros(64, "i4")
    step = xf.jit(lambda table, rows: descend(table, 0.1, rows), donate_argnums=0)
    assert step.lower(*types).compile().memory_analysis().temp_size_in_bytes < 100_000


def test_an_update_in_16_bits_sums_its_rows_first():
    table, rows = normal(2048, 32).astype(xnp.bfloat16), np.zeros(64, "i4")
    assert is_left_alone(lambda table: descend(table, 0.1, rows), table)


@pytest.mark.parametrize("edges", [(1024,), (1031,), (517, 2)])
def test_messages_are_gathered_and_scattered_in_chunks(edges, monkeypatch):
    monkeypatch.setattr(scatters, "CHUNK_BYTES", 2048)

    def passed(x, weights, scale, senders, receivers):
        messages = xnp.tanh(x[senders] * scale) * weights[..., None] - x[receivers]
        return x.at[receivers].add(messages)

    senders, receivers = rng.integers(-5, 55, (2, *edges))
    args = normal(50, 16), normal(*edges), normal(16), senders, receivers
    assert "stablehlo.while" in rewritten(passed, *args)
    gradient = lambda x, senders, receivers: xf.grad(
        lambda x: (x.at[receivers].add(x[senders]) ** 2).sum()
    )(x)
    assert (
        rewritten(gradient, args[0].round(), senders, receivers, scale=0).count("stablehlo.while")
        == 2
    )


def test_one_row_times_a_transposed_matrix():
    f = lambda x, w: (x @ w.T, x[0] @ w.T, x[None] @ w.T)
    assert "transpose" not in rewritten(f, normal(1, 96), normal(80, 96), scale=10)


@pytest.mark.parametrize(("axis", "reverse"), [(0, False), (1, True)])
def test_a_wide_associative_scan_is_a_loop(axis, reverse):
    def prefixes(a, b):
        join = lambda p, q: {"a": p["a"] * q["a"], "b": q["a"] * p["b"] + q["b"]}
        return lax.associative_scan(join, {"a": a, "b": b}, reverse, axis)["b"]

    args = xnp.tanh(normal(17, 19, 16)), normal(17, 19, 16)
    text = rewritten(prefixes, *args, scale=5)
    assert "stablehlo.while" in text and "stablehlo.pad" not in text
    loss = lambda a, b: xnp.sin(xf.jit(prefixes)(a, b)).sum()
    batches = [xnp.stack([x, -x]) for x in args]
    rewritten(xf.vmap(xf.grad(loss, (0, 1))), *batches, scale=20)


def test_a_long_or_narrow_associative_scan_stays_a_tree():
    total = lambda x: lax.associative_scan(xnp.add, x)
    for shape, dtype in ((5000, 128), "f4"), ((100, 3), "f4"), ((100, 128), "bfloat16"):
        assert is_left_alone(total, xf.ShapeDtypeStruct(shape, dtype))


def test_tiny_solves_in_a_long_loop_call_no_lapack():
    def run(matrices):
        def step(x, a):
            factor = xnp.linalg.cholesky(a @ a.T + xnp.eye(3))
            return xnp.tanh(xnp.linalg.solve(factor[::-1], x) + xnp.linalg.inv(factor)[2]), x

        return lax.scan(step, xnp.ones(3), matrices)

    assert "lapack" not in rewritten(run, normal(500, 3, 3), scale=20)
    assert "lapack" in xf.jit(run).lower(normal(5, 3, 3)).as_text()


def test_variants_that_never_repay_their_compilation_are_few():
    blur = lambda x: lax.conv_general_dilated(x, xnp.ones((1, 1, 5, 5)), (1, 1), "SAME")
    text = lambda size: (
        xf.jit(lambda xs: list(map(blur, xs))).lower([normal(1, 1, size, size)] * 6).as_text()
    )
    assert text(8).count("stablehlo.convolution") >= 2
    assert "stablehlo.convolution" not in text(256)
