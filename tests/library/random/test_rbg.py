"""The rbg generators. tests/differential compares their numbers with JAX's."""

import pickle

import numpy as np
import pytest

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax, random as r
from xlafront._src.backend import placement

# As the floats that they are stored in: subnormal, signalling NaNs, negative zeros and zeros.
AWKWARD = np.uint32([[0, 1, 0, 2], [0x7FF00000, 1, 0xFFF00000, 2], [2**31, 0, 2**31, 0], [0] * 4])


def test_philox_gives_the_published_block():
    state, bits = lax.rng_bit_generator(
        np.zeros(4, "uint32"), (4,), algorithm=lax.RandomAlgorithm.RNG_PHILOX
    )
    assert bits.tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    assert state.tolist() == [0, 0, 1, 0]


@pytest.mark.parametrize("impl", ["rbg", "unsafe_rbg"])
def test_raw_and_typed_keys_give_the_same_numbers(impl):
    def draw(key):
        first, second = r.split(r.fold_in(key, 3))
        return r.key_data(first), r.normal(second, (3,))

    typed = r.key(7, impl=impl)
    assert r.key_impl(typed) == impl and typed.dtype == r.key_dtype(impl)
    assert xnp.issubdtype(typed.dtype, xf.dtypes.prng_key) and "[0 7 0 7]" in repr(typed)
    with xf.default_prng_impl(impl):
        raw = r.PRNGKey(7)
        assert r.key(7) == typed == r.wrap_key_data(raw)
        np.testing.assert_equal(
            xf.device_get(xf.jit(draw)(raw)), xf.device_get(xf.jit(draw)(typed))
        )


def test_streams_that_share_64_bits_need_no_x64():
    first, second = r.bits(r.key(0, impl="rbg"), (64,), num_streams=2)
    assert first.dtype == "uint32" and len({*first.tolist(), *second.tolist()}) == 128


def test_every_bit_of_a_key_survives(tmp_path):
    keys = r.wrap_key_data(AWKWARD, impl="rbg")
    assert (keys[:, None] == keys).tolist() == np.eye(4, dtype=bool).tolist()
    assert (keys != keys[3]).tolist() == [True, True, True, False]
    xf.save(tmp_path / "keys", {"keys": keys})
    mesh = xf.make_mesh((4,), ("x",), axis_types=(xf.sharding.AxisType.Auto,))
    sharded = xf.device_put(keys, xf.NamedSharding(mesh, xf.P("x")))
    order = xnp.arange(4)
    for copy in [
        xf.load(tmp_path / "keys")["keys"],
        pickle.loads(pickle.dumps(keys)),
        xf.jit(lambda k, i: k[i])(sharded, order),
        xf.jit(lambda k, i: lax.map(lambda j: xnp.zeros_like(k).at[0].set(k[j])[0], i))(
            sharded, order
        ),
        xf.jit(lambda k: xf.pure_callback(lambda k: k, k, k))(keys),
    ]:
        assert copy.dtype == keys.dtype and r.key_data(copy).tolist() == AWKWARD.tolist()
    assert r.key_data(xnp.ones((), keys.dtype)).tolist() == [1] * 4


def test_samplers_that_reject_end_under_vmap():
    keys = r.split(r.key(0, impl="unsafe_rbg"), 200)
    draw = lambda key: (r.gamma(key, 2.0), r.poisson(key, 30.0))
    gamma, poisson = xf.device_get(xf.jit(xf.vmap(draw))(keys))
    assert abs(gamma.mean() - 2) < 0.3 and abs(poisson.mean() - 30) < 1.2


def test_a_tpu_takes_only_raw_keys(monkeypatch):
    draw = lambda key: r.normal(r.split(key)[1], (3,))
    with xf.default_prng_impl("rbg"):
        raw, typed = r.PRNGKey(0), r.key(0)
        monkeypatch.setattr(placement, "platform_named", lambda name: "tpu")
        assert "f64" not in xf.jit(draw).lower(raw).as_text()
        with pytest.raises(NotImplementedError, match="tpu.*random.PRNGKey"):
            xf.jit(draw).lower(typed)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lax.rng_bit_generator(np.zeros(2, "uint32"), ()), r"uint32\[4\]"),
        (lambda: lax.rng_bit_generator(AWKWARD[0], (), "float32"), "unsigned"),
        (lambda: r.wrap_key_data(r.PRNGKey(0), impl="rbg"), r"uint32\[..., 4\]"),
        (lambda: lax.eq(r.key(0, impl="rbg"), r.key(0, impl="unsafe_rbg")), "key<urbg>"),
        (lambda: -r.key(0, impl="rbg"), "key<rbg>"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(TypeError, match=message):
        call()
