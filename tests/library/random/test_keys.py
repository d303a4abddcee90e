"""Keys, their two forms, and the cipher behind them."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.checks import run_script

import xlafront as xf
from xlafront import random as r
from xlafront._src.library.random.threefry import threefry2x32_p
from xlafront._src.values.convert import from_numpy


@pytest.mark.parametrize(
    ("key", "counter", "block"),
    [  # The known answers that Random123 publishes.
        ([0, 0], 0, [0x6B200159, 0x99BA4EFE]),
        ([2**32 - 1] * 2, 2**64 - 1, [0x1CB996FC, 0xBB002BE7]),
        ([0x13198A2E, 0x03707344], 0x243F6A8885A308D3, [0xC4923A9C, 0x483DF7A0]),
    ],
)
def test_known_answers_on_every_route(key, counter, block):
    def encrypt(data, counters):
        key = r.wrap_key_data(data)
        return r.key_data(threefry2x32_p.bind(key, counters, dtype=key.dtype))

    for run, size in [(encrypt, 3), (encrypt, 300), (xf.jit(encrypt), 3)]:
        counters = from_numpy(np.full(size, counter, np.uint64), np.dtype("uint64"))
        assert_array_equal(run(np.uint32(key), counters), [block] * size)


def test_seeds():
    assert r.PRNGKey(-1).tolist() == r.PRNGKey(np.int8(-1)).tolist() == [0, 2**32 - 1]
    assert xf.jit(r.PRNGKey)(np.int8(-1)).tolist() == [0, 2**32 - 1]
    assert r.PRNGKey(2**40 + 5).tolist() == [0, 5]
    with xf.enable_x64():
        assert r.PRNGKey(2**40 + 5).tolist() == xf.jit(r.PRNGKey)(2**40 + 5).tolist() == [256, 5]


def test_derived_keys_keep_their_form():
    typed, raw = r.key(3), r.PRNGKey(3)
    for derive in (lambda k: r.split(k, (2, 3)), lambda k: r.fold_in(k, 5), r.clone):
        assert derive(typed).dtype == r.key_dtype() and derive(raw).dtype == np.uint32
        assert_array_equal(r.key_data(derive(typed)), derive(raw))
    assert r.split(typed, 0).shape == (0,)
    assert r.key(3, impl=r.key_impl(raw)) == pickle.loads(pickle.dumps(typed)) == typed


def test_vmap_equals_a_loop():
    draw = lambda key, i: r.normal(r.fold_in(r.split(key)[1], i), (2,))
    raw = r.split(r.PRNGKey(0), 3)
    want = np.stack([draw(key, i) for i, key in enumerate(raw)])
    assert_array_equal(xf.vmap(draw)(r.wrap_key_data(raw), np.arange(3)), want)
    np.testing.assert_allclose(xf.jit(xf.vmap(draw, (1, 0)))(raw.T, np.arange(3)), want, 1e-5)
    assert_array_equal(xf.vmap(r.PRNGKey)(np.arange(2)), [[0, 0], [0, 1]])


def test_small_eager_draws_compile_nothing():
    run_script("""
        from xlafront import nn, random
        from xlafront._src.backend.execute import Executable
        Executable.__init__ = None
        key, subkey = random.split(random.key(0))
        random.categorical(key, nn.softmax(nn.gelu(random.normal(subkey, (30, 30)))))
        random.randint(random.fold_in(random.PRNGKey(0), 1), (3,), 0, 9)
    """)


def test_a_chain_of_splits_is_not_fused_into_its_uses():
    def chain(key):
        total = 0
        for _ in range(4):
            key, subkey = r.split(key)
            total += r.bits(subkey, (8,))
        return total

    xors = lambda f: xf.jit(f).lower(r.key(0)).compile().as_text().count(" xor(")
    assert xors(chain) <= 8 * xors(lambda key: r.bits(key, (8,)))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda k: r.key(1.5), TypeError, "must be an integer"),
        (lambda k: r.key(np.arange(2)), TypeError, "scalar seed"),
        (lambda k: r.key(2**64), OverflowError, "64 bits"),
        (lambda k: r.key(0, impl="dice"), ValueError, "Unsupported PRNG"),
        (lambda k: r.normal(0), TypeError, "random.key"),
        (lambda k: r.normal(r.split(k)), ValueError, "single key"),
        (lambda k: r.split(r.split(r.PRNGKey(0))), ValueError, "single key"),
        (lambda k: r.fold_in(k, np.arange(2)), TypeError, "scalar"),
        (lambda k: r.fold_in(k, 2**32), OverflowError, "uint32"),
        (lambda k: k + 1, (TypeError, ValueError), "key"),
        (lambda k: r.normal(k, (2.0,)), TypeError, "concrete integers"),
        (lambda k: r.normal(k, (-1,)), TypeError, "negative"),
        (lambda k: r.normal(k, size=3), TypeError, "size"),
        (lambda k: r.normal(k, (2,), shape=(2,)), TypeError, "multiple values"),
        (lambda k: r.randint(k, (2,), 0), TypeError, "maxval"),
        (lambda k: r.normal(k, dtype=int), ValueError, "float or complex"),
        (lambda k: r.normal(k, mode="best"), ValueError, "mode must be"),
        (lambda k: r.bernoulli(k, np.ones(3), (2, 1)), ValueError, "do not broadcast"),
        (lambda k: r.choice(k, 3, (4,), replace=False), ValueError, "without replacement"),
        (lambda k: r.choice(k, 3, p=np.ones(2)), ValueError, "one weight each"),
        (lambda k: r.choice(k, 0), ValueError, "empty"),
        (lambda k: r.permutation(k, 2.5), TypeError, "integer or an array"),
        (lambda k: r.multivariate_normal(k, np.ones(2), np.eye(3)), ValueError, "cov of shape"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(r.key(0))


def test_ones_like_a_key_sets_both_words():
    assert_array_equal(r.key_data(xf.numpy.ones_like(r.key(8))), [1, 1])
