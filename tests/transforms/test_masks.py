"""What nobody reads cannot poison a gradient.

The oracle is the same function on data whose unread part is harmless.
"""

import math

import numpy as np
import pytest
from support.checks import assert_close

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax

RNG = np.random.default_rng(0)
draw = lambda *shape: RNG.uniform(0.5, 1.5, shape).astype(np.float32)
KEEP = np.array([True, False, True, False])
CLEAN, W = draw(4, 3), draw(3)
PADDED = np.where(KEEP[:, None], CLEAN, np.float32(np.nan))


@xf.custom_vjp
def affine(w, x):
    return xnp.tanh(x * w)


def _affine_backward(saved, ct):
    w, x = saved
    inner = ct / xnp.cosh(x * w) ** 2
    return xnp.einsum("ij,ij->j", inner, x), inner * w


affine.defvjp(lambda w, x: (affine(w, x), (w, x)), _affine_backward)


def doubled(x):
    return lax.while_loop(lambda s: s[0] < 2, lambda s: (s[0] + 1, xnp.sin(s[1])), (0, x))[1]


def network(w, x):
    hidden = xf.nn.standardize(xf.nn.gelu(x @ xnp.outer(w, w[::-1]) + w))
    return xf.nn.log_softmax(xf.nn.relu(hidden) @ xnp.diag(w))[:, 1]


def convolved(w, x):
    image = lax.conv(x[:, None, :], w[None, None, :2], (1,), "SAME")
    pooled = lax.reduce_window(xnp.sin(image), -np.inf, lax.max, (1, 1, 2), (1, 1, 1), "VALID")
    return lax.conv(pooled, w[None, None, 1:], (1,), "SAME").mean((1, 2))


def recurrent(w, x, **options):
    step = lambda h, column: (xnp.tanh(h * w[0] + column), h * w[1])
    last, seen = lax.scan(step, x[:, 0], x.T, **options)
    return last + seen.sum(0)


root = lambda w, x: xnp.sqrt(w * x)
# Each gives one number for each row.
ROWS = {
    "sum": lambda w, x: ((w - x) ** 2).sum(1),
    "extremes": lambda w, x: root(w, x).max(1) + root(w, x).prod(1) + xnp.clip(w * x, 0, 1).min(1),
    "reshape": lambda w, x: xnp.sin(root(w, x).ravel()).reshape(2, 2, 3).sum(2).reshape(4),
    "transpose": lambda w, x: xnp.broadcast_to(root(w, x).T[None], (2, 3, 4)).var((0, 1)),
    "slices": lambda w, x: xnp.concatenate([root(w, x)[:1, 0], root(w, x)[1:, 2]]),
    "reversed": lambda w, x: xnp.pad(root(w, x[::-1]), 1)[1:-1, 1][::-1],
    "rolled": lambda w, x: xnp.roll(root(w, xnp.roll(x, 1, 0)), -1, 0)[:, 0],
    "gather": lambda w, x: root(w, x[np.array([2, 3, 0, 1])])[np.array([2, 3, 0, 1])].sum(1),
    "scatter": lambda w, x: xnp.zeros((4, 3)).at[np.arange(4)[::-1]].add(root(w, x[::-1]))[:, 0],
    "picked": lambda w, x: xnp.take_along_axis(root(w, x), np.int32([[0], [1], [2], [0]]), 1)[:, 0],
    "sorted": lambda w, x: xnp.sort(root(w, x)).cumsum(1)[:, 1],
    "fourier": lambda w, x: abs(xnp.fft.rfft(root(w, x))[:, 1]),
    "network": network,
    "convolution": convolved,
    "solve": lambda w, x: xf.vmap(lambda r: xnp.linalg.solve(xnp.diag(r + w) + 0.1, w))(x)[:, 0],
    "determinant": lambda w, x: xnp.linalg.slogdet(x[:, None] * xnp.eye(3) + xnp.outer(w, w))[1],
    "vmap": lambda w, x: xf.vmap(network, (None, 0))(w, x[:, None])[:, 0],
    "jit": xf.jit(network),
    "checkpoint": xf.checkpoint(network),
    "custom_vjp": lambda w, x: affine(w, root(w, x)).sum(1),
    "cond": lambda w, x: lax.cond(w[0] > 0, network, lambda w, x: x @ w, w, x),
    "scan": recurrent,
    "scan with checkpoints": lambda w, x: recurrent(w, x, checkpoints=2),
    "scan over rows": lambda w, x: lax.map(lambda row: xnp.tanh(row @ w), root(w, x)),
    "eigenvectors": lambda w, x: (
        xnp.linalg.eigh(root(w, x)[:, None] * root(w, x)[..., None])[1][:, 0, 2] ** 2
    ),
    "shared matrix": lambda w, x: xnp.linalg.solve(xnp.diag(w) + 0.1, x.T).sum(0),
    "label": lambda w, x: xf.nn.log_softmax(x @ xnp.diag(w))[np.arange(4), np.arange(4) % 3],
    "gates": lambda w, x: math.prod(map(xnp.tanh, xnp.split(x @ xnp.diag(w), 3, 1)))[:, 0],
    "running product": lambda w, x: root(w, x).cumprod(1)[:, 2],
    "fold": lambda w, x: lax.reduce(root(w, x), 1.0, lambda a, b: a * b + a + b, (1,)),
    "own kernels": lambda w, x: xf.vmap(xnp.convolve)(root(w, x), x * w).sum(1),
    "scaled in place": lambda w, x: root(w, x).at[:, np.array([0, 0])].multiply(x[:, :2])[:, 0],
    "barrier": lambda w, x: lax.optimization_barrier(root(w, x)).sum(1),
    "while": lambda w, x: doubled(root(w, x)).sum(1),
}
kept = xf.custom_vjp(lambda y: xnp.where(KEEP, y, 0).sum())
kept.defvjp(lambda y: (kept(y), None), lambda _, ct: (xnp.where(KEEP, ct, 0),))
# Each adds up the rows that are kept.
TOTALS = {
    "where": lambda y: xnp.where(KEEP, y, 0).sum(),
    "argument": lambda y: y.mean(where=KEEP),
    "jit": lambda y: xf.jit(xnp.where)(KEEP, y, 0).sum(),
    "vmap": lambda y: xf.vmap(lambda k, v: xnp.where(k, v, 0))(KEEP, y).sum(),
    "mapped cond": lambda y: xf.vmap(lambda k, v: lax.cond(k, abs, xnp.zeros_like, v))(
        KEEP, y
    ).sum(),
    "cond": lambda y: lax.cond(True, lambda: xnp.where(KEEP, y, 0), lambda: xnp.zeros(4)).sum(),
    "const": lambda y: lax.fori_loop(0, 2, lambda i, s: s + xnp.where(KEEP, y, 0).sum(), 0.0),
    "scan": lambda y: lax.scan(lambda s, r: (s + xnp.where(*r, 0), None), 0.0, (KEEP, y))[0],
    "custom_vjp": kept,
    "traced index": lambda y: lax.fori_loop(
        0, 4, lambda i, s: s + lax.cond(xnp.asarray(KEEP)[i], lambda: y[i], lambda: 0.0), 0.0
    ),
    "branch": lambda y: xf.jit(
        lambda keep: sum(lax.cond(k, lambda v: v, lambda v: 0.0, v) for k, v in zip(keep, y))
    )(KEEP),
}


def check(loss, run=lambda f: f):
    gradient = run(xf.grad(loss))
    want = gradient(W, CLEAN)
    assert np.isfinite(want).all() and want.any()
    assert_close(gradient(W, PADDED), want, scale=10)


@pytest.mark.parametrize("name", ROWS)
def test_padded_rows(name):
    check(lambda w, x: TOTALS["where"](ROWS[name](w, x)))


@pytest.mark.parametrize("name", ["sum", "gather", "jit", "custom_vjp", "cond", "scan", "solve"])
def test_padded_rows_in_reverse_over_reverse(name):
    loss = lambda w, x: TOTALS["where"](ROWS[name](w, x) ** 2)
    check(lambda w, x: (xf.grad(loss)(w, x) ** 2).sum(), xf.jit)


@pytest.mark.parametrize("name", TOTALS)
def test_masks_leave_bodies(name):
    loss = lambda w, x: TOTALS[name](network(w, x))
    check(loss)
    check(lambda w, x: (xf.grad(loss)(w, x) ** 2).sum())
    assert_close(xf.grad(loss)(W, CLEAN), xf.jacfwd(loss)(W, CLEAN), scale=100)


@pytest.mark.parametrize("name", ROWS)
def test_a_nan_in_a_row_that_is_read_shows(name):
    loss = lambda w: xnp.where(KEEP | (np.arange(4) == 1), ROWS[name](w, PADDED), 0).sum()
    assert np.isnan(xf.grad(loss)(W)).any()


@pytest.mark.parametrize("inside", [False, True])
def test_a_carry_that_is_spoilt_after_the_end_of_a_sequence(inside):
    valid = np.arange(4) < 2

    def loss(w, x):
        def step(carry, row):
            state = xnp.tanh(carry[0] @ xnp.outer(w, w) / 9 + row[0])
            return (state, carry[1] + xnp.where(row[1], state.sum(), 0)), state.sum()

        (_, total), each = lax.scan(step, (w, 0.0), (x, valid))
        return total if inside else xnp.where(valid, each, 0).sum()

    padded = np.where(valid[:, None], CLEAN, np.float32(np.nan))
    assert_close(xf.grad(loss)(W, padded), xf.jacfwd(loss)(W, CLEAN), scale=10)


@pytest.mark.parametrize(
    "read",
    [
        lambda y: y[0] + y[2],
        lambda y: y[::2].sum(),
        lambda y: y[:3][2] + y[:1].sum(),
        lambda y: y.reshape(2, 2)[:, 0].sum(),
        lambda y: y[np.array([0, 2])].sum(),
        lambda y: y[KEEP].sum(),
        lambda y: sum(xnp.split(y, 4)[::2])[0],
        lambda y: xnp.stack([y[0], y[1], y[2]])[::2].sum(),
        lambda y: y.at[1].set(0).at[3].set(0).sum(),
        lambda y: y.at[np.array([1, 3])].set(0).sum(),
        lambda y: xf.jit(lambda y, i: y[i] + y[i + 2])(y, 0),
        lambda y: xnp.maximum(y, 0.5).sum(),
        lambda y: xf.nn.relu(y - 0.5).sum(),
        lambda y: y.reshape(2, 2).max(1).sum(),
    ],
)
def test_elements_that_are_left_out(read):
    x = np.float32([4, 0, 1, 0])
    assert_close(xf.grad(lambda x: read(xf.jit(xnp.sqrt)(x)))(x), np.float32([0.25, 0, 0.5, 0]))


def test_a_floor_under_a_root():
    assert xf.grad(lambda x: xnp.sqrt(xnp.maximum(x, 0)))(-1.0) == 0
    assert xf.grad(lambda x: xnp.sqrt(lax.clamp(0.0, x, 1.0)))(-1.0) == 0


def test_a_zero_cotangent_is_no_mask():
    assert np.isnan(xf.grad(lambda x: xnp.sqrt(x)[0] ** 2)(np.float32([0, 1]))[0])


def test_reading_everything_costs_nothing():
    def loss(x):
        y = xnp.sqrt(x)
        return (y[1:] - y[:-1]).sum() + sum(xnp.split(xnp.exp(x), 2)).sum()

    assert "select" not in xf.jit(xf.grad(loss)).lower(np.ones(4)).as_text()


def test_a_long_chain_of_selects_stays_linear():
    def loss(w, steps):
        x = w
        for i in range(steps):
            x = xnp.where(x > -i, xnp.sin(x) * w, 0)
        return xnp.sqrt(w).sum() + x.sum()

    count = lambda steps: len(xf.make_jaxpr(xf.grad(loss), static_argnums=1)(W, steps).eqns)
    assert count(1200) < 13 * count(100)
