"""The CPU lowerings of reductions, running folds and small products equal the plain ones."""

import numpy as np
import pytest
from support.checks import SPECIAL, assert_close

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax
from xlafront._src.base.config import override


def awkward(seed, *shape):
    """Ordinary numbers, a sprinkling of special ones, and a stretch of negative zeros."""
    rng = np.random.default_rng(seed)
    x = np.where(rng.random(shape) < 0.01, rng.choice(SPECIAL, shape), rng.normal(size=shape))
    x[(slice(2),) * (x.ndim - 1)] = x[..., :1] = -0.0
    return x.astype(np.float32)


def compare(fun, args, marker, rewritten=True, **options):
    """`marker` is an op that only the plain lowering has.

    `fun` returns the results whose zeros have a definite sign, and the others: the maximum of
    0 and -0 depends on their order.
    """
    results = []
    for rewrites in (False, True):
        with override(rewrites=rewrites):
            lowered = xf.jit(lambda *xs: fun(*xs)).lower(*args)
            assert (marker in lowered.as_text()) != (rewrites and rewritten)
            results.append(lowered.compile()(*args))
    for got, want, signed_zeros in zip(results[1], results[0], (True, False), strict=True):
        assert_close(got, want, signed_zeros=signed_zeros, **options)


@pytest.mark.parametrize(
    ("shape", "axes", "rewritten"),
    [
        ((64, 64, 3), (2,), True),
        ((2, 4100, 4), (0, 2), True),
        ((4096, 9), (1,), False),
        ((4096, 0), (1,), False),
        ((0, 3), (1,), False),
    ],
)
def test_short_reductions(shape, axes, rewritten):
    groups = (lax.reduce_sum, lax.reduce_prod), (lax.reduce_max, lax.reduce_min)
    fun = lambda x: [[fold(x, axes) for fold in group] for group in groups]
    compare(fun, [awkward(0, *shape)], "applies stablehlo.add", rewritten)


@pytest.mark.parametrize("size", [4095, 4096])
def test_nan_wins_in_long_extrema(size):
    x = np.where(np.arange(size) == 5, np.nan, 1).astype(np.float32)
    assert np.isnan(xf.jit(lambda x: [xnp.max(x), xnp.min(x)])(x)).all()


@pytest.mark.parametrize(
    ("shape", "axis", "reverse", "rewritten"),
    [
        ((32, 130), 0, False, True),
        ((9, 17, 32), 1, True, True),
        ((16, 256), 1, False, True),
        ((256, 16), 1, True, False),
        ((4100, 2), 0, True, True),
    ],
)
def test_running_folds(shape, axis, reverse, rewritten):
    def fun(x, counts):
        bounded = xnp.where(abs(x) < 9, xnp.sign(x) * (1 + x / 99), x)
        signed = (lax.cumsum, x), (lax.cumprod, bounded), (lax.cumsum, counts)
        others = (lax.cummax, x), (lax.cummin, x), (lax.cumlogsumexp, x)
        return [[fold(v, axis, reverse) for fold, v in group] for group in (signed, others)]

    counts = np.random.default_rng(1).integers(-99, 99, shape, np.int8)
    compare(fun, [awkward(1, *shape), counts], "stablehlo.reduce_window", rewritten)


def test_derivative_of_a_running_fold():
    x = np.random.default_rng(2).normal(size=(33, 128)).astype(np.float32)
    loss = lambda x: xnp.sum(lax.cumlogsumexp(x) * lax.cummax(x, reverse=True))
    compare(lambda x: ([], xf.grad(loss)(x)), [x], "stablehlo.reduce_window", scale=5)


def test_long_float_sums_keep_the_accuracy_of_a_tree():
    total = xf.jit(xnp.cumsum)(np.full(200_000, 0.1, np.float32))[-1]
    assert_close(total, 20_000.0)


@pytest.mark.parametrize(
    ("left", "right", "dimensions", "rewritten"),
    [
        ((256, 3, 4), (256, 4, 5), (((2,), (1,)), ((0,), (0,))), True),
        ((8, 16, 2, 17, 2), (3, 17, 16, 8), (((0,), (3,)), ((3, 1), (1, 2))), True),
        ((256, 0, 4), (256, 4, 4), (((2,), (1,)), ((0,), (0,))), False),
        ((256, 4, 9), (256, 9, 4), (((2,), (1,)), ((0,), (0,))), False),
    ],
)
def test_stacks_of_small_products(left, right, dimensions, rewritten):
    fun = lambda x, y: (lax.dot_general(x, y, dimensions), [])
    compare(fun, [awkward(3, *left), awkward(4, *right)], "stablehlo.dot_general", rewritten)
