"""`jax.extend.random`: the generators behind keys."""

from typing import Any

from xlafront import numpy as jnp, random
from xlafront._src.library.random.keys import encrypt_words
from xlafront._src.values.array import Array, ArrayLike


def threefry_2x32(keypair: Any, count: ArrayLike) -> Array:
    """Encrypt the words of `count` with a key of two words. All are uint32."""
    pair, words = jnp.stack(list(keypair)), jnp.asarray(count)
    if not pair.dtype == words.dtype == jnp.uint32:
        raise TypeError(f"threefry_2x32 takes uint32, got {pair.dtype} and {words.dtype}.")
    even = jnp.pad(words.ravel(), (0, words.size % 2))
    encrypted = encrypt_words(random.wrap_key_data(pair, impl="threefry2x32"), even)
    return encrypted[: words.size].reshape(words.shape)


def seed_with_impl(impl: Any, seed: ArrayLike) -> Array:
    return random.key(seed, impl=impl)


NAMES: dict[str, Any] = {
    "seed_with_impl": seed_with_impl,
    "threefry_2x32": threefry_2x32,
    # Wherever JAX takes a generator, it takes its name as well.
    "rbg_prng_impl": "rbg",
    "threefry_prng_impl": "threefry2x32",
    "unsafe_rbg_prng_impl": "unsafe_rbg",
}
