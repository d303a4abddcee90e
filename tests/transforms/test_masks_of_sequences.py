"""Sequences that are padded with NaN, against forward mode on harmless padding."""

import numpy as np
import pytest
from support.checks import assert_close

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import P, lax, nn

RNG = np.random.default_rng(0)
LENGTHS, STEPS = np.array([5, 2, 0, 3]), 5
VALID = np.arange(STEPS) < LENGTHS[:, None]
CLEAN = RNG.uniform(0.5, 1.5, (4, STEPS, 2)).astype(np.float32)
PADDED = np.where(VALID[..., None], CLEAN, np.float32(np.nan))
W = np.float32([[0.5, -0.3], [0.2, 0.4]])


def dense(w, x):
    return xnp.tanh(x @ w)


def tokens(y):
    return xnp.where(VALID, y.sum(-1), 0).sum()


def attention(w, x):
    allowed = xnp.tri(STEPS, dtype=bool) & VALID[:, None] & VALID[..., None]
    weights = nn.softmax(xnp.where(allowed, (x @ w) @ (x @ w.T).mT, -np.inf))
    return tokens(weights @ xnp.where(VALID[..., None], dense(w, x), 0))


def causal_convolution(w, x, groups):
    kernel = xnp.stack([w, w.T])[:, : 2 // groups]
    layouts = "NWC", "WIO", "NWC"
    return tokens(
        lax.conv_general_dilated(dense(w, x), kernel, [1], [(2, 0)], [1], [2], layouts, groups)
    )


def causal_pool(w, x, start, combine):
    padding = [(0, 0), (1, 0), (0, 0)]
    return tokens(lax.reduce_window(dense(w, x), start, combine, (1, 2, 1), (1, 1, 1), padding))


def step_by_step(w, x, loop):
    y, valid = dense(w, x).sum(-1), xnp.asarray(VALID)
    add = lambda t, total: total + xnp.where(valid[:, t], y[:, t], 0).sum()
    return lax.fori_loop(0, STEPS, add, 0.0) if loop else sum(add(t, 0) for t in range(STEPS))


def last_state(w, x):
    last = xnp.take_along_axis(dense(w, x), LENGTHS[:, None, None] - 1, 1)
    return xnp.where(LENGTHS > 0, last.sum((1, 2)), 0).sum()


LOSSES = {
    "full mask": lambda w, x: xnp.where(VALID[..., None].repeat(2, 2), dense(w, x) @ w, 0).sum(),
    "batch statistics": lambda w, x: tokens(
        nn.standardize(dense(w, x), (0, 1), where=VALID[..., None]) ** 3
    ),
    "attention": attention,
    "convolution": lambda w, x: causal_convolution(w, x, 1),
    "depthwise convolution": lambda w, x: causal_convolution(w, x, 2),
    "sum pool": lambda w, x: causal_pool(w, x, 0.0, lax.add),
    "max pool": lambda w, x: causal_pool(w, x, -np.inf, lax.max),
    "cumlogsumexp": lambda w, x: tokens(lax.cumlogsumexp(dense(w, x), 1)),
    "associative_scan": lambda w, x: tokens(lax.associative_scan(lax.mul, dense(w, x), axis=1)),
    "unrolled": lambda w, x: step_by_step(w, x, False),
    "loop": lambda w, x: step_by_step(w, x, True),
    "last state": last_state,
}


@pytest.mark.parametrize("name", LOSSES)
def test_padding_stays_out(name):
    assert_close(xf.grad(LOSSES[name])(W, PADDED), xf.jacfwd(LOSSES[name])(W, CLEAN), scale=100)


@pytest.mark.parametrize("name", LOSSES)
def test_a_nan_within_a_sequence_shows(name):
    spoilt = xnp.asarray(CLEAN).at[1, 1, 0].set(np.nan)
    assert np.isnan(xf.grad(LOSSES[name])(W, spoilt)).any()


@pytest.mark.parametrize("name", ["attention", "convolution"])
def test_compiled_and_to_second_order(name):
    second = xf.jit(xf.grad(lambda w, x: (xf.grad(LOSSES[name])(w, x) ** 2).sum()))
    want = second(W, CLEAN)
    assert np.isfinite(want).all()
    assert_close(second(W, PADDED), want, scale=100)


def test_nansum_ignores_the_rows_that_are_nan():
    want = xf.jacfwd(lambda w: tokens(dense(w, CLEAN)))(W)
    assert_close(xf.grad(lambda w: xnp.nansum(dense(w, PADDED)))(W), want, scale=10)


def test_a_broadcast_of_positions_is_padding():
    def loss(w, x):
        keep = xnp.broadcast_to((xnp.arange(STEPS) < 2)[:, None], x.shape)
        return lax.select(keep, dense(w, x), xnp.zeros_like(x)).sum()

    assert_close(xf.jit(xf.grad(loss))(W, PADDED[1]), xf.jacfwd(loss)(W, CLEAN[1]), scale=10)


@pytest.mark.parametrize(
    "pattern",
    [
        lambda key: xnp.tri(8, dtype=bool),
        lambda key: xnp.arange(8)[:, None] >= xnp.arange(8),
        lambda key: np.tri(8, dtype=bool),
        lambda key: xf.random.bernoulli(key, 0.9, (8, 8)),
    ],
)
def test_causal_masks_and_dropout_are_not_searched_for_padding(pattern):
    loss = lambda w, x, key: xnp.where(pattern(key), x @ w, 0).sum()
    program = xf.jit(xf.grad(loss)).lower(np.eye(8), np.eye(8), xf.random.key(0))
    assert "reduce" not in program.as_text()


def test_an_activation_with_two_sides_is_not_searched_for_padding():
    loss = lambda w, x: nn.elu(nn.leaky_relu(x @ w) @ w).sum()
    assert "reduce" not in xf.jit(xf.grad(loss)).lower(np.eye(8), np.eye(8)).as_text()


@pytest.mark.parametrize("checked", [True, False])
@pytest.mark.parametrize("inside", ["NaN", "where"])
@pytest.mark.parametrize("spec", [P("d"), P(None, None, "d"), P()], ids=str)
def test_across_shard_map(spec, inside, checked):
    mesh = xf.sharding.Mesh(np.array(xf.devices()[:2]), ("d",))
    on_each = lambda f: xf.shard_map(f, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=checked)
    keep = VALID[..., None].repeat(2, 2)

    def loss(w, x):
        if inside == "NaN":
            return tokens(on_each(xnp.sin)(dense(w, x)))
        return on_each(lambda y, keep: xnp.where(keep, y, 0))(dense(w, x), keep).sum()

    plain = lambda w: tokens((xnp.sin if inside == "NaN" else lambda y: y)(dense(w, CLEAN)))
    assert_close(xf.jit(xf.grad(loss))(W, PADDED), xf.jacfwd(plain)(W), scale=100)


def test_with_explicit_shardings():
    mesh = xf.make_mesh((2,), ("d",), axis_types=(xf.sharding.AxisType.Explicit,))
    want = xf.jacfwd(LOSSES["loop"])(W, CLEAN)
    with xf.set_mesh(mesh):
        got = xf.jit(xf.grad(LOSSES["loop"]))(W, xf.device_put(PADDED, P("d")))
    assert_close(got, want, scale=100)


def test_a_padded_example_in_long_attention():
    q = RNG.normal(size=(2, 1024, 1, 2)).astype(np.float32)
    attend = lambda w, q: nn.dot_product_attention(q @ w, q, q @ w, is_causal=True).mean((1, 2, 3))
    slope = xf.jit(xf.grad(lambda w, q: xnp.where(np.array([True, False]), attend(w, q), 0).sum()))
    assert "attention" in str(xf.make_jaxpr(attend)(W, q))
    want = slope(W, q)
    assert np.isfinite(want).all()
    assert_close(slope(W, q * np.float32([1, np.nan])[:, None, None, None]), want)
