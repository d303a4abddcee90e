"""The rewrites of whole programs, against the same programs without them."""

import functools

import numpy as np
import pytest
from stress.everyday_programs import Program
from support.checks import SPECIAL, assert_close

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax
from xlafront._src.base.config import override
from xlafront._src.optimize import allowance
from xlafront._src.optimize.blocks import cutting as blocks, nesting, rolling
from xlafront._src.optimize.blocks.periods import Repeat, find_repeats
from xlafront._src.optimize.edit import assemble
from xlafront._src.optimize.pipeline import optimize
from xlafront._src.optimize.scans import recurrences
from xlafront._src.runtime import xla

QUICK = {"xla_backend_optimization_level": 0}
rng = np.random.default_rng(0)
normal = lambda *shape: (0.3 * rng.normal(size=shape)).astype(np.float32)


def rewritten(f, *args):
    traced = xf.make_jaxpr(f)(*args)
    return optimize(assemble([*traced.constvars, *traced.invars], traced.outvars, traced.eqns))[0]


def named(jaxpr, name):
    return [eqn for eqn in jaxpr.eqns if eqn.primitive.name == name]


def check_unchanged(f, *args, **options):
    got = xf.jit(f, compiler_options=QUICK)(*args)
    with override(rewrites=False):
        assert_close(got, xf.jit(f, compiler_options=QUICK)(*args), **options)


@pytest.fixture(autouse=True)
def hoisting_small_products(monkeypatch):
    monkeypatch.setattr(recurrences, "MIN_HOISTED", 0)


@pytest.fixture
def eager_to_share(monkeypatch):
    """Thresholds at which programs that compile quickly are rewritten too."""
    monkeypatch.setattr(blocks, "MIN_SAVING", 4)
    monkeypatch.setattr(blocks, "MIN_BLOCK", 2)
    monkeypatch.setattr(blocks, "MAX_CHAIN", 8)
    monkeypatch.setattr(blocks, "LONG_CHAIN", 0)
    monkeypatch.setattr(blocks, "CHAIN_BLOCK", 4)
    monkeypatch.setattr(nesting, "MIN_CALLS", 4)
    monkeypatch.setattr(nesting, "CALLS_PER_GROUP", 3)
    for module in blocks, rolling:
        monkeypatch.setattr(module, "MIN_STEPS", 5)


def test_repeats_take_the_shortest_period_and_do_not_overlap():
    tokens = [9, *[1, 2, 2, 3] * 5, 1, 8, *[4] * 30, 5, 6, 5, 6]
    assert find_repeats(tokens, [1] * len(tokens), 10) == [Repeat(1, 22, 4), Repeat(23, 53, 1)]


def test_layers_are_written_once_forward_and_once_backward():
    def loss(params, x):
        for w, b in params:
            x = x + xf.nn.gelu(x @ w + b)
        return x.sum()

    args = [(normal(8, 8), normal(8)) for _ in range(30)], normal(4, 8)
    calls = named(rewritten(xf.grad(loss), *args), "block")
    assert len(calls) >= 16
    assert len({call.params["jaxpr"] for call in calls}) == 2
    check_unchanged(xf.grad(loss), *args, scale=10)
    with override(rewrites=False):
        assert "inlineable" not in xf.jit(xf.grad(loss)).lower(*args).as_text()


def test_a_long_chain_becomes_two_loops_that_share_a_stack():
    def chain(x):
        for i in range(300):
            x = xnp.sin(x) * (0.01 / (i + 1)) + x
        return x.sum()

    jaxpr = rewritten(xf.grad(chain), normal(4))
    assert len(named(jaxpr, "scan")) == 2
    assert len(jaxpr.eqns) < 100
    x = normal(4)
    assert_close(xf.jit(xf.grad(chain))(x), xf.grad(chain)(x))


def test_a_long_chain_without_a_pattern_is_cut():
    functions = rng.choice([xnp.sin, xnp.tanh, xnp.negative, xnp.cos, abs], 300)

    def chain(x):
        for function in functions:
            x = function(x)
        return x

    jaxpr = rewritten(chain, normal(4))
    fusable = lambda part: sum(eqn.primitive.elementwise for eqn in part.eqns)
    assert max(map(fusable, [jaxpr, *jaxpr.subjaxprs()])) <= 2 * blocks.CHAIN_BLOCK
    x = normal(4)
    assert_close(xf.jit(chain, compiler_options=QUICK)(x), chain(x))


@pytest.mark.parametrize("x", [normal(4), np.float32(SPECIAL), normal(0)])
def test_a_long_row_of_calls_is_nested(x, eager_to_share):
    steps = np.random.default_rng(0).choice([xnp.add, xnp.maximum, xnp.subtract, xnp.minimum], 60)

    def chain(x):
        values = [x, -x]
        for step in steps:
            values.append(step(values[-1] * 0.5, values[-2]))
        return values[::7]

    def with_gradient(x):
        out, pull = xf.vjp(chain, x)
        return out, pull(out)

    groups = [call.params["jaxpr"] for call in named(rewritten(with_gradient, x), "block")]
    assert max(len(named(group, "block")) for group in groups) == nesting.CALLS_PER_GROUP
    check_unchanged(with_gradient, x)


STEPS = [
    lambda a, b, i, table: a + b,
    lambda a, b, i, table: a * (-0.0 if i == 2 else 1 / (i + 1)),
    lambda a, b, i, table: xnp.maximum(a, b),
    lambda a, b, i, table: xnp.where(a > b, -a, b),
    lambda a, b, i, table: a - table[i],
    lambda a, b, i, table: a[::-1] * 0.5,
    lambda a, b, i, table: lax.cond(b.sum() > 0, lambda: a, lambda: b * 2),
    lambda a, b, i, table: xnp.pad(a, (i, 8 - i))[4 : 4 + len(a)],
]


@pytest.mark.parametrize("seed", range(12))
def test_random_unrolled_loops(seed, eager_to_share):
    """Each step reads values from this iteration and from earlier ones, and some are returned."""
    rng = np.random.default_rng(seed)
    body = [(STEPS[rng.integers(len(STEPS))], *rng.integers(1, 7, 2)) for _ in range(4)]
    count, kept, size = (4, 8)[seed % 2], rng.integers(2, 6), 0 if seed == 5 else 6

    def program(x, table):
        values = [x, -x, x * 2, x, table[0], x + 1]
        for i in range(count):
            for step, first, second in body:
                values.append(step(values[-first], values[-second], i, table))
        return values[6::kept] + values[-4:]

    def with_gradient(special, x, table):
        out, pull = xf.vjp(program, x, table)
        return program(special, table), pull(out)

    x, table = (rng.integers(-2, 3, shape).astype(np.float32) for shape in [size, (8, size)])
    args = rng.choice(SPECIAL, size), x, table
    assert any(named(rewritten(with_gradient, *args), name) for name in ("block", "scan"))
    check_unchanged(with_gradient, *args)


def test_effects_stay_between_the_blocks(eager_to_share):
    seen = []

    def program(x):
        for _ in range(3):
            for _ in range(6):
                x = x * 2 - x + 1
            xf.debug.callback(lambda x: seen.append(float(x)), x)
        return x

    jaxpr = rewritten(program, 0.0)
    assert any(jaxpr.subjaxprs())
    assert not any(inner.effects for inner in jaxpr.subjaxprs())
    xf.jit(program)(0.0)
    xf.effects_barrier()
    assert seen == [6, 12, 18]


def recurrent(reverse=False, report=None):
    def outputs(params, xs):
        def cell(h, x):
            h = xnp.tanh(abs(x) @ params[0] + (params[1] @ h.T).T) * xf.nn.sigmoid(h @ params[1])
            if report is not None:
                xf.debug.callback(report, x[0, 0])
            return h, xnp.sin(h @ params[2])

        return lax.scan(cell, xnp.ones((xs.shape[1], 32)), xs, reverse=reverse)

    def with_gradient(params, xs):
        out, pull = xf.vjp(outputs, params, xs)
        return out, pull(out)

    return with_gradient


def products_in_loops(jaxpr):
    return [len(named(eqn.params["jaxpr"], "dot_general")) for eqn in named(jaxpr, "scan")]


@pytest.mark.parametrize("reverse", [False, True])
def test_only_the_recurrent_products_stay_in_a_scan(reverse):
    params, xs = [0.3 * normal(32, 32) for _ in range(3)], normal(5, 2, 32)
    assert products_in_loops(rewritten(recurrent(reverse), params, xs)) == [2, 2]
    xs[2, 1, :3] = [np.nan, np.inf, -0.0] if reverse else 0
    check_unchanged(recurrent(reverse), params, xs, scale=10)


def test_large_and_empty_batches():
    params = [normal(32, 32) for _ in range(3)]
    assert products_in_loops(rewritten(recurrent(), params, normal(5, 64, 32))) == [4, 8]
    check_unchanged(recurrent(), params, normal(5, 0, 32))


def test_effects_stay_in_a_scan():
    seen, xs = [], normal(5, 2, 32)
    xf.jit(recurrent(report=seen.append), compiler_options=QUICK)([normal(32, 32)] * 3, xs)
    xf.effects_barrier()
    assert seen == xs[:, 0, 0].tolist()


def test_a_running_total_that_is_read_stays_in_the_scan():
    def totals(xs):
        def step(total, x):
            return total + lax.dot_general(x, x, (((), ()), ((), ()))), total[0, 0]

        return lax.scan(step, xnp.zeros((40, 40)), xs)

    assert products_in_loops(rewritten(totals, normal(5, 40))) == [1]
    assert products_in_loops(rewritten(lambda xs: totals(xs)[0], normal(5, 40))) == []
    check_unchanged(lambda xs: totals(xs)[0], normal(5, 40))


@pytest.mark.parametrize("reverse", [False, True])
def test_products_leave_a_scan_in_chunks_once_the_allowance_is_spent(reverse, monkeypatch):
    monkeypatch.setattr(allowance, "LASTING_BYTES", 10_000)
    monkeypatch.setattr(allowance, "_SHARE_OF_NEED", 0)
    monkeypatch.setattr(recurrences, "PASSING_BYTES", 40_000)
    params, xs = [0.3 * normal(32, 32) for _ in range(3)], normal(96, 2, 32)
    jaxpr = rewritten(recurrent(reverse), params, xs)
    chunks = [eqn.params["jaxpr"] for eqn in named(jaxpr, "scan")]
    assert [products_in_loops(chunk) for chunk in chunks] == [[2], [2]]
    check_unchanged(recurrent(reverse), params, xs, scale=10)


def test_a_scan_of_prime_length_that_cannot_pay_stays_as_it_is(monkeypatch):
    monkeypatch.setattr(allowance, "LASTING_BYTES", 0)
    monkeypatch.setattr(allowance, "_SHARE_OF_NEED", 0)
    params, xs = [0.3 * normal(32, 32) for _ in range(3)], normal(13, 2, 32)
    assert products_in_loops(rewritten(recurrent(), params, xs)) == [4, 8]


def test_independent_leaves_are_not_stacked_for_a_loop():
    jaxpr = rewritten(lambda xs: [x * 0.9 + 1 for x in xs], [normal(3)] * 400)
    assert not named(jaxpr, "scan") and not named(jaxpr, "concatenate")


def smoothed(xs, axis):
    states = [xs[0]]
    for x in xs:
        states.append(xnp.tanh(0.9 * states[-1] + x))
    return xnp.stack(states[1:], axis)


@pytest.mark.parametrize(
    "f",
    [sum, lambda xs: smoothed(xs, 0), lambda xs: smoothed(xs, 1), lambda xs: smoothed(xs, 0)[::-1]],
)
def test_a_python_loop_over_rows_becomes_one_loop_that_reads_them(f):
    xs = normal(300, 3)
    jaxpr = rewritten(f, xs)
    assert len(named(jaxpr, "scan")) == 1 and len(jaxpr.eqns) < 60
    assert_close(xf.jit(f)(xs), f(xnp.asarray(xs)), scale=10)


def test_shared_blocks_around_a_kernel_with_its_own_layout():
    """XLA ends the process on this program unless the calls pass vectors."""
    program = Program(88, 1000, 12)
    assert str(program).startswith("small_matrices {batch: 3000, count: 12} [6, triangular")
    text = xf.jit(program.function).lower(*program.types).compile().as_text()
    assert "inlineable" in text and "lapack" in text


def test_a_chain_of_cheap_operations_stays_one_kernel():
    steps = rng.choice([lambda x: 0.9 * x, lambda x: x + 0.1, abs, xnp.negative], 300)
    jaxpr = rewritten(lambda x: functools.reduce(lambda x, f: f(x), steps, x), normal(4))
    assert not named(jaxpr, "block")


def test_a_sum_of_squares_stacks_its_rows_once():
    def moments(xs):
        return lax.scan(lambda total, x: (total + (y := xnp.sin(x)).T @ y, None), xnp.eye(40), xs)[
            0
        ]

    (scan,) = named(rewritten(moments, normal(9, 2, 40)), "scan")
    assert [var.aval.shape for var in scan.outvars] == [(9, 2, 40)]
    check_unchanged(moments, normal(9, 2, 40))


def test_a_sine_that_is_both_stacked_and_carried_is_computed_once():
    def step(state, x):
        y = xnp.sin(x) + 1
        return (y, state[1] + y.T @ y), None

    moments = lambda xs: lax.scan(step, (xs[0], xnp.eye(40)), xs)[0]
    lowered = xf.jit(moments).lower(normal(9, 2, 40))
    assert "optimization_barrier" in lowered.as_text()
    assert lowered.compile().as_text().count(" sine(") == (1 if xla.CPU_KEEPS_BARRIERS else 2)
    check_unchanged(moments, normal(9, 2, 40))


@pytest.mark.parametrize(("inputs", "products_before"), [(8, 0), (64, 1)])
def test_a_joined_product_is_divided_only_if_a_part_leaves(inputs, products_before):
    def last_state(w, xs):
        step = lambda h, x: (xnp.tanh(xnp.concatenate([x, h], -1) @ w), None)
        return lax.scan(step, xnp.ones((4, 32)), xs)[0]

    args = normal(inputs + 32, 32), normal(6, 4, inputs)
    jaxpr = rewritten(last_state, *args)
    assert products_in_loops(jaxpr) == [1]
    assert len(named(jaxpr, "dot_general")) == products_before
    check_unchanged(last_state, *args)
