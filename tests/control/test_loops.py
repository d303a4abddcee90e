import functools
import gc
import weakref

import numpy as np
import pytest
from support.checks import assert_close, check_derivatives, compilations

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax

f32 = np.float32
rng = np.random.default_rng(0)


def rnn(w, h, xs, **options):
    def step(carry, x):
        h = xnp.tanh(w @ carry["h"] + x)
        return {"h": h, "n": carry["n"] + 1}, (h.sum(), carry["n"])

    return lax.scan(step, {"h": h, "n": 0}, xs, **options)


RNN_ARGS = rng.normal(size=(3, 3)), rng.normal(size=3), rng.normal(size=(5, 3))
OPTIONS = [
    {},
    {"reverse": True, "unroll": 2},
    {"unroll": True},
    {"checkpoints": 2, "reverse": True},
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_scan_is_a_python_loop(options):
    with xf.disable_jit():
        want = rnn(*RNN_ARGS, **options)
    assert_close(rnn(*RNN_ARGS, **options), want)
    with xf.enable_x64():
        check_derivatives(xf.jit(functools.partial(rnn, **options)), RNN_ARGS, order=1)


@pytest.mark.parametrize("axes", [(0, None, None), (None, 1, None), (None, None, 0), (2, 0, 2)])
def test_scan_under_vmap(axes):
    lane = lambda i: [x if a is None else x + i for x, a in zip(RNN_ARGS, axes)]
    args = [x if a is None else np.stack([x, x + 1], a) for x, a in zip(RNN_ARGS, axes)]
    want = xf.tree.map(lambda *xs: np.stack(xs), rnn(*lane(0)), rnn(*lane(1)))
    assert_close(xf.vmap(rnn, axes)(*args), want)


def test_a_rotating_carry_reaches_its_fixed_point():
    f = lambda x: lax.scan(lambda c, _: ((c[2], c[0] * 2, c[1] * 3), None), (x, 0.0, 0.0), length=5)
    assert xf.grad(lambda x: f(x)[0][2])(1.0) == 36
    assert xf.vmap(f)(f32([1, 2]))[0][2].tolist() == [36, 72]


def test_weak_carries_are_promoted():
    got, _ = lax.scan(lambda c, x: ((x, c[0], c[1]), None), (0, 0, 0), np.float16([1, 2, 3, 4]))
    assert [(float(x), x.dtype) for x in got] == [(v, np.float16) for v in (4, 3, 2)]
    assert lax.while_loop(lambda c: c < 2, lambda c: c + xnp.bfloat16(0.5), 0).dtype == xnp.bfloat16


def test_loops_over_nothing():
    carry, ys = lax.scan(lambda c, x: (c + x.sum(), 2 * x), 1.0, xnp.zeros((0, 3)))
    assert (carry, ys.shape) == (1, (0, 3))
    assert lax.fori_loop(0, 0, lambda i, s: s + xnp.zeros(0)[i], 1.0) == 1
    assert lax.fori_loop(5, 2, lambda i, s: s + 1, 0) == 0
    assert lax.map(xnp.sin, xnp.zeros((0, 2)), batch_size=2).shape == (0, 2)


def test_loops_see_their_current_closure_and_compile_once():
    step = lambda c, _: (c + rate, None)
    totals = []
    for rate in (1.0, 10.0):  # noqa: B007
        totals.append(lax.scan(step, 0.0, length=2)[0])
    assert totals == [2, 20]

    def everything(scale):
        total = lax.fori_loop(0, 3, lambda i, c: xf.debug.callback(lambda: 0) or c + scale, 0.0)
        return lax.while_loop(lambda c: c < 100, lambda c: c * scale, total)

    assert everything(xnp.asarray(2.0)) == 192
    with compilations() as count:
        assert everything(xnp.asarray(3.0)) == 243
    assert count() == 0


def test_grad_of_a_jitted_loop_compiles_once():
    gradient = xf.grad(xf.jit(lambda *args: rnn(*args)[1][0].sum()))
    gradient(*RNN_ARGS)
    with compilations() as count:
        gradient(*RNN_ARGS)
    assert count() == 0


def test_a_finished_loop_keeps_no_array_alive():
    weights = xnp.ones(100)
    alive = weakref.ref(weights)
    xf.grad(lambda x, w=weights: lax.scan(lambda c, _: (c * w, None), x, length=2)[0].sum())(
        weights
    )
    del weights
    gc.collect()
    assert alive() is None


def test_disable_jit_gives_python_control_flow():
    seen = []
    with xf.disable_jit():
        lax.fori_loop(0, 2, lambda i, c: seen.append(int(i)) or c, 0)
        lax.while_loop(lambda c: c < 2, lambda c: seen.append(int(c)) or c + 1, 0)
        lax.cond(True, lambda: seen.append("yes"), lambda: seen.append("no"))
        lax.switch(9, [lambda: seen.append("first"), lambda: seen.append("last")])
        doubled = xf.vmap(lambda x: lax.while_loop(lambda v: v < 4, lambda v: 2 * v, x))(
            f32([1, 3])
        )
    assert (seen, doubled.tolist()) == ([0, 1, 0, 1, "yes", "last"], [4, 6])


def test_switch_clamps_its_index(maybe_jit):
    f = maybe_jit(lambda i: lax.switch(i, [lambda: 10, lambda: 20, lambda: 30.5]))
    assert [f(i) for i in (-3, 1, 7, np.uint32(2**32 - 1))] == [10, 20, 30.5, 30.5]


def test_a_mapped_cond_has_no_nan_from_the_untaken_branch():
    f = lambda w, x: lax.cond(x > 0, lambda: (w * xnp.sqrt(x)).sum(), lambda: 3 * x)
    total = lambda w, xs: xf.vmap(f, (None, 0))(w, xs).sum()
    for w in (f32(2), f32([1, 1])):
        want = np.full_like(w, 2), f32([0.5, 3])
        assert_close(xf.grad(total, (0, 1))(w, f32([4, -1])), want)
        assert_close(xf.grad(total, (0, 1))(w, f32([-4, -1])), (0 * w, f32([3, 3])))


def test_a_mapped_cond_does_not_copy_a_shared_operand():
    f = lambda w, x: lax.cond(x[0] > 0, lambda: w @ x, lambda: x @ w)
    mapped, args = xf.vmap(f, (None, 0)), (np.ones((7, 7), f32), np.ones((5, 7), f32))
    for g in (mapped, xf.grad(lambda *xs: mapped(*xs).sum())):
        assert "5x7x7" not in xf.jit(g).lower(*args).as_text()


def test_a_mapped_cond_does_not_spin_in_the_untaken_branch():
    grow = lambda x: lax.while_loop(lambda v: v < 100, lambda v: 2 * v, x)
    f = xf.vmap(lambda x: lax.cond(x > 0, grow, lambda x: x, x))
    assert f(f32([3, 0])).tolist() == [192, 0]


@pytest.mark.parametrize("batch_size", [None, 0, 2, 5, 9])
def test_map(batch_size):
    xs = {"a": np.arange(10, dtype=f32).reshape(5, 2)}
    got = lax.map(lambda x: (x["a"].sum(), 1), xs, batch_size=batch_size)
    assert_close(got, (xs["a"].sum(1), np.ones(5, int)))


@pytest.mark.parametrize("length", [0, 1, 2, 3, 6, 7])
@pytest.mark.parametrize("reverse", [False, True])
def test_associative_scan_keeps_the_order_of_its_operands(length, reverse):
    matrices = rng.normal(size=(2, length, 2, 2)).astype(f32)
    want, order = matrices.copy(), range(length)[:: -1 if reverse else 1]
    for before, now in zip(order, order[1:]):  # noqa: RUF007
        want[:, now] = want[:, before] @ matrices[:, now]
    assert_close(lax.associative_scan(xnp.matmul, matrices, reverse, axis=1), want)


def test_platform_dependent(maybe_jit):
    f = lambda x: lax.platform_dependent(x, tpu=xnp.cos, cpu=xnp.sin, default=xnp.tanh)
    assert maybe_jit(xf.grad(f))(0.0) == 1


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: lax.scan(lambda c, x: c, 0, xnp.ones(2)), TypeError, "pair"),
        (lambda: lax.scan(lambda c, x: (c, x), 0), ValueError, "length"),
        (lambda: lax.scan(lambda c, x: (c, x), 0, xnp.ones(2), 3), ValueError, "3 for length"),
        (lambda: lax.scan(lambda c, x: (c, x), 0, 1.0), ValueError, "leading axis"),
        (lambda: lax.scan(lambda c, x: ({"a": x}, x), {"a": 0.0}, xnp.ones((2, 3))), TypeError,
         r"c\['a'\] comes in as float32\[\] and goes out as float32\[3\]"),
        (lambda: lax.while_loop(lambda c: c, lambda c: c, 1), TypeError, "boolean scalar"),
        (lambda: lax.while_loop(lambda c: True, lambda c: (c, c), 1), TypeError, "structure"),
        (lambda: lax.cond(xnp.ones(2) > 0, int, int), TypeError, "numpy.where"),
        (lambda: lax.cond(True, lambda: xnp.ones(2), lambda: 1.0), TypeError, "equal output types"),
        (lambda: lax.switch(1.0, [int]), TypeError, "integer scalar"),
    ],
)  # fmt: skip
def test_mistakes(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_mapped_test_that_reads_the_state_a_const_or_an_effect():
    def count(limit, x, seen):
        def going(state):
            return xnp.linalg.norm(state[0]) < limit if seen is None else seen(state[0][0] < limit)

        return lax.while_loop(going, lambda s: (2 * s[0], s[1] + 1, 0), (x, 0, 0))[1]

    limits, xs = xnp.array([0.5, 3, 20]), xnp.ones((3, 1))
    assert xf.jit(xf.vmap(lambda *args: count(*args, None)))(limits, xs).tolist() == [0, 2, 5]
    calls = []
    seen = lambda go: xf.debug.callback(calls.append, go) or go
    assert xf.jit(xf.vmap(lambda *args: count(*args, seen)))(limits, xs).tolist() == [0, 2, 5]
    assert len(calls) == 1 + 3 + 6
