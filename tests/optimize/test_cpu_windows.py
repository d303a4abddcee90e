"""The CPU lowerings of convolutions and pooling, against XLA's own operations and NumPy."""

import numpy as np
import pytest
from support.checks import SPECIAL, assert_close

import xlafront as xf
from xlafront import lax
from xlafront._src.base.config import override

QUICK = {"xla_backend_optimization_level": 0}
LAST = {1: ("NWC", "WIO", "NWC"), 2: ("NHWC", "HWIO", "NHWC")}


def with_ties(rng, shape, special=False):
    """Small integers, whose sums are exact in any order."""
    values = rng.integers(-2, 3, shape).astype(np.float32)
    return np.where(rng.random(shape) < 0.08 * special, rng.choice(SPECIAL[:5], shape), values)


def agree(f, *args, signed_zeros=False):
    want = f(*args)
    for rewrites in (True, False):
        with override(rewrites=rewrites):
            got = xf.jit(f, compiler_options=QUICK)(*args)
        assert_close(got, want, signed_zeros=signed_zeros, note=f"rewrites={rewrites}")


def lowered(f, *args):
    return xf.jit(f).lower(*args).as_text()


def with_pullback(f):
    def both(ct, *args):
        out, pull = xf.vjp(f, *args)
        return out, pull(ct)

    return both


@pytest.mark.parametrize("seed", range(14))
def test_random_convolutions_and_their_gradients(seed):
    rng = np.random.default_rng(seed)
    rank = 1 + seed % 2
    pick = lambda *choices: tuple(int(n) for n in rng.choice(choices, rank))
    groups, inputs, outputs = [
        (1, 1, 1),
        (3, 1, 1),
        (2, 1, 2),
        (2, 9, 5),
        (6, 9, 5),
        (1, 1, 6),
        (1, 9, 5),
    ][seed // 2]
    by_batch = seed % 5 == 4
    batch = int(rng.choice([1, 2, 4]))
    x_shape = (batch * groups**by_batch, *pick(8, 9, 12), inputs * groups ** (not by_batch))
    w_shape = (*pick(1, 2, 3), inputs, groups * outputs)
    geometry = (
        pick(1, 1, 2, 3),
        list(zip(pick(-1, 0, 2), pick(0, 1, 3))),
        pick(1, 1, 1, 2),
        pick(1, 1, 1, 2),
    )
    counts = (1, groups) if by_batch else (groups, 1)
    f = lambda x, w: lax.conv_general_dilated(x, w, *geometry, LAST[rank], *counts)
    x, w = with_ties(rng, x_shape), with_ties(rng, w_shape)
    # XLA leaves open whether padding is multiplied, so only the input holds NaN and infinities.
    both = lambda odd, *args: (f(odd, args[-1]), with_pullback(f)(*args))
    agree(both, with_ties(rng, x_shape, special=True), with_ties(rng, f(x, w).shape), x, w)


@pytest.mark.parametrize("stride", [1, 2])
def test_depthwise_gradients_use_no_convolution(stride):
    rng = np.random.default_rng(0)
    x, w = with_ties(rng, (64, 16, 16, 3), special=True), with_ties(rng, (3, 3, 1, 3))
    f = lambda x, w: lax.conv_general_dilated(x, w, (stride,) * 2, "SAME", None, None, LAST[2], 3)
    args = with_ties(rng, f(x, w).shape), x, w
    assert "stablehlo.convolution" not in lowered(with_pullback(f), *args)
    with override(rewrites=False):
        assert lowered(with_pullback(f), *args).count("stablehlo.convolution") == 3
    agree(with_pullback(f), *args)


POOLS = [(lax.max, -np.inf), (lax.min, np.inf), (lax.add, 0.0)]


@pytest.mark.parametrize("seed", range(12))
def test_random_pooling_and_its_derivatives(seed):
    rng = np.random.default_rng(seed)
    pick = lambda *choices: tuple(int(n) for n in rng.choice(choices, 2))
    computation, unit = POOLS[seed % 3]
    padding = list(zip(pick(-1, 0, 0, 1), pick(0, 0, 2)))
    geometry = pick(1, 2, 3, 6), pick(1, 2, 3), padding, pick(1, 1, 1, 2), pick(1, 1, 1, 2)
    f = lambda x: lax.reduce_window(x, unit, computation, *geometry)
    x = with_ties(rng, (13, 14), special=True)
    every = lambda ct, t, x: (with_pullback(f)(ct, x), xf.jvp(f, [x], [t])[1])
    agree(every, with_ties(rng, f(x).shape, True), with_ties(rng, x.shape, True), x)


@pytest.mark.parametrize(("computation", "unit"), POOLS)
def test_pooling_keeps_signed_zeros_and_takes_empty_arrays(computation, unit):
    f = lambda x: lax.reduce_window(x, unit, computation, (2,), (2,))
    gradient = xf.grad(lambda x: f(x).sum())
    every = lambda *xs: [(f(x), gradient(x)) for x in xs]
    cases = np.float32([-0.0, -0.0, 0.0, 0.0]), np.float32([]), np.float32([1])
    agree(every, *cases, signed_zeros=True)


def test_small_pools_use_no_windowed_operation():
    f = xf.grad(lambda x: lax.reduce_window(x, -np.inf, lax.max, (2, 2), (2, 2)).sum())
    x = np.zeros((4, 4), np.float32)
    assert "select_and_scatter" not in lowered(f, x)
    with override(rewrites=False):
        assert "select_and_scatter" in lowered(f, x)
