"""The rbg generators, and ragged and scaled products, give JAX's numbers."""

import jax
import numpy as np
import pytest
from support.checks import assert_close
from support.ragged import CASES, operands

import xlafront


def assert_same(program, *args):
    got, want = (each.jit(lambda *xs, m=each: program(m, *xs))(*args) for each in (xlafront, jax))
    for ours, theirs in zip(xlafront.tree.leaves(got), jax.tree.leaves(want), strict=True):
        assert_close(ours, np.asarray(theirs))


@pytest.mark.parametrize(("impl", "maker"), [("rbg", "key"), ("unsafe_rbg", "PRNGKey")])
def test_generators(impl, maker):
    def program(m, seed):
        r = m.random
        key = r.fold_in(getattr(r, maker)(seed), 5)
        keys = r.split(key, 3)
        drawn = r.bits(key, (3, 5), "uint8"), m.vmap(lambda k: r.uniform(k, (2,)))(keys)
        return r.key_data(keys), drawn

    with xlafront.default_prng_impl(impl), jax.default_prng_impl(impl):
        assert_same(program, 42)


@pytest.mark.parametrize("algorithm", range(3))
def test_the_bit_generator(algorithm):
    def program(m, states):
        chosen = m.lax.RandomAlgorithm(algorithm)
        draw = lambda state: m.lax.rng_bit_generator(state, (3, 2), algorithm=chosen)
        return draw(states[1]), m.vmap(draw)(states)

    assert_same(program, np.arange(12, dtype="uint32").reshape(3, 4))


@pytest.mark.parametrize("name", CASES)
def test_ragged_products(name):
    def program(m, *args):
        return m.lax.ragged_dot_general(*args, m.lax.RaggedDotDimensionNumbers(*CASES[name][-1]))

    assert_same(program, *operands(name))


def test_scaled_products():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 2, 4, 64)).astype(jax.numpy.float8_e4m3fn)
    scales = (2.0 ** rng.integers(-3, 3, (2, 2, 4, 2))).astype(jax.numpy.float8_e8m0fnu)
    assert_same(lambda m, *args: m.nn.scaled_matmul(*args), x, y, *scales)
